"""What it does: Finds a batch slice whose width changes from step to step.

Why it is bad: One bound is scaled by the batch size and the other is not. Batches grow until they hold
nearly all the data, so steps slow down and memory runs out, or they shrink to nothing.

Example:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range(len(x) // batch_size):
        start, stop = i, (i + 1) * batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Use instead:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range(len(x) // batch_size):
        start, stop = i * batch_size, (i + 1) * batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Fix safety: Safe where the loop shows what the index means. The fix corrects the bounds of all slices that
take these rows, with the count or wrap test, and is given only if simulated batches then follow one another
and none is empty. It is unsafe where the end of the loop is out of sight, where it edits another function, or
where a reported mean may change. There is no fix if other code picks rows by the same index, does more than
log a number that changes, or needs the old width or number of batches, or if the batches may then run past
the end of an array. A fix that changes the width of a batch is given only if all that takes the batch, in the
loop or after it, is known to work with any number of rows.
The arrays that the loop cuts must be equally long, or meet only as features and targets. A fix that
takes the loop further is safe only if its count is shown to be the length of such an array.
There is no fix if the loop repeats the old formula of a corrected bound, or combines the bare index with a
bound, as in `stop - i`.

Limits: A slice that always starts at the same row is taken for a prefix or an expanding window.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report
from trainlint.registry import rule
from trainlint.rules.batches.shared.search import mend_batches
from trainlint.rules.batches.shared.slicing.slices import batchings
from trainlint.rules.batches.shared.slicing.verdicts import drift


@rule(
    "TL301",
    "batch-size-drifts",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
    fix="safe or unsafe",
)
def check(program: Program) -> Iterator[Report]:
    for batching in batchings(program):
        if change := drift(batching):
            run = batching.starts[0]
            yield Report(
                batching.first,
                f"Batches {'grow' if change > 0 else 'shrink'} with every step: {run.describe()}",
                "Start at `index * batch_size`, and stop one batch size later.",
                batching.witness(run),
                covers=batching.slices,
                fix=mend_batches(program, batching),
            )

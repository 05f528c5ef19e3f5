"""What it does: Finds batches that overlap, skip rows, or never reach part of the data.

Why it is bad: The model sees some rows many times and others never. Nothing fails, and the training loss
may even look better than it should.

Example:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range(len(x) // batch_size):
        start, stop = i, i + batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Use instead:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range(len(x) // batch_size):
        start, stop = i * batch_size, (i + 1) * batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Fix safety: Safe where the loop shows what the index means, as when it counts batches. It is unsafe where the
code has a second reading: windows or samples that span the data, first rows that may be set aside, or a width
and a stride either of which may be the one meant. It is also unsafe where the end of the loop is out of
sight, where it edits another function, or where a reported mean may change. There is no fix if other code
picks rows by the same index, does more than log a number that changes, or needs the old width or number of
batches, or if the batches may then run past the end of an array. A fix that changes the width of a batch is
given only if all that takes the batch, in the loop or after it, is known to work with any number of rows.
The arrays that the loop cuts must be equally long, or meet only as features and targets. A fix that
takes the loop further is safe only if its count is shown to be the length of such an array.
There is no fix if the loop repeats the old formula of a corrected bound, or combines the bare index with a
bound, as in `stop - i`.

Limits: Overlapping slices count as batches if their source is shuffled, the loop counts batches, or each
feeds an update. Those that are collected as samples, are summed up on the spot, have a target elsewhere in
the data, or slide alone to one width before its end, are windows. So are tiles that take a fixed margin.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report
from trainlint.registry import rule
from trainlint.rules.batches.shared.search import mend_batches
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.simulation import Run
from trainlint.rules.batches.shared.slicing.slices import batchings
from trainlint.rules.batches.shared.slicing.verdicts import gap_between_batches, unreached_rows


@rule(
    "TL302",
    "batch-stride-mismatch",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
    fix="safe or unsafe",
    yields_to=("TL301",),
)
def check(program: Program) -> Iterator[Report]:
    for batching in batchings(program):
        if gap := gap_between_batches(batching):
            run = batching.starts[0]
            fault = (
                "overlap, so the same rows are used again and again"
                if gap < 0
                else "skip rows, which are never used"
            )
            advice = "Advance the start by exactly the width of a batch."
            yield _report(batching, run, f"Batches {fault}: {run.describe()}", advice)
        elif missed := unreached_rows(batching):
            run, first, last = missed
            rows = f"row {first}" if first == last else f"rows {first}-{last}"
            advice = "Let the batches run from row 0 to the number of rows; a slice leaves its stop out."
            yield _report(batching, run, f"No batch reaches {rows} of {run.rows}: {run.describe()}", advice)


def _report(batching: Batching, run: Run, message: str, advice: str) -> Report:
    fix = mend_batches(batching.program, batching)
    return Report(batching.first, message, advice, batching.witness(run), batching.slices, fix)

"""What it does: Finds a batch count or wrap test that gives an empty batch for some sizes of data.

Why it is bad: A slice past the end raises nothing. The mean loss of no rows is NaN, and with batch
normalization one such step turns every weight into NaN. It often shows only when the batch size happens
to divide the number of rows.

Example:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range(len(x) // batch_size + 1):
        start, stop = i * batch_size, (i + 1) * batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Use instead:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    for i in range((len(x) + batch_size - 1) // batch_size):
        start, stop = i * batch_size, (i + 1) * batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Fix safety: Safe, since only the empty batch goes and every row that was reached still is. It is unsafe where
the count is set in another function, is returned, or sizes an array or a schedule. There is a fix only for
a plain loop: the count is its bound, a whole divisor or text; the index cuts the batches or decides what is
logged; its arrays are equally long, or features and targets; and a list of results goes whole to a sum, a
mean, a concatenation or a plot. There is none where the data may be empty and later code needs one pass,
where code takes only some of the batches of a generator, or where the index decides what is written to a
file that may be read back.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report
from trainlint.registry import rule
from trainlint.rules.batches.shared.search import mend_batches
from trainlint.rules.batches.shared.slicing.slices import batchings
from trainlint.rules.batches.shared.slicing.verdicts import first_empty_batch


@rule(
    "TL303",
    "empty-batch",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
    fix="safe or unsafe",
    yields_to=("TL301", "TL302"),
)
def check(program: Program) -> Iterator[Report]:
    for batching in batchings(program):
        if found := first_empty_batch(batching):
            run, number = found
            harm = ", and an empty batch gives a NaN loss" if batching.use.purpose == "training" else ""
            yield Report(
                batching.first,
                f"With {run.rows} rows the loop goes past the end of the data{harm}: "
                + run.describe(2, start=number - 1),
                "Count `ceil(rows / batch_size)` batches, and wrap as soon as the start reaches the end.",
                batching.witness(run),
                covers=batching.slices,
                fix=mend_batches(program, batching),
            )

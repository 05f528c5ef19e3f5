"""What it does: Finds a generator, a one-shot iterator or a cursor that is made once and read in every epoch.

Why it is bad: The first epoch uses it up. Every later epoch is empty, so the run ends early or reports
epochs in which nothing was trained, often without an error.

Example:
    import keras

    def batches(x, y, size):
        for start in range(0, len(x), size):
            yield x[start : start + size], y[start : start + size]

    model = keras.models.load_model("model.keras")
    stream = batches(x, y, 32)
    for epoch in range(3):
        for inputs, targets in stream:
            model.train_on_batch(inputs, targets)

Use instead:
    import keras

    def batches(x, y, size):
        for start in range(0, len(x), size):
            yield x[start : start + size], y[start : start + size]

    model = keras.models.load_model("model.keras")
    for epoch in range(3):
        for inputs, targets in batches(x, y, 32):
            model.train_on_batch(inputs, targets)

Limits: A loop that can `break` is taken to go on where it left off. In code that uses `xrange`, the results
of `zip`, `map` and `filter` are taken to be Python 2's lists.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.interpreter.values import Value
from trainlint.registry import rule
from trainlint.rules.batches.exhausted_iterator.iterators import exhaustions


@rule(
    "TL305",
    "exhausted-iterator",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
)
def check(program: Program) -> Iterator[Report]:
    for found in exhaustions(program):
        made, reader = found.made, found.reader
        way = route(found.epochs, reader, "this loop comes back for another epoch")
        if isinstance(made, Value):
            yield Report(
                reader,
                f"`{program.text(made)}` can be read only once, so later epochs run out of data",
                "Make it anew for each epoch, or keep its items in a list.",
                [step(made, "it is made here, once"), *way, step(reader, "the first epoch uses it up here")],
            )
        else:
            yield Report(
                reader,
                f"`{program.text(made)}` is never undone, so later epochs run out of data",
                "Set the position back at the start of each epoch.",
                [
                    *way,
                    step(reader, "this loop runs to the end of the data"),
                    step(made, "the position only grows"),
                ],
            )

"""What it does: Finds a training loop whose slice, or whose fresh iterator, never advances.

Why it is bad: Every step trains on the same few rows. The loss falls quickly, since the model learns them
by heart, and the rest of the data is never seen.

Example:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    start = 0
    for step in range(len(x) // batch_size):
        stop = start + batch_size
        model.train_on_batch(x[start:stop], y[start:stop])

Use instead:
    import keras

    model = keras.models.load_model("model.keras")
    batch_size = 32
    start = 0
    for step in range(len(x) // batch_size):
        stop = start + batch_size
        model.train_on_batch(x[start:stop], y[start:stop])
        start = stop

Limits: A fixed subset such as `data[:1000]` is taken to be meant, unless the loop counts batches of
that size. A data set that ignores its index, or comes from a library other than the frameworks, may pick its
own rows, so a fresh iterator over it is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.interpreter.values import Item
from trainlint.registry import rule
from trainlint.rules.batches.same_batch_every_step.stalls import stalled_draws


@rule(
    "TL304",
    "same-batch-every-step",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
)
def check(program: Program) -> Iterator[Report]:
    for stall in stalled_draws(program):
        draw = stall.draws[0]
        is_slice = isinstance(draw, Item)
        yield Report(
            draw,
            f"`{program.text(draw)}` gives the same batch on every step, "
            "so the rest of the data is never used",
            "Make the bounds follow the loop's index."
            if is_slice
            else "Make the iterator once, before the loop.",
            [
                *route(stall.loop, draw, "each pass of this loop is a step"),
                step(
                    draw,
                    "nothing here changes from one pass to the next"
                    if is_slice
                    else "this starts at the first batch again",
                ),
                step(stall.use, "the batch is used here"),
            ],
            covers=stall.draws,
        )

"""What it does: Finds Python counters, lists, iterators, clocks and random numbers that a traced function
relies on for each call: under `tf.function` or `jit`, in a function given to `Dataset.map` or `lax.scan`,
or in the `train_step` or `call` of a Keras model.

Why it is bad: The Python code runs only while the function is traced. Every later call replays the
recorded graph, in which the random number, the time and the count are constants, and nothing is appended.

Example:
    import numpy as np
    import tensorflow as tf

    def add_noise(row):
        return row + np.random.normal()

    rows = tf.data.Dataset.from_tensor_slices(tf.zeros(8)).map(add_noise)

Use instead:
    import tensorflow as tf

    def add_noise(row):
        return row + tf.random.normal([])

    rows = tf.data.Dataset.from_tensor_slices(tf.zeros(8)).map(add_noise)

Limits: First values of weights, seeded constants, lazy set-up and counts of traces that are only shown
are taken to be deliberate. A program that can switch tracing off is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.interpreter.events import Write
from trainlint.registry import rule
from trainlint.rules.retention.side_effect_in_traced_function.frozen_effects import frozen_effects

_WORDS = {
    "draw": ("every call uses the same random values", "Draw with the framework's own random functions."),
    "clock": ("every call sees the same time", "Read the clock outside the function."),
    "iterator": ("every call gets the same item", "Take the item outside the function, and pass it in."),
    "counter": (
        "later calls do not change it",
        "Keep it in a variable of the framework, or pass it in and return it.",
    ),
    "container": ("later calls add nothing", "Return the value, and append it outside the function."),
}


@rule("TL205", "side-effect-in-traced-function", frameworks=("TensorFlow", "Keras", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for found in frozen_effects(program):
        event = found.event
        consequence, advice = _WORDS[found.effect]
        shown = event.statement_place if isinstance(event, Write) else event.place
        yield Report(
            event,
            f"`{program.text(shown)}` runs only while its function is traced, so {consequence}",
            advice,
            [
                *route(found.trace, event, "Python code in here runs once, to record a graph"),
                step(event, "this is not part of the graph"),
            ],
        )

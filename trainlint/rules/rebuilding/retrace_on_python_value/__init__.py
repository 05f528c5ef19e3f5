"""What it does: Finds a Python number that changes with each step or epoch and is given to a
`tf.function` or a MindSpore `jit` function, or as a static argument to a JAX one.

Why it is bad: The number becomes a constant of the graph, so each new value traces and compiles the
function again, and every graph is kept. `reduce_retracing=True` does not help.

Example:
    import tensorflow as tf

    weight = tf.Variable(1.0)

    @tf.function
    def train_step(rate):
        with tf.GradientTape() as tape:
            loss = tf.square(weight)
        weight.assign_sub(rate * tape.gradient(loss, weight))

    for epoch in range(20):
        train_step(0.1 * 0.9**epoch)

Use instead:
    import tensorflow as tf

    weight = tf.Variable(1.0)

    @tf.function
    def train_step(rate):
        with tf.GradientTape() as tape:
            loss = tf.square(weight)
        weight.assign_sub(rate * tape.gradient(loss, weight))

    for epoch in range(20):
        train_step(tf.constant(0.1 * 0.9**epoch))

Limits: Fewer than ten different values are not reported. Tensors and NumPy scalars trace only once.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.tracing.compilation import function_name
from trainlint.frameworks.roles import Traced
from trainlint.registry import rule
from trainlint.rules.rebuilding.retrace_on_python_value.retracing import retracings


@rule("TL106", "retrace-on-python-value", frameworks=("TensorFlow", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for found in retracings(program):
        name = program.name(found.named)
        yield Report(
            found.call,
            f"`{name}` is a Python number that keeps changing, "
            f"so `{function_name(program, found.wrapper)}` is traced again for each value",
            f"Pass `{name}` as a tensor, or keep it in a variable of the framework."
            if Traced.ON_NUMBERS in found.wrapper.roles
            else f"Pass `{name}` as an ordinary argument, not as a static one.",
            [
                step(found.wrapper, "the function is traced for each value of a static argument"),
                *route(found.loop, found.call, f"`{name}` changes with this loop"),
                step(found.call, "and is passed here"),
            ],
        )

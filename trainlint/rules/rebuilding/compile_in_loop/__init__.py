"""What it does: Finds a function that is compiled again on every step: by a new `tf.function`, `jit`,
`K.function` or `theano.function`, by `eval` of a new Theano expression, or by a new gradient function in
MindSpore's graph mode. Also finds `model.compile` on every step or epoch.

Why it is bad: Compiling takes hundreds of times as long as running the result, and here the result is
thrown away. JAX remembers what it has compiled, but by the function object: a lambda, closure, `partial`,
`grad(f)`, `vmap(f)` or bound method is a new one each time that it is written.

Example:
    import jax
    import jax.numpy as jnp

    def loss(weights, inputs):
        return jnp.mean((inputs @ weights - 1) ** 2)

    weights = jnp.zeros(4)
    for inputs in batches:
        weights -= 0.1 * jax.jit(jax.grad(loss))(weights, inputs)

Use instead:
    import jax
    import jax.numpy as jnp

    def loss(weights, inputs):
        return jnp.mean((inputs @ weights - 1) ** 2)

    slope = jax.jit(jax.grad(loss))
    weights = jnp.zeros(4)
    for inputs in batches:
        weights -= 0.1 * slope(weights, inputs)

Limits: A loop over layers, settings, phases or new models compiles on purpose, and so is not reported. Nor
is a function that is compiled once an epoch. `torch.compile` finds its earlier work again in all of these
forms.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.frameworks.roles import Compiles
from trainlint.interpreter.values import Call
from trainlint.registry import rule
from trainlint.rules.rebuilding.compile_in_loop.recompiling import recompilations


@rule(
    "TL104",
    "compile-in-loop",
    frameworks=("TensorFlow", "Keras", "JAX", "MindSpore", "Theano"),
    yields_to=("TL101", "TL102", "TL105"),
)
def check(program: Program) -> Iterator[Report]:
    for found in recompilations(program):
        call = found.call
        often = "on every epoch" if found.is_per_epoch else "each time that the loop reaches it"
        yield Report(
            call,
            f"`{program.text(call)}` compiles again {often}, which is slow",
            _advice(call),
            [*route(found.loop, call), step(call, "the last compilation is thrown away here")],
            covers=found.runs,
        )


def _advice(call: Call) -> str:
    if Compiles.MODEL in call.roles:
        return "Compile the model once, before the loop, and set a changing learning rate on its optimizer."
    if call.wrapped:
        return "Make the whole wrapper once, before the loop, and pass whatever changes as an argument."
    return "Compile one function before the loop, with whatever changes as its inputs."

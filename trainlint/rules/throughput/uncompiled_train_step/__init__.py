"""What it does: Finds a hand-written JAX or MindSpore training step that nothing compiles.

Why it is bad: Python then dispatches the step one operator at a time, and works out its gradient anew on
every call. A compiled step is several times as fast in MindSpore, and often a hundred times in JAX.

Example:
    import jax
    import jax.numpy as jnp

    def loss(weights, inputs, targets):
        return jnp.mean((inputs @ weights - targets) ** 2)

    def train_step(weights, inputs, targets):
        return weights - 0.1 * jax.grad(loss)(weights, inputs, targets)

    weights = jnp.zeros(4)
    for inputs, targets in batches:
        weights = train_step(weights, inputs, targets)

Use instead:
    import jax
    import jax.numpy as jnp

    def loss(weights, inputs, targets):
        return jnp.mean((inputs @ weights - targets) ** 2)

    @jax.jit
    def train_step(weights, inputs, targets):
        return weights - 0.1 * jax.grad(loss)(weights, inputs, targets)

    weights = jnp.zeros(4)
    for inputs, targets in batches:
        weights = train_step(weights, inputs, targets)

Fix safety: Unsafe. The fix decorates the step with `jit`, under which Python code runs only once. The step
has to take and return only arrays, and call only the framework. There is no fix if it branches on its data,
takes a shape from it, has side effects, or reads a variable that changes later. Nor is there one for a
network from an absent file.

Limits: Silent if MindSpore's graph mode may be on, if a part of the differentiated function is compiled,
or if the loop makes at most 20 steps.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.frames import frames_between
from trainlint.registry import rule
from trainlint.rules.throughput.uncompiled_train_step.eager_steps import eager_steps
from trainlint.rules.throughput.uncompiled_train_step.eager_steps_fix import compile_step


@rule("TL601", "uncompiled-train-step", frameworks=("JAX", "MindSpore"), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    explained: set[object] = set()
    for found in eager_steps(program):
        frames = frames_between(found.loop, found.gradient)
        cause = frames[0].function if frames else found.loop
        if cause in explained:
            continue
        explained.add(cause)
        name = frames[0].function.name if frames else None
        compiler = found.wrapper.row.note
        yield Report(
            found.gradient,
            f"Nothing compiles {f'`{name}`' if name else 'this training step'}, "
            "so it runs one operator at a time and is several times slower",
            f"Decorate the step with `@{compiler}`, and keep Python's side effects outside it."
            if name
            else f"Move the gradient and the update into a function, and decorate it with `@{compiler}`.",
            [
                *route(found.loop, found.gradient, "this loop trains"),
                step(found.gradient, "this runs uncompiled"),
            ],
            fix=compile_step(program, found),
            unless_imported=not found.gradient.entry.caller_is_known,
        )

"""What it does: Finds a new Optax state, train state, set of weights or set of Flax batch statistics that
never reaches the next step.

Why it is bad: JAX code changes nothing in place. An optimizer that always gets its first state has no
momentum and no schedule, weights that are not handed on never learn, and batch norm evaluates with its
initial statistics. No error is raised.

Example:
    import jax
    import jax.numpy as jnp
    import optax

    optimizer = optax.adam(0.1)

    @jax.jit
    def train_step(weights, state):
        gradients = jax.grad(lambda w: jnp.sum((w - 1) ** 2))(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates)

    weights = jnp.zeros(4)
    state = optimizer.init(weights)
    for _ in range(100):
        weights = train_step(weights, state)

Use instead:
    import jax
    import jax.numpy as jnp
    import optax

    optimizer = optax.adam(0.1)

    @jax.jit
    def train_step(weights, state):
        gradients = jax.grad(lambda w: jnp.sum((w - 1) ** 2))(weights)
        updates, state = optimizer.update(gradients, state)
        return optax.apply_updates(weights, updates), state

    weights = jnp.zeros(4)
    state = optimizer.init(weights)
    for _ in range(100):
        weights, state = train_step(weights, state)

Limits: Weights that are adapted and then evaluated, as in meta-learning, are not reported. Nor are batch
statistics, if any call keeps its own. The model state of Haiku and Equinox is not followed.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.frames import site_in
from trainlint.registry import rule
from trainlint.rules.training.updated_state_dropped.functional_state import dropped_states

_WORDS = {
    "optimizer": ("optimizer state", "the optimizer keeps starting from its old state"),
    "weights": ("weights", "training makes no progress"),
    "statistics": ("batch statistics", "the model is evaluated with its initial ones"),
}


@rule("TL517", "updated-state-dropped", frameworks=("JAX",), yields_to=("TL101", "TL507"))
def check(program: Program) -> Iterator[Report]:
    explained: set[object] = set()
    for found in dropped_states(program):
        call = found.call
        site = site_in(found.loop, call) if found.loop and found.is_returned else call
        if site.statement in explained:
            continue
        explained.add(site.statement)
        what, consequence = _WORDS[found.sort]
        yield Report(
            site.place if found.is_certain else site,
            f"The next step never gets the new {what} from `{program.label(call)}`, so {consequence}",
            f"Hand the new {what} back to the loop, and into the next step.",
            [
                *route(found.loop, call, "each pass starts from the old value"),
                step(call, "the new one is made here"),
            ],
            covers=[call],
        )

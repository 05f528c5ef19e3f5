"""What it does: Finds a copy to the host, the same copy to the device, or `empty_cache`, on at least every
tenth training step.

Why it is bad: An accelerator is kept busy by queueing its next steps while it computes. Fetching a result
makes Python wait for the queue to drain, and the device then waits for Python. Emptying the cache makes the
next step allocate its memory again. The time lost shows only on an accelerator.

Example:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def train_step(weights, inputs):
        loss, slope = jax.value_and_grad(lambda w: jnp.mean((inputs @ w - 1) ** 2))(weights)
        return weights - 0.1 * slope, loss

    weights, losses = jnp.zeros(4), []
    for inputs in batches:
        weights, loss = train_step(weights, inputs)
        losses.append(jax.device_get(loss))

Use instead:
    import jax
    import jax.numpy as jnp

    @jax.jit
    def train_step(weights, inputs):
        loss, slope = jax.value_and_grad(lambda w: jnp.mean((inputs @ w - 1) ** 2))(weights)
        return weights - 0.1 * slope, loss

    weights, losses = jnp.zeros(4), []
    for inputs in batches:
        weights, loss = train_step(weights, inputs)
        losses.append(loss)
    losses = jax.device_get(losses)

Limits: A logging period is read from constants, configuration classes and the defaults of parameters and
command-line options. Under any other condition the call is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.frameworks.roles import Host
from trainlint.registry import rule
from trainlint.rules.throughput.host_sync_per_step.transfers import transfers

_LONGEST_PERIOD = 10
_WAITING = (
    "makes Python wait for the device",
    "which leaves the device idle",
    "Keep results on the device, and fetch them every hundred steps or once an epoch.",
)
_WORDS = {
    Host.WAITS: _WAITING,
    Host.WAITS_FOR_ALL: (*_WAITING[:2], "Wait only where a time is measured."),
    Host.FREES_CACHE: (
        "gives the device's cached memory back",
        "so the next step has to allocate it again",
        "Remove the call; the cache is reused without it.",
    ),
    Host.UPLOADS: (
        "copies the same data to the device",
        "which delays the step",
        "Copy it once, before the loop.",
    ),
}


@rule("TL602", "host-sync-per-step", frameworks=("TensorFlow", "PyTorch", "JAX", "MindSpore"), opt_in=True)
def check(program: Program) -> Iterator[Report]:
    explained: set[object] = set()
    for found in transfers(program):
        call = found.call
        if found.period > _LONGEST_PERIOD or call.statement in explained:
            continue
        explained.add(call.statement)
        does, consequence, advice = next(words for role, words in _WORDS.items() if role in call.roles)
        often = "on every step" if found.period <= 1 else f"every {found.period} steps"
        yield Report(
            call,
            f"`{program.text(call)}` {does} {often}, {consequence}",
            advice,
            [
                *route(found.loop, call, "each pass of this loop is a training step"),
                step(call, f"this {does}"),
            ],
        )

"""What it does: Finds a JAX key that is used for two draws, split twice, or used on every step.

Why it is bad: A key is not a generator: it gives the same numbers each time. Quantities that should be
independent become equal or correlated, and noise or dropout masks stay the same throughout training.

Example:
    import jax

    key = jax.random.key(0)
    signal = jax.random.normal(key, (1000,))
    noisy = signal + 0.1 * jax.random.normal(key, (1000,))

Use instead:
    import jax

    signal_key, noise_key = jax.random.split(jax.random.key(0))
    signal = jax.random.normal(signal_key, (1000,))
    noisy = signal + 0.1 * jax.random.normal(noise_key, (1000,))

Limits: Some reuse is deliberate and is not reported: one permutation or crop for two arrays, a fixed key
for previews or evaluation, runs that start alike, and draws whose results are never used together.
An attribute of an object that is out of sight may be a property, so each reading counts as a new key.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.frameworks.roles import Key
from trainlint.registry import rule
from trainlint.rules.training.prng_key_reuse.random_keys import used_twice
from trainlint.rules.training.prng_key_reuse.stale_keys import RepeatedDraw, repeated_draws


@rule("TL510", "prng-key-reuse", frameworks=("JAX",))
def check(program: Program) -> Iterator[Report]:
    explained: set[object] = set()
    for found in repeated_draws(program):
        if found.key not in explained:
            explained.add(found.key)
            yield _report_repeated(program, found)
    for first, second in used_twice(program):
        key = second.argument("key") or second
        if key in explained:
            continue
        explained.add(key)
        verb, result = (
            ("split", "gives the same new keys")
            if Key.SPLITS in second.roles
            else ("drawn from", "can give equal or correlated numbers")
        )
        yield Report(
            second,
            f"`{program.name(key)}` has been {verb} before, so `{program.label(second)}` {result}",
            "Split the key once, and give each use a part of its own.",
            [step(first, "the key is used here"), *route(None, second), step(second, "and again here")],
        )


def _report_repeated(program: Program, found: RepeatedDraw) -> Report:
    often = "pass of the loop" if found.context else "call"
    return Report(
        found.use,
        f"`{program.name(found.key)}` is the same on every {often}, and so are its random numbers",
        "Keep a new key from each split, as in `key, subkey = jax.random.split(key)`, "
        "or mix the step in with `jax.random.fold_in`.",
        [
            *route(found.context, found.use, "the key does not change with this loop"),
            step(found.use, "the key is used here"),
            *([step(found.draw, "and this draws from it")] if found.draw is not found.use else []),
        ],
    )

"""The calls that seed the global random generators, and those that draw from them."""

from trainlint.facts.constants import truth
from trainlint.facts.library_names import OWN_RANDOMNESS
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Data, Draws, Seeds
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.values import Call


def seeded_by(call: Call) -> list[Seeds]:
    """The generators that `call` seeds: three, for `keras.utils.set_random_seed(0)`."""
    return [generator for generator in Seeds if generator in call.roles]


@remembered
def global_draws(program: Program, *roles: Draws) -> list[Call]:
    """The calls with any of `roles`, less those that get a generator or a seed of their own."""
    return [draw for draw in program.calls(*roles) if _uses_global_generator(program, draw)]


def _uses_global_generator(program: Program, draw: Call) -> bool:
    own = [draw.keywords[name] for name in OWN_RANDOMNESS if name in draw.keywords]
    # `torch.manual_seed(0)` returns the global generator.
    if draw.spread or any(not is_none(given) and given.roles.isdisjoint(Seeds) for given in own):
        return False
    return Data.MAKES_LOADER not in draw.roles or bool(truth(program, draw.argument("shuffle")))

"""Whether a program needs the file that a save writes."""

from trainlint.api import Program
from trainlint.api.flow import formats_or_prints, text_pieces
from trainlint.api.order import earliest_after
from trainlint.api.roles import Parameter, Training, Weights
from trainlint.api.trace import Call

LOADS_WEIGHTS = frozenset({Training.LOADS_STATE, Weights.RESTORES, Weights.RESTORES_SESSION})


def may_be_read_back(program: Program, save: Call) -> bool:
    """Whether a call further down loads weights, or is given the path of `save`.

    Calls on other branches count too, since a fix changes the paths on which `save` runs.
    """
    path = save.argument(Parameter.PATH)
    pieces = set(text_pieces(program, path)) if path else set()
    return any(
        not call.roles.isdisjoint(LOADS_WEIGHTS)
        or any(given is path or not pieces.isdisjoint(text_pieces(program, given)) for given in call.given)
        for call in earliest_after(program.events(Call, save.entry), save)
        if not formats_or_prints(call)
    )

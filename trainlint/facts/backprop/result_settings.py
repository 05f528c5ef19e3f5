"""Calls and layers whose arguments decide the form of their result."""

from trainlint.facts.objects.aliases import objects
from trainlint.frameworks.pytorch.results import (
    ATTENTION,
    INDICES_POSITIONS,
    INDICES_SWITCH,
    WEIGHTS_POSITION,
    WEIGHTS_SWITCH,
    WHERE,
)
from trainlint.frameworks.roles.core import Autograd
from trainlint.frameworks.roles.results import Returns
from trainlint.interpreter.values import Call, Value


def may_give_other_form(call: Call) -> bool:
    """Whether a call, or the layer that it makes, may give several tensors where its kin give one."""
    if Returns.OTHER_FORM in call.roles:
        return True
    if Autograd.ALSO_INDICES in call.roles:
        return call.spread or len(call.given) != (call.receiver is None)
    if call.api == WHERE:
        return len(call.given) <= 1
    position = INDICES_POSITIONS.get(call.api or "")
    return position is not None and _may_set(call, INDICES_SWITCH, position)


def may_lack_weights(run: Value) -> bool:
    """Whether it may be a run of attention whose second result is `None`."""
    if not (isinstance(run, Call) and run.receiver and _may_set(run, WEIGHTS_SWITCH, WEIGHTS_POSITION)):
        return False
    return any(isinstance(each, Call) and each.api == ATTENTION for each in objects(run.receiver))


def _may_set(call: Call, name: str, position: int) -> bool:
    """Its value does not count, since a constant may be a setting that the next run changes."""
    return call.spread or name in call.keywords or len(call.arguments) > position

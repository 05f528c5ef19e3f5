"""Ways to update weights without an optimizer's step: by hand from `.grad`, or in unknown code."""

import re

from trainlint.api import NEVER, Answer, Program, maybe
from trainlint.api.libraries import last_name
from trainlint.api.objects import Maker, happens_in_unknown_code, maker_of, objects, unknown_calls
from trainlint.api.roles import Is, Training
from trainlint.api.trace import Attribute, Call, Loop, Node, Value

_UPDATING = re.compile("apply|backward|descen|fit|minimi|optim|run|sgd|step|train", re.IGNORECASE)


def is_of_activation(program: Program, access: Node, models: frozenset[Value]) -> bool:
    """Whether `access` is to the `.grad` of a tensor that is computed in a step, and is none of `models`."""
    if not (isinstance(access, Attribute) and models and all(program.is_a(own, Is.MODEL) for own in models)):
        return False
    return all(isinstance(made, Call) and made.loops for made in objects(access.base))


def updated_in_unknown_code(
    program: Program, optimizer: Value, weights: set[Value], loop: Loop, clearing: Call | None
) -> Answer:
    """Whether unknown code steps `optimizer`, or gets only its `weights` and is named like an update."""
    hidden = happens_in_unknown_code(program, Training.UPDATE, loop, on=optimizer, paired_with=clearing)
    if hidden.possibly:
        return hidden
    for call in filter(_may_update, unknown_calls(program, loop, on=weights, doing=Training.UPDATE)):
        during = [call] if call.is_inside(loop) else loop
        if happens_in_unknown_code(
            program, Training.UPDATE, during, on=weights, paired_with=clearing
        ).possibly:
            return maybe("unknown code", call)
    return NEVER


def _may_update(call: Call) -> bool:
    name = last_name(call)
    return (
        maker_of(call) in Maker.UNFOLLOWED | Maker.CALLABLE
        or bool(_UPDATING.search(name))
        or ("update" in name and name != call.method)
    )

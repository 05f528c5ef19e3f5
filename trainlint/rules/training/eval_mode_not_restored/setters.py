"""What may put a model in training mode."""

from trainlint.api import Program, remembered
from trainlint.api.libraries import MODE_ATTRIBUTE
from trainlint.api.networks import starts_evaluation
from trainlint.api.objects import Maker, made_by, objects, overlap, taken_from
from trainlint.api.order import scopes
from trainlint.api.roles import Data, Mode, Weights
from trainlint.api.trace import Call, Element, Node, Value, Write


@remembered
def mode_setters(program: Program) -> list[Node]:
    """Each `x.train()` and `x.training = ...`, whatever `x` is."""
    calls = (call for call in program.events(Call) if call.may_act_as(Mode.SETS))
    return [
        *(call for call in calls if call.receiver and not starts_evaluation(program, call)),
        *(
            write
            for write in program.events(Write)
            if write.kind == "attribute" and write.target == MODE_ATTRIBUTE
        ),
    ]


def may_start_training(setter: Node, model: Value) -> bool:
    """Whether `setter` may act on `model` or on a part of it, as in `for net in nets: net.train()`."""
    if not (isinstance(setter, Call) and setter.receiver):
        return True
    targets = objects(setter.receiver)
    if made_by(setter.receiver, Maker.CALLER).possibly:  # the layer that `model.apply(...)` passes
        visits = (scope.value for scope in scopes(setter, Weights.VISITS_PARTS))
        targets.update(
            *(objects(call.receiver) for call in visits if isinstance(call, Call) and call.receiver)
        )
    return any(map(_may_be_any_model, targets)) or overlap(targets, objects(model))


def _may_be_any_model(target: Value) -> bool:
    """Whether `target` comes from a loop, from `next(...)` or from unknown code."""
    if isinstance(target, Element) or (isinstance(target, Call) and not target.api):
        return True
    return any(Data.NEXT_ITEM in source.roles for source in taken_from(target))

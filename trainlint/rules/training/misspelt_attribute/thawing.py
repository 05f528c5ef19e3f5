"""Code that works only while a weight is frozen."""

from trainlint import syntax
from trainlint.facts.api_names import (
    GRADIENT_FLAG,
    HOST_ONLY_METHOD,
    IN_PLACE_SUFFIX,
    OUTPUT_PREFIXES,
    STORAGE_ATTRIBUTE,
)
from trainlint.facts.effects.freezing import is_weight
from trainlint.facts.flow.dataflow import carries_numbers, origins
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Host, Training
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Operation, Value


def needs_frozen_weights(program: Program, thaw: Node) -> bool:
    """Whether code that may run after `thaw` would refuse a weight, or an output, that has a gradient."""
    return any(
        each.index > thaw.index or each.entry is not thaw.entry or not set(each.loops).isdisjoint(thaw.loops)
        for each in _refusals(program)
    )


def may_meet_built_optimizer(program: Program, thaw: Node) -> bool:
    """Whether an optimizer may step both before and after. Keras's refuse weights that they first lacked."""
    steps = [each for each in program.calls(Training.UPDATE) if Training.FITS not in each.roles]
    before = {
        optimizer
        for each in steps
        if each.receiver and (each.index < thaw.index or not set(each.loops).isdisjoint(thaw.loops))
        for optimizer in objects(each.receiver)
    }
    return any(
        each.receiver and not before.isdisjoint(objects(each.receiver))
        for each in steps
        if each.index > thaw.index or not set(each.loops).isdisjoint(thaw.loops)
    )


@remembered
def _refusals(program: Program) -> list[Node]:
    events = (*program.events(Call), *program.events(Operation), *program.events(Write))
    return [
        each
        for each in events
        if _changes_a_weight(each) or any(_would_be_attached(program, one) for one in _taken_to_numpy(each))
        if records_gradients(program, each) is not False
    ]


def _taken_to_numpy(event: Node) -> list[Value]:
    if not isinstance(event, Call):
        return []
    if event.method == HOST_ONLY_METHOD and event.receiver:
        return [event.receiver]
    converts = Host.ARRAY_FUNCTION in event.roles or (event.api or "").startswith(OUTPUT_PREFIXES)
    return event.given if converts and not (event.api or "").startswith("torch") else []


def _changes_a_weight(event: Node) -> bool:
    match event:
        case Call(receiver=Value() as changed, method=str(method)):
            is_change = method.endswith(IN_PLACE_SUFFIX) and not method.startswith((GRADIENT_FLAG, "_"))
            return is_change and is_weight(changed)
        case (
            Operation(syntax=syntax.Augment(), operands=[changed, *_])
            | Write(sort="item", owner=Value() as changed)
        ):
            return is_weight(changed)
    return False


def _would_be_attached(program: Program, tensor: Value) -> bool:
    def keeps_graph(value: Value) -> bool:
        if isinstance(value, Attribute) and value.attribute == STORAGE_ATTRIBUTE:
            return False
        if isinstance(value, Call) and records_gradients(program, value) is False:
            return False
        return Autograd.DETACHES not in value.roles and carries_numbers(program, value)

    return any(
        keeps_graph(each) and (Training.FORWARD in each.roles or is_weight(each))
        for each in origins([tensor], keeps_graph)
    )

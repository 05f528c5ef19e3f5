"""Which tensors hold an autograd graph."""

from trainlint.facts.api_names import GRADIENT_FLAG
from trainlint.facts.backprop.losses import all_losses, known_losses
from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import is_stand_in, origins
from trainlint.facts.flow.gradient_way import GRADIENT, passes_gradient, records_gradients
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.guards import is_type_test
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Autograd, Is, Training
from trainlint.interpreter.alternatives import identity, stands_for
from trainlint.interpreter.contexts import Context, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Choice,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Tuple,
    Value,
)

_OLD_NO_GRAD_KEYWORD = "volatile"  # of `Variable`, before 0.4


@remembered
def back_propagated(program: Program) -> set[Value]:
    """All that a gradient may flow back through."""
    handed = [call.given[0] for call in backward_methods(program) if call.given]
    return set(sources_of(program, [*all_losses(program), *handed], GRADIENT))


@remembered
def backward_methods(program: Program, inside: Context | None = None) -> list[Call]:
    """The calls of `backward` on any object from outside, as in DeepSpeed's `engine.backward(loss)`."""
    unseen = (call for call in program.events(Call, inside) if call.method and call.result is None)
    return [
        call
        for call in unseen
        if Training.BACKWARD in program.catalogue.method(None, call.method or "").roles
    ]


def attached_source(program: Program, value: Value) -> Value | None:
    """A computation whose autograd graph this value certainly holds, on some branch."""
    detached, behind = _found_detached(program), []
    for each in origins([value], lambda each: each not in detached and _keeps_graph(program, each)):
        if each not in detached and _starts_graph(program, each):
            return each
        behind.append(each)
    detached.update(behind)
    return None


@remembered
def _found_detached(program: Program) -> set[Value]:
    """Grows with each search of `attached_source` that finds nothing, so that none is repeated."""
    return set()


def _keeps_graph(program: Program, value: Value) -> bool:
    """Whether it is attached whenever one of its inputs is."""
    if not passes_gradient(program, value):
        return False
    match value:
        case Call() | Operation() if _is_unrecorded(program, value):
            return False
        case Choice(test=Value() as test) if is_type_test(test):
            return False  # one way is likely there to unwrap tensors
        case Call():
            return (
                Autograd.KEEPS_GRAPH in value.roles
                or identity(value.callee) in known_losses(program).functions
            )
        case Item(base=base) if not is_stand_in(value):
            is_of_tensor = program.is_a(base, Is.AUTOGRAD_TENSOR) or _is_named_output(base)
            return is_of_tensor and not _is_side_result(program, value)
    return isinstance(value, (Operation, Tuple, Container)) or is_stand_in(value) or _is_named_output(value)


def _is_named_output(value: Value) -> bool:
    return isinstance(value, Attribute) and Training.FORWARD in value.base.roles


def _is_side_result(program: Program, item: Item) -> bool:
    """Whether a model that is out of sight gives it beside its main result. It may be a count or a label."""
    forward = item.base
    if not (
        isinstance(forward, Call) and Training.FORWARD in forward.roles and isinstance(item.key, Constant)
    ):
        return False
    is_stock_layer = forward.receiver and Training.MAKES_WEIGHTS in identity(forward.receiver).roles
    is_main = item.key.value == 0 and forward not in known_losses(program).holders
    return not (is_stock_layer or is_main or item in back_propagated(program))


def _is_unrecorded(program: Program, node: Node) -> bool:
    return records_gradients(program, node) is False


def _starts_graph(program: Program, value: Value) -> bool:
    known = known_losses(program)
    if known.include(value):
        return (
            passes_gradient(program, value)
            and stands_for(value) is None
            and not _is_unrecorded(program, value)
        )
    if isinstance(value, Call) and value.is_opaque and identity(value.callee) in known.models:
        return records_gradients(program, value) is True and not freezes_weights(program)
    if not (isinstance(value, Call) and {Training.FORWARD, Autograd.KEEPS_GRAPH} <= value.roles):
        return False
    if not _has_trainable_weights(program, value):
        return False
    return value in back_propagated(program) or records_gradients(program, value) is True


def _has_trainable_weights(program: Program, forward: Call) -> bool:
    """Stateless layers and frozen models start no graph."""
    if forward.receiver is None or freezes_weights(program):
        return forward in back_propagated(program) and forward.receiver is not None
    return any(_may_have_weights(each) for each in objects(forward.receiver))


def _may_have_weights(model: Value) -> bool:
    if isinstance(model, Instance):
        return not model.attributes.values or any(map(_holds_weights, model.attributes.values.values()))
    if isinstance(model, Call) and model.api and model.row.returns:
        return _holds_weights(model)
    return True


def _holds_weights(value: Value) -> bool:
    return any(
        Training.MAKES_WEIGHTS in each.roles
        or (isinstance(each, Instance) and each is not value and each.of.kind)
        for each in origins([value])
    )


@remembered
def freezes_weights(program: Program) -> bool:
    """Whether the program turns gradients off for any weights, or marks inputs as volatile."""
    settings = [
        write.value
        for write in program.events(Write)
        if write.sort == "attribute" and write.target == GRADIENT_FLAG
    ]
    settings += [call.given[0] for call in program.calls(Training.FREEZES) if call.given]
    is_volatile = any(_OLD_NO_GRAD_KEYWORD in call.keywords for call in program.calls(Autograd.DETACHES))
    return is_volatile or any(truth(program, each) is not True for each in settings)

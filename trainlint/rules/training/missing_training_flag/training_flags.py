"""Layers that act as in inference while they are trained, because nothing tells them otherwise."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.api_names import DROPOUT_KEYWORD, FREEZING_SWITCH, TRAINING_FLAG
from trainlint.facts.constants import number, truth
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.graph_mode.graphs import is_graph_mode
from trainlint.facts.models.layers import forward_around, forwards_of
from trainlint.facts.objects.aliases import applications, member_of, objects
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.objects.parts import all_layers, layers_in
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import is_read_in
from trainlint.facts.training.optimizers import owners_of, trained_by
from trainlint.frameworks.roles import Graph, Layer, Loss, Mode, Parameter, Tracing, Training
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Function,
    Instance,
    Item,
    Unknown,
    Value,
)

_FORWARD_METHOD = "call"


@dataclass(frozen=True)
class Unflagged:
    call: Call  # which lacks the flag
    layer: Call  # makes a layer that needs it
    training: Call  # computes the gradients


def unflagged_models(program: Program) -> Iterator[Unflagged]:
    """Calls of a model, without the flag, on the tape that its own gradients come from."""
    gradients = program.calls(Layer.GRADIENT_OF)
    if not gradients or is_graph_mode(program) or program.calls(Layer.SETS_GLOBAL_PHASE):
        return
    for gradient in gradients:
        target, sources = gradient.argument("target"), gradient.argument("sources")
        if not (target and sources and gradient.receiver):
            continue
        trained = {layer for owner in owners_of(program, sources) for layer in all_layers(program, owner)}
        feeding = set(origins([target], lambda each: passes_gradient(program, each))) if trained else set()
        recorded = [
            (call, model) for call, model in _recorded(program, gradient.receiver) if trained & objects(model)
        ]
        flagged = {
            each for call, model in recorded if not _lacks_flag(call, model) for each in objects(model)
        }
        for call, model in recorded:
            is_trained = flagged.isdisjoint(objects(model)) and (call.result or call) in feeding
            if is_trained and (layer := _left_in_inference(program, call, model)):
                yield Unflagged(call, layer, gradient)


def _recorded(program: Program, tape: Value) -> Iterator[tuple[Call, Value]]:
    """The outermost calls of models while the tape is open, each with its model."""
    for scope in _scopes_by_value(program).get(tape, ()):
        for call in program.calls(Training.FORWARD, inside=scope):
            if call.receiver and Layer.TAKES_TRAINING_FLAG in call.roles and not forward_around(call):
                yield call, call.receiver


@remembered
def _scopes_by_value(program: Program) -> dict[Value, list[Scope]]:
    return grouped((scope.value, scope) for scope in program.events(Scope))


def _lacks_flag(call: Call, model: Value) -> bool:
    """A model's own `call` may take the flag at any position, or a switch of another name."""
    if call.spread or TRAINING_FLAG in call.keywords:
        return False
    if any(isinstance(each, Constant) and isinstance(each.value, bool) for each in call.given):
        return False
    for method in map(own_call_method, objects(model)):
        names = [each.name for each in method.definition.parameters[1:]] if method else call.row.signature
        if TRAINING_FLAG in names[: len(call.arguments)]:
            return False
    return True


def own_call_method(model: Value) -> Function | None:
    method = member_of(model.of, _FORWARD_METHOD) if isinstance(model, Instance) else None
    while isinstance(method, Call):
        method = method.wrapped
    return method if isinstance(method, Function) else None


def _left_in_inference(program: Program, call: Call, model: Value) -> Call | None:
    settled = frozenset(each for each in all_layers(program, model) if _has_own_mode(program, each, call))
    layers = all_layers(program, model, settled)
    spare = frozenset(
        layer for each in layers if isinstance(each, Instance) for layer in _spares(program, each)
    )
    used = all_layers(program, model, settled | spare)
    return next((each for each in used if isinstance(each, Call) and _needs_flag(program, each)), None)


@remembered
def _spares(program: Program, model: Instance) -> list[Value]:
    """The layers that its forward pass does not use. One under `if training:` is named, if not reached."""
    method = own_call_method(model)
    if not forwards_of(program, model):  # if it has one that was not followed, any layer may be unused
        return layers_in(program, model) if method else []
    takes_flag = method is not None and any(
        each.name == TRAINING_FLAG for each in method.definition.parameters
    )
    named = {
        layer
        for name, layer in model.attributes.values.items()
        if takes_flag and is_read_in(program, model.of.context.path, rf"\.{name}")
    }
    return [
        each for each in layers_in(program, model) if each not in named and not applications(program, each)
    ]


def _has_own_mode(program: Program, layer: Value, call: Call) -> bool:
    """Whether it is frozen, or gets its mode from somewhere other than the outer call."""
    switch = layer.keywords.get(FREEZING_SWITCH) if isinstance(layer, Call) else None
    if layer in _frozen(program) or (switch and not truth(program, switch)):
        return True
    method = own_call_method(layer)
    if method and TRAINING_FLAG in method.defaults and not _is_off(program, method.defaults[TRAINING_FLAG]):
        return True
    return any(_is_part_of(use, call) for use in _uses_that_set_mode(program, layer))


@remembered
def _uses_that_set_mode(program: Program, layer: Value) -> list[Call]:
    return [use for use in applications(program, layer) if _sets_mode(program, use)]


def _is_off(program: Program, flag: Value) -> bool:
    """For fixes, a literal that decides a branch is followed as unknown. It is still the default."""
    written = flag.default if isinstance(flag, Unknown) and isinstance(flag.syntax, syntax.Constant) else flag
    return truth(program, written) is False


def _is_part_of(use: Call, call: Call) -> bool:
    """Whether it happens within the call, or else wires up a functional model."""
    if forward_around(use):
        return any(isinstance(each, Scope) and each.value is call for each in use.chain())
    return use.index < call.index and any(
        Layer.SYMBOLIC_INPUT in each.roles for each in origins(use.arguments)
    )


def _sets_mode(program: Program, use: Call) -> bool:
    """False for a flag that is only the outer call's default, handed on."""
    flag = use.argument(TRAINING_FLAG)
    return use.spread or (
        flag is not None and (not _is_off(program, flag) or flag.statement is use.statement)
    )


@remembered
def _frozen(program: Program) -> set[Value]:
    return {
        each
        for write in program.events(Write)
        if write.target == FREEZING_SWITCH and write.owner and not truth(program, write.value)
        for owner in origins(
            [write.owner], lambda part: isinstance(part, (Element, Item, Attribute, Choice, Carried))
        )
        for each in objects(owner)
    }


def _needs_flag(program: Program, layer: Call) -> bool:
    if Layer.NEEDS_FLAG_IF_DROPOUT in layer.roles:
        return bool(number(program, layer.keywords.get(DROPOUT_KEYWORD), or_default=True))
    return (
        Layer.NEEDS_TRAINING_FLAG in layer.roles
        and number(program, layer.argument("rate"), or_default=True) != 0
    )


def unswitched_models(program: Program) -> Iterator[Unflagged]:
    """Models that start in inference mode, are differentiated and updated, and are never switched."""
    needy = set(program.calls(Layer.NEEDS_TRAINING_MODE))
    if not needy or not program.calls(Training.UPDATE) or _may_switch_modes(program):
        return
    for call in program.calls(Training.FORWARD):
        gradient = next((each.value for each in scopes(call, Tracing.DIFFERENTIATES)), None)
        if not (isinstance(gradient, Call) and call.receiver) or forward_around(call):
            continue
        layers = all_layers(program, call.receiver)
        layer = next((each for each in layers if isinstance(each, Call) and each in needy), None)
        if layer and _is_optimized(program, call, layers) and _is_in_sight(program, call, layers):
            yield Unflagged(call, layer, gradient)


def _may_switch_modes(program: Program) -> bool:
    """A trainer that is given a model and a loss switches the model itself."""
    return bool(program.calls(Mode.SETS, Loss.PAIRS_WITH_MODEL))


def _is_optimized(program: Program, call: Call, layers: list[Value]) -> bool:
    optimizers = program.calls(Training.MAKES_OPTIMIZER, inside=call.entry)
    return any(
        not objects(owner).isdisjoint(layers) for each in optimizers for owner in trained_by(program, each)
    )


def _is_in_sight(program: Program, call: Call, layers: list[Value]) -> bool:
    """Whether all that happens to the model, from its making to this call, was followed."""
    return all(each.entry is call.entry for each in layers) and not any(
        isinstance(event, Call) and event.index < call.index for event in escapes(program, layers[0])
    )


def unflagged_ops(program: Program) -> Iterator[Unflagged]:
    """Layers of a graph that lie before a training op, and were built without the flag."""
    ops = [call for call in program.calls(Layer.OP_NEEDS_TRAINING_FLAG) if _is_built_for_inference(call)]
    for training in program.calls(Graph.TRAIN_OP) if ops else ():
        loss = training.argument(Parameter.LOSS)
        feeding = set(origins([loss], lambda each: passes_gradient(program, each))) if loss else set()
        yield from (Unflagged(op, op, training) for op in ops if op in feeding)


def _is_built_for_inference(call: Call) -> bool:
    by_position = len(call.arguments) > len(call.row.signature)
    return not (
        call.spread or by_position or TRAINING_FLAG in call.keywords or FREEZING_SWITCH in call.keywords
    )

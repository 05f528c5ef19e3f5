"""The calls that give a weight its first values, and the layers that they reach."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import syntax
from trainlint.api.flow import ANYTHING, is_setting, sources_of, truth
from trainlint.api.libraries import STORAGE_ATTRIBUTE, last_name, names_framework_member
from trainlint.api.networks import is_weight
from trainlint.api.order import Outcome, all_scopes, conditions, guards, in_order, is_earlier
from trainlint.api.roles import Python, Weights
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Choice,
    Class,
    Constant,
    Element,
    Guard,
    Item,
    Operation,
    Value,
)

BODY_LAYERS = ("Conv2d", "Conv1d", "Conv3d", "Embedding", "LayerNorm")  # a new head has none of them
LAYERS = (*BODY_LAYERS, "Linear", "Dense")

_PART_OF = ANYTHING.only_through(
    lambda value: (
        isinstance(value, (Attribute, Element, Item, Choice))
        or Python.SAME_ITEMS in value.roles
        or (isinstance(value, Call) and value.api == "builtins.getattr")
    )
)
_FILLS = ("fill_", "zero_")  # methods of a tensor


@remembered
def all_setters(program: Program) -> list[Call]:
    """The calls that give a weight first values, less those that copy in other values."""
    drawing = (
        setter
        for setter in program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA)
        if Weights.SETS_DATA not in setter.roles
        or any(Weights.FIRST_VALUES in given.roles for given in setter.given)
    )
    filling = (
        call for call in program.events(Call) if call.method in _FILLS and _is_on_weight(program, call)
    )
    return in_order({*drawing, *filling})


def _is_on_weight(program: Program, call: Call) -> bool:
    tensor = call.receiver
    if isinstance(tensor, Attribute) and tensor.attribute == STORAGE_ATTRIBUTE:
        tensor = tensor.base
    return (
        tensor is not None and not isinstance(tensor.syntax, syntax.Subscript) and is_weight(program, tensor)
    )


def only_fills(setter: Call) -> bool:
    """Whether `setter` is like `weight.zero_()`, with which a sum of weights starts too."""
    return setter.method in _FILLS


@remembered
def first_value_setters(program: Program) -> list[Call]:
    """Less those that are only for some layers, such as adapters."""
    return [
        setter
        for setter in all_setters(program)
        if any(reaches_layers(program, setter, layer) for layer in LAYERS)
        or not any(_picks_special_layers(program, *outcome) for outcome in _tests_of_layer(program, setter))
    ]


def setters_by_name(program: Program) -> list[Call]:
    """Those for the weights with certain names. Whether the checkpoint has these is not known."""
    general = set(first_value_setters(program))
    return [
        setter
        for setter in all_setters(program)
        if setter not in general
        if not any(
            holds and _tested_classes(test) and _picks_special_layers(program, test, holds)
            for test, holds in _tests_of_layer(program, setter)
        )
    ]


def _tests_of_layer(program: Program, setter: Call) -> list[Outcome]:
    """The conditions of `setter`, less those of the call that goes through the layers."""
    shared = conditions(program, call_on_model(program, setter) or setter)
    return [outcome for outcome in conditions(program, setter) if outcome not in shared]


def _picks_special_layers(program: Program, test: Value, holds: bool) -> bool:
    """Whether `test` picks layers by name, or by a class that no framework has."""
    if classes := _tested_classes(test):
        return holds and not any(map(names_framework_member, sources_of(program, [classes], ANYTHING)))
    return isinstance(test, Operation) and (
        test.symbol in ("in", "not in") or any(isinstance(operand, Class) for operand in test.operands)
    )


def _tested_classes(test: Value) -> Value | None:
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, classes])
            | Operation(symbol="is" | "==" | "in", operands=[Call(api="builtins.type"), classes])
        ):
            return classes
    return None


def wholes_of(program: Program, part: Value | None) -> list[Value]:
    """`model.head.weight`, `model.head` and `model`, for the first of them."""
    return sources_of(program, [part] if part else [], _PART_OF)


def visits_parts(program: Program, call: Call) -> bool:
    """Whether `call` is like `model.modules()`, even where the class of `model` is not known."""
    roles = program.catalogue.kind("torch.Module").method(call.method).roles if call.method else ()
    return Weights.VISITS_PARTS in call.roles or Weights.VISITS_PARTS in roles


@remembered
def call_on_model(program: Program, setter: Call) -> Call | None:
    """The `model.apply(...)` or `model.modules()` that leads to `setter`, or `layer.reset_parameters()`."""
    managers = [scope.value for scope in all_scopes(setter)]
    for call in (*managers, *wholes_of(program, setter.subject)):
        if isinstance(call, Call) and visits_parts(program, call):
            return call
    return setter if setter.receiver and not (setter.given or only_fills(setter)) else None


def reaches_layers(program: Program, setter: Call, layer: str) -> bool:
    """Whether `setter` runs for each layer of the class `layer` that is gone through."""
    if only_fills(setter):
        return False
    for guard in _own_guards(program, setter):
        outcome = _outcome_for(program, guard.test, layer)
        if not (_other_arm_sets(program, guard, layer) if outcome is None else outcome is guard.holds):
            return False
    return True


def _own_guards(program: Program, setter: Call) -> list[Guard]:
    visit = call_on_model(program, setter) or setter
    return [guard for guard in guards(setter) if not (visit.is_inside(guard) or picks_class(guard))]


@remembered
def _other_arm_sets(program: Program, guard: Guard, layer: str) -> bool:
    """Whether `guard` only picks how `layer` is initialized, since its other arm does that too."""
    return any(
        all(
            _outcome_for(program, inner.test, layer) is inner.holds or _picks_scheme(program, inner, setter)
            for inner in guards(setter, arm)
        )
        for arm, setter in _setters_by_outcome(program).get((guard.test, not guard.holds), ())
    )


@remembered
def _setters_by_outcome(program: Program) -> dict[Outcome, list[tuple[Guard, Call]]]:
    return grouped(
        ((guard.test, guard.holds), (guard, setter))
        for setter in all_setters(program)
        for guard in _own_guards(program, setter)
    )


def _picks_scheme(program: Program, guard: Guard, setter: Call) -> bool:
    """Whether `guard` is like `scheme == "xavier"`, with the same outcome for each layer."""
    match guard.test:
        case Operation(symbol="==", operands=[scheme, Constant(value=str())]):
            visit = call_on_model(program, setter)
            return visit is not None and (is_earlier(scheme, visit) or is_setting(program, scheme))
    return False


def stays_at_top(visit: Call) -> bool:
    """Whether `visit` gives the direct parts of a model, without the layers inside them."""
    return visit.method in ("children", "named_children")


def picks_class(guard: Guard) -> bool:
    """Whether `guard` only says which class's method a call runs."""
    return isinstance(guard.syntax, syntax.Call)


def _outcome_for(program: Program, test: Value, layer: str) -> bool | None:
    """How `test` comes out for a layer of the class `layer`, or for its weight. `None` if that is open."""
    if classes := _tested_classes(test):
        named = [part for part in sources_of(program, [classes], ANYTHING) if isinstance(part, Api)]
        return any(part.qualified.endswith(f".{layer}") for part in named)
    match test:
        case Operation(symbol="not", operands=[operand]):
            outcome = _outcome_for(program, operand, layer)
            return None if outcome is None else not outcome
        case Operation(symbol="and" | "or" as symbol, operands=operands):
            found = {_outcome_for(program, operand, layer) for operand in operands}
            deciding = symbol == "or"
            return deciding if deciding in found else None if None in found else not deciding
        case (
            Operation(symbol="hasattr", operands=[_, Constant(value="weight" | "reset_parameters")])
            | Call(api="builtins.callable")  # as a test for `reset_parameters`
            | Operation(symbol="is not", operands=[Attribute(attribute="weight"), Constant(value=None)])
        ):
            return True
        case (
            Operation(
                symbol="!=",
                operands=[
                    Call(
                        method="find",
                        receiver=Attribute(attribute="__name__"),
                        arguments=[Constant(value=str(piece))],
                    ),
                    Constant(value=-1),
                ],
            )
            | Operation(symbol="in", operands=[Constant(value=str(piece)), Attribute(attribute="__name__")])
        ):
            return piece in layer
        case Operation(
            symbol="in" | "not in" as symbol, operands=[Constant(value="weight" | "bias" as piece), _]
        ):
            return (piece == "weight") is (symbol == "in")
        case Call(
            method="endswith", arguments=[Constant(value="weight" | ".weight" | "bias" | ".bias" as end)]
        ):
            return str(end).endswith("weight")
        case Operation(symbol=">" | ">=", operands=[rank, Constant(value=1 | 2)]):
            return layer != "LayerNorm" if _is_rank(rank) else None
    return truth(program, test)


def _is_rank(value: Value) -> bool:
    if isinstance(value, Call) and value.api == "builtins.len" and value.subject:
        return last_name(value.subject) in ("shape", "size")
    return last_name(value) in ("dim", "ndim", "ndimension")

"""The calls that give a weight its first values, and the layers that they reach."""

from trainlint.api import Program, remembered
from trainlint.api.code import syntax
from trainlint.api.flow import ANYTHING, sources_of, truth
from trainlint.api.libraries import last_name, names_framework_member
from trainlint.api.order import Outcome, all_scopes, conditions, guards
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
    lambda value: isinstance(value, (Attribute, Element, Item, Choice)) or Python.SAME_ITEMS in value.roles
)


@remembered
def first_value_setters(program: Program) -> list[Call]:
    """Less those that copy in other values, or are only for some layers, such as adapters."""
    return [
        setter
        for setter in program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA)
        if Weights.SETS_DATA not in setter.roles
        or any(Weights.FIRST_VALUES in given.roles for given in setter.given)
        if any(reaches_layers(program, setter, layer) for layer in LAYERS)
        or not any(_picks_special_layers(program, *outcome) for outcome in _tests_of_layer(program, setter))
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
    return setter if setter.receiver and not setter.given else None


def reaches_layers(program: Program, setter: Call, layer: str) -> bool:
    """Whether `setter` runs for each layer of the class `layer` that is gone through."""
    visit = call_on_model(program, setter) or setter
    own = (guard for guard in guards(setter) if not visit.is_inside(guard))
    tests = (guard for guard in own if not picks_class(guard))
    return all(_outcome_for(program, guard.test, layer) is guard.holds for guard in tests)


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
        case Operation(symbol=">" | ">=", operands=[rank, Constant(value=1 | 2)]):
            return layer != "LayerNorm" if last_name(rank) in ("dim", "ndim") else None
    return truth(program, test)

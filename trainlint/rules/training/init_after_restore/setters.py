"""The calls that give a weight its first values, and the layers that they reach."""

from trainlint.api import Program, remembered
from trainlint.api.flow import ANYTHING, sources_of
from trainlint.api.libraries import names_framework_member
from trainlint.api.order import all_scopes, conditions
from trainlint.api.roles import Weights
from trainlint.api.trace import Api, Attribute, Call, Class, Constant, Element, Item, Operation, Value

_PART_OF = ANYTHING.only_through(lambda value: isinstance(value, (Attribute, Element, Item)))


@remembered
def first_value_setters(program: Program) -> list[Call]:
    """Less those that copy in other values, or are only for some layers, such as adapters."""
    return [
        setter
        for setter in program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA)
        if Weights.SETS_DATA not in setter.roles
        or any(Weights.FIRST_VALUES in given.roles for given in setter.given)
        if not any(_picks_special_layers(program, *outcome) for outcome in _tests_of_layer(program, setter))
    ]


def _tests_of_layer(program: Program, setter: Call) -> list[tuple[Value, bool]]:
    """The conditions of `setter`, less those of the call that goes through the layers."""
    visit = call_on_model(program, setter)
    shared = conditions(program, visit or setter)
    return [outcome for outcome in conditions(program, setter) if outcome not in shared]


def _picks_special_layers(program: Program, test: Value, holds: bool) -> bool:
    """Whether `test` picks layers by name, or by a class that no framework has."""
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, classes])
            | Operation(symbol="is" | "==", operands=[Call(api="builtins.type"), classes])
        ) if holds:
            return not any(map(names_framework_member, sources_of(program, [classes], ANYTHING)))
        case Operation(symbol=symbol, operands=operands):
            return symbol in ("in", "not in") or any(isinstance(operand, Class) for operand in operands)
    return False


def wholes_of(program: Program, part: Value | None) -> list[Value]:
    """`model.head.weight`, `model.head` and `model`, for the first of them."""
    return sources_of(program, [part] if part else [], _PART_OF)


def call_on_model(program: Program, setter: Call) -> Call | None:
    """The `model.apply(...)` or `model.modules()` that leads to `setter`, or `layer.reset_parameters()`."""
    managers = [scope.value for scope in all_scopes(setter)]
    wholes = wholes_of(program, setter.subject)
    for call in (*managers, *wholes):
        if isinstance(call, Call) and Weights.VISITS_PARTS in call.roles:
            return call
    return setter if setter.receiver and not setter.given else None


def reaches_layers(program: Program, setter: Call, layer: str) -> bool:
    """Whether `setter` runs for each layer of the class `layer` that is gone through."""
    return all(_lets_through(program, *test, layer) for test in _tests_of_layer(program, setter))


def _lets_through(program: Program, test: Value, holds: bool, layer: str) -> bool:
    """Whether each layer of the class `layer` gives `test` the outcome `holds`."""
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, classes])
            | Operation(symbol="is" | "==", operands=[Call(api="builtins.type"), classes])
        ):
            named = (part for part in sources_of(program, [classes], ANYTHING) if isinstance(part, Api))
            return any(part.qualified.endswith(f".{layer}") for part in named) is holds
        case Operation(symbol="hasattr", operands=[_, Constant(value="weight" | "reset_parameters")]):
            return holds
        case Operation(symbol="or", operands=operands) if holds:
            return any(_lets_through(program, operand, holds, layer) for operand in operands)
    return False

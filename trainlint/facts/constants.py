"""The numbers and text that values have, for certain or by default."""

from trainlint import syntax
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.program import Program, remembered
from trainlint.frameworks import lookup
from trainlint.frameworks.roles.core import Is, Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.constants import infer_constant
from trainlint.interpreter.folding import compute
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)
from trainlint.syntax import Scalar

_DEEPEST = 12


def constant(program: Program, value: Value | None, *, or_default: bool = False) -> Constant | None:
    """Its value, if that is certain. With `or_default`, options and parameters have their default values."""
    return _constant(program, value, or_default, 0) if value else None


def number(program: Program, value: Value | None, *, or_default: bool = False) -> int | float | None:
    found = constant(program, value, or_default=or_default)
    return found.value if found and isinstance(found.value, (int, float)) else None


def truth(program: Program, value: Value | None) -> bool | None:
    """Whether it counts as true; none if that is unknown, or if there is no value."""
    found = constant(program, value)
    return bool(found.value) if found else None


@remembered
def _constant(program: Program, value: Value, or_default: bool, depth: int) -> Constant | None:
    if isinstance(value, Constant):
        return value
    if depth > _DEEPEST:
        return None
    alternatives = options(value)
    if alternatives != [value]:
        found = [_constant(program, each, or_default, depth + 1) for each in alternatives]
        return found[0] if all(each and found[0] and each.value == found[0].value for each in found) else None
    if isinstance(value, Operation):
        operands = [_constant(program, each, or_default, depth + 1) for each in value.operands]
        known: list[Scalar] = [each.value for each in operands if each]
        if len(known) == len(operands) and (result := compute(value.symbol, known)):
            return result
    if or_default and (default := default_of(program, value)):
        return _constant(program, default, True, depth + 1)
    return _inferred(program, value)


def default_of(program: Program, value: Value) -> Value | None:
    """The default of a parameter that no known caller passes, or of a command-line option."""
    match value:
        case Unknown():
            return value.default
        case Attribute(base=base) if program.is_a(base, Is.OPTIONS):
            return _option_defaults(program).get(value.attribute)
        case Api():
            holder, _, name = value.qualified.rpartition(".")
            kind = lookup.function_row(holder).returns
            return _option_defaults(program).get(name) if kind and Is.OPTIONS in kind.traits else None
    return None


@remembered
def _option_defaults(program: Program) -> dict[str, Value]:
    defaults = {}
    for call in program.calls(Python.DECLARES_OPTION):
        named = (
            [call.keywords["dest"]] if "dest" in call.keywords else call.arguments[: 1 if call.api else None]
        )
        spellings = [
            each.value for each in named if isinstance(each, Constant) and isinstance(each.value, str)
        ]
        if spellings and (default := call.argument("default")):
            spelling = next((each for each in spellings if each.startswith("--")), spellings[0])
            defaults[spelling.lstrip("-").replace("-", "_")] = default
    return defaults


def _inferred(program: Program, value: Value) -> Constant | None:
    """astroid is slow to start, so it is asked only about what is made of nothing but literals."""
    if not isinstance(value.syntax, (syntax.Call, syntax.Attribute, syntax.Subscript, syntax.Operator)):
        return None
    for each in origins([value]):
        is_text_method = isinstance(each, Call) and each.receiver is not None
        if not (
            is_text_method
            or isinstance(each, (Constant, Attribute, Item, Operation, Tuple))
            or (isinstance(each, Class) and each.is_enumeration)
        ):
            return None
    if isinstance(value, Operation) and value.symbol != "format":
        return None
    inferred = infer_constant(program.read(value.context.path).text, value.syntax.span)
    return None if inferred is None else Constant(inferred)


def text_pieces(program: Program, value: Value) -> list[str]:
    """The literal pieces that a piece of text may be made of, defaults included."""
    pieces = []

    def is_text(each: Value) -> bool:
        return not isinstance(each, Call) or each.method in ("format", "lower", "upper", "join", "strip")

    for each in origins([value], is_text):
        if isinstance(each, Constant) and isinstance(each.value, str):
            pieces.append(each.value)
        elif default := default_of(program, each):
            pieces += text_pieces(program, default)
        elif isinstance(each, Attribute) and (found := _inferred(program, each)):
            pieces.append(str(found.value))
    return pieces

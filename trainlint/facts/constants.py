"""The numbers and strings that values have, for certain or by default."""

from collections.abc import Callable

from trainlint import syntax
from trainlint.facts.flow.dataflow import inputs_if, reachable
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.declared_options import option_name
from trainlint.interpreter.folding import compute, compute_text
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Operation,
    Tuple,
    Unknown,
    Value,
)
from trainlint.syntax import Scalar

_DEEPEST = 12  # operations and alternatives that are folded, which also ends a cycle
_SCALAR_BASES = frozenset({"enum.IntEnum", "enum.StrEnum", "builtins.int", "builtins.float", "builtins.str"})


def constant(program: Program, value: Value | None, *, or_default: bool = False) -> Constant | None:
    """What `value` certainly equals. With `or_default`, options and parameters have their defaults."""
    return _constant(program, value, or_default, 0) if value else None


def number(program: Program, value: Value | None, *, or_default: bool = False) -> int | float | None:
    """Like `constant`, but gives the number itself."""
    found = constant(program, value, or_default=or_default)
    return found.value if found and isinstance(found.value, (int, float)) else None


def truth(program: Program, value: Value | None) -> bool | None:
    """Whether `value` is true in an `if`. `None` if that is unknown, or if `value` is `None`."""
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
        found = [_constant(program, option, or_default, depth + 1) for option in alternatives]
        first = found[0]
        return first if first and all(other and other.value == first.value for other in found) else None
    if isinstance(value, Operation):
        operands = [_constant(program, operand, or_default, depth + 1) for operand in value.operands]
        known: list[Scalar] = [operand.value for operand in operands if operand]
        if len(known) == len(operands) and (
            result := compute(program.dialect.operator(value.symbol, known, value.syntax), known)
        ):
            return result
    if or_default and (default := default_of(program, value)):
        return _constant(program, default, True, depth + 1)
    if isinstance(value, Attribute) and (member := _enum_constant(value)):
        return _constant(program, member, or_default, depth + 1)
    return _formatted(value, lambda part: _constant(program, part, False, depth + 1))


def default_of(program: Program, value: Value) -> Value | None:
    """The default of a parameter that no known caller passes, or of a command-line option."""
    match value:
        case Unknown():
            return value.default
        case Attribute(base=base) if program.is_a(base, Is.OPTIONS):
            return _option_defaults(program).get(value.attribute)
        case Api():
            holder, _, name = value.qualified.rpartition(".")
            kind = program.catalogue.function(holder).returns
            return _option_defaults(program).get(name) if kind and Is.OPTIONS in kind.traits else None
    return None


@remembered
def _option_defaults(program: Program) -> dict[str, Value]:
    defaults = {}
    for call in program.calls(Python.DECLARES_OPTION):
        if (name := option_name(call)) and (default := call.argument("default")):
            defaults[name] = default
    return defaults


def _enum_constant(read: Attribute) -> Value | None:
    """What `Size.BATCH.value` or `Size.BATCH.name` is, or `Size.BATCH` if the members are numbers or text."""
    match read:
        case Attribute(base=Attribute(enum_value=Value() as value, attribute=member)):
            return {"value": value, "name": Constant(member)}.get(read.attribute)
        case Attribute(base=Class() as enum) if any(
            isinstance(base, Api) and base.qualified in _SCALAR_BASES for base in enum.foreign_bases
        ):
            return read.enum_value
    return None


def _formatted(value: Value, constant_of: Callable[[Value], Constant | None]) -> Constant | None:
    """The text that `"/gpu:%d" % 0` or `"/gpu:{}".format(0)` makes."""
    symbol: str
    match value:
        case Operation(syntax=syntax.Operator(symbol="+" | "%" as symbol), operands=[template, filling]):
            parts = [template, *(filling.items if isinstance(filling, Tuple) else [filling])]
        case Call(method="format", receiver=Value() as template) if not value.keywords:
            symbol, parts = "format", [template, *value.arguments]
        case _:
            return None
    known = [found.value for found in map(constant_of, parts) if found]
    return compute_text(symbol, known) if len(known) == len(parts) else None


def text_pieces(program: Program, value: Value) -> list[str]:
    """The string literals that `value` may be made of, defaults included."""
    pieces = []

    def keeps_text(part: Value) -> bool:
        return not isinstance(part, Call) or part.method in ("format", "lower", "upper", "join", "strip")

    for part in reachable([value], inputs_if(keeps_text)):
        if isinstance(part, Constant) and isinstance(part.value, str):
            pieces.append(part.value)
        elif default := default_of(program, part):
            pieces += text_pieces(program, default)
        elif isinstance(part, Attribute) and _enum_constant(part) and (found := constant(program, part)):
            pieces.append(str(found.value))
    return pieces

"""Constant folding: compute operators whose operands are known."""

import operator
import re
from collections.abc import Callable, Sequence
from typing import Any

from trainlint.interpreter.values import (
    Call,
    Choice,
    Class,
    Constant,
    Container,
    Function,
    Generator,
    Instance,
    Module,
    Partial,
    Tuple,
    Value,
)
from trainlint.syntax import Scalar

# Checked code must not be able to use up time or memory, as `9**9**9` would. Larger results stay unknown.
_LARGEST = 10**15
_LONGEST_TEXT = 500
_MAX_EXPONENT = 64
_MAX_CHOICES = 48  # in one value; the paths through them can double at each level

_OPERATORS: dict[str, Callable[..., Any]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "//": operator.floordiv,
    "%": operator.mod,
    "**": operator.pow,
    "neg": operator.neg,
    "pos": operator.pos,
    "not": operator.not_,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "is": operator.eq,
    "is not": operator.ne,
    "in": lambda part, whole: part in whole,
    "not in": lambda part, whole: part not in whole,
}
_PLAIN_TEMPLATE = re.compile(r"(?:[^%{}]|%[sd]|\{\d*\})*")  # a width could ask for any amount of memory
_ALWAYS_TRUE = frozenset({Function, Class, Module, Partial})
_NEVER_NONE = (Function, Class, Instance, Module, Partial, Tuple, Container, Generator)


def compute(symbol: str, operands: Sequence[Scalar]) -> Constant | None:
    """The result of an operator, where it has one that is cheap to work out."""
    function = _OPERATORS.get(symbol)
    if function is None or (symbol in ("*", "%") and any(isinstance(operand, str) for operand in operands)):
        return None
    try:
        if symbol == "**" and abs(operands[1]) > _MAX_EXPONENT:  # type: ignore[arg-type]
            return None
        result = function(*operands)
    except (ArithmeticError, TypeError, ValueError):
        return None
    if isinstance(result, str):
        return Constant(result) if len(result) <= _LONGEST_TEXT else None
    return Constant(result) if isinstance(result, (int, float)) and abs(result) < _LARGEST else None


def compute_text(symbol: str, operands: Sequence[Scalar]) -> Constant | None:
    """The result of `+`, `%` or "format" (the method), if the first of `operands` is text."""
    template, *fillings = operands
    if symbol == "+":
        return compute(symbol, operands)
    if not isinstance(template, str) or not _PLAIN_TEMPLATE.fullmatch(template):
        return None
    try:
        text = template % tuple(fillings) if symbol == "%" else template.format(*fillings)
    except (ArithmeticError, IndexError, TypeError, ValueError):
        return None
    return Constant(text) if len(text) <= _LONGEST_TEXT else None


def fold(symbol: str, operands: list[Value]) -> Constant | None:
    """The constant that the operator `symbol` gives for `operands`, if that is certain."""
    match symbol, operands:
        case "not", [operand]:
            known = truth(operand)
            return None if known is None else Constant(not known)
        case "is" | "is not" | "==" | "!=", [other, Constant(value=None)] if _is_never_none(other):
            return Constant(symbol in ("is not", "!="))
        case "in" | "not in", [Constant(value=wanted), Tuple(items=items)]:
            values = [item.value for item in items if isinstance(item, Constant)]
            return Constant((wanted in values) == (symbol == "in")) if len(values) == len(items) else None
    constants = []
    for operand in operands:
        if type(operand) is not Constant:
            return None
        constants.append(operand.value)
    return compute(symbol, constants)


def truth(value: Value) -> bool | None:
    """`bool(value)`, or None if that is not certain."""
    if type(value) is Constant:
        return bool(value.value)
    if type(value) is Tuple:
        return bool(value.items)
    return True if type(value) in _ALWAYS_TRUE else None


def _is_never_none(value: Value) -> bool:
    pending = [value]
    for _ in range(2 * _MAX_CHOICES):
        current = pending.pop()
        if isinstance(current, Choice):
            pending += current.then, current.otherwise
        elif not _is_an_object(current):
            return False
        if not pending:
            return True
    return False


def _is_an_object(value: Value) -> bool:
    if isinstance(value, Call):
        return value.row.returns is not None
    return isinstance(value, _NEVER_NONE) or (isinstance(value, Constant) and value.value is not None)

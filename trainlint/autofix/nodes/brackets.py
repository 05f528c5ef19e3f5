"""Give an expression the brackets that it needs where it goes. LibCST never adds any."""

from collections.abc import Sequence
from enum import IntEnum, auto
from typing import TypeVar

import libcst as cst

from trainlint.sources.tokens import tokens

_E = TypeVar("_E", bound=cst.BaseExpression)


class _Level(IntEnum):
    """Python's operator precedence, from the loosest to the tightest."""

    YIELD = auto()  # with `:=`, and a generator without brackets
    TUPLE = auto()
    LAMBDA = auto()
    CONDITIONAL = auto()
    OR = auto()
    AND = auto()
    NOT = auto()
    COMPARISON = auto()
    BIT_OR = auto()
    BIT_XOR = auto()
    BIT_AND = auto()
    SHIFT = auto()
    SUM = auto()
    PRODUCT = auto()
    SIGN = auto()
    POWER = auto()
    AWAIT = auto()
    ATOM = auto()


# By the type of an expression, or of its operator if it has one.
_LEVELS: dict[type, _Level] = {
    **dict.fromkeys((cst.Yield, cst.NamedExpr, cst.GeneratorExp), _Level.YIELD),
    cst.Tuple: _Level.TUPLE,
    cst.Lambda: _Level.LAMBDA,
    cst.IfExp: _Level.CONDITIONAL,
    cst.Or: _Level.OR,
    cst.And: _Level.AND,
    cst.Not: _Level.NOT,
    cst.Comparison: _Level.COMPARISON,
    cst.BitOr: _Level.BIT_OR,
    cst.BitXor: _Level.BIT_XOR,
    cst.BitAnd: _Level.BIT_AND,
    **dict.fromkeys((cst.LeftShift, cst.RightShift), _Level.SHIFT),
    **dict.fromkeys((cst.Add, cst.Subtract), _Level.SUM),
    **dict.fromkeys(
        (cst.Multiply, cst.MatrixMultiply, cst.Divide, cst.FloorDivide, cst.Modulo), _Level.PRODUCT
    ),
    **dict.fromkeys((cst.Plus, cst.Minus, cst.BitInvert), _Level.SIGN),
    cst.Power: _Level.POWER,
    cst.Await: _Level.AWAIT,
}
_ENCLOSING = cst.Arg | cst.SubscriptElement | cst.BaseList | cst.BaseSet | cst.BaseDict


def bracketed(node: _E) -> _E:
    return node.with_changes(lpar=[cst.LeftParen(), *node.lpar], rpar=[*node.rpar, cst.RightParen()])


def bare(node: _E) -> _E:
    """`node` without the brackets that only group it. A tuple or a generator keeps its innermost pair."""
    own = min(len(node.lpar), 1) if isinstance(node, cst.Tuple | cst.GeneratorExp) else 0
    return node.with_changes(lpar=node.lpar[len(node.lpar) - own :], rpar=node.rpar[:own])


def in_brackets_of(old: cst.BaseExpression, new: _E) -> _E:
    """`new` inside the brackets that group `old`."""
    own = len(bare(old).lpar)
    return new.with_changes(
        lpar=[*old.lpar[: len(old.lpar) - own], *new.lpar], rpar=[*new.rpar, *old.rpar[own:]]
    )


def fitted(new: _E, old: cst.CSTNode, parents: Sequence[cst.CSTNode], *, enclosed: bool = False) -> _E:
    """`new`, in brackets if it would otherwise be read differently in the place of `old`.

    `parents` are the nodes around `old`, from the innermost out. `enclosed` allows line breaks anywhere.
    """
    if new.lpar or not parents:
        return new
    parent = parents[0]
    if isinstance(new, cst.GeneratorExp) and isinstance(parent, cst.Arg):
        is_loose = bool(parent.keyword or parent.star) or len(getattr(parents[1], "args", ())) != 1
    else:
        is_loose = _level(new) < _least_level(old, parent)
    is_loose |= isinstance(new, cst.Integer) and isinstance(parent, cst.Attribute)  # `1.real` does not parse
    enclosed = enclosed or any(isinstance(node, _ENCLOSING) or _has_brackets(node) for node in parents)
    return bracketed(new) if is_loose or (not enclosed and _breaks_line(new)) else new


def _level(node: cst.CSTNode) -> _Level:
    return _LEVELS.get(type(getattr(node, "operator", node)), _Level.ATOM)


def _least_level(child: cst.CSTNode, parent: cst.CSTNode) -> int:
    """How tightly an expression has to bind to stand where `child` does."""
    match parent:
        case cst.Attribute() | cst.Call() | cst.Subscript() | cst.Await():
            return _Level.ATOM
        case cst.BinaryOperation(operator=cst.Power()):
            return _Level.AWAIT if child is parent.left else _Level.SIGN
        case cst.BinaryOperation():
            return _level(parent) + (child is parent.right)
        case cst.BooleanOperation():
            return _level(parent) + 1
        case cst.UnaryOperation():
            return _level(parent)
        case cst.Comparison() | cst.ComparisonTarget() | cst.StarredElement() | cst.StarredDictElement():
            return _Level.BIT_OR
        case cst.IfExp() | cst.CompFor() | cst.CompIf() if child is not getattr(parent, "orelse", None):
            return _Level.OR
        case cst.Assign() | cst.AugAssign() | cst.AssignTarget() | cst.Expr() | cst.Return() | cst.For():
            return _Level.TUPLE
    return _Level.LAMBDA


def _has_brackets(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BaseExpression) and bool(node.lpar)


def _breaks_line(node: cst.CSTNode) -> bool:
    """Whether `node` has a line break outside its own brackets and strings."""
    return any(token == "\n" for token, _ in tokens(cst.Module([]).code_for_node(node)))

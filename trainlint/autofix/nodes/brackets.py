"""Give an expression the brackets that it needs where it goes. LibCST never adds any."""

from collections.abc import Sequence
from typing import TypeVar

import libcst as cst

from trainlint.sources.tokens import tokens

_E = TypeVar("_E", bound=cst.BaseExpression)

# Python's precedence, from the loosest to the tightest, by the type of an expression or of its operator.
_PRECEDENCE: list[tuple[type, ...]] = [
    (cst.Yield, cst.NamedExpr, cst.GeneratorExp),
    *((kind,) for kind in (cst.Tuple, cst.Lambda, cst.IfExp, cst.Or, cst.And, cst.Not, cst.Comparison)),
    *((kind,) for kind in (cst.BitOr, cst.BitXor, cst.BitAnd)),
    (cst.LeftShift, cst.RightShift),
    (cst.Add, cst.Subtract),
    (cst.Multiply, cst.MatrixMultiply, cst.Divide, cst.FloorDivide, cst.Modulo),
    (cst.Plus, cst.Minus, cst.BitInvert),
    *((kind,) for kind in (cst.Power, cst.Await, cst.Name)),
]
_LEVELS = {kind: level for level, kinds in enumerate(_PRECEDENCE) for kind in kinds}
_ENCLOSING = cst.Arg | cst.SubscriptElement | cst.BaseList | cst.BaseSet | cst.BaseDict


def bracketed(node: _E) -> _E:
    return node.with_changes(lpar=[cst.LeftParen(), *node.lpar], rpar=[*node.rpar, cst.RightParen()])


def bare(node: _E) -> _E:
    """`node` without the brackets that only group it. A tuple or a generator keeps its innermost pair."""
    own = min(len(node.lpar), 1) if isinstance(node, cst.Tuple | cst.GeneratorExp) else 0
    return node.with_changes(lpar=node.lpar[len(node.lpar) - own :], rpar=node.rpar[:own])


def in_brackets_of(old: cst.BaseExpression, new: _E) -> _E:
    """`new` inside the brackets that group `old`."""
    pairs = len(old.lpar) - len(bare(old).lpar)
    closing = old.rpar[len(old.rpar) - pairs :]
    return new.with_changes(lpar=[*old.lpar[:pairs], *new.lpar], rpar=[*new.rpar, *closing])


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


def _level(node: cst.CSTNode) -> int:
    return _LEVELS.get(type(getattr(node, "operator", node)), _LEVELS[cst.Name])


def _least_level(child: cst.CSTNode, parent: cst.CSTNode) -> int:
    """How tightly an expression has to bind to stand where `child` does."""
    match parent:
        case cst.Attribute() | cst.Call() | cst.Subscript() | cst.Await():
            return _LEVELS[cst.Name]
        case cst.BinaryOperation(operator=cst.Power()):
            return _LEVELS[cst.Await] if child is parent.left else _LEVELS[cst.Minus]
        case cst.BinaryOperation():
            return _level(parent) + (child is parent.right)
        case cst.BooleanOperation():
            return _level(parent) + 1
        case cst.UnaryOperation():
            return _level(parent)
        case cst.Comparison() | cst.ComparisonTarget() | cst.StarredElement() | cst.StarredDictElement():
            return _LEVELS[cst.BitOr]
        case cst.IfExp() | cst.CompFor() | cst.CompIf() if child is not getattr(parent, "orelse", None):
            return _LEVELS[cst.Or]
        case cst.Assign() | cst.AugAssign() | cst.AssignTarget() | cst.Expr() | cst.Return() | cst.For():
            return _LEVELS[cst.Tuple]
    return _LEVELS[cst.Lambda]


def _has_brackets(node: cst.CSTNode) -> bool:
    return isinstance(node, cst.BaseExpression) and bool(node.lpar)


def _breaks_line(node: cst.CSTNode) -> bool:
    """Whether `node` has a line break outside its own brackets and strings."""
    return any(token == "\n" for token, _ in tokens(cst.Module([]).code_for_node(node)))

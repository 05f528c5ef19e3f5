"""What a file's code does with the list or dict in an attribute of a model.

The trace will not do here: it folds `layers + more` into a new list, and follows no method on every object.
"""

import ast
from dataclasses import dataclass
from typing import Literal

from trainlint.facts.program import Program, grouped, remembered
from trainlint.sources import parse

_GOES_OVER = frozenset({"enumerate", "iter", "len", "list", "print", "reversed", "tuple", "zip"})
_BY_NAME = frozenset({"getattr", "setattr"})
_VIEWS = frozenset({"items", "keys", "values"})
_ADDS = frozenset({"append", "extend", "insert", "update"})

Sort = Literal["goes over", "adds", "sets", "other"]


@dataclass(frozen=True)
class HolderUse:
    sort: Sort
    path: str
    row: int
    function: str | None  # the name of the one that it is written in
    owner: str | None  # the class whose method reads it from `self`; none for any other object


class _File:
    def __init__(self, tree: ast.Module) -> None:
        nodes = list(ast.walk(tree))
        self.parents = {child: node for node in nodes for child in ast.iter_child_nodes(node)}
        self.attributes = grouped((each.attr, each) for each in nodes if isinstance(each, ast.Attribute))
        self.by_name = grouped(
            (str(name.value), each)
            for each in nodes
            if isinstance(each, ast.Call) and isinstance(each.func, ast.Name) and each.func.id in _BY_NAME
            for name in each.args[1:2]
            if isinstance(name, ast.Constant)
        )

    def function(self, node: ast.AST) -> ast.FunctionDef | None:
        while node in self.parents:
            node = self.parents[node]
            if isinstance(node, ast.FunctionDef):
                return node
        return None

    def owner(self, read: ast.Attribute) -> str | None:
        method = self.function(read)
        if not (method and method.args.args and isinstance(of := self.parents[method], ast.ClassDef)):
            return None
        is_self = isinstance(read.value, ast.Name) and read.value.id == method.args.args[0].arg
        return of.name if is_self else None


@remembered
def _file(program: Program, path: str) -> _File:
    return _File(parse(program.read(path)).tree)


def holder_uses(program: Program, path: str, attribute: str) -> list[HolderUse]:
    """Each mention of an attribute of this name, on any object."""
    file = _file(program, path)
    return [HolderUse("other", path, each.lineno, None, None) for each in file.by_name.get(attribute, ())] + [
        HolderUse(
            _sort_of(file, each),
            path,
            each.lineno,
            getattr(file.function(each), "name", None),
            file.owner(each),
        )
        for each in file.attributes.get(attribute, ())
    ]


def _sort_of(file: _File, node: ast.expr, may_be_named: bool = True) -> Sort:
    parent = file.parents[node]
    if isinstance(getattr(node, "ctx", None), ast.Store):
        return "adds" if isinstance(parent, ast.AugAssign) and isinstance(parent.op, ast.Add) else "sets"
    match parent:
        case ast.For() | ast.comprehension() | ast.Starred() | ast.UnaryOp(op=ast.Not()):
            return "goes over"
        case ast.If(test=test) | ast.IfExp(test=test) | ast.Assert(test=test) if test is node:
            return "goes over"
        case ast.Compare(ops=[ast.Is() | ast.IsNot() | ast.In() | ast.NotIn()]):
            return "goes over"
        case ast.Assign(targets=[ast.Tuple()]):
            return "goes over"
        case ast.Call(func=ast.Name(id=name)) if name in _GOES_OVER:
            return "goes over"
        case ast.Attribute(attr=method) if method in _VIEWS | _ADDS:
            return "adds" if method in _ADDS else "goes over"
        case ast.Subscript(slice=ast.Slice(), ctx=ast.Load()):
            return _sort_of(file, parent, may_be_named)
        case ast.Subscript(ctx=ast.Load()):
            return "goes over"
        case ast.Subscript(slice=key, ctx=ast.Store()) if not isinstance(key, ast.Slice):
            return "adds"
        case ast.Assign(targets=[ast.Name() as alias]) if may_be_named and (function := file.function(node)):
            reads = (
                each for each in ast.walk(function) if isinstance(each, ast.Name) and each.id == alias.id
            )
            if all(each is alias or _sort_of(file, each, False) == "goes over" for each in reads):
                return "goes over"
    return "other"

"""Which names a piece of code reads, binds or changes in place."""

import ast
from collections.abc import Iterator
from functools import lru_cache

Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_MUTATORS = frozenset(
    {"add", "append", "extend", "insert", "setdefault", "update", "pop", "remove", "clear", "sort", "reverse"}
)


def start(node: ast.AST) -> tuple[int, int]:
    """A key that sorts nodes as they stand in the file."""
    return getattr(node, "lineno", 0), getattr(node, "col_offset", 0)


def free_reads(node: ast.AST, bound: frozenset[str] = frozenset()) -> Iterator[ast.Name]:
    """The names that it reads, other than those of its own loops, comprehensions and lambdas."""
    match node:
        case ast.Name(ctx=ast.Load()) | ast.AugAssign(target=ast.Name()):
            name = node if isinstance(node, ast.Name) else node.target
            if isinstance(name, ast.Name) and name.id not in bound:
                yield name
        case ast.For():
            yield from free_reads(node.iter, bound)
            for statement in (*node.body, *node.orelse):
                yield from free_reads(statement, bound | _stored(node.target))
            return
        case ast.ListComp() | ast.SetComp() | ast.DictComp() | ast.GeneratorExp():
            for clause in node.generators:
                yield from free_reads(clause.iter, bound)
                bound |= _stored(clause.target)
                for test in clause.ifs:
                    yield from free_reads(test, bound)
        case ast.Lambda() | ast.FunctionDef():
            bound |= {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}
    for child in ast.iter_child_nodes(node):
        if not isinstance(child, ast.comprehension):
            yield from free_reads(child, bound)


def bindings(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names that it binds in its own scope, each with the node that does."""
    for child in () if isinstance(node, Comprehension) else ast.iter_child_nodes(node):
        match child:
            case ast.Name(ctx=ast.Store() | ast.Del()):
                yield child.id, child
            case ast.arg():
                yield child.arg, child
            case ast.alias():
                yield child.asname or child.name.partition(".")[0], child
            case ast.Global() | ast.Nonlocal():
                yield from ((name, child) for name in child.names)
            case _ if isinstance(name := getattr(child, "name", None), str):
                yield name, child
        if not isinstance(child, _Definition | ast.Lambda):
            yield from bindings(child)


@lru_cache(maxsize=4)
def bindings_by_name(scope: ast.AST) -> dict[str, list[ast.AST]]:
    """A long script has many loops, and each of their fixes asks about the same scope."""
    found: dict[str, list[ast.AST]] = {}
    for name, node in bindings(scope):
        found.setdefault(name, []).append(node)
    return found


def mutations(node: ast.AST) -> Iterator[tuple[str, ast.AST]]:
    """The names whose containers it changes."""
    for each in ast.walk(node):
        match each:
            case ast.Subscript(value=ast.Name(id=name), ctx=ast.Store() | ast.Del()):
                yield name, each
            case ast.Call(func=ast.Attribute(value=ast.Name(id=name), attr=method)) if method in _MUTATORS:
                yield name, each


def _stored(target: ast.expr) -> frozenset[str]:
    return frozenset(each.id for each in ast.walk(target) if isinstance(each, ast.Name))

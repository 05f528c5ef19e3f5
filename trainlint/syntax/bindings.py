"""Which names a piece of code reads, binds or changes in place."""

import re
from collections.abc import Iterable, Iterator

import libcst as cst

from trainlint.sources.python2 import written_name
from trainlint.syntax.walking import KEYWORD_CONSTANTS, Comprehension, children, walk

Binding = tuple[str, cst.CSTNode]  # a name, and the node that binds or changes it
Definition = cst.FunctionDef | cst.ClassDef | cst.Lambda

_Names = frozenset[str]
_Storing = cst.AssignTarget | cst.AugAssign | cst.AnnAssign | cst.NamedExpr | cst.For | cst.CompFor | cst.Del
_MUTATORS = frozenset(
    {"add", "append", "extend", "insert", "setdefault", "update", "pop", "remove", "clear", "sort", "reverse"}
)


def targets(node: cst.CSTNode) -> list[cst.BaseExpression]:
    """What `node` itself stores to or deletes: `a` and `b[0]` for the loop `for a, b[0] in c`."""
    if isinstance(node, _Storing):
        return _unpacked(node.target)
    return _unpacked(node.name) if isinstance(node, cst.AsName) else []


def bound_by(node: cst.CSTNode) -> Iterator[Binding]:
    """The names that `node` itself binds, apart from those that its children do."""
    yield from ((target.value, target) for target in targets(node) if isinstance(target, cst.Name))
    if isinstance(node, cst.ImportAlias):
        yield node.evaluated_alias or node.evaluated_name.partition(".")[0], node
    elif isinstance(node, cst.Param) and (pattern := written_name(node.name.value)).startswith("("):
        yield from ((name, node) for name in re.findall(r"\w+", pattern))  # Python 2's `def f((x, y)):`
    elif isinstance(node, cst.ImportStar):
        yield "*", node
    elif isinstance(node, cst.MatchMapping) and node.rest:
        yield node.rest.value, node
    elif not isinstance(node, cst.AsName) and isinstance(name := getattr(node, "name", None), cst.Name):
        yield name.value, node


def bindings(code: cst.CSTNode) -> Iterator[Binding]:
    """The names that `code` binds in one scope, which for a function is its own."""
    pending = list(children(code)) if isinstance(code, Definition) else [code]
    while pending:
        node = pending.pop()
        if not isinstance(node, cst.CompFor):
            yield from bound_by(node)
        if not isinstance(node, Definition):
            pending += children(node)


def bound_names(*code: cst.CSTNode) -> set[str]:
    return {name for node in code for name, _ in bindings(node)}


def mutations(code: cst.CSTNode) -> Iterator[Binding]:
    """The names whose containers `code` changes, as `a[0] = 1` and `a.append(1)` do."""
    for node in walk(code):
        for target in targets(node):
            if isinstance(target, cst.Subscript) and isinstance(target.value, cst.Name):
                yield target.value.value, target
        match node:
            case cst.Call(func=cst.Attribute(value=cst.Name(value=name), attr=method)):
                if method.value in _MUTATORS:
                    yield name, node


def free_reads(code: cst.CSTNode) -> Iterator[cst.Name]:
    """The names that `code` reads, other than the variables of its own loops, comprehensions and lambdas."""
    stored: set[cst.CSTNode] = set()
    pending = [(code, KEYWORD_CONSTANTS)]
    while pending:
        node, bound = pending.pop()
        if isinstance(node, cst.Name) and node.value not in bound and node not in stored:
            yield node
        if not isinstance(node, cst.AugAssign):
            stored.update(targets(node))
        pending += reversed(list(_scoped_children(node, bound)))


def read_names(code: cst.CSTNode) -> set[str]:
    return {read.value for read in free_reads(code)}


def assigned_name(node: cst.CSTNode) -> str | None:
    """`x` if `node` is the statement `x = ...`."""
    match node:
        case cst.Assign(targets=[cst.AssignTarget(cst.Name(name))]):
            return name
    return None


def by_name(found: Iterable[Binding]) -> dict[str, list[cst.CSTNode]]:
    nodes: dict[str, list[cst.CSTNode]] = {}
    for name, node in found:
        nodes.setdefault(name, []).append(node)
    return nodes


def _scoped_children(node: cst.CSTNode, bound: _Names) -> Iterator[tuple[cst.CSTNode, _Names]]:
    """Each child of `node`, with the loop variables and parameters that it sees."""
    done: list[cst.CSTNode] = []
    if isinstance(node, cst.For):
        yield node.iter, bound
        bound |= {name for name, _ in bound_by(node)}
        done = [node.iter]
    elif isinstance(node, Comprehension):
        clause: cst.CompFor | None = node.for_in
        while clause:
            yield clause.iter, bound
            bound |= {name for name, _ in bound_by(clause)}
            yield from ((test, bound) for test in clause.ifs)
            clause = clause.inner_for_in
        done = [node.for_in]
    elif isinstance(node, cst.Lambda | cst.FunctionDef):
        bound |= bound_names(node.params)
    yield from ((child, bound) for child in children(node) if child not in done)


def _unpacked(target: cst.BaseExpression) -> list[cst.BaseExpression]:
    if isinstance(target, cst.Tuple | cst.List):
        return [inner for element in target.elements for inner in _unpacked(element.value)]
    return [target]

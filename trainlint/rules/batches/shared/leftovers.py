"""Find arithmetic in a loop that would still go by the old bounds after a rewrite corrects them."""

import ast
from collections.abc import Iterator, Sequence
from functools import lru_cache

from trainlint.facts import Program
from trainlint.facts.flow.dataflow import changes_with
from trainlint.interpreter.events import Write
from trainlint.rules.batches.shared.changes import Change
from trainlint.rules.batches.shared.terms import Terms
from trainlint.rules.batches.shared.variables import FUNCTIONS, Variables, variables_in

_NAMES = (ast.Name, ast.Attribute)


def keeps_an_old_bound(program: Program, terms: Terms, shape: Sequence[Change]) -> bool:
    """Whether code that the trials did not see repeats a corrected bound, or is like `stop - i`."""
    for change in shape:
        file = variables_in(program, change.place.path)
        own = [
            (node, changes_with(each.value, terms.model.loop))
            for each in terms
            if each.place.path == change.place.path and (node := file.at.get(each.place.span))
        ]
        moving = {node for node, moves in own if moves}
        old = _bound_around(file, file.at.get(change.place.span))
        if old and isinstance(change.at, Write):  # the `i` of `start = i` is not among the terms
            moving.add(old)
        if old and old in moving and _is_left_over(file, old, moving, {node for node, _ in own}):
            return True
    return False


def _is_left_over(file: Variables, old: ast.AST, moving: set[ast.AST], simulated: set[ast.AST]) -> bool:
    loops = (each for each in file.around(old) if isinstance(each, (ast.For, ast.While, *FUNCTIONS)))
    code = list(ast.walk(next(loops, old)))
    assigned = [pair for each in code if isinstance(each, ast.Assign) for pair in _pairs(each)]
    names = {_spelling(each) for each in moving if isinstance(each, _NAMES)}
    bounds = {
        _spelling(target)
        for target, value in assigned
        if _spelling(target) in names and (value in moving or _spelling(value) in names)
    }
    indices = names - bounds
    indices |= {_spelling(target) for target, value in assigned if _spelling(value) in indices} - bounds
    bounds |= {_spelling(each) for each in moving if _bound_around(file, each) is each} - indices
    formula = None if isinstance(old, _NAMES) else _spelling(old)
    with_bound: set[ast.AST] = set()
    for each in reversed(code):  # parts come before what holds them
        is_bound = isinstance(each, ast.expr) and _spelling(each) in bounds
        if is_bound or not with_bound.isdisjoint(ast.iter_child_nodes(each)):
            with_bound.add(each)
    for each in code:
        if each in simulated or not isinstance(each, (ast.BinOp, ast.Compare, ast.Call)):
            continue
        if _spelling(each) == formula:
            return True
        is_formula = each in with_bound and not isinstance(each, ast.Call) and not _makes_text(each)
        if is_formula and _has_bare_index(each, indices, bounds):
            return True
    return False


def _bound_around(file: Variables, node: ast.AST | None) -> ast.AST | None:
    """The whole start or stop of a slice, or the whole assigned value, that the node is part of."""
    while isinstance(node, ast.expr):
        if isinstance(file.parents[node], (ast.Slice, ast.Assign, ast.AnnAssign, ast.Tuple)):
            return node
        node = file.parents[node]
    return None


def _pairs(assignment: ast.Assign) -> Iterator[tuple[ast.expr, ast.expr]]:
    for target in assignment.targets:
        if isinstance(target, ast.Tuple) and isinstance(assignment.value, ast.Tuple):
            yield from zip(target.elts, assignment.value.elts, strict=False)
        else:
            yield target, assignment.value


def _has_bare_index(node: ast.AST, indices: set[str], bounds: set[str]) -> bool:
    """Outside any bound that is written out."""
    if (spelling := _spelling(node)) in bounds:
        return False
    parts = ast.iter_child_nodes(node)
    return spelling in indices or any(_has_bare_index(each, indices, bounds) for each in parts)


def _makes_text(node: ast.AST) -> bool:
    return any(isinstance(each, ast.Constant) and isinstance(each.value, str) for each in ast.walk(node))


@lru_cache(maxsize=4096)  # or a long sum is spelt again for each of its terms
def _spelling(node: ast.AST) -> str:
    """The same for `a + b` and `b + a`, and likewise for products."""
    if not isinstance(node, ast.BinOp):
        return ast.unparse(node)
    parts = [_spelling(node.left), _spelling(node.right)]
    left, right = sorted(parts) if isinstance(node.op, (ast.Add, ast.Mult)) else parts
    return f"({left} {type(node.op).__name__} {right})"

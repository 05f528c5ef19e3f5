"""What a marimo notebook allows. It is a script whose cells are decorated functions.

marimo ignores code outside the cells, and refuses a name that two cells define, unless the name starts
with an underscore.
"""

import ast
from collections import Counter
from functools import lru_cache
from itertools import pairwise

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.toolkit.tree import Function, Tree
from trainlint.autofix.toolkit.variables import bindings
from trainlint.sources import parse_text


@lru_cache(maxsize=4)
def is_notebook(tree: Tree) -> bool:
    return "marimo" in tree.source.text and bool(_apps(tree.module))


@lru_cache(maxsize=4)
def cells(tree: Tree) -> frozenset[Function]:
    """The `@app.cell` functions. There are none in any other file."""
    marked = _marked(tree.module, "cell") if is_notebook(tree) else []
    return frozenset(each for each in marked if isinstance(each, Function))


def home_of_imports(tree: Tree, at: ast.AST) -> list[ast.stmt]:
    """The block that takes an import for use at a node: that of its cell, function or method."""
    outermost_first = [*reversed(tree.parents(at)), at]
    setup = _marked(tree.module, "setup")
    for scope, inner in pairwise(outermost_first):
        if isinstance(scope, Function) or (isinstance(scope, ast.With) and scope in setup):
            require(inner in scope.body, "it is needed before the body runs")
            return scope.body
    raise Unfixable("it is in no cell")


def require_valid(tree: Tree, edited: str) -> None:
    """Decline edits that add code outside the cells, or define a name in a second cell."""
    before, after = tree.module, parse_text(edited)
    require(len(after.body) == len(before.body), "marimo runs nothing outside its cells")
    old, new = _definitions(before), _definitions(after)
    require(all(count <= max(old[name], 1) for name, count in new.items()), "another cell defines the name")


def _apps(module: ast.Module) -> set[str]:
    return {
        ast.unparse(statement.targets[0])
        for statement in module.body
        if isinstance(statement, ast.Assign) and _dotted(statement.value) in ("marimo.App", "mo.App")
    }


def _marked(module: ast.Module, *sorts: str) -> list[ast.stmt]:
    """The statements under a decorator or `with` such as `app.cell`."""
    marks = {f"{app}.{sort}" for app in _apps(module) for sort in sorts}

    def headers(statement: ast.stmt) -> list[ast.expr]:
        if isinstance(statement, ast.With):
            return [each.context_expr for each in statement.items]
        return statement.decorator_list if isinstance(statement, Function | ast.ClassDef) else []

    return [each for each in module.body if not marks.isdisjoint(map(_dotted, headers(each)))]


def _dotted(node: ast.expr) -> str | None:
    """`app.cell`, be it called or not."""
    match node.func if isinstance(node, ast.Call) else node:
        case ast.Attribute(value=ast.Name(id=owner), attr=name):
            return f"{owner}.{name}"
    return None


def _definitions(module: ast.Module) -> Counter[str]:
    """How many cells define each name that is not private."""
    counts = Counter(
        each.name
        for each in _marked(module, "function", "class_definition")
        if isinstance(each, Function | ast.ClassDef)
    )
    for cell in _marked(module, "cell", "setup"):
        defined = {name for name, node in bindings(cell) if not isinstance(node, ast.arg)}
        counts.update(name for name in defined if not name.startswith("_"))
    return counts

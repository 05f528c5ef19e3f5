"""What a marimo notebook allows. It is a script whose cells are decorated functions.

marimo ignores code outside the cells, and refuses a name that two cells define, unless the name starts
with an underscore.
"""

from collections.abc import Sequence
from functools import lru_cache

import libcst as cst
from libcst.helpers import get_full_name_for_node

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.nodes.outline import Outline
from trainlint.syntax.bindings import bindings, bound_names
from trainlint.syntax.walking import Line, Statement, indented, statements_in

_APP_CLASSES = ("marimo.App", "mo.App")


def is_notebook(outline: Outline) -> bool:
    return bool(_apps(outline))


@lru_cache(maxsize=4)
def marked(outline: Outline, *kinds: str) -> list[cst.BaseCompoundStatement]:
    """The statements under a decorator or `with` of one of these `kinds`, such as `app.cell` for "cell"."""
    marks = {f"{app}.{kind}" for app in _apps(outline) for kind in kinds}
    compound = (line for line in outline.module.body if isinstance(line, cst.BaseCompoundStatement))
    return [line for line in compound if not marks.isdisjoint(map(get_full_name_for_node, _headers(line)))]


def home_of_imports(outline: Outline, at: cst.CSTNode) -> list[Statement]:
    """The block that takes an import for use at the node `at`: that of its cell, function or method."""
    around, setup = list(outline.tree.parents(at)), marked(outline, "setup")
    for scope in reversed(around):
        if isinstance(scope, cst.FunctionDef) or (isinstance(scope, cst.With) and scope in setup):
            require(scope.body in around, "the import is needed before the body runs")
            return statements_in(scope.body)
    raise Unfixable("the code is in no cell")


def require_allowed(outline: Outline, lines: Sequence[Line], anchor: Statement) -> None:
    """Decline new `lines` beside `anchor` that are outside the cells, or define a name in a second cell."""
    if not (is_notebook(outline) and statements_in(indented(lines))):
        return
    *outer, _ = outline.parents(anchor)
    require(outer, "marimo runs nothing outside its cells")
    cells = marked(outline, "cell", "setup")
    if outer[-1] in cells and outline.function(anchor) in (outer[-1], None):
        taken = bound_names(indented(marked(outline, "function", "class_definition")))
        taken.update(name for cell in cells if cell is not outer[-1] for name in _defined_by(cell))
        new = _defined_by(indented(lines)) - _defined_by(outer[-1])
        require(new.isdisjoint(taken), "another cell defines the name")


@lru_cache(maxsize=4)
def _apps(outline: Outline) -> set[str | None]:
    return {
        get_full_name_for_node(statement.targets[0].target)
        for statement in statements_in(outline.module)
        if isinstance(statement, cst.Assign)
        and isinstance(statement.value, cst.Call)
        and isinstance(statement.value.func, cst.Attribute)
        and get_full_name_for_node(statement.value) in _APP_CLASSES
    }


def _headers(statement: cst.BaseCompoundStatement) -> list[cst.BaseExpression]:
    if isinstance(statement, cst.With):
        return [item.item for item in statement.items]
    return [decorator.decorator for decorator in getattr(statement, "decorators", ())]


def _defined_by(cell: cst.CSTNode) -> set[str]:
    names = {name for name, node in bindings(cell) if not isinstance(node, cst.Param)}
    return {name for name in names if not name.startswith("_")}

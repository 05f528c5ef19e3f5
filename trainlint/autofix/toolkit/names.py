"""Which names a file uses, and what its imports call things."""

import ast
import builtins
import keyword
import sys
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import NamedTuple

from trainlint.autofix.toolkit import marimo
from trainlint.autofix.toolkit.tree import Function, Tree
from trainlint.sources.tokens import tokens

_Scope = ast.Module | Function | ast.Lambda | ast.ClassDef
_Meanings = dict[str | None, list[ast.AST]]  # the nodes that bind a name, by what they import, if anything


class Taken(NamedTuple):
    plain: frozenset[str]  # with keywords and builtins
    attributes: frozenset[str]  # every word, to be safe


@lru_cache(maxsize=4)
def taken_names(tree: Tree) -> Taken:
    """The names in use. Cells that do not parse count too."""
    words = ["", *(token for token, _ in tokens(tree.source.text))]
    plain = {word for before, word in pairwise(words) if before != "."}
    return Taken(frozenset({*plain, *keyword.kwlist, *vars(builtins)}), frozenset(words))


def may_be_shadowed(tree: Tree, code: str) -> bool:
    """Whether `import *` may rebind the first name of `code`, as NumPy's and `shutil`'s do with `copy`."""
    return code.partition(".")[0] in sys.stdlib_module_names and "*" in _import_aliases(tree)


def is_variable(tree: Tree, name: str) -> bool:
    """Whether the file binds `name`, or reads it as a value. `torch.ones` does neither."""
    return name in _variables(tree)


@lru_cache(maxsize=4)
def _variables(tree: Tree) -> set[str]:
    nodes = list(ast.walk(tree.module))
    owners = {node.value for node in nodes if isinstance(node, ast.Attribute)}
    read = {node.id for node in nodes if isinstance(node, ast.Name) and node not in owners}
    return read.union(name for node in nodes for name, _ in _bound_by(node))


def spelling(tree: Tree, names: Sequence[str], at: ast.AST) -> str | None:
    """The shortest code that means one of these equivalent qualified names at a node."""
    found = []
    visible = _visible(tree, at)
    for alias in _import_aliases(tree):
        meanings = visible.get(alias, {None: []})
        # With imports in `try` and `except`, the spelling has to be right for each.
        spellings = [_spellings(alias, imported, names) for imported in meanings]
        right = [code for code in spellings[0][:1] if all(code in other for other in spellings)]
        if right and any(_has_run(tree, node, at) for nodes in meanings.values() for node in reversed(nodes)):
            found += [code for code in right if not may_be_shadowed(tree, code)]
    return min(found, key=lambda code: (code.count("."), code), default=None)


def qualified_name(tree: Tree, node: ast.expr) -> str | None:
    """What a dotted name means by the file's imports: `np.zeros` gives `numpy.zeros`."""
    if isinstance(node, ast.Attribute):
        owner = qualified_name(tree, node.value)
        return owner and f"{owner}.{node.attr}"
    if not isinstance(node, ast.Name):
        return None
    meanings = set(_visible(tree, node).get(node.id, ()))
    return meanings.pop() if len(meanings) == 1 else None


def is_bound(tree: Tree, name: str, at: ast.AST) -> bool:
    """Whether the file gives a name a meaning of its own at a node, as it may to `float` or `len`."""
    return name in _visible(tree, at)


def _spellings(alias: str, imported: str | None, names: Sequence[str]) -> list[str]:
    return [
        alias + name[len(imported) :] for name in names if imported and f"{name}.".startswith(f"{imported}.")
    ]


@lru_cache(maxsize=4)
def _import_aliases(tree: Tree) -> set[str]:
    imports = (node for node in ast.walk(tree.module) if isinstance(node, ast.Import | ast.ImportFrom))
    return {alias for node in imports for alias, _ in _bound_by(node)}


def _visible(tree: Tree, at: ast.AST) -> Mapping[str, _Meanings]:
    scopes = [parent for parent in tree.parents(at) if isinstance(parent, _Scope)]
    seen = (scope for scope in scopes if scope is scopes[0] or not isinstance(scope, ast.ClassDef))
    return ChainMap(*(_with_cell_imports(tree, scope) for scope in seen))


def _with_cell_imports(tree: Tree, scope: _Scope) -> dict[str, _Meanings]:
    """In a marimo notebook, a cell's parameter stands for what another cell has imported."""
    bindings = _bindings(scope)
    if not isinstance(scope, Function) or scope not in marimo.cells(tree):
        return bindings
    imports = _cell_imports(tree)
    return bindings | {
        each.arg: {imports[each.arg]: [each]}
        for each in scope.args.args
        if each.arg in imports and bindings[each.arg] == {None: [each]}
    }


@lru_cache(maxsize=4)
def _cell_imports(tree: Tree) -> dict[str, str]:
    meanings: dict[str, set[str | None]] = {}
    for cell in marimo.cells(tree):
        for name, found in _bindings(cell).items():
            meanings.setdefault(name, set()).update(
                each for each, nodes in found.items() if not all(isinstance(node, ast.arg) for node in nodes)
            )
    return {name: only for name, found in meanings.items() if len(found) == 1 and (only := found.pop())}


def _has_run(tree: Tree, statement: ast.AST, at: ast.AST) -> bool:
    """Whether an import is certain to have run by the time that a node does."""
    if isinstance(statement, ast.arg):  # of a marimo cell, which runs after the cell that it depends on
        return True
    around = tree.parents(at)
    while isinstance(parent := tree.parents(statement)[0], ast.Try | ast.With) and parent not in around:
        statement = parent
    assert isinstance(statement, ast.stmt)
    block, position = tree.block(statement), tree.position(statement)
    holders = (each for each in (at, *around) if isinstance(each, ast.stmt))
    return any(tree.block(each) is block and tree.position(each) > position for each in holders)


@lru_cache(maxsize=64)
def _bindings(scope: _Scope) -> dict[str, _Meanings]:
    bindings: dict[str, _Meanings] = {}
    pending = list(ast.iter_child_nodes(scope))
    while pending:
        node = pending.pop()
        for name, imported in _bound_by(node):
            bindings.setdefault(name, {}).setdefault(imported, []).append(node)
        if not isinstance(node, _Scope):
            pending.extend(ast.iter_child_nodes(node))
    return bindings


def _bound_by(node: ast.AST) -> Iterator[tuple[str, str | None]]:
    match node:
        case ast.Import(names=aliases):
            for alias in aliases:
                package = alias.name.partition(".")[0]
                yield (alias.asname, alias.name) if alias.asname else (package, package)
        case ast.ImportFrom(module=module, names=aliases, level=level):
            for alias in aliases:
                yield alias.asname or alias.name, None if level else f"{module}.{alias.name}"
        case ast.Name(id=name, ctx=ast.Store() | ast.Del()) | ast.arg(arg=name):
            yield name, None
        case _ if not isinstance(node, ast.alias) and isinstance(label := getattr(node, "name", None), str):
            yield label, None

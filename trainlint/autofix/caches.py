"""Give a loop or a function a dict that outlives its passes or calls."""

import ast

from trainlint.autofix.errors import require
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Function, Tree
from trainlint.autofix.toolkit.variables import bindings


def declare_cache(editor: Editor, region: ast.stmt, wanted: str) -> str:
    """The name of a new, empty dict before a loop, a function or the class of a method."""
    if not isinstance(region, Function):
        name = editor.fresh_name(wanted)
        editor.insert(f"{name} = {{}}", region)
        return name
    definition: ast.stmt = region
    while isinstance(parent := editor.tree.parents(definition)[0], ast.ClassDef):
        definition = parent
    scopes = (each for each in editor.tree.parents(definition) if isinstance(each, Function | ast.ClassDef))
    require(not isinstance(next(scopes, None), ast.ClassDef), "a method cannot see its class's names")
    name = editor.fresh_name("_" + wanted.lstrip("_"))
    editor.declare(f"{name} = {{}}", definition)
    return name


def _lists_attributes(tree: Tree) -> bool:
    """Whether code goes through all of an object's attributes, as when it saves them as settings."""
    return "__dict__" in tree.source.text or "vars(" in tree.source.text


def takes_attributes(tree: Tree, method: ast.stmt) -> bool:
    """Whether its class is plain, so that the objects can be hashed and given new attributes."""
    owner = tree.parents(method)[0]
    return (
        isinstance(owner, ast.ClassDef)
        and not owner.decorator_list
        and not _lists_attributes(tree)
        and {"__eq__", "__slots__", "__getattr__", "__setattr__"}.isdisjoint(
            name for name, _ in bindings(owner)
        )
    )

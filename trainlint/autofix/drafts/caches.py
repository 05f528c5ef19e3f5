"""Give a loop or a function a dict that outlives its iterations or calls."""

import libcst as cst

from trainlint.autofix.drafts.file import FileDraft
from trainlint.autofix.errors import require
from trainlint.autofix.nodes.outline import Outline
from trainlint.autofix.nodes.templates import lines_from
from trainlint.syntax.bindings import Definition
from trainlint.syntax.walking import Statement

_CUSTOM_ATTRIBUTES = frozenset({"__eq__", "__slots__", "__getattr__", "__setattr__"})


def declare_cache(file: FileDraft, region: Statement, wanted: str) -> str:
    """The name of a new, empty dict before `region`: a loop, a function or the class of a method."""
    if not isinstance(region, cst.FunctionDef):
        name = file.fresh_name(wanted)
        file.insert(lines_from(f"{name} = {{}}"), region)
        return name
    definition: Statement = region
    while isinstance(parent := file.outline.parent(definition), cst.ClassDef):
        definition = parent
    outer = (node for node in file.tree.parents(definition) if isinstance(node, Definition))
    require(not isinstance(next(outer, None), cst.ClassDef), "a method cannot see its class's names")
    name = file.fresh_name("_" + wanted.lstrip("_"))
    gap = [cst.EmptyLine()] * (2 if isinstance(parent, cst.Module) else 1)
    file.declare([*lines_from(f"{name} = {{}}"), *gap], definition)
    return name


def takes_attributes(outline: Outline, method: Statement) -> bool:
    """Whether the class of `method` is plain, so that its objects can be hashed and given new attributes."""
    owner, text = outline.parent(method), outline.tree.source.text
    lists_attributes = "__dict__" in text or "vars(" in text  # as code does that saves them as settings
    return (
        isinstance(owner, cst.ClassDef)
        and not owner.decorators
        and not lists_attributes
        and _CUSTOM_ATTRIBUTES.isdisjoint(outline.bindings_in(owner))
    )

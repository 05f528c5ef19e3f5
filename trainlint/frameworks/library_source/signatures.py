"""The parameters that a caller passes to a library's function, method or class."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count, takewhile

from astroid import nodes

from trainlint.frameworks.library_source.definitions import Definition, LibrarySource


@dataclass(frozen=True)
class Signature:
    positional: tuple[str, ...] = ()  # without `self` or `cls`
    keyword_only: tuple[str, ...] = ()
    more_positional: bool = False  # `*args`
    more_keywords: bool = False  # `**kwargs`


def signatures(library: LibrarySource, definition: Definition) -> list[Signature]:
    """The signature of `definition`, or one for each overload. The list is empty if the source shows none.

    Decorators are taken to keep the signature. For a class it is that of the constructor.
    """
    if definition.kind == "class":
        return _constructor(library, definition)
    function = definition.node
    if not isinstance(function, nodes.FunctionDef):
        return []
    namesakes = function.parent.scope().locals.get(function.name, [])
    overloads = [namesake for namesake in namesakes if "overload" in _decorators(namesake)]
    return [_written(form) for form in overloads or [function]]


def handed_to_base(constructor: Definition, base_parameters: Sequence[str]) -> dict[str, str | None]:
    """For each parameter that `constructor` passes to its base's, the name of the value, if it has one."""
    calls = constructor.node.nodes_of_class(nodes.Call) if constructor.node else ()
    for call in calls:
        if isinstance(call.func, nodes.Attribute) and call.func.attrname == "__init__":
            leading = call.args if isinstance(call.func.expr, nodes.Call) else call.args[1:]  # after `self`
            leading = takewhile(lambda value: not isinstance(value, nodes.Starred), leading)
            names = chain(base_parameters, map(str, count(len(base_parameters))))
            passed = [*zip(names, leading, strict=False), *((word.arg, word.value) for word in call.keywords)]
            return {
                name: value.name if isinstance(value, nodes.Name) else None for name, value in passed if name
            }
    return {}


def _constructor(library: LibrarySource, definition: Definition) -> list[Signature]:
    found: list[Signature] = []
    for ancestor in library.mro(definition):
        if not isinstance(ancestor.node, nodes.ClassDef):
            return found  # the constructor may be in this base, which cannot be read
        name = next((name for name in ("__init__", "__new__") if name in ancestor.node.locals), None)
        if name and (method := library.member(ancestor, name)):
            found = signatures(library, method)
            if found != [Signature(more_positional=True, more_keywords=True)]:  # which only hands them on
                return found
        elif _has_fields(ancestor.node):
            return [Signature(_fields(library, ancestor))]
    return found


def _written(function: nodes.FunctionDef) -> Signature:
    parameters = function.args
    positional = [parameter.name for parameter in (*parameters.posonlyargs, *(parameters.args or ()))]
    is_bound = isinstance(function.parent.scope(), nodes.ClassDef) and "staticmethod" not in _decorators(
        function
    )
    return Signature(
        tuple(positional[1:] if is_bound else positional),
        tuple(parameter.name for parameter in parameters.kwonlyargs),
        parameters.vararg is not None,
        parameters.kwarg is not None,
    )


def _has_fields(node: nodes.NodeNG | None) -> bool:
    """Whether `node` is a dataclass or a named tuple."""
    return isinstance(node, nodes.ClassDef) and (
        "dataclass" in _decorators(node) or "NamedTuple" in map(_last_name, node.bases)
    )


def _fields(library: LibrarySource, definition: Definition) -> tuple[str, ...]:
    names = [
        statement.target.name
        for ancestor in reversed(library.mro(definition))
        if ancestor.node and _has_fields(ancestor.node)
        for statement in ancestor.node.body
        if isinstance(statement, nodes.AnnAssign)
        and isinstance(statement.target, nodes.AssignName)
        and _last_name(statement.annotation) != "ClassVar"
    ]
    return tuple(dict.fromkeys(names))


def _decorators(node: nodes.NodeNG) -> list[str | None]:
    is_decorated = isinstance(node, (nodes.FunctionDef, nodes.ClassDef)) and node.decorators
    return list(map(_last_name, node.decorators.nodes)) if is_decorated else []


def _last_name(expression: nodes.NodeNG) -> str | None:
    """The word `dataclass` for `dataclass`, `dataclasses.dataclass` and `dataclass(frozen=True)` alike."""
    match expression:
        case nodes.Call(func=inner) | nodes.Subscript(value=inner):
            return _last_name(inner)
        case nodes.Attribute(attrname=name) | nodes.Name(name=name):
            return str(name)
    return None

"""What a function or a bound method holds: only the variables and attributes that its code names."""

from collections.abc import Iterator
from functools import lru_cache

from trainlint import syntax
from trainlint.interpreter.values import Function, Instance, Namespace, Partial, Value
from trainlint.syntax.traversal import walk

_WHOLE = ""  # a variable is used in some other way than to read an attribute of it


def captured_by(function: Function) -> Iterator[Value]:
    """What `function` uses of the functions around it. `lambda x: x * self.rate` holds only the rate."""
    yield from function.defaults.values()
    parameters = {parameter.name for parameter in function.definition.parameters}
    for name, attributes in _uses(function.definition).items():
        if name not in parameters and (value := _variable(function.namespace, name)):
            yield from _used_parts(value, attributes)


def bound_in(partial: Partial) -> list[Value]:
    """The callee and arguments of `partial`. Of its object, a bound method holds the parts that it uses."""
    if not (partial.is_method and isinstance(partial.callee, Function) and partial.arguments):
        return [partial.callee, *partial.given]
    return [
        partial.callee,
        *_used_parts(partial.arguments[0], _uses_of_self(partial.callee)),
        *partial.given[1:],
    ]


def _variable(namespace: Namespace, name: str) -> Value | None:
    while namespace.parent:
        if name in namespace.variables.values:
            return namespace.variables.values[name]
        namespace = namespace.parent
    return None


def _used_parts(owner: Value, attributes: list[str]) -> list[Value]:
    """The `attributes` of `owner`, and those that methods among them use. If that is unclear, all of it."""
    if not isinstance(owner, Instance):
        return [owner]
    names, parts = list(attributes), []
    for name in names:
        members = (ancestor.members.values.get(name) for ancestor in owner.of.mro)
        member = owner.attributes.values.get(name) or next(filter(None, members), None)
        if member is None:
            return [owner]
        parts.append(member)
        if isinstance(member, Function) and member.owner:
            names += [used for used in _uses_of_self(member) if used not in names]
    return parts


def _uses_of_self(method: Function) -> list[str]:
    uses, parameters = _uses(method.definition), method.definition.parameters
    if method.binding == "static":
        return []
    return uses.get(parameters[0].name, []) if parameters and "super" not in uses else [_WHOLE]


@lru_cache(maxsize=1024)
def _uses(definition: syntax.Function) -> dict[str, list[str]]:
    """For each variable that `definition` names, the attributes that it reads of it."""
    parts = [part for statement in definition.body for part in walk(statement)]
    read = {part.base: part.name for part in parts if isinstance(part, syntax.Attribute)}
    uses: dict[str, dict[str, None]] = {}
    for part in parts:
        if isinstance(part, syntax.Name):
            uses.setdefault(part.name, {})[read.get(part, _WHOLE)] = None
    return {name: list(attributes) for name, attributes in uses.items()}

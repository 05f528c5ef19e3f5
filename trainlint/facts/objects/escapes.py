"""Where objects leave the code that was followed. After that, anything may have been done to them."""

from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Call,
    Constant,
    Container,
    Function,
    Generator,
    Instance,
    Lazy,
    Partial,
    Tuple,
    Unknown,
    Value,
)

_MOST_HELD = 400


def escapes(program: Program, value: Value) -> list[Node]:
    """The events at which it goes out of sight, alone or inside something else.

    They are calls that nothing describes, writes into unknown objects, and the entries that return it
    or whose caller holds it.
    """
    escaped = _escaped(program)
    return [event for each in objects(value) for event in escaped.get(each, ())]


def has_unknown_origin(value: Value) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Call) and value.is_opaque)


@remembered
def _escaped(program: Program) -> dict[Value, list[Node]]:
    handed: dict[Value, list[Node]] = {}
    for call in program.events(Call):
        if call.is_opaque and Python.HARMLESS not in call.roles:
            # An unknown method of one of the project's objects can reach all that the object holds.
            own = [call.receiver] if isinstance(call.receiver, Instance) else []
            for value in (*call.given, *own, *([call.callee] if isinstance(call.callee, Function) else [])):
                handed.setdefault(value, []).append(call)
    for write in program.events(Write):
        if write.owner and not any(isinstance(each, (Instance, Container)) for each in options(write.owner)):
            handed.setdefault(write.value, []).append(write)
    for entry in program.trace.entries:
        if entry.result:
            handed.setdefault(entry.result, []).append(entry)

    escaped: dict[Value, list[Node]] = {}
    for value, events in handed.items():
        for each in held_by(value):
            escaped.setdefault(each, []).extend(events)
    return escaped


def held_by(value: Value) -> set[Value]:
    """The value and all that can be reached from it, each as its `identity`."""
    found: set[Value] = set()
    pending = [value]
    while pending and len(found) < _MOST_HELD:
        current = pending.pop()
        if isinstance(current, (Constant, Api, Lazy)):
            continue
        for each in objects(current) - found:
            found.add(each)
            pending += _directly_held(each)
    return found


def _directly_held(value: Value) -> list[Value]:
    match value:
        case Container():
            return value.contents
        case Tuple():
            return value.items
        case Generator():
            return value.yielded
        case Partial():
            return [value.callee, *value.given]
        case Call(wrapped=Value() as wrapped):
            return [wrapped]
        case Function() if value.namespace.parent:  # a closure holds the variables around it
            return list(value.namespace.variables.values.values())
    return list(value.attributes.values.values()) if value.attributes else []

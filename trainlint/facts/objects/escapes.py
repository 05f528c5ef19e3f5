"""Where objects leave the code that was followed."""

from trainlint.facts.answers import NEVER, Answer, Reason, maybe
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.program import Program, grouped, remembered, those_inside
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Function, Instance, Unknown, Value


def escapes(program: Program, value: Value) -> list[Node]:
    """The events that let unknown code have `value`, alone or inside something else.

    They are unknown calls (`save({"opt": value})`), writes into unknown objects (`trainer.opt = value`)
    and the entries that return `value` to an unknown caller.
    """
    escaped = _escaped(program)
    return [event for candidate in objects(value) for event in escaped.get(candidate, ())]


def is_shared(program: Program, value: Value) -> Answer:
    """Whether unknown code has `value`, and so may use it at any time: never, or maybe."""
    event = min(escapes(program, value), key=lambda event: event.index, default=None)
    if event is None:
        return NEVER
    reason: Reason = "unknown caller" if isinstance(event, Entry) else "unknown code"
    return maybe(reason, event)


def unknown_calls_given(program: Program, value: Value, inside: Context | None = None) -> list[Call]:
    """The unknown calls that get `value` or something that holds it, in order."""
    calls = {event for event in escapes(program, value) if isinstance(event, Call)}
    return those_inside(sorted(calls, key=lambda call: call.index), inside)


def has_unknown_origin(value: Value) -> bool:
    return isinstance(value, Unknown) or (isinstance(value, Call) and value.is_opaque)


@remembered
def _escaped(program: Program) -> dict[Value, list[Node]]:
    handed: list[tuple[Value, Node]] = [
        (value, call) for call in program.events(Call) if call.is_opaque for value in _handed_to(call)
    ]
    handed += [
        (write.value, write)
        for write in program.events(Write)
        if write.owner and not any(isinstance(owner, (Instance, Container)) for owner in options(write.owner))
    ]
    handed += [(entry.result, entry) for entry in program.trace.entries if entry.result]
    return grouped(
        (held, event)
        for value, events in grouped(handed).items()
        for held in held_by(value)
        for event in events
    )


def _handed_to(call: Call) -> list[Value]:
    """An unknown method of one of the project's objects gets that object, and a function its closure."""
    handed = call.given
    if isinstance(call.receiver, Instance):
        handed.append(call.receiver)
    if isinstance(call.callee, Function):
        handed.append(call.callee)
    return handed

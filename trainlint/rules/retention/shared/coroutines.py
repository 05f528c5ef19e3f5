"""Generators that are driven with `send`. The trace runs their body where they are made, for no consumer."""

from trainlint.api import Cause, Program, remembered
from trainlint.api.code import parts_of, syntax
from trainlint.api.trace import Frame, Node


def coroutine_around(program: Program, event: Node) -> Cause | None:
    """The coroutine whose sender decides the gradient mode of `event`, and what becomes of its result."""
    frames = (context for context in event.chain() if isinstance(context, Frame))
    frame = next((frame for frame in frames if _receives_values(program, frame.function.definition)), None)
    return Cause("generator", frame.call) if frame else None


@remembered
def _receives_values(_: Program, function: syntax.Function) -> bool:
    assignments = parts_of(function, syntax.Assign) if function.is_generator else ()
    return any(isinstance(assignment.value, syntax.Yield) for assignment in assignments)

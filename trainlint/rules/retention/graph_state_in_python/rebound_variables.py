"""A callback that puts something else in the place of a variable which a compiled model reads."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, sources_of
from trainlint.api.objects import held_by, identity
from trainlint.api.order import scopes
from trainlint.api.roles import Compiles, Graph, Is, Reuse, Tracing
from trainlint.api.trace import Call, Instance, Value, Write


def rebound_variables(program: Program) -> Iterator[tuple[Write, Value, Call]]:
    """Each such write in a hook, with the variable and the call that gives it to the model."""
    for write in program.in_loops(Write):
        if not (write.kind == "attribute" and write.previous and isinstance(write.owner, Instance)):
            continue
        hooks = scopes(write, Tracing.RUNS_HOOK)
        if not hooks or hooks[0].value is not write.owner or program.is_a(write.owner, Is.MODEL):
            continue
        variable = identity(write.previous, at_first=True)
        is_assigned = Graph.ASSIGNS in write.value.roles  # `assign` returns the variable
        if (
            Reuse.GIVES_VARIABLE not in variable.roles
            or is_assigned
            or identity(write.value, at_first=True) is variable
        ):
            continue
        if reader := next(
            (call for call in program.calls(Compiles.MODEL) if _gets(program, call, variable)), None
        ):
            yield write, variable, reader


def _gets(program: Program, call: Call, variable: Value) -> bool:
    return any(variable in held_by(source) for source in sources_of(program, call.given, ANYTHING))

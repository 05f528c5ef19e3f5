"""Statements that compute a changed copy of something and drop it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.graph_mode.graphs import is_also_eager, runs
from trainlint.facts.models.layers import forward_around
from trainlint.facts.objects.aliases import objects, objects_in
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Effect, Graph, Python, Tracing
from trainlint.interpreter.contexts import Attempt, Node
from trainlint.interpreter.events import Exit
from trainlint.interpreter.values import Attribute, Call, Constant, Item, Value
from trainlint.rules.training.discarded_result.tensors import is_tensor

IN_PLACE_SWITCHES = ("out", "inplace", "copy")  # keywords that may make a call change its input

_PURE = (Effect.ONLY_RETURNS, Effect.ONLY_RETURNS_FOR_TENSORS)


@dataclass(frozen=True)
class Discard:
    call: Call
    original: Value  # what stays unchanged
    code: syntax.Syntax  # how the statement spells that
    later_use: Node | None


def discards(program: Program) -> Iterator[Discard]:
    """Those after which the program goes on with the unchanged original."""
    for call in program.calls(*_PURE):
        if not call.is_discarded or call.spread or _is_probe(call) or _is_shown(program, call):
            continue
        if start := _start_of_chain(program, call):
            original, code = start
            later = _later_use(program, original, call)
            is_stored = isinstance(code, (syntax.Attribute, syntax.Subscript))
            # A tensor that is moved and never used again may be there to time the move.
            if later or is_stored or {Effect.NEVER_FOR_SHOW, Effect.ONLY_RETURNS} <= call.roles:
                yield Discard(call, original, code, later)


def unrun_assignments(program: Program) -> Iterator[Call]:
    """In graph mode, an assignment is an op, which does nothing until a session runs it."""
    dropped = [
        call for call in program.calls(Graph.ASSIGNS) if call.is_discarded and "name" not in call.keywords
    ]
    if not dropped or is_also_eager(program):
        return
    sessions = {run.entry for run in runs(program) if Graph.RUNS in run.roles}
    for call in dropped:
        is_traced = scopes(call, Tracing.TRACES) or forward_around(call)
        if (
            Graph.ADDS_NODES in call.roles
            and call.entry in sessions
            and not is_traced
            and not _is_probe(call)
        ):
            yield call


def _is_probe(call: Call) -> bool:
    """Whether it may be there to see if it fails: alone in a `try`, or in a test that expects that."""
    around = call.context.syntax
    is_tried = isinstance(call.context, Attempt) and isinstance(around, syntax.Try) and len(around.body) == 1
    return is_tried or bool(scopes(call, Python.EXPECTS_FAILURE))


def _is_shown(program: Program, call: Call) -> bool:
    """A notebook displays a cell's last value, and scripts exported from one keep such lines."""
    if call.context is not call.entry:
        return False
    if Effect.NEVER_FOR_SHOW not in call.roles:
        return True
    source, last_row = program.read(call.context.path), call.statement.span[2]
    cell = source.cell_at(last_row)
    return cell is not None and all(
        line.lstrip()[:1] in ("", "#") for line in source.lines[last_row : cell.end_row - 1]
    )


def _start_of_chain(program: Program, call: Call) -> tuple[Value, syntax.Syntax] | None:
    """The `x` of `x.float().to(device)`, if no call on the way has an effect."""
    subject, code = call.subject, call.syntax
    if not (subject and isinstance(code, syntax.Call)) or call.roles.isdisjoint(_PURE):
        return None
    if any(name in call.keywords for name in IN_PLACE_SWITCHES) or _is_given_flag(call):
        return None
    if call.receiver is None:
        written: syntax.Syntax | None = next(iter(code.arguments), None)
    else:
        written = code.callee.base if isinstance(code.callee, syntax.Attribute) else None
    if Effect.UPDATES_COPY in call.roles:
        match subject, written:
            case Item(base=Attribute(base=array)), syntax.Subscript(base=syntax.Attribute(base=spelt)):
                return array, spelt
        return None
    if isinstance(subject, Call) and subject.syntax is written:
        return _start_of_chain(program, subject)
    if Effect.ONLY_RETURNS not in call.roles and not is_tensor(program, subject, call):
        return None
    is_named = isinstance(written, (syntax.Name, syntax.Attribute, syntax.Subscript))
    return (subject, written) if written and is_named and not isinstance(subject, Constant) else None


def _is_given_flag(call: Call) -> bool:
    """`relu(x, True)` works in place."""
    return call.receiver is None and any(
        isinstance(each, Constant) and each.value is True for each in call.arguments
    )


def _later_use(program: Program, original: Value, call: Call) -> Node | None:
    found = (
        use
        for use in direct_uses(program, original)
        if use.index > call.index and use.statement is not call.statement and use.entry is call.entry
    )
    frame = call.frame
    returns = (
        event
        for event in (program.events(Exit, frame) if frame else ())
        if event.index > call.index
        and event.value
        and not objects(original).isdisjoint(objects_in([event.value]))
    )
    return next(found, None) or next(returns, None)

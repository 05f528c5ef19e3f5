"""Hand a graph that is built once the values that change: through a placeholder, or with `load`."""

from collections.abc import Iterator, Sequence

from trainlint.extract import syntax
from trainlint.facts.dataflow import direct_uses, inputs, origins, uses
from trainlint.facts.frames import running_function
from trainlint.facts.graph_mode.graphs import adds_nodes, is_symbolic, runs
from trainlint.facts.program import Program
from trainlint.findings import Span
from trainlint.frameworks.roles.compilation import Host
from trainlint.frameworks.roles.core import Graph, Is, Python
from trainlint.frameworks.roles.reuse import Feeds, Reuse
from trainlint.frameworks.tensorflow.reuse import ASSIGN_METHOD
from trainlint.link.contexts import Frame, Loop, Node
from trainlint.link.flow import options
from trainlint.link.values import Call, Constant, Operation, Value
from trainlint.remedies.reuse import Feed, LoadVariable, Run
from trainlint.repairs.expressions import argument_syntax
from trainlint.repairs.reuse.builders import events_of
from trainlint.repairs.reuse.variation import ingredients, varies

_ARITHMETIC = ("+", "-", "*", "/")
_GIVE_DATA = frozenset({Graph.RUNS, Host.ARRAY_FUNCTION, Python.NUMERIC, Python.COUNTS})
_FED_PARAMETERS = {
    Feeds.FLOATS: ("float32", ("learning_rate", "tensor", "values")),
    Feeds.INTEGERS: ("int64", ("indices",)),
}


def written_run(run: Call) -> Run | None:
    """Its session and feed, if it is written as `session.run(...)`, `op.run(...)` or `tensor.eval(...)`."""
    parameters = run.row.signature.split()
    if "feed_dict" not in parameters or run.receiver is None or not argument_syntax(run, run.receiver):
        return None
    session = run.argument("session") if "session" in parameters else run.receiver
    written = session and argument_syntax(run, session)
    if session and not written:
        return None
    return Run(run.syntax.span, parameters.index("feed_dict"), written.span if written else None)


def runs_fetching(program: Program, built: Value) -> list[Call]:
    """The runs that fetch it, or something that is made from it."""
    every = set(runs(program))
    return [
        each
        for each in uses(program, built, lambda node: node not in every)
        if isinstance(each, Call) and each in every
    ]


def changing_inputs(program: Program, user: Value, loops: Sequence[Loop]) -> list[Value]:
    """The numbers and arrays that go into an op or a building function, and differ between passes."""
    given = user.given if isinstance(user, Call) else user.operands if isinstance(user, Operation) else []
    return [
        each
        for each in given
        if not any(
            is_symbolic(program, part) or program.is_a(part, Is.OPTIMIZER)
            for part in origins([each], _holds_parts)
        )
        and varies(program, ingredients([each], loops[0]), loops)
    ]


def _holds_parts(value: Value) -> bool:
    return not isinstance(value, Call) or Python.SAME_ITEMS in value.roles or value.api == "builtins.zip"


def feed_for(program: Program, user: Value, value: Value) -> Feed | None:
    """A placeholder for what `user` is given, if its type is known and each run is there to be edited."""
    written = _operand_syntax(user, value)
    dtype: str | Span | None
    if isinstance(user, Call) and user.function:
        inner = _uses_inside(program, user, value)
        dtypes = {_fixed_type(each, value) for each in inner}
        dtype = dtypes.pop() if len(dtypes) == 1 else None
    else:
        inner = [user]
        dtype = _fixed_type(user, value) or _typed_like(program, user, value)
    fetching = {run for each in inner if isinstance(each, Value) for run in runs_fetching(program, each)}
    home = running_function(user)
    found = [written_run(run) if running_function(run) is home else None for run in fetching]
    if not (written and dtype and found and all(found)) or _may_run_elsewhere(program, inner):
        return None
    is_rate = any(isinstance(each, Call) and each.argument("learning_rate") is value for each in inner)
    name = written.name if isinstance(written, (syntax.Name, syntax.Attribute)) else None
    ordered = sorted(set(filter(None, found)), key=lambda run: run.span)
    return Feed(written.span, name or ("rate" if is_rate else "value"), dtype, tuple(ordered))


def _may_run_elsewhere(program: Program, built: Sequence[Node]) -> bool:
    """Whether something out of sight may run it without the new feed."""
    every = set(runs(program))
    for each in (each for each in built if isinstance(each, Value)):
        merges = program.calls(Reuse.MERGES_SUMMARIES) if Reuse.ADDS_TO_COLLECTION in each.roles else []
        if any(call.index > each.loops[0].index for call in merges):
            return True
        for user in uses(program, each, lambda node: node not in every):
            if user is each.entry.result or (isinstance(user, Call) and user.is_opaque):
                return True
    return False


def unused_argument(program: Program, user: Value, value: Value) -> Span | None:
    """Where a function that builds is given something that it never looks at."""
    if not (isinstance(user, Call) and user.function) or _uses_inside(program, user, value):
        return None
    written = argument_syntax(user, value)
    return written.span if isinstance(written, syntax.Name) else None


def _uses_inside(program: Program, call: Call, value: Value) -> list[Node]:
    inside = set(events_of(program, call))
    found = [each for each in direct_uses(program, value) if each in inside and isinstance(each, Value)]
    return [*found, *_contexts_reading(call, inside, value)]


def _contexts_reading(call: Call, inside: set[Node], value: Value) -> Iterator[Node]:
    for context in {
        each for event in inside for each in event.chain(call.context) if not isinstance(each, Frame)
    }:
        if any(getattr(context, link) is value for link in context.LINKS):
            yield context


def _operand_syntax(user: Value, value: Value) -> syntax.Syntax | None:
    if isinstance(user, Call):
        return argument_syntax(user, value)
    if isinstance(user, Operation) and isinstance(user.syntax, syntax.Operator):
        return user.syntax.operands[user.operands.index(value)]
    return None


def _fixed_type(user: Node, value: Value) -> str | None:
    for role, (dtype, parameters) in _FED_PARAMETERS.items():
        if isinstance(user, Call) and role in user.roles and user.argument(*parameters) is value:
            return dtype
    return None


def _typed_like(program: Program, user: Value, value: Value) -> Span | None:
    """The tensor whose type TensorFlow would have converted the value to."""
    partner = None
    if isinstance(user, Call) and Graph.ASSIGNS in user.roles and len(user.given) + bool(user.receiver) == 2:
        partner = user.subject if user.argument("value") is value else None
    elif isinstance(user, Operation) and user.symbol in _ARITHMETIC and adds_nodes(program, user):
        partner = next((each for each in user.operands if each is not value), None)
    written = partner and _operand_syntax(user, partner)
    return written.span if isinstance(written, (syntax.Name, syntax.Attribute)) else None


def load_instead(program: Program, op: Value) -> LoadVariable | None:
    """For a run of nothing but the assignment of a number or an array."""
    if not (
        isinstance(op, Call)
        and Graph.ASSIGNS in op.roles
        and (Reuse.SETS_VARIABLE in op.roles or op.method == ASSIGN_METHOD)
    ):
        return None
    variable, value = op.subject, op.argument("value")
    fetching = runs_fetching(program, op)
    if not (variable and value and len(op.given) + bool(op.receiver) == 2 and len(fetching) == 1):
        return None
    run = fetching[0]
    if running_function(run) is not running_function(op):
        return None
    how, written = written_run(run), [argument_syntax(op, each) for each in (variable, value)]
    others = [each for each in run.given if each is not op and each is not run.argument("session")]
    if not (how and written[0] and written[1] and argument_syntax(run, op) and run.is_discarded) or others:
        return None
    if any(is_symbolic(program, each) for each in origins([value], lambda each: not isinstance(each, Call))):
        return None
    return LoadVariable(
        run=run.place,
        assignment=op.syntax.span,
        variable=written[0].span,
        value=written[1].span,
        session=how.session,
        safe=_is_certainly_data(value),
        message="Set the variable with `load`, which adds no nodes",
    )


def _is_certainly_data(value: Value) -> bool:
    """Whether it cannot be a tensor from somewhere out of sight."""

    def is_plain(each: Value) -> bool:
        is_math = isinstance(each, Call) and (each.api or "").startswith("math.")
        return isinstance(each, Constant) or is_math or not each.roles.isdisjoint(_GIVE_DATA)

    behind = origins(options(value), lambda each: not isinstance(each, Call))
    return all(is_plain(each) for each in behind if isinstance(each, Call) or not inputs(each))

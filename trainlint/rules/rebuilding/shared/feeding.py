"""Hand a graph that is built once the values that change: through a placeholder, or with `load`."""

from collections.abc import Iterator, Sequence

from trainlint import syntax
from trainlint.facts.expressions import argument_syntax
from trainlint.facts.flow.dataflow import direct_uses, origins, uses
from trainlint.facts.frames import running_function, sets_outer_variable
from trainlint.facts.graph_mode.graphs import adds_nodes, is_symbolic, runs, runs_fetching
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program
from trainlint.findings import Span
from trainlint.frameworks.roles import Feeds, Graph, Host, Is, Python, Reuse
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Frame, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Operation, Value
from trainlint.rules.rebuilding.shared.builders import events_of
from trainlint.rules.rebuilding.shared.changes import changes_in, with_wholes
from trainlint.rules.rebuilding.shared.codemods.build_once import Feed, Run
from trainlint.rules.rebuilding.shared.plain_data import is_certainly_data
from trainlint.rules.rebuilding.shared.variation import ingredients, varies

_ARITHMETIC = ("+", "-", "*", "/")
_FED_PARAMETERS = {
    Feeds.FLOATS: ("float32", ("learning_rate", "tensor", "values")),
    Feeds.INTEGERS: ("int64", ("indices",)),
}


def written_run(run: Call) -> Run | None:
    """Its session and feed, if it is written as `session.run(...)`, `op.run(...)` or `tensor.eval(...)`."""
    parameters = run.row.signature
    if "feed_dict" not in parameters or run.receiver is None or not argument_syntax(run, run.receiver):
        return None
    session = run.argument("session") if "session" in parameters else run.receiver
    written = session and argument_syntax(run, session)
    if session and not written:
        return None
    return Run(run.syntax.span, parameters.index("feed_dict"), written.span if written else None)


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
    feeds = (
        each for run in fetching if (feed := run.argument("feed_dict")) for each in _unless_literal(run, feed)
    )
    if any(map(is_none, feeds)) or not is_certainly_data(program, value):
        return None
    if _needs_its_shape(program, inner) or _is_changed_before_run(
        program, user, value, max(run.index for run in fetching)
    ):
        return None
    is_rate = any(isinstance(each, Call) and each.argument("learning_rate") is value for each in inner)
    if is_rate and any(Host.ARRAY_FUNCTION in each.roles for each in origins([value])):
        dtype = "float64"  # an optimizer rounds a Python number to float32, but not a NumPy one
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
            if Reuse.ADDS_DEPENDENCIES in user.roles:
                return True
            if isinstance(user, Write) and _is_within_reach(program, user):
                return True
    return False


def _needs_its_shape(program: Program, built: Sequence[Node]) -> bool:
    """Whether anything is built on it that may not take a tensor of unknown shape, as a placeholder gives."""
    every = set(runs(program))
    fine = {Reuse.TAKES_ANY_SHAPE, Graph.TRAIN_OP, Graph.ASSIGNS}
    return any(
        program.is_a(user, Is.METADATA)
        or (isinstance(user, Call) and Graph.ADDS_NODES in user.roles and user.roles.isdisjoint(fine))
        for each in built
        if isinstance(each, Value)
        for user in uses(program, each, lambda node: node not in every and not _is_fed_a_rate(node))
        if isinstance(user, Value)
    )


def _is_fed_a_rate(node: Node) -> bool:
    """The gradients that an optimizer works out have their shapes, whatever its learning rate."""
    return Graph.TRAIN_OP in node.roles and isinstance(node, Call) and node.receiver is not None


def _is_changed_before_run(program: Program, user: Value, value: Value, last_run: int) -> bool:
    """An op copies an array when it is built, but a feed is read when it is run."""
    is_array = any(
        isinstance(each, Container) or Host.ARRAY_FUNCTION in each.roles for each in origins([value])
    )
    between = [
        each for event, each in changes_in(program, user.loops[-1]) if user.index < event.index < last_run
    ]
    return is_array and not objects(value).isdisjoint(with_wholes(between))


def _unless_literal(run: Call, feed: Value) -> list[Value]:
    """What a feed may be. One that is written as `None` is replaced, but a name for `None` is not."""
    return [] if isinstance(argument_syntax(run, feed), syntax.Constant) else options(feed)


def _is_within_reach(program: Program, write: Write) -> bool:
    """Whether other methods or functions can get what is stored, and run it."""
    if write.sort != "variable":
        return write.sort == "attribute" and program.is_a(write.value, Is.GRAPH_TENSOR)
    return sets_outer_variable(write)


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
        partner = user.subject if user.argument("value", "delta") is value else None
    elif isinstance(user, Operation) and user.symbol in _ARITHMETIC and adds_nodes(program, user):
        partner = next((each for each in user.operands if each is not value), None)
    written = partner and _operand_syntax(user, partner)
    return written.span if isinstance(written, (syntax.Name, syntax.Attribute)) else None

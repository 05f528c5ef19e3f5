"""Hand the values that change to a graph that is built once, through placeholders."""

from collections.abc import Sequence

from trainlint.api import Program, Span
from trainlint.api.code import argument_syntax, syntax
from trainlint.api.flow import ANYTHING, direct_uses, is_none, options, reached_by, sources_of, uses_of
from trainlint.api.graphs import adds_nodes, is_symbolic, runs_fetching, until_run
from trainlint.api.hoisting import any_may_vary, changes_in_place, events_in_call, ingredients, with_viewed
from trainlint.api.objects import Maker, maker_of, objects
from trainlint.api.order import happens_after, happens_between, running_function, sets_outer_variable
from trainlint.api.roles import Feeds, Graph, Host, Is, Python, Reuse, Training
from trainlint.api.trace import Call, Container, Frame, Loop, Node, Operation, Value, Write
from trainlint.rules.rebuilding.shared.codemods.build_once import Feed
from trainlint.rules.rebuilding.shared.graph_fix.plain_data import is_certainly_data
from trainlint.rules.rebuilding.shared.graph_fix.written_runs import written_run

_ARITHMETIC = ("+", "-", "*", "/")
_FED_PARAMETERS = {
    Feeds.FLOATS: ("float32", ("learning_rate", "tensor", "values")),
    Feeds.INTEGERS: ("int64", ("indices",)),
}
_TAKE_ANY_SHAPE = frozenset({Reuse.TAKES_ANY_SHAPE, Graph.TRAIN_OP, Graph.ASSIGNS})
_GROUPED_FROM = ANYTHING.stopping_at(
    lambda value: (
        isinstance(value, Call) and Python.SAME_ITEMS not in value.roles and value.api != "builtins.zip"
    )
)


def changing_inputs(
    program: Program, units: Sequence[Value], loops: Sequence[Loop]
) -> list[tuple[Value, Feed | Span]] | None:
    """Each number or array that `units` take and that varies, with its feed or where it is passed unused.

    None if one of them is used and cannot be fed.
    """
    found = []
    for user in ingredients(units, loops[0]):
        is_own = running_function(user) is running_function(units[0]) and loops[0] in user.loops
        if not (is_own and (user in units or Training.MAKES_OPTIMIZER in user.roles)):
            continue
        given = user.given if isinstance(user, Call) else user.operands if isinstance(user, Operation) else []
        for value in given:
            if _is_changing_data(program, value, loops):
                if not (way := _unused_argument(program, user, value) or _feed_for(program, user, value)):
                    return None
                found.append((value, way))
    return found


def _is_changing_data(program: Program, value: Value, loops: Sequence[Loop]) -> bool:
    parts = sources_of(program, [value], _GROUPED_FROM)
    holds_tensors = any(is_symbolic(program, part) or program.is_a(part, Is.OPTIMIZER) for part in parts)
    return not holds_tensors and any_may_vary(program, ingredients([value], loops[0]), loops)


def _unused_argument(program: Program, call: Value, value: Value) -> Span | None:
    """Where `call` passes `value` to a followed function that never looks at it."""
    if not (isinstance(call, Call) and call.function) or _uses_inside(program, call, value):
        return None
    written = argument_syntax(call, value)
    return written.span if isinstance(written, syntax.Name) else None


def _feed_for(program: Program, user: Value, value: Value) -> Feed | None:
    """A placeholder for the input `value` of `user`, if its type is known and each run can be edited."""
    is_followed = isinstance(user, Call) and user.function
    readers = _uses_inside(program, user, value) if is_followed else [user]
    dtypes = {_fixed_type(reader, value) for reader in readers}
    dtype = (dtypes.pop() if len(dtypes) == 1 else None) or _typed_like(program, user, value)
    ops = [reader for reader in readers if isinstance(reader, Value)]
    fetching = {run for op in ops for run in runs_fetching(program, op)}
    written, edited = _operand_syntax(user, value), {written_run(run, user) for run in fetching}
    if not (written and dtype and edited and all(edited) and is_certainly_data(program, value)):
        return None
    if (
        any(map(_may_feed_none, fetching))
        or any(_may_run_elsewhere(program, op) for op in ops)
        or _needs_static_shape(program, ops)
        or _is_changed_before_run(program, user, value, fetching)
    ):
        return None
    is_rate = any(isinstance(op, Call) and op.argument("learning_rate") is value for op in ops)
    if is_rate and any(Host.ARRAY_FUNCTION in part.roles for part in sources_of(program, [value], ANYTHING)):
        dtype = "float64"  # an optimizer rounds a Python number to float32, but not a NumPy one
    name = written.name if isinstance(written, (syntax.Name, syntax.Attribute)) else None
    ordered = sorted(filter(None, edited), key=lambda run: run.span)
    return Feed(written.span, name or ("rate" if is_rate else "value"), dtype, tuple(ordered))


def _may_feed_none(run: Call) -> bool:
    """The fix can replace `feed_dict=None`, but cannot add to a variable that may be `None`."""
    feed = run.argument("feed_dict")
    if feed is None or isinstance(argument_syntax(run, feed), syntax.Constant):
        return False
    return any(map(is_none, options(feed)))


def _may_run_elsewhere(program: Program, op: Value) -> bool:
    """Whether a run that the fix does not edit may fetch `op`, and so lack the new feed."""
    is_summary = Reuse.ADDS_TO_COLLECTION in op.roles
    if is_summary and happens_after(program, Reuse.MERGES_SUMMARIES, op.loops[0]).possibly:
        return True
    users = uses_of(program, [op], until_run(program))
    return op.entry.result in {*users, *reached_by(program, [op], until_run(program))} or any(
        (isinstance(user, Call) and maker_of(user) in Maker.UNKNOWN_CODE)
        or Reuse.ADDS_DEPENDENCIES in user.roles
        or (isinstance(user, Write) and _is_visible_elsewhere(program, user))
        for user in users
    )


def _is_visible_elsewhere(program: Program, write: Write) -> bool:
    """Whether other methods or functions can get what `write` stores, and run it."""
    is_tensor_attribute = write.kind == "attribute" and program.is_a(write.value, Is.GRAPH_TENSOR)
    return is_tensor_attribute or sets_outer_variable(write)


def _needs_static_shape(program: Program, ops: Sequence[Value]) -> bool:
    """Whether anything built on `ops` may refuse a tensor of unknown shape, as a placeholder gives."""
    # The gradients that an optimizer works out have their shapes, whatever its learning rate.
    way = until_run(program).stopping_at(
        lambda op: Graph.TRAIN_OP in op.roles and isinstance(op, Call) and op.receiver is not None
    )
    return any(
        program.is_a(user, Is.METADATA)
        or (Graph.ADDS_NODES in user.roles and user.roles.isdisjoint(_TAKE_ANY_SHAPE))
        for user in uses_of(program, ops, way)
        if isinstance(user, Value)
    )


def _is_changed_before_run(program: Program, user: Value, value: Value, fetching: set[Call]) -> bool:
    """An op copies an array when it is built, but a feed is read when it is run."""
    sources = sources_of(program, [value], ANYTHING)
    if not any(isinstance(source, Container) or Host.ARRAY_FUNCTION in source.roles for source in sources):
        return False
    changes = [
        event
        for event, changed in changes_in_place(program, user.loops[-1])
        if not objects(value).isdisjoint(with_viewed(program, [changed]))
    ]
    return bool(changes) and any(happens_between(program, user, run, changes).possibly for run in fetching)


def _uses_inside(program: Program, call: Value, value: Value) -> list[Node]:
    """The calls, operations, tests and loops in the followed `call` that read `value`."""
    inside = set(events_in_call(program, call))
    blocks = {
        block for event in inside for block in event.chain(call.context) if not isinstance(block, Frame)
    }
    return [
        *(user for user in direct_uses(program, value) if user in inside and isinstance(user, Value)),
        *(block for block in blocks if any(getattr(block, link) is value for link in block.LINKS)),
    ]


def _operand_syntax(user: Value, value: Value) -> syntax.Syntax | None:
    if isinstance(user, Operation) and isinstance(user.syntax, syntax.Operator):
        return user.syntax.operands[user.operands.index(value)]
    return argument_syntax(user, value) if isinstance(user, Call) else None


def _fixed_type(user: Node, value: Value) -> str | None:
    for role, (dtype, parameters) in _FED_PARAMETERS.items():
        if isinstance(user, Call) and role in user.roles and user.argument(*parameters) is value:
            return dtype
    return None


def _typed_like(program: Program, user: Value, value: Value) -> Span | None:
    """The tensor whose type TensorFlow would have converted `value` to."""
    partner = None
    if isinstance(user, Call) and Graph.ASSIGNS in user.roles and len(user.given) + bool(user.receiver) == 2:
        partner = user.subject if user.argument("value", "delta") is value else None
    elif isinstance(user, Operation) and user.symbol in _ARITHMETIC and adds_nodes(program, user):
        partner = next((operand for operand in user.operands if operand is not value), None)
    written = partner and _operand_syntax(user, partner)
    return written.span if isinstance(written, (syntax.Name, syntax.Attribute)) else None

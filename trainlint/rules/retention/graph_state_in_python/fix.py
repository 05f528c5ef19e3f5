"""Move hand-written optimizer state from Python into variables."""

from trainlint.api import Program, Span, grouped, remembered
from trainlint.api.code import argument_syntax, events_of_same_code, syntax
from trainlint.api.flow import ANYTHING, direct_options, options, sources_of, uses_of
from trainlint.api.graphs import adds_nodes, builds_in_default_graph, graph_runs
from trainlint.api.hoisting import (
    any_may_vary,
    container_changes,
    ingredients,
    locals_of,
    only_builds_or_reads,
    rebound_after,
)
from trainlint.api.libraries import is_standard_library
from trainlint.api.objects import container_of, known_changes, objects, writes_to
from trainlint.api.order import (
    are_exclusive,
    guards,
    is_earlier,
    is_later,
    made_before,
    repeats_in,
    running_function,
    sets_outer_variable,
)
from trainlint.api.roles import Graph, Reuse
from trainlint.api.trace import (
    Call,
    Constant,
    Container,
    Frame,
    Loop,
    Node,
    Operation,
    Slice,
    Tuple,
    Unknown,
    Unrolled,
    Value,
    Write,
)
from trainlint.api.versions import graph_api, predates_tensorflow_1
from trainlint.rules.retention.graph_state_in_python.graph_state import PythonState
from trainlint.rules.retention.graph_state_in_python.keep_in_slots import KeepInSlots
from trainlint.rules.retention.shared.stores import containers_of

_UP_TO_UPDATE = ANYTHING.stopping_at(lambda value: isinstance(value, Tuple) or Graph.ASSIGNS in value.roles)
_PICKED_FROM = ANYTHING.stopping_at(lambda value: not container_of(value) or bool(direct_options(value)))


def keep_in_slots(program: Program, state: PythonState) -> KeepInSlots | None:
    """Only for state that starts at zero and goes into the update of one weight."""
    write = state.write
    if not state.is_chain or write.kind == "append" or isinstance(write.key, Slice):
        return None
    if predates_tensorflow_1(program) or not builds_in_default_graph(program, write):
        return None
    weight = _weight_updated(program, write)
    shaped = weight or _gradient_added(program, state)
    if not shaped or not _has_shape_of_weight(program, write) or _is_reset(program, state):
        return None
    if _runs_item_by_item(program, write) or _may_lack_static_shapes(program):
        return None
    return KeepInSlots(
        store=write.place,
        shaped=shaped,
        is_weight=bool(weight),
        tensorflow=graph_api(program),
        starts_at_zero=_starts_at_zero(program, state),
        only_builds=_function_only_builds(program, state),
        changing=_changing_names(program, state),
        safe=False,
        message="Keep the state in a non-trainable variable for each weight",
    )


def _weight_updated(program: Program, write: Write) -> Span | None:
    """The weight that the state goes to: the second of a pair for `apply_gradients`, or what is assigned."""
    spans = set()
    for user in uses_of(program, [write.value], _UP_TO_UPDATE):
        if running_function(user) is not running_function(write):
            continue
        code = user.syntax
        if isinstance(user, Tuple) and isinstance(code, syntax.Display) and len(code.items) == 2:
            if any(Graph.TRAIN_OP in update.roles for update in uses_of(program, [user], ANYTHING)):
                spans.add(code.items[1].span)
        elif isinstance(user, Call) and Graph.ASSIGNS in user.roles and user.subject:
            spans.add((argument_syntax(user, user.subject) or code).span)
    return spans.pop() if len(spans) == 1 else None


def _gradient_added(program: Program, state: PythonState) -> Span | None:
    """Where the formula takes in a gradient, if the whole list then goes into an update on each step."""
    write, function = state.write, running_function(state.write)
    if write.kind != "item" or not any(
        Reuse.MAKES_SLOTS in user.roles and running_function(user) is function and not guards(user, function)
        for user in uses_of(program, [write.value], ANYTHING)
    ):
        return None
    gradients = (
        code.span
        for op in state.ops
        if isinstance(op, Operation) and isinstance(op.syntax, syntax.Operator)
        for operand, code in zip(op.operands, op.syntax.operands, strict=False)
        if isinstance(code, (syntax.Name, syntax.Subscript))
        and any(Graph.TRAIN_OP in whole.roles for whole in sources_of(program, [operand], _PICKED_FROM))
    )
    return next(gradients, None)


def _has_shape_of_weight(program: Program, write: Write) -> bool:
    """Whether the formula takes in a gradient element by element, and not only a sum or a norm of one."""

    def may_change_shape(value: Value) -> bool:
        return isinstance(value, Call) and not (
            value.method in ("get", "items", "values")
            or is_standard_library(value)
            or Reuse.ELEMENT_WISE in value.roles
        )

    sources = sources_of(program, [write.value], ANYTHING.stopping_at(may_change_shape))
    return any(Graph.TRAIN_OP in source.roles or isinstance(source, Unknown) for source in sources)


@remembered
def _may_lack_static_shapes(program: Program) -> bool:
    """A slot starts as zeros in its weight's static shape, which `validate_shape=False` leaves unknown."""
    return any("validate_shape" in call.keywords for call in program.events(Call))


def _runs_item_by_item(program: Program, write: Write) -> bool:
    """Whether each weight's update is run as soon as it is built, so that no fix can build them once."""
    if not isinstance(write.syntax, syntax.Subscript) or isinstance(write.syntax.key, syntax.Constant):
        return False
    around = [block for block in write.chain(running_function(write)) if isinstance(block, (Loop, Unrolled))]
    return bool(around and graph_runs(program, around[0]))


def _is_reset(program: Program, state: PythonState) -> bool:
    """Whether other code starts the state over, which a variable would not follow."""
    write, holders = state.write, containers_of(state.write)
    resets = [
        change for change in _item_changes(program, write) if not _is_first_fill(program, change, state)
    ]
    if not holders:
        resets += [other for other in writes_to(program, write) if other.previous]
    replacing = (other for holder in holders for other in _writes_over(program).get(holder, ()))
    resets += [other for other in replacing if objects(other.value) != holders]
    start = state.loop or running_function(write)
    return any(is_later(reset, start) and reset.syntax is not write.syntax for reset in resets)


def _item_changes(program: Program, write: Write) -> list[Node]:
    """All that sets, adds or removes items of the container that `write` stores into."""
    changes = known_changes(program, write.owner) if write.owner and write.kind == "item" else []
    return [change for change in changes if not (isinstance(change, Write) and change.kind == "attribute")]


@remembered
def _writes_over(program: Program) -> dict[Value, list[Write]]:
    """For each object, the writes to a variable or an attribute that held it."""
    writes = (write for write in program.events(Write) if write.kind not in ("item", "append"))
    return grouped((held, write) for write in writes if write.previous for held in objects(write.previous))


def _is_first_fill(program: Program, change: Node, state: PythonState) -> bool:
    """Whether `change` gives an item its first value, before the formula or instead of it."""
    function = running_function(change)
    if not (
        isinstance(change, Write) and function is running_function(state.write) and guards(change, function)
    ):
        return False
    is_rare = state.loop is None or not repeats_in(program, change, state.loop)
    return are_exclusive(program, change, state.write) or (is_rare and is_earlier(change, state.write))


def _starts_at_zero(program: Program, state: PythonState) -> bool:
    write = state.write
    if write.kind != "item" or write.owner is None:
        firsts = [option for option in options(state.read) if option is not write.value]
        return bool(firsts) and all(map(_is_zero, firsts))
    held = []
    for holder in containers_of(write):
        if not isinstance(holder, Container):
            return False
        held += holder.contents
    for change in _item_changes(program, write):
        held += filter(None, [change.value, change.previous]) if isinstance(change, Write) else []
    stored = {twin.value for twin in events_of_same_code(program, write)}
    return all(option in stored or _is_zero(option) for value in held for option in options(value))


def _is_zero(value: Value) -> bool:
    if isinstance(value, Constant):
        return value.value in (0, None)
    if isinstance(value, Call) and Reuse.HOLDS_ARGUMENT in value.roles and value.subject:
        return _is_zero(value.subject)
    return Reuse.ZEROS in value.roles


def _function_only_builds(program: Program, state: PythonState) -> bool:
    """Whether the function that stores the state changes nothing else, and no caller changes its result."""
    write, loop, function = state.write, state.loop, running_function(state.write)
    calls = program.events(Call, function)
    if loop and (
        loop not in function.loops
        or any(
            holder.is_inside(function) and not change.is_inside(function)
            for change, holder in container_changes(program, set(calls), loop)
        )
    ):
        return False
    for other in program.events(Write, function):
        owners = objects(other.owner) - containers_of(write) if other.owner else set()
        is_outer = sets_outer_variable(other) or any(is_earlier(owner, function) for owner in owners)
        if is_outer and other.syntax is not write.syntax:
            return False
    return all(
        call.function or only_builds_or_reads(call) or (call.receiver and call.result) for call in calls
    )


def _changing_names(program: Program, state: PythonState) -> frozenset[str]:
    """The attributes, outer variables and parameters that may differ between calls of the function."""
    loop, function, rebound = state.loop, running_function(state.write), rebound_after(program, state.write)
    if not (loop and isinstance(function, Frame)):
        return rebound

    def differs(argument: Value) -> bool:
        parts = ingredients([argument], loop)
        is_new_tensor = any(loop in part.loops and adds_nodes(program, part) for part in parts)
        return is_new_tensor or any_may_vary(program, parts, [loop])

    held = locals_of(program, function)
    return rebound | {name for name, value in held if made_before(value, function) and differs(value)}

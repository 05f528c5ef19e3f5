"""Whether code that moves out of a loop can run before the loop without an error."""

from collections.abc import Iterable, Iterator, Sequence

from trainlint.api import Program, Span, grouped, remembered
from trainlint.api.code import caught_errors, names_in, syntax
from trainlint.api.flow import (
    ANYTHING,
    UP_TO_CALLS,
    direct_options,
    formula_parts,
    is_none,
    is_operation,
    options,
    sources_of,
    varies_with,
)
from trainlint.api.hoisting import events_in_call, outer_variables
from trainlint.api.libraries import words
from trainlint.api.objects import flattened
from trainlint.api.order import guards, is_earlier, is_type_test, iteration_count
from trainlint.api.roles import Graph, Is, Python
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Container,
    Frame,
    Guard,
    Instance,
    Item,
    Loop,
    Node,
    Operation,
    TryBody,
    Unknown,
    Value,
    Write,
)
from trainlint.rules.rebuilding.shared.graph_collections import is_gathered_later

# Those of `tf.errors`, which only a session raises, and two that end a loop.
_NOT_RAISED_BY_BUILDING = words("""AbortedError CancelledError DataLossError DeadlineExceededError
    FailedPreconditionError InternalError InvalidArgumentError NotFoundError OpError OutOfRangeError
    ResourceExhaustedError UnavailableError KeyboardInterrupt StopIteration""")


def is_always_reached(program: Program, units: Sequence[Value], loop: Loop) -> bool:
    """Whether `loop` certainly runs `units`, and in its first iteration."""
    return all(
        not guards(unit, loop)
        and all(iteration_count(program, inner) for inner in unit.loops[len(loop.loops) :])
        for unit in units
    )


def may_fail_early(program: Program, units: Sequence[Value], parts: Sequence[Value], loop: Loop) -> bool:
    """Whether only a condition or an empty loop may keep `units`, made from `parts`, from failing."""
    if is_always_reached(program, units, loop):
        return False
    conditions = [guard for unit in units for guard in guards(unit, loop)]
    moved = [part for part in parts if loop in part.loops]
    return (
        not all(_only_picks_iterations(program, guard, loop) for guard in conditions)
        or is_gathered_later(program, moved, loop)
        or any(Graph.LOOKS_UP in part.roles or _may_lack_item(part, bool(conditions)) for part in moved)
        or any(is_none(needed) for part in moved for needed in _needed_by(part))
        or any(_may_be_missing(part, loop) for part in parts)
        or _reads_conditional_name(program, parts, moved, loop)
        or _is_skipped_for_empty_list(program, units, parts, loop)
    )


def _only_picks_iterations(program: Program, guard: Guard, loop: Loop) -> bool:
    """True of `if step % 10 == 0`, but not of `if teacher and step % 10 == 0`."""
    loops = guard.loops[len(loop.loops) :]
    return all(
        any(varies_with(program, clause, inner).always for inner in loops)
        and not _tests_shape_or_type(program, clause, loop)
        for clause in _clauses(guard.test)
    )


def _tests_shape_or_type(program: Program, test: Value, loop: Loop) -> bool:
    """A shape or a type may be the same in every iteration, and rule the op out."""
    parts = sources_of(program, [test], UP_TO_CALLS.inside(loop))
    return is_type_test(test) or any(program.is_a(part, Is.METADATA) for part in parts)


def _clauses(test: Value) -> Iterator[Value]:
    if is_operation(test, "and", "or", "not"):
        for operand in test.operands:
            yield from _clauses(operand)
    elif isinstance(test, Call) and test.api in ("builtins.all", "builtins.any"):
        for item in flattened(test.arguments):
            yield from _clauses(item)
    else:
        yield test


def _may_lack_item(item: Value, is_guarded: bool) -> bool:
    """Whether `item` is like `heads["aux"]`, and the key is absent or a condition may vouch for it."""
    if not (isinstance(item, Item) and isinstance(item.key, Constant)):
        return False
    key = item.key.value
    return (is_guarded and isinstance(key, str) and not direct_options(item)) or any(
        isinstance(holder, Container) and holder.is_exact and key not in holder.by_key
        for holder in options(item.base)
    )


def _needed_by(value: Value) -> list[Value]:
    """The inputs of `value` that must not be `None`."""
    match value:
        case Call(subject=Value() as subject) if Graph.ADDS_NODES in value.roles:
            return [subject]
        case Operation() if value.symbol not in ("is", "is not"):
            return value.operands
        case Attribute() | Item():
            return [value.base]
    return []


def _may_be_missing(value: Value, loop: Loop) -> bool:
    """Whether some path to `loop` leaves `value` as `None`, or never sets it."""
    if isinstance(value, Unknown):
        return value.default is not None and is_none(value.default)
    if options(value) != [value]:
        return any(
            is_none(option) or (isinstance(option, Attribute) and isinstance(option.base, Instance))
            for option in options(value)
        )
    return loop not in value.loops and _is_in_other_block(value, loop)


def _reads_conditional_name(
    program: Program, parts: Sequence[Value], moved: Sequence[Value], loop: Loop
) -> bool:
    """Whether `moved` reads a variable, an attribute or an item that only some paths to `loop` set."""
    named = {name for statement in {part.statement for part in moved} for name in names_in(statement)}
    return any(
        is_earlier(write, loop)
        and (write.target or (write.owner and write.owner.name)) in named
        and _is_in_other_block(write, loop)
        for part in parts
        for write in _writes_by_value(program).get(part, ())
    )


@remembered
def _writes_by_value(program: Program) -> dict[Value, list[Write]]:
    return grouped((write.value, write) for write in program.events(Write) if write.kind != "append")


def _is_in_other_block(node: Node, loop: Loop) -> bool:
    """Whether `node` lies in a branch or a `try` that `loop` does not. `runs_with` would trust the `try`."""
    return any(
        (isinstance(block, TryBody) or (isinstance(block, Guard) and block.kind != "exit"))
        and not loop.is_inside(block)
        for block in node.chain()
    )


def _is_skipped_for_empty_list(
    program: Program, units: Sequence[Value], parts: Sequence[Value], loop: Loop
) -> bool:
    """Whether a list that `units` count or use also decides if they run, so that they never meet it empty."""
    lists = {part.subject for part in parts if isinstance(part, Call) and Python.LENGTH in part.roles}
    lists |= {part for part in parts if any(isinstance(term, Container) for term in formula_parts([part]))}
    around = {block for unit in units for block in unit.chain(loop.context)}
    deciding = filter(None, (getattr(block, link, None) for block in around for link in ("source", "test")))
    since_header = ANYTHING.stopping_at(
        lambda value: is_earlier(value, loop) and value.statement is not loop.statement
    )
    return not lists.isdisjoint(sources_of(program, deciding, since_header))


def reads_what_loop_sets(program: Program, calls: Iterable[Value], loop: Loop) -> bool:
    """Whether the functions that `calls` run name an outer variable or an attribute that `loop` sets."""
    inner = {event for call in calls for event in events_in_call(program, call)}
    if not inner:
        return False
    writes = [write for write in program.events(Write, loop) if write not in inner]
    attributes = {write.target for write in writes if write.kind == "attribute"}
    for frame in (event for event in inner if isinstance(event, Frame)):
        definition, outer = frame.function.definition, outer_variables(frame)
        local = {parameter.name for parameter in definition.parameters}
        local |= {str(write.target) for write in program.events(Write, frame) if write.frame is frame}
        variables = {write.target for write in writes if write.kind == "variable" and write.cells in outer}
        if not names_in(definition).isdisjoint((variables - local) | attributes):
            return True
    return False


@remembered
def tries_for_runs(program: Program, loop: Loop) -> frozenset[Span]:
    """The `try` statements in `loop` that catch no error which building could raise."""
    return frozenset(
        attempt.syntax.span
        for attempt in program.events(TryBody, loop)
        if isinstance(attempt.syntax, syntax.Try)
        and all(caught_errors(handler) <= _NOT_RAISED_BY_BUILDING for handler in attempt.syntax.handlers)
    )

"""State that graph-mode code tries to keep in Python, by storing symbolic tensors for the next step."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.flow.dataflow import inputs, is_stand_in, origins, uses
from trainlint.facts.graph_mode.graphs import (
    RUN_ROLES,
    adds_nodes,
    differentiates,
    is_also_eager,
    is_graph_mode,
    is_symbolic,
    runs,
)
from trainlint.facts.graph_mode.repeated_runs import repeated_run
from trainlint.facts.objects.aliases import objects, whole_of, with_contents
from trainlint.facts.objects.changes import changed_by_unknown_code
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.order.repetition import repeating_loops, repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Graph, Tracing
from trainlint.interpreter.alternatives import are_equal, identity
from trainlint.interpreter.contexts import Context, Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Carried,
    Choice,
    Container,
    Element,
    Instance,
    Item,
    Unknown,
    Value,
)
from trainlint.rules.retention.shared.stores import outlives_iterations


@dataclass(frozen=True)
class PythonState:
    write: Write
    read: Value  # where the earlier tensor is taken out again
    loop: Loop | None  # none for a function whose caller is unknown
    ops: list[Value]  # what is built on the way from `read` to `write`, or else to the update
    is_chain: bool  # what is stored is built from what was stored before


@remembered
def python_states(program: Program) -> list[PythonState]:
    """One for each variable or container: its last write that forms a chain, or else its last."""
    if not (is_graph_mode(program) or program.calls(Graph.TRAIN_OP)):
        return []
    found: dict[object, PythonState] = {}
    for write in reversed(program.events(Write)):
        may_replace = _is_into_container(write) or isinstance(write.previous, (Carried, Choice))
        if not (may_replace and _holds_symbolic(program, write.value)):
            continue
        cell = frozenset(_containers(write)) or (write.cells, write.slot)
        later = found.get(cell)
        state = None if later and later.is_chain else _state(program, write)
        if state and (state.is_chain or not later):
            found[cell] = state
    return sorted(found.values(), key=lambda each: each.write.index)


def _state(program: Program, write: Write) -> PythonState | None:
    loop = next((each for each in repeating_loops(program, write) if repeated_run(program, each)), None)
    if loop is None and not _is_left_for_next_call(program, write):
        return None
    if loop and _may_be_reset_out_of_sight(program, write, loop):
        return None
    step = loop or write.entry
    behind = _formula([write.value], step)
    has_gradients = any(differentiates(each) and each.index > step.index for each in behind)
    if write.sort == "append" and not has_gradients:
        return None  # networks are often built by appending each layer to a list
    read = next((each for each in behind if _reads_back(program, each, write, loop)), None)
    if read is None:
        return _kept_gradient(program, write, loop) if has_gradients else None
    ops = [each for each in _ops_among(program, behind, step) if not loop or repeats_in(program, each, loop)]
    if not ops or _is_set_earlier(program, read, write, step):
        return None
    if loop is None:
        # A method that builds part of a model often refines an attribute, once.
        is_step = has_gradients or not _is_on_object(write) or any(map(_is_item_of_argument, behind))
        if not (is_step and _feeds_update(program, write)):
            return None
    return PythonState(write, read, loop, ops, is_chain=True)


def _may_be_reset_out_of_sight(program: Program, write: Write, loop: Loop) -> bool:
    """Only code that gave an attribute its first value is taken to give it another."""
    first = identity(write.previous, at_first=True) if write.previous else None
    return isinstance(first, Attribute) and changed_by_unknown_code(program, first.base, loop).possibly


def _kept_gradient(program: Program, write: Write, loop: Loop | None) -> PythonState | None:
    """A gradient that is stored as it is, and that the next step mixes into its update."""
    step = loop or write.entry
    tested = origins(guard.test for guard in guards(write, step))
    if any(each in _containers(write) or _reads_back(program, each, write, loop) for each in tested):
        return None  # a cache
    updates = [
        call for call in program.calls(Graph.TRAIN_OP, Graph.ASSIGNS, inside=step) if not differentiates(call)
    ]
    for op in _ops_among(program, _formula([each for call in updates for each in call.given], step), step):
        if op.index < write.index and not are_exclusive(program, op, write):
            operands = origins(inputs(op), is_stand_in)
            if read := next((each for each in operands if _reads_back(program, each, write, loop)), None):
                return PythonState(write, read, loop, [op], is_chain=False)
    return None


def _is_left_for_next_call(program: Program, write: Write) -> bool:
    """Whether a function whose caller is unknown writes into something that was there before it began."""
    if write.entry.caller_is_known or scopes(write, Tracing.TRACES) or is_also_eager(program):
        return False
    if write.owner is None:
        return any(each.loop.sort == "callers" for each in _carried(write.previous))
    return any(each.entry is not write.entry for each in objects(write.owner))


def _is_on_object(write: Write) -> bool:
    """Whether its owner was made by a call, and so does not belong to a module."""
    return write.owner is not None and any(
        isinstance(each, Instance) or each.frame for each in objects(write.owner)
    )


def _is_item_of_argument(value: Value) -> bool:
    return isinstance(whole_of(value), Unknown)


def _is_set_earlier(program: Program, read: Value, write: Write, step: Context) -> bool:
    """Whether the item that is read has certainly been written by this same step."""
    return isinstance(read, Item) and any(
        earlier.index < read.index
        and earlier.key
        and are_equal(earlier.key, read.key)
        and _containers(earlier) == _containers(write)
        and read.is_inside(earlier.context.straight_from)
        and not _is_default(earlier)
        for earlier in program.events(Write, step)
    )


def _is_default(write: Write) -> bool:
    """`setdefault` writes only the first time."""
    return isinstance(write.syntax, syntax.Call)


def _formula(values: list[Value], step: Context) -> list[Value]:
    """The values, and what this step builds them from. Runs and assignments give numbers, so they end it."""

    def is_symbolic_step(value: Value) -> bool:
        gives_numbers = Graph.ASSIGNS in value.roles or not value.roles.isdisjoint(RUN_ROLES)
        return value.index > step.index and not gives_numbers and not isinstance(value, Carried)

    return list(origins(values, is_symbolic_step))


def _ops_among(program: Program, values: list[Value], step: Context) -> list[Value]:
    return [each for each in values if each.index > step.index and adds_nodes(program, each)]


def _reads_back(program: Program, value: Value, write: Write, loop: Loop | None) -> bool:
    """Whether it is what this same write left on an earlier step."""
    holder = whole_of(value)
    if any(
        each.cells is write.cells
        and each.key == write.slot
        and (each.loop is loop if loop else each.loop.sort == "callers")
        for each in _carried(value if isinstance(value, Carried) else holder)
    ):
        return True
    if holder is None or write.owner is None:
        return isinstance(holder, (Item, Element)) and _reads_back(program, holder, write, loop)
    shared = objects(holder) & _containers(write)
    if loop:
        return bool(shared) and outlives_iterations(program, write.owner, loop)
    return any(isinstance(each, Container) and each.entry is not write.entry for each in shared)


def _carried(value: Value | None) -> Iterator[Carried]:
    """The ways in which it may be left over from an earlier pass or call."""
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        earlier: set[Value | None] = set()
        if isinstance(current, Carried):
            yield current
            earlier = {current.initial}
        elif isinstance(current, Choice):
            earlier = {current.then, current.otherwise}
        pending += earlier - seen
        seen |= earlier


def _feeds_update(program: Program, write: Write) -> bool:
    """Whether the stored value changes weights. A term of a loss does so only if the function runs it too."""
    only_builds = not any(run.entry is write.entry for run in runs(program))
    pending = list(with_contents([write.value]))
    seen = set(pending)
    while pending:
        for use in uses(program, pending.pop(), lambda each: not differentiates(each)):
            if not use.roles.isdisjoint({Graph.TRAIN_OP, Graph.ASSIGNS}):
                if not (only_builds and differentiates(use)):
                    return True
            elif isinstance(use, Write):  # into a list that the framework made
                pending += _containers(use) - seen
                seen |= _containers(use)
    return False


def _is_into_container(write: Write) -> bool:
    return write.sort in ("item", "append")


def _containers(write: Write) -> set[Value]:
    return objects(write.owner) if write.owner and _is_into_container(write) else set()


def _holds_symbolic(program: Program, value: Value) -> bool:
    return any(is_symbolic(program, each) for each in with_contents([value]))

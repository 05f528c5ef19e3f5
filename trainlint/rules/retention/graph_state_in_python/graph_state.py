"""State that graph-mode code tries to keep in Python, by storing symbolic tensors for the next step."""

from dataclasses import dataclass

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import syntax
from trainlint.api.flow import ANYTHING, OBJECT, Way, are_equal, inputs, sources_of
from trainlint.api.graphs import (
    BUILT_FROM,
    adds_nodes,
    differentiates,
    graph_runs,
    is_also_eager,
    is_graph_mode,
    is_symbolic,
    is_traced,
    repeated_run,
)
from trainlint.api.objects import (
    changed_by_unknown_code,
    container_of,
    identity,
    known_changes,
    objects,
    with_contents,
)
from trainlint.api.order import (
    guards,
    happens_before,
    in_order_of,
    is_earlier,
    is_later,
    made_before,
    repeating_loops,
    repeats_in,
)
from trainlint.api.roles import Graph
from trainlint.api.trace import (
    Attribute,
    Carried,
    Choice,
    Container,
    Context,
    Instance,
    Item,
    Loop,
    Unknown,
    Value,
    Write,
)
from trainlint.rules.retention.shared.stores import containers_of, outlives_iterations


@dataclass(frozen=True)
class PythonState:
    write: Write
    read: Value  # where the earlier tensor is taken out again
    loop: Loop | None  # none for a function whose caller is unknown: each call is then a step
    ops: list[Value]  # what is built on the way from `read` to `write`, or else to the update
    is_chain: bool  # what is stored is built from what was stored before


def python_states(program: Program) -> list[PythonState]:
    """One for each variable or container: its last write that forms a chain, or else its last."""
    if not (is_graph_mode(program) or program.calls(Graph.TRAIN_OP)):
        return []
    found: dict[object, PythonState] = {}
    for write in reversed(program.events(Write)):
        may_replace = write.kind in ("item", "append") or isinstance(write.previous, (Carried, Choice))
        if not (may_replace and any(is_symbolic(program, held) for held in with_contents([write.value]))):
            continue
        cell = frozenset(containers_of(write)) or (write.cells, write.slot)
        later = found.get(cell)
        state = None if later and later.is_chain else _state_kept_by(program, write)
        if state and (state.is_chain or not later):
            found[cell] = state
    return in_order_of(found.values(), lambda state: state.write)


def _state_kept_by(program: Program, write: Write) -> PythonState | None:
    loop = next((loop for loop in repeating_loops(program, write) if repeated_run(program, loop)), None)
    if _may_be_reset(program, write, loop) if loop else not _is_left_for_next_call(program, write):
        return None
    step = loop or write.entry
    formula = _formula(program, [write.value], step)
    has_gradients = any(differentiates(part) and is_later(part, step) for part in formula)
    if write.kind == "append" and not has_gradients:
        return None  # networks are often built by appending each layer to a list
    read = next((part for part in formula if _reads_back(program, part, write, loop)), None)
    if read is None:
        return _kept_gradient(program, write, loop) if has_gradients else None
    ops = [op for op in _ops_among(program, formula, step) if not loop or repeats_in(program, op, loop)]
    if not ops or _is_set_in_same_step(program, read, write, step):
        return None
    if loop is None:
        # A method that builds part of a model often refines an attribute, once.
        takes_batches = any(isinstance(container_of(part), Unknown) for part in formula)
        is_step = has_gradients or takes_batches or not _is_on_object(write)
        if not (is_step and _feeds_update(program, write)):
            return None
    return PythonState(write, read, loop, ops, is_chain=True)


def _may_be_reset(program: Program, write: Write, loop: Loop) -> bool:
    """Unknown code that gave an attribute its first value may give it another in `loop`."""
    first = identity(write.previous, at_first=True) if write.previous else None
    return isinstance(first, Attribute) and changed_by_unknown_code(program, first.base, loop).possibly


def _kept_gradient(program: Program, write: Write, loop: Loop | None) -> PythonState | None:
    """A gradient that `write` stores as it is, and that the next step mixes into its update."""
    step = loop or write.entry
    tested = sources_of(program, (guard.test for guard in guards(write, step)), ANYTHING)
    if any(value in containers_of(write) or _reads_back(program, value, write, loop) for value in tested):
        return None  # a cache
    updates = program.calls(Graph.TRAIN_OP, Graph.ASSIGNS, inside=step)
    applied = [argument for update in updates if not differentiates(update) for argument in update.given]
    for op in _ops_among(program, _formula(program, applied, step), step):
        operands = sources_of(program, inputs(op), OBJECT)
        read = next((operand for operand in operands if _reads_back(program, operand, write, loop)), None)
        if read and is_earlier(op, write) and happens_before(program, op, write).on_some_path:
            return PythonState(write, read, loop, [op], is_chain=False)
    return None


def _is_left_for_next_call(program: Program, write: Write) -> bool:
    """Whether a function whose caller is unknown writes into something that was there before it began."""
    if write.entry.caller_is_known or is_traced(write) or is_also_eager(program):
        return False
    if write.owner is None:
        return any(carried.loop.kind == "callers" for carried in _carried(program, write.previous))
    return any(owner.entry is not write.entry for owner in objects(write.owner))


def _is_on_object(write: Write) -> bool:
    """Whether the owner of `write` was made by a call, and so does not belong to a module."""
    owners = objects(write.owner) if write.owner else ()
    return any(isinstance(owner, Instance) or owner.frame for owner in owners)


def _is_set_in_same_step(program: Program, read: Value, write: Write, step: Context) -> bool:
    """Whether `step` has certainly written the item before it comes to `read` it."""
    if not (isinstance(read, Item) and write.owner):
        return False
    same_item = [
        other
        for other in known_changes(program, write.owner, step)
        if isinstance(other, Write) and other.key and are_equal(other.key, read.key)
        if containers_of(other) == containers_of(write)
        if not isinstance(other.syntax, syntax.Call)  # `setdefault` writes only the first time
    ]
    return happens_before(program, same_item, read).always


def _formula(program: Program, values: list[Value], step: Context) -> list[Value]:
    """`values`, and what `step` builds them from. Runs and assignments give numbers, so they end it."""
    way = BUILT_FROM.stopping_at(
        lambda value: made_before(value, step) or Graph.ASSIGNS in value.roles or isinstance(value, Carried)
    )
    return sources_of(program, values, way)


def _ops_among(program: Program, values: list[Value], step: Context) -> list[Value]:
    return [value for value in values if is_later(value, step) and adds_nodes(program, value)]


def _reads_back(program: Program, value: Value, write: Write, loop: Loop | None) -> bool:
    """Whether `value` is what `write` left on an earlier step."""
    holder = container_of(value)
    if any(
        carried.cells is write.cells
        and carried.key == write.slot
        and (carried.loop is loop if loop else carried.loop.kind == "callers")
        for carried in _carried(program, value if isinstance(value, Carried) else holder)
    ):
        return True
    if holder is None or write.owner is None:
        return bool(holder and container_of(holder) and _reads_back(program, holder, write, loop))
    shared = objects(holder) & containers_of(write)
    if loop:
        return bool(shared) and outlives_iterations(program, write.owner, loop)
    return any(isinstance(held, Container) and held.entry is not write.entry for held in shared)


def _carried(program: Program, value: Value | None) -> list[Carried]:
    """The variables that `value` may be, and that an earlier iteration or call left."""
    sources = sources_of(program, [value] if value else [], OBJECT)
    return [source for source in sources if isinstance(source, Carried)]


def _feeds_update(program: Program, write: Write) -> bool:
    """Whether the stored value changes weights. A term of a loss does so only if the function runs it too."""
    runs_graph = any(run.entry is write.entry for run in graph_runs(program))
    return not _sources_of_updates(program, runs_graph).isdisjoint(with_contents([write.value]))


@remembered
def _sources_of_updates(program: Program, with_losses: bool) -> set[Value]:
    # Unlike a list of the program's own, one that the framework made does not show what is stored in it.
    stored = grouped((held, write.value) for write in program.events(Write) for held in containers_of(write))
    way = Way(lambda _, value: [*([] if differentiates(value) else inputs(value)), *stored.get(value, ())])
    updates = program.calls(Graph.TRAIN_OP, Graph.ASSIGNS)
    given = (part for call in updates if with_losses or not differentiates(call) for part in inputs(call))
    return set(sources_of(program, given, way))

"""Whether anything needs the autograd graph of a tensor that is stored, or that a helper is given."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.autograd import attached_source, back_propagated, uses_gradients
from trainlint.api.code import mentioned_names, names_in, parts_of, syntax
from trainlint.api.flow import (
    POSSIBLE_GRADIENT,
    Way,
    direct_uses,
    inputs,
    is_alias,
    passes_gradient,
    readers_of,
    records_gradients,
    sources_of,
)
from trainlint.api.objects import Maker, container_of, held_by, maker_of, objects
from trainlint.api.order import is_later
from trainlint.api.roles import Autograd, Is, Training
from trainlint.api.trace import Attribute, Call, Container, Frame, Instance, Node, Operation, Value, Write
from trainlint.rules.retention.shared.graph_readers import may_need_graph, uses_graph
from trainlint.rules.retention.shared.stores import (
    added_terms,
    containers_of,
    keeps_growing,
    may_be_back_propagated,
    newest_loss_in,
    outlives_iterations,
)

_BACK_TO_MODELS = POSSIBLE_GRADIENT.stopping_at(lambda value: Training.FORWARD in value.roles)


@remembered
def is_graph_needed(program: Program, write: Write) -> bool:
    """Whether detaching what `write` stores could change a gradient, or break a reader."""
    if records_gradients(program, write) is False:
        return False
    owners = objects(write.owner) if write.owner else set()
    if not owners.isdisjoint(_objects_read_by_losses(program)) or newest_loss_in(program, write):
        return True
    if not write.loops:
        if write.value in back_propagated(program) or write.owner in back_propagated(program):
            return True
    elif may_be_back_propagated(program, write, write.loops[-1]):
        return True
    if not added_terms(program, write) and "retain_grad" in mentioned_names(program):
        return True  # its `grad` would stay behind on the original
    if any(isinstance(owner, Container) and owner.collection == "set" for owner in owners):
        return True  # a set tells tensors apart by their identity
    readers = graph_readers(program, write)
    if any(map(uses_graph, readers)):
        return True
    return _keeps_live_graph(program, write) and (
        any(entry.result in readers for entry in program.trace.entries)
        or any(may_need_graph(program, reader) for reader in readers)
    )


@remembered
def graph_readers(program: Program, write: Write) -> set[Node]:
    """All that gets the graph of what `write` stores, by way of the container or the total."""

    totals = [write.value] if added_terms(program, write) else []
    return readers_of(program, [*containers_of(write), *totals], POSSIBLE_GRADIENT)


def _keeps_live_graph(program: Program, write: Write) -> bool:
    """Whether `write` stores a graph that could still be used, because the step's `backward` leaves it."""
    if not attached_source(program, write.value):
        return False
    backwards = program.calls(Training.BACKWARD, inside=write.loops[-1]) if write.loops else []
    if not backwards or "retain_graph" in backwards[-1].keywords:
        return True
    sources = (attached_source(program, value) for value in added_terms(program, write) or [write.value])
    return any(source and source not in back_propagated(program) for source in sources)


@remembered
def _objects_read_by_losses(program: Program) -> set[Value]:
    """The objects whose fields a loss reads without the trace showing it: `sum(m.last for m in meters)`."""
    holders: list[Value] = []
    for part in back_propagated(program):
        match part:
            case Attribute(base=base) if not (is_alias(part) or isinstance(base, Instance)):
                holders.append(base)
            case Call(result=None, api="builtins.getattr" | "builtins.vars"):
                holders += part.arguments[:1]
            case Call(receiver=Value() as receiver) if maker_of(part) in Maker.UNKNOWN_CODE:
                if Training.FORWARD not in part.roles and not isinstance(receiver, Instance):
                    holders.append(receiver)
    sources = sources_of(program, holders, Way(_possible_holders))
    return {held for source in sources if isinstance(source, Instance) for held in held_by(source)}


def _possible_holders(program: Program, value: Value) -> list[Value]:
    """What an object may be picked from. Tensors and loaders hold none of the project's objects."""
    is_data = Autograd.KEEPS_GRAPH in value.roles or program.is_a(value, Is.TENSOR, Is.LOADER)
    return [] if is_data or isinstance(value, (Operation, Attribute)) else inputs(value)


def is_read_from_a_leak(program: Program, write: Write) -> bool:
    """Whether `write` stores what another total or list has kept, as in `history.append(total / steps)`."""
    return any(
        other.site != write.site
        and attached_source(program, other.value)
        and not is_graph_needed(program, other)
        for source in sources_of(program, added_terms(program, write) or [write.value], _BACK_TO_MODELS)
        for store in objects(container_of(source) or source)
        for other in _writes_by_store(program).get(store, ())
    )


@remembered
def _writes_by_store(program: Program) -> dict[Value, list[Write]]:
    """For each total and each container that a loop adds to, the writes that do so."""
    pairs: list[tuple[Value, Write]] = []
    for write in program.in_loops(Write):
        loop = write.loops[-1]
        if added_terms(program, write) and keeps_growing(program, write, loop):
            pairs.append((write.value, write))
        if write.owner and containers_of(write) and outlives_iterations(program, write.owner, loop):
            pairs += [(container, write) for container in containers_of(write)]
    return grouped(pairs)


def needs_graph_of_argument(program: Program, frame: Frame, code: syntax.Expression, value: Value) -> bool:
    """Whether the function of `frame`, or later code by way of it, may need the graph of an argument.

    `code` is the argument as the call writes it, and `value` what that gives.
    """
    if any(uses_gradients(called.function.definition) for called in (frame, *program.events(Frame, frame))):
        return True
    uses = direct_uses(program, value)
    inside = [use for use in uses if use.is_inside(frame)]
    results = [use for use in inside if isinstance(use, Value) and passes_gradient(program, use)]
    readers = {*inside, *readers_of(program, results, POSSIBLE_GRADIENT)}
    if frame.call.result is value or frame.call.result in readers:
        return True
    if any(_reader_needs_graph(program, reader, frame) for reader in readers):
        return True

    # What the function keeps is the same value as the caller's own, so only the code tells them apart.
    later = [use for use in uses if is_later(use, frame) and use not in readers]
    needing = [use for use in later if _draws_on_graph(program, use)]
    if not needing:
        return False
    if not isinstance(code, (syntax.Name, syntax.Attribute, syntax.Subscript)):
        return True  # the caller has no name for it
    kept_as = {use.target for use in inside if isinstance(use, Write) and use.kind == "attribute"}
    return any(isinstance(use, Write) for use in later) or any(
        use.frame is not frame.frame
        or use.statement in _statements_with_followed_calls(program)
        or not names_in(code) <= names_in(use.statement)
        or any(read.name in kept_as for read in parts_of(use.statement, syntax.Attribute))
        for use in needing
    )


def _reader_needs_graph(program: Program, reader: Node, frame: Frame) -> bool:
    if isinstance(reader, Write) and reader.owner:
        if not objects(reader.owner).isdisjoint(_objects_read_by_losses(program)):
            return True
        return reader.kind in ("append", "item") and is_graph_needed(program, reader)
    return _draws_on_graph(program, reader) or (reader.is_inside(frame) and may_need_graph(program, reader))


def _draws_on_graph(program: Program, node: Node) -> bool:
    return uses_graph(node) or (node in back_propagated(program) and passes_gradient(program, node))


@remembered
def _statements_with_followed_calls(program: Program) -> set[syntax.Syntax]:
    return {call.statement for call in program.events(Call) if call.function}

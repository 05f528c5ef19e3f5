"""Whether anything needs the autograd graph of a tensor that is stored, or that a helper is given."""

from trainlint import syntax
from trainlint.facts.api_names import KEEPS_OWN_GRADIENT, RETAINING_KEYWORD
from trainlint.facts.backprop.autograd import attached_source, back_propagated
from trainlint.facts.backprop.gradient_code import mentioned_names, uses_gradients
from trainlint.facts.flow.dataflow import direct_uses, origins
from trainlint.facts.flow.gradient_way import passes_gradient, records_gradients
from trainlint.facts.objects.aliases import objects, whole_of
from trainlint.facts.objects.parts import held_by
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import names_in, parts_of
from trainlint.frameworks.roles import Autograd, Is, Training
from trainlint.interpreter.alternatives import stands_for
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Container, Instance, Operation, Value
from trainlint.rules.retention.shared.graph_readers import graph_readers, is_gradient_free, uses_graph
from trainlint.rules.retention.shared.stores import (
    accumulated,
    is_needed_later,
    outlives_iterations,
    survives_passes,
)


@remembered
def stored_readers(program: Program, write: Write) -> set[Node]:
    """All that gets the graph of what `write` stores, by way of the container or the total."""
    starts = list(objects(write.owner)) if write.owner and write.sort != "attribute" else []
    return graph_readers(program, [*starts, write.value] if accumulated(write) else starts)


@remembered
def is_graph_needed(program: Program, write: Write) -> bool:
    """Whether detaching what `write` stores could change a gradient, or break a reader."""
    if records_gradients(program, write) is False:
        return False
    if _may_reach_a_loss_unseen(program, write):
        return True
    if not write.loops:
        if write.value in back_propagated(program) or write.owner in back_propagated(program):
            return True
    elif is_needed_later(program, write, write.loops[-1]):
        return True
    if not accumulated(write) and KEEPS_OWN_GRADIENT in mentioned_names(program):
        return True  # its `grad` would stay behind on the original
    if write.owner and any(
        each.collection == "set" for each in objects(write.owner) if isinstance(each, Container)
    ):
        return True  # a set tells tensors apart by their identity
    reached = stored_readers(program, write)
    if any(map(uses_graph, reached)):
        return True
    if not attached_source(program, write.value) or is_used_up(program, write):
        return False
    return any(each.result in reached for each in program.trace.entries) or not all(
        is_gradient_free(program, each) for each in reached if isinstance(each, Call)
    )


def _may_reach_a_loss_unseen(program: Program, write: Write) -> bool:
    return write.owner is not None and not objects(write.owner).isdisjoint(_read_blindly_by_losses(program))


@remembered
def _read_blindly_by_losses(program: Program) -> set[Value]:
    """The objects whose fields a loss reads without the trace showing it: `m.last for m in meters`."""

    def leads_to_holder(value: Value) -> bool:
        if isinstance(value, (Operation, Instance)) or program.is_a(value, Is.TENSOR):
            return False
        if isinstance(value, Attribute):
            return stands_for(value) is not None
        return not (Autograd.KEEPS_GRAPH in value.roles or program.is_a(value, Is.LOADER))

    holders: list[Value] = []
    for each in back_propagated(program):
        if isinstance(each, Attribute) and stands_for(each) is None and not isinstance(each.base, Instance):
            holders.append(each.base)
        elif isinstance(each, Call) and each.result is None and Training.FORWARD not in each.roles:
            if each.api in ("builtins.getattr", "builtins.vars"):
                holders += each.arguments[:1]
            elif each.is_opaque and each.receiver and not isinstance(each.receiver, Instance):
                holders.append(each.receiver)
    found = (each for each in origins(holders, leads_to_holder) if isinstance(each, Instance))
    return {held for each in found for held in held_by(each)}


def is_read_from_a_leak(program: Program, write: Write) -> bool:
    """Whether `write` stores what another total or list has kept, as in `history.append(total / steps)`."""
    stored = accumulated(write) or [write.value]
    behind = origins(
        stored, lambda each: passes_gradient(program, each) and Training.FORWARD not in each.roles
    )
    return any(
        other.site != write.site
        and attached_source(program, other.value)
        and not is_graph_needed(program, other)
        for each in behind
        for kept in objects(whole_of(each) or each)
        for other in _keeping_writes(program).get(kept, ())
    )


@remembered
def _keeping_writes(program: Program) -> dict[Value, list[Write]]:
    """For each total and each container that a loop adds to, the writes that do so."""
    pairs: list[tuple[Value, Write]] = []
    for write in program.in_loops(Write):
        if accumulated(write) and survives_passes(program, write, write.loops[-1]):
            pairs.append((write.value, write))
        if (
            write.owner
            and write.sort != "attribute"
            and outlives_iterations(program, write.owner, write.loops[-1])
        ):
            pairs += [(each, write) for each in objects(write.owner)]
    return grouped(pairs)


def is_used_up(program: Program, write: Write) -> bool:
    """Whether the step back-propagates through the graph of what is stored, which can be done only once."""
    backwards = program.calls(Training.BACKWARD, inside=write.loops[-1]) if write.loops else []
    if not backwards or RETAINING_KEYWORD in backwards[-1].keywords:
        return False
    stored = accumulated(write) or [write.value]
    sources = filter(None, (attached_source(program, each) for each in stored))
    return all(each in back_propagated(program) for each in sources)


def needs_graph_of_argument(program: Program, frame: Frame, code: syntax.Expression, value: Value) -> bool:
    """Whether the function of `frame`, or later code by way of it, may need the graph of an argument."""
    definitions = [each.function.definition for each in (frame, *program.events(Frame, frame))]
    if any(map(uses_gradients, definitions)):
        return True
    direct = direct_uses(program, value)
    inside = [each for each in direct if each.is_inside(frame)]
    made = [each for each in inside if isinstance(each, Value) and passes_gradient(program, each)]
    reached = {*inside, *graph_readers(program, made)}
    if frame.call.result is value or frame.call.result in reached:
        return True
    for each in reached:
        if _draws_on_graph(program, each):
            return True
        if isinstance(each, Call) and each.is_inside(frame) and not is_gradient_free(program, each):
            return True
        if isinstance(each, Write) and _may_reach_a_loss_unseen(program, each):
            return True
        if isinstance(each, Write) and each.sort in ("append", "item") and is_graph_needed(program, each):
            return True
    later = [each for each in direct if each.index > frame.index and each not in reached]
    drawing = [each for each in later if _draws_on_graph(program, each)]
    if not drawing:
        return False
    # What the function keeps is the same value as the caller's own, so only the code tells them apart.
    if not isinstance(code, (syntax.Name, syntax.Attribute, syntax.Subscript)):
        return True  # the caller has no name for it
    own = names_in(code)
    kept_as = {each.target for each in inside if isinstance(each, Write) and each.sort == "attribute"}
    return any(isinstance(each, Write) for each in later) or any(
        each.frame is not frame.frame
        or each.statement in _statements_that_enter_functions(program)
        or not own <= names_in(each.statement)
        or any(read.name in kept_as for read in parts_of(each.statement, syntax.Attribute))
        for each in drawing
    )


@remembered
def _statements_that_enter_functions(program: Program) -> set[syntax.Syntax]:
    return {each.statement for each in program.events(Call) if each.function}


def _draws_on_graph(program: Program, node: Node) -> bool:
    return uses_graph(node) or (node in back_propagated(program) and passes_gradient(program, node))

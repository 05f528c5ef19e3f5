"""Attached tensors that outlive their step, in containers that grow or in cells that feed on themselves."""

from trainlint.facts.backprop.autograd import attached_source, back_propagated
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import inputs, is_same_each_pass, origins, uses
from trainlint.facts.flow.gradient_way import passes_gradient
from trainlint.facts.loops import is_short, passes
from trainlint.facts.objects.aliases import may_be_same, objects, whole_of, writes_to
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import guards, is_type_test
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Autograd, Is, Returns, Training
from trainlint.interpreter.alternatives import identity, options, stands_for
from trainlint.interpreter.contexts import Frame, Loop, Scope
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)

_FEW_ENTRIES = 16
_BRIEF_ROLLOUT = 32


def writes_that_may_retain(program: Program) -> list[Write]:
    """The writes in loops, if anything may start an autograd graph."""
    return program.in_loops(Write) if program.calls(Training.FORWARD, Training.BACKWARD) else []


def outlives_iterations(program: Program, owner: Value, loop: Loop) -> bool:
    """Whether the object is made before the loop, or once inside it, so that later passes still have it."""
    if is_same_each_pass(owner, loop):
        return True
    if isinstance(owner, Choice) and owner.test is None and isinstance(owner.then, Item):
        return is_same_each_pass(owner.then.base, loop)  # what `setdefault` gives
    if isinstance(owner, Item) and stands_for(owner) is None:
        return is_same_each_pass(owner.base, loop)
    if isinstance(owner, Carried) and owner.loop is loop and _repeated_writes(program, owner, loop):
        return False
    made = objects(owner)
    return bool(made) and all(loop not in each.loops or not repeats_in(program, each, loop) for each in made)


def _repeated_writes(program: Program, cell: Carried | Write, loop: Loop) -> list[Write]:
    return [each for each in writes_to(program, cell, loop) if repeats_in(program, each, loop)]


def is_bounded(program: Program, container: Value, loop: Loop) -> bool:
    """Whether the loop takes items out again, or the container keeps only a few."""
    for each in options(container):
        if isinstance(each, Container) and each.bound:
            most = number(program, each.bound, or_default=True)
            if most is None or most <= _FEW_ENTRIES:
                return True
    if _is_emptied_in(program, container, loop):
        return True
    count = passes(program, loop)
    is_brief = count is not None and count <= _BRIEF_ROLLOUT and bool(loop.loops)
    return is_brief and (
        _is_emptied_in(program, container, loop.loops[-1])
        or not outlives_iterations(program, container, loop.loops[-1])
    )


def _is_emptied_in(program: Program, container: Value, loop: Loop) -> bool:
    return any(may_be_same(removal.owner, container) for removal in program.events(Removal, loop))


def is_run_of_steps(program: Program, loop: Loop, computed: Value) -> bool:
    """Whether each pass trains, or runs one and the same model on its own, as evaluation does.

    Loops over layers, and loops over time inside a model, are parts of one step.
    """
    if loop not in computed.loops or is_short(program, loop):
        return False
    if updates(program, loop) or loop.sort == "evaluation step":
        return True
    if any(isinstance(each, Scope) and Training.FORWARD in each.roles for each in loop.chain()):
        return False
    around = [
        each.value
        for each in computed.chain(loop)
        if isinstance(each, Scope) and Training.FORWARD in each.roles
    ]
    forward = around[-1] if around else computed
    if not isinstance(forward, Call):
        return False
    model = forward.receiver or forward.callee
    return is_same_each_pass(model, loop) and not _is_own_layer(program, model, loop)


def _is_own_layer(program: Program, layer: Value, loop: Loop) -> bool:
    """Whether the loop is in a method of a model that holds this layer."""
    frame = next((each for each in loop.chain() if isinstance(each, Frame)), None)
    holder = frame.call.subject if frame and frame.function.owner else None
    if not (isinstance(holder, Instance) and program.is_a(holder, Is.MODEL)):
        return False
    return any(may_be_same(each, layer) for each in holder.attributes.values.values())


def accumulated(write: Write) -> list[Value]:
    """What a write adds or joins to the cell's own earlier value; nothing if it does not build on that."""
    if Returns.JOINED in write.value.roles and write.value.statement is write.statement:
        return _joined_to_earlier(write)
    if not isinstance(write.value, Operation):
        return []

    def is_earlier(value: Value) -> bool:
        if value is write.previous:
            return True
        read = [each for each in (value, getattr(value, "then", None)) if isinstance(each, Item)]
        return write.sort == "item" and any(
            write.owner and identity(each.base) is identity(write.owner) for each in read
        )

    def is_part_of_sum(value: Value) -> bool:
        return isinstance(value, Operation) and value.statement is write.statement and not is_earlier(value)

    terms = [each for each in origins([write.value], is_part_of_sum) if not is_part_of_sum(each)]
    return [each for each in terms if not is_earlier(each)] if any(map(is_earlier, terms)) else []


def _joined_to_earlier(write: Write) -> list[Value]:
    sequence = write.value.subject if isinstance(write.value, Call) else None
    parts = inputs(sequence) if isinstance(sequence, (Tuple, Container)) else []
    return [each for each in parts if each is not write.previous] if write.previous in parts else []


def survives_passes(program: Program, write: Write, loop: Loop) -> bool:
    """Whether the next pass builds on what this write leaves, without its being detached in between."""
    earlier = [write.previous] if write.previous else []
    found = origins(earlier, lambda each: loop in each.loops and not isinstance(each, Call))
    for cell in found:
        if isinstance(cell, Carried) and cell.loop is loop and cell.key == write.slot:
            left = origins([cell.following or write.value], lambda each: passes_gradient(program, each))
            return write.value in left
    if write.owner is None or not outlives_iterations(program, write.owner, loop):
        return False
    was_set_in_pass = write.previous is not None and not isinstance(write.previous, Item)
    if not (was_set_in_pass and write.cells and is_same_each_pass(write.owner, loop)):
        return True
    return all(each is write for each in _repeated_writes(program, write, loop))  # another would reset it


def is_needed_later(program: Program, write: Write, loop: Loop) -> bool:
    """Whether a gradient may yet flow through what is stored, here or in code that is out of sight."""
    if write.sort in ("append", "item") and write.owner:
        if not objects(write.owner).isdisjoint(_holders_behind_losses(program)):
            return True
    elif write.value in back_propagated(program):
        return True
    # Gradients that are returned, as in an inner step of meta-learning, may go into another loss.
    backwards = program.calls(Training.BACKWARD, inside=loop)
    if any(call.is_discarded or call.receiver or Training.UPDATE in call.roles for call in backwards):
        return False  # the step has used its graph up
    kept = [write.value, *uses(program, write.value, lambda each: passes_gradient(program, each))]
    attached = [each for each in kept if isinstance(each, Value) and passes_gradient(program, each)]
    return any(escapes(program, each) for each in (*attached, *filter(None, [write.owner])))


@remembered
def _holders_behind_losses(program: Program) -> set[Value]:
    """The objects that a gradient may flow into through their items."""
    read = (Container, Item, Element, Unknown, Attribute)
    return {
        holder
        for each in back_propagated(program)
        if isinstance(each, read)
        for holder in objects(whole_of(each) or each)
    }


def stored_source(program: Program, write: Write, stored: list[Value]) -> Value | None:
    """The `attached_source` of what a write stores, unless it is there for values of other types."""
    if any(is_type_test(guard.test) for guard in guards(write, write.loops[-1])):
        return None
    if not _keeps_what_it_is_given(program, write):
        return None
    stored = [each for each in stored if not _is_detached_in_place(program, each, write)]
    source = next(filter(None, (attached_source(program, each) for each in stored)), None)
    is_filled_later = source and isinstance(write.value, Container) and source.index > write.index
    return None if is_filled_later else source


def _keeps_what_it_is_given(program: Program, write: Write) -> bool:
    """A NumPy array takes only the number, and an object of an unknown class may do the same."""
    if write.owner is None or write.sort == "attribute":
        return True
    owners = options(write.owner)
    if any(isinstance(each, Container) or program.is_a(each, Is.AUTOGRAD_TENSOR) for each in owners):
        return True
    if any(isinstance(each, Call) for each in owners):
        return False
    return write.sort == "append" or (isinstance(write.key, Constant) and isinstance(write.key.value, str))


def _is_detached_in_place(program: Program, tensor: Value, write: Write) -> bool:
    return any(
        call.is_discarded and call.index < write.index and call.receiver is tensor
        for call in program.calls(Autograd.DETACHES, inside=write.loops[-1])
    )

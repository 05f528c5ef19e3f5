"""Running statistics that a layer's `forward` updates from tensors with a graph."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Program, remembered
from trainlint.api.autograd import attached_source, freezing_of
from trainlint.api.flow import GRADIENT, records_gradients, sources_of
from trainlint.api.libraries import words
from trainlint.api.networks import tensor_changed_by
from trainlint.api.objects import flattened, objects
from trainlint.api.order import repeating_loops, scopes
from trainlint.api.roles import Autograd, Gradients, Returns, Training
from trainlint.api.trace import Attribute, Call, Class, Instance, Node, Unknown, Value, Write
from trainlint.api.training import trains
from trainlint.rules.retention.shared.stores import added_terms

# Their result keeps the history of the receiver, and adds that of the arguments.
_FOLDS_IN = words("add_ addcdiv_ addcmul_ copy_ lerp_ sub_")


@dataclass(frozen=True)
class BufferUpdate:
    update: Call | Write
    name: str
    source: Value  # what has the graph


def attached_buffer_updates(program: Program) -> Iterator[BufferUpdate]:
    """Those in place, and also assignments where the trace has no loop that would show them to be sums."""
    for update, layer, name, terms in _updates(program):
        if records_gradients(program, update) is False or _is_cut_off(program, layer, name):
            continue
        if any(trains(program, loop).always for loop in repeating_loops(program, update)):
            source = next(filter(None, (attached_source(program, term) for term in terms)), None)
        else:
            source = _source_in_uncalled_forward(program, update, layer, terms)
        if source:
            yield BufferUpdate(update, name, source)


def _updates(program: Program) -> Iterator[tuple[Call | Write, Instance, str, list[Value]]]:
    """Each update in a forward pass, with the layer, the name of its attribute and what is folded in."""
    for call in program.events(Call):
        if call.method in _FOLDS_IN and _is_in_forward(program, call):
            buffer: Value = call
            while isinstance(buffer, Call) and (changed := tensor_changed_by(buffer)):
                buffer = changed
            if isinstance(buffer, Attribute) and isinstance(buffer.base, Instance):
                yield call, buffer.base, buffer.attribute, call.given
    for write in program.events(Write):
        is_on_layer = write.kind == "attribute" and not write.loops and _is_in_forward(program, write)
        if is_on_layer and isinstance(write.owner, Instance) and write.target:
            yield write, write.owner, write.target, added_terms(program, write)


def _is_in_forward(program: Program, event: Node) -> bool:
    return _is_uncalled_forward(program, event) or bool(scopes(event, Training.FORWARD))


def _is_uncalled_forward(program: Program, event: Node) -> bool:
    function = event.entry.function
    kind = function.owner.kind if function and function.owner else None
    if function is None or kind is None:
        return False
    row = kind.method("__call__")
    return Autograd.KEEPS_GRAPH in row.roles and row.forwards == function.definition.name


def _is_cut_off(program: Program, layer: Instance, name: str) -> bool:
    """Whether the history of the attribute is dropped somewhere, by `detach` or `detach_`."""
    return (layer.of, name) in _detached_attributes(program)


@remembered
def _detached_attributes(program: Program) -> set[tuple[Class, str]]:
    found: set[tuple[Class, str]] = set()
    for call in program.calls(Gradients.DETACHES_IN_PLACE):
        if isinstance(call.receiver, Attribute) and isinstance(call.receiver.base, Instance):
            found.add((call.receiver.base.of, call.receiver.attribute))
    for write in program.events(Write):
        if isinstance(write.owner, Instance) and write.target and Autograd.DETACHES in write.value.roles:
            found.add((write.owner.of, write.target))
    return found


def _source_in_uncalled_forward(
    program: Program, update: Node, layer: Instance, terms: list[Value]
) -> Value | None:
    """A library calls the layers of a `Sequential`. Their input has a graph if weights come before them."""
    if not _is_uncalled_forward(program, update):
        return None
    for source in sources_of(program, terms, GRADIENT.inside(update.entry)):
        if isinstance(source, Call) and source.receiver and Training.FORWARD in source.roles:
            if _is_trainable(program, source.receiver):
                return source
        elif (
            isinstance(source, Unknown)
            and source.entry is update.entry
            and layer.of in _after_weights(program)
        ):
            return source
    return None


@remembered
def _after_weights(program: Program) -> set[Class]:
    """The classes of the layers that a `Sequential` runs after a layer with weights."""
    found: set[Class] = set()
    for stack in program.calls(Returns.AS_LAST_PART):
        has_weights = False
        for layer in flattened(stack.given):
            if has_weights and isinstance(layer, Instance):
                found.update(layer.of.mro)
            has_weights = has_weights or _is_trainable(program, layer)
    return found


def _is_trainable(program: Program, layer: Value) -> bool:
    is_known = all(Training.MAKES_WEIGHTS in made.roles for made in objects(layer))
    return is_known and not freezing_of(program, layer)

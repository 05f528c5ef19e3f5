"""Moving averages of a model's weights that are updated with gradients on."""

from collections.abc import Iterator

from trainlint.api import Doubt, Program, Report, route, step
from trainlint.api.autograd import back_propagated, freezing_of
from trainlint.api.flow import Way, inputs, passes_gradient, recording_at, sources_of
from trainlint.api.libraries import words
from trainlint.api.networks import is_computed, tensor_changed_by, weight_listings_in
from trainlint.api.objects import objects
from trainlint.api.order import repeating_loops, repeats_in
from trainlint.api.roles import Autograd, Training, Weights
from trainlint.api.trace import Call, Element, Item, Loop, Operation, Value, Write
from trainlint.api.training import trains
from trainlint.rules.retention.shared.stores import added_terms, keeps_growing, may_be_back_propagated

_FOLDS_IN = words("add_ lerp_ sub_")
_OF_DICTS = words("items values")


def attached_weight_averages(program: Program) -> Iterator[Report | Doubt]:
    if not program.calls(Training.WEIGHTS_OF):
        return
    for update, average, terms in _folds(program):
        recording = recording_at(program, update)
        listing = None if recording.never else _weights_in(program, terms, average)
        loop = listing and _loop_of_steps(program, update)
        if not (listing and (loop or recording.cause)):
            continue
        if loop and not _is_kept(program, update, average, loop):
            continue
        message = "This average of weights links the autograd graphs of all its updates, so memory grows"
        if recording.cause:
            yield Doubt(update, recording.cause, message)
        elif loop:
            yield Report(
                update,
                message,
                "Update it under `torch.no_grad()`.",
                [
                    *route(loop, update, "each pass of this loop is a step"),
                    step(listing, "these weights ask for gradients"),
                    step(update.statement_place, "they are added here, with gradients on"),
                ],
                place=update.statement_place,
            )


def _folds(program: Program) -> Iterator[tuple[Call | Write, Value, list[Value]]]:
    """What adds to one of a collection's tensors, with that tensor or collection and the terms."""
    for call in program.in_loops(Call):
        if call.method in _FOLDS_IN:
            tensor: Value = call
            while isinstance(tensor, Call) and (changed := tensor_changed_by(tensor)):
                tensor = changed
            if _lasts(program, tensor):
                yield call, tensor, call.given[:1]
    for write in program.in_loops(Write):
        if write.kind == "item" and write.owner and (terms := added_terms(program, write)):
            yield write, write.owner, terms


def _lasts(program: Program, tensor: Value) -> bool:
    """False for `average.data` and an entry of a new `state_dict()`, whose history goes when they do."""
    return isinstance(tensor, (Element, Item)) and not any(
        Weights.COPYABLE_VIEW in holder.roles for holder in sources_of(program, [tensor], _PICKED_FROM)
    )


def _holders(program: Program, value: Value) -> list[Value]:
    if not passes_gradient(program, value):
        return []
    if isinstance(value, Item):
        return [value.base]
    is_listing = isinstance(value, Call) and (value.api == "itertools.chain" or value.method in _OF_DICTS)
    return inputs(value) if is_listing or not is_computed(value) else []


def _operands(program: Program, value: Value) -> list[Value]:
    is_formula = isinstance(value, Operation) or (
        Autograd.KEEPS_GRAPH in value.roles and Training.FORWARD not in value.roles
    )
    is_recorded = is_formula and passes_gradient(program, value) and not recording_at(program, value).never
    return inputs(value) if is_recorded else []


_PICKED_FROM = Way(_holders)
_COMPUTED_FROM = _PICKED_FROM.also(_operands)


def _weights_in(program: Program, terms: list[Value], average: Value) -> Call | None:
    """The `model.parameters()` whose items `terms` are computed from, unless frozen or the average's own."""
    own = sources_of(program, [average], _PICKED_FROM)
    for listing in weight_listings_in(sources_of(program, terms, _COMPUTED_FROM)):
        if listing not in own and listing.receiver and not freezing_of(program, listing.receiver):
            return listing
    return None


def _loop_of_steps(program: Program, update: Call | Write) -> Loop | None:
    return next((loop for loop in repeating_loops(program, update) if trains(program, loop).always), None)


def _is_kept(program: Program, update: Call | Write, average: Value, loop: Loop) -> bool:
    """Fast weights and penalties are sums of weights too, but are renewed or back-propagated."""
    if isinstance(update, Write):
        return keeps_growing(program, update, loop) and not may_be_back_propagated(program, update, loop)
    made = objects(average)
    is_renewed = any(
        isinstance(one, (Call, Operation)) and repeats_in(program, one, loop)
        for one in made
        if loop in one.loops
    )
    return not is_renewed and back_propagated(program).isdisjoint(made)

"""Features and labels whose rows no longer belong together."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import OWN_RANDOMNESS
from trainlint.facts.datasets.pipelines import feeds
from trainlint.facts.flow.dataflow import changes_with, is_same_each_pass, origins
from trainlint.facts.loops import innermost_loop
from trainlint.facts.models.modes import outer_forwards
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.positions import events_between
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Chance, Data, Is, Parameter, Pipeline, Python, Seeds, Training
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Generator, Instance, Item, Tuple, Unknown, Value
from trainlint.rules.batches.features_labels_misaligned.row_history import (
    History,
    history_of,
    owes_nothing_to,
)
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.slices import batchings


@dataclass(frozen=True)
class Pair:
    features: Value
    labels: Value
    at: Node
    is_supervised: bool = True  # if not, they may be two domains that are meant to be drawn apart


@dataclass(frozen=True)
class Misalignment:
    pair: Pair
    cause: Value
    other: Value | None  # what is done to the other half, if anything
    is_shuffle: bool


def misalignments(program: Program) -> Iterator[Misalignment]:
    for pair in _pairs(program):
        features, labels = (history_of(program, each, pair.at) for each in (pair.features, pair.labels))
        # A whole array of labels beside a batch is made up for that batch.
        if not (features.roots and labels.roots) or features.is_batch != labels.is_batch:
            continue
        found = _shuffled_apart(program, pair, features, labels) or _sliced_apart(
            program, pair, features, labels
        )
        if found and (_are_related(features, labels) or any(map(_is_stored, labels.roots))):
            yield found


def _pairs(program: Program) -> Iterator[Pair]:
    for call in program.calls(Training.UPDATE):
        features, labels = call.argument(Parameter.ROWS), call.argument(Parameter.LABELS)
        if features and labels:
            yield Pair(features, labels, call)
        is_indexed = bool(call.loops) and call.loops[-1].sort == "index"  # by the framework
        for batch in features.yielded if isinstance(features, Generator) else call.arguments[:is_indexed]:
            if isinstance(batch, Tuple) and len(batch.items) == 2:
                yield Pair(batch.items[0], batch.items[1], call)
    for call in program.calls(Pipeline.PAIRS):
        first = call.subject
        columns = first.items if isinstance(first, Tuple) else call.arguments
        if len(columns) == 2 and program.is_a(call, Is.DATASET) == isinstance(first, Tuple):
            fed = [each.update for each in feeds(program, call)]
            is_fitted = any(Training.FITS in each.roles for each in fed)
            yield Pair(columns[0], columns[1], call, is_fitted or not program.is_a(call, Is.DATASET))
    for loss in program.calls(Pipeline.COMPARES):
        if len(loss.arguments) >= 2 and (features := _model_input(program, loss.arguments[0])):
            yield Pair(features, loss.arguments[1], loss)
    for batching in batchings(program) if program.calls(Data.SHUFFLED, Data.SHUFFLES_IN_PLACE) else ():
        if batching.use.purpose == "training" and len(batching.slices) == 2:
            first, second = batching.slices
            yield Pair(first, second, batching.use.at, is_supervised=False)


def _model_input(program: Program, prediction: Value) -> Value | None:
    """The one array that a model was given to make it."""

    def is_behind(value: Value) -> bool:
        return Training.FORWARD not in value.roles and value.loops == prediction.loops

    if not updates(program):
        return None
    made_from = {prediction, *origins([prediction], is_behind)}
    by_result = _forwards_by_result(program)
    forwards = (call for each in made_from for call in by_result.get(each, ()))
    for call in sorted(forwards, key=lambda call: call.index):
        if call.loops == prediction.loops and len(call.arguments) == 1:
            made = call.arguments[0]
            return None if Training.FORWARD in made.roles else made
    return None


@remembered
def _forwards_by_result(program: Program) -> dict[Value, list[Call]]:
    return grouped((call.result or call, call) for call in outer_forwards(program))


def _are_related(features: History, labels: History) -> bool:
    """Whether the labels are worked out from the features, or come from the same file."""
    wholes = {identity(each.base if isinstance(each, Item) else each) for each in features.roots}
    made_from = origins(labels.roots, lambda each: not counted_array(each))
    return any(identity(each) in wholes and not isinstance(each, Instance) for each in made_from)


def _shuffled_apart(program: Program, pair: Pair, features: History, labels: History) -> Misalignment | None:
    own = [each for each in features.reorderings if owes_nothing_to(labels, each)]
    others = [each for each in labels.reorderings if owes_nothing_to(features, each)]
    if own and others:
        belong_together = pair.is_supervised or _are_related(features, labels)
        if belong_together and not any(_may_match(program, one, other) for one in own for other in others):
            return Misalignment(pair, own[0], others[0], is_shuffle=True)
        return None
    alone, untouched = (own, labels) if own else ([each for each in others if _is_unmeant(each)], features)
    if alone and not _may_follow(program, alone[0], untouched):
        return Misalignment(pair, alone[0], None, is_shuffle=True)
    return None


def _is_unmeant(shuffle: Call) -> bool:
    """Labels are shuffled on purpose to test for chance, but then as a copy or behind a switch."""
    if Data.SHUFFLES_IN_PLACE not in shuffle.roles or any(each.sort == "branch" for each in guards(shuffle)):
        return False
    return shuffle.given[0].roles.isdisjoint({Data.ROW_WISE, Python.COPIES})


def _may_match(program: Program, one: Call, other: Call) -> bool:
    """Whether the two may draw the same order: from one seed or key, or from a restored state."""
    first, last = sorted((one, other), key=lambda call: call.index)
    if any(call.keywords.keys() & {*OWN_RANDOMNESS, "key"} for call in (one, other)):
        return True
    if len(one.arguments) > 1 and one.arguments[0] is other.arguments[0]:
        return True
    if program.is_a(one, Is.DATASET):
        return bool(one.argument("seed") or program.calls(*Seeds))
    if one.receiver and other.receiver and identity(one.receiver) is not identity(other.receiver):
        return True
    return any(
        not event.roles.isdisjoint({*Seeds, Chance.RESTORES})
        or (isinstance(event, Call) and event.is_opaque)
        or (isinstance(event, Write) and event.target == "state")
        for event in events_between(program, first, last)
    )


def _may_follow(program: Program, reordering: Call, untouched: History) -> bool:
    """Whether something out of sight, or a write in place, may have put the other array in the same order."""
    arrays = {each for array in untouched.arrays for each in objects(array)}
    for array, moment in untouched.arrays.items():
        handed = escapes(program, array) if array not in untouched.slices else []
        if any(reordering.index < event.index < moment for event in handed):
            return True
        is_made_after = array.index > reordering.index and array.loops[-1:] == reordering.loops[-1:] != ()
        if is_made_after and isinstance(array, Call) and array.is_opaque:
            return True
    return any(
        write.sort in ("item", "append")
        and write.index > reordering.index
        and write.owner is not None
        and not arrays.isdisjoint(objects(write.owner))
        for write in program.events(Write)
    )


def _sliced_apart(program: Program, pair: Pair, features: History, labels: History) -> Misalignment | None:
    if not (features.slices and labels.slices and pair.is_supervised):
        return None
    own, other = features.slices[0], labels.slices[0]
    loop = innermost_loop(own)
    if loop is None or other.loops != own.loops or own.key is other.key:
        return None
    if not all(is_same_each_pass(each.base, loop) and _is_stored(each.base) for each in (own, other)):
        return None
    if not set(map(identity, features.arrays)).isdisjoint(map(identity, labels.arrays)):
        return None  # targets that lie further on in the same series
    if changes_with(own.key, loop) != changes_with(other.key, loop):
        still, moving = (other, own) if changes_with(own.key, loop) else (own, other)
        is_sized_by_batch = moving in origins([still.key])
        return None if is_sized_by_batch else Misalignment(pair, still, moving, is_shuffle=False)
    strides = [_stride(program, each) for each in (own, other)]
    if None not in strides and strides[0] != strides[1] and 1 in strides:
        slow, fast = (own, other) if strides[0] == 1 else (other, own)
        return Misalignment(pair, slow, fast, is_shuffle=False)
    return None


def _is_stored(array: Value) -> bool:
    """False for a block of constant targets, of which any rows will do."""

    def is_worked_out(value: Value) -> bool:
        return Data.SHAPED not in value.roles and not counted_array(value)

    for each in origins([array], is_worked_out):
        if isinstance(each, Unknown) or (isinstance(each, Call) and _may_load(each)):
            return True
    return False


def _may_load(call: Call) -> bool:
    is_outside = call.is_opaque and call.receiver is None
    return is_outside or Pipeline.READS_FILES in call.roles


def _stride(program: Program, item: Item) -> int | None:
    """How far a slice of several rows moves on each pass."""
    for batching in batchings(program):
        if item in batching.slices and batching.starts:
            (start, stop), (following, _) = batching.starts[0].batches[:2]
            return following - start if stop - start > 1 else None
    return None

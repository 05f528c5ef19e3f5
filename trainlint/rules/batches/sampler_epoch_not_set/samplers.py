"""Find the distributed samplers that are not told when an epoch begins."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Program, grouped, remembered
from trainlint.api.data import feeds_of, is_left_on, iterated_sources
from trainlint.api.flow import ANYTHING, UP_TO_CALLS, is_none, options, sources_of, stays_same_object, uses_of
from trainlint.api.libraries import SAMPLER_PARAMETERS
from trainlint.api.objects import held_by, is_shared, objects
from trainlint.api.order import guards, innermost_loop, is_counting_loop, iteration_count, repeats_in
from trainlint.api.roles import Data, Parameter, Pipeline, Ranks, Training
from trainlint.api.trace import Attribute, Call, Loop, Value, Write, Yield
from trainlint.rules.batches.shared.slicing.purposes import all_updates

_THROUGH_WRAPPERS = ANYTHING.stopping_at(
    lambda value: isinstance(value, Call) and Pipeline.WRAPS not in value.roles
)


@dataclass(frozen=True)
class Replay:
    """A sampler that gives the same order in every epoch."""

    sampler: Call
    loader: Call
    batches: Loop | Call  # `for batch in loader`, or `iter(loader)`
    epochs: Loop


def replayed_order(program: Program, sampler: Call) -> Replay | None:
    """Where training gets one order from `sampler` again and again, if no code can set its epoch."""
    shuffles = not sampler.spread and is_left_on(program, sampler.argument("shuffle"))
    if not shuffles or is_shared(program, sampler).possibly:
        return None
    for loader in _loaders_by_sampler(program).get(sampler, ()):
        if loader in _given_to_trainers(program) or is_shared(program, loader).possibly:
            continue
        # One `set_epoch` outside any loop does not help, unless an unknown caller may repeat it.
        setters = (
            call for target in (sampler, loader, None) for call in _epoch_setters(program).get(target, ())
        )
        if any(call.loops or call.entry is not sampler.entry for call in setters):
            return None
        for batches in _readings_for_training(program, loader):
            for epochs in reversed(batches.loops):
                if _repeats_order(program, sampler, batches, epochs):
                    return Replay(sampler, loader, batches, epochs)
    return None


def _repeats_order(program: Program, sampler: Call, batches: Loop | Call, epochs: Loop) -> bool:
    restarts_when_exhausted = any(guard.kind == "handler" for guard in guards(batches, epochs))
    if iteration_count(program, epochs) in (0, 1) or not (
        restarts_when_exhausted or repeats_in(program, batches, epochs)
    ):
        return False
    if _is_reordered_by_hand(program, sampler, epochs):
        return False
    if epochs not in sampler.loops:
        return True
    # A sampler that is made anew from the same arguments begins with the same order.
    is_one_run = is_counting_loop(epochs) and not program.calls(Training.MAKES_OPTIMIZER, inside=epochs)
    return is_one_run and all(stays_same_object(argument, epochs).always for argument in sampler.given)


def _is_reordered_by_hand(program: Program, sampler: Call, epochs: Loop) -> bool:
    """Whether `epochs` sets an attribute, as in `loader.sampler.seed = epoch`, or shuffles the data set."""
    for write in program.events(Write, epochs):
        owner = write.owner if write.kind == "attribute" else None
        if owner and (
            sampler in options(owner) or (isinstance(owner, Attribute) and owner.attribute == "sampler")
        ):
            return True
    dataset = sampler.argument(Parameter.ROWS)
    held = held_by(dataset) if dataset else set()
    shuffles = program.calls(Data.SHUFFLES_IN_PLACE, inside=epochs)
    return any(held & objects(value) for call in shuffles for value in (call.receiver, *call.given) if value)


@remembered
def _loaders_by_sampler(program: Program) -> dict[Value, list[Call]]:
    """Also for a sampler that is wrapped, as in `batch_sampler=BatchSampler(sampler, 8)`."""
    return grouped(
        (sampler, loader)
        for loader in program.calls(Data.MAKES_LOADER)
        for sampler in sources_of(
            program, filter(None, map(loader.argument, SAMPLER_PARAMETERS)), _THROUGH_WRAPPERS
        )
    )


@remembered
def _given_to_trainers(program: Program) -> set[Value]:
    """The objects that can be reached by a trainer which sets the epoch itself."""
    arguments = (argument for call in program.calls(Ranks.MANAGES_LOADER) for argument in call.given)
    return {held for argument in arguments for held in held_by(argument)}


@remembered
def _epoch_setters(program: Program) -> dict[Value | None, list[Call]]:
    """The calls of `set_epoch` for each sampler or loader. Those under `None` may be for any of them."""

    def targets(receiver: Value) -> Iterator[Value | None]:
        if isinstance(receiver, Attribute):  # as in `loader.batch_sampler.sampler`
            holders = sources_of(program, [receiver], UP_TO_CALLS)
            loaders = [holder for holder in holders if Data.MAKES_LOADER in holder.roles]
            yield from loaders or (None,)
        elif not is_none(receiver):
            yield receiver if Ranks.SAMPLER in receiver.roles else None

    return grouped(
        (target, call)
        for call in program.calls(Ranks.SETS_EPOCH)
        for receiver in (options(call.receiver) if call.receiver else ())
        for target in targets(receiver)
    )


def _readings_for_training(program: Program, loader: Call) -> Iterator[Loop | Call]:
    """The loops and iterators over `loader` that train, or that yield its batches to training."""
    yield from (feed.loop for feed in feeds_of(program, loader) if feed.loop)
    yield from (call for call in _iterators_by_source(program).get(loader, ()) if feeds_of(program, call))
    for yielding in _yields_by_source(program).get(loader, ()):
        if not all_updates(program).isdisjoint(uses_of(program, [yielding.value], ANYTHING)):
            yield yielding.loops[-1]


@remembered
def _iterators_by_source(program: Program) -> dict[Value, list[Call]]:
    iterators = program.calls(Data.FRESH_ITERATOR)
    return grouped((source, call) for call in iterators for source in iterated_sources(program, call))


@remembered
def _yields_by_source(program: Program) -> dict[Value, list[Yield]]:
    return grouped(
        (source, yielding)
        for yielding in program.events(Yield)
        if (loop := innermost_loop(yielding)) and loop.source
        for source in iterated_sources(program, loop.source)
    )

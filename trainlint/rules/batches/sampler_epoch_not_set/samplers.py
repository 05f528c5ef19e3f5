"""Distributed samplers that are not told when an epoch begins."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import SAMPLER_PARAMETERS
from trainlint.facts.datasets.pipelines import drawn_from, feeds, is_left_on
from trainlint.facts.flow.dataflow import is_same_each_pass, origins, uses
from trainlint.facts.loops import innermost_loop, only_counts, passes
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Parameter, Pipeline, Ranks, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Entry, Loop
from trainlint.interpreter.events import Write, Yield
from trainlint.interpreter.values import Attribute, Call, Value


@dataclass(frozen=True)
class Replay:
    """A sampler that gives one order in every epoch."""

    sampler: Call
    loader: Call
    batches: Loop | Call  # what starts a pass over the loader
    epochs: Loop


def replay_of(program: Program, sampler: Call) -> Replay | None:
    if sampler.spread or not is_left_on(program, sampler.argument("shuffle")) or escapes(program, sampler):
        return None
    for loader in _loaders_by_sampler(program).get(sampler, ()):
        if loader in _managed(program) or escapes(program, loader):
            continue
        told = _epoch_settings(program)
        if any(
            entry is not sampler.entry for each in (sampler, loader, None) for entry in told.get(each, ())
        ):
            return None
        for batches in _training_passes(program, loader):
            for epochs in reversed(batches.loops):
                if _replays(program, sampler, batches, epochs):
                    return Replay(sampler, loader, batches, epochs)
    return None


def _replays(program: Program, sampler: Call, batches: Loop | Call, epochs: Loop) -> bool:
    """A sampler that is made anew from the same arguments begins at the same epoch."""
    restarts_when_spent = any(each.sort == "handler" for each in guards(batches, epochs))
    if passes(program, epochs) in (0, 1) or not (restarts_when_spent or repeats_in(program, batches, epochs)):
        return False
    if _is_reordered_by_hand(program, sampler, epochs):
        return False
    if epochs not in sampler.loops:
        return True
    is_one_run = only_counts(epochs) and not program.calls(Training.MAKES_OPTIMIZER, inside=epochs)
    return is_one_run and all(is_same_each_pass(each, epochs) for each in sampler.given)


def _is_reordered_by_hand(program: Program, sampler: Call, epochs: Loop) -> bool:
    """Whether the loop sets an attribute of the sampler, or shuffles the data set under it."""
    written = [
        each.owner for each in program.events(Write, epochs) if each.owner and each.sort == "attribute"
    ]
    if any(sampler in options(each) or getattr(each, "attribute", None) == "sampler" for each in written):
        return True
    dataset = sampler.argument(Parameter.ROWS)
    held = held_by(dataset) if dataset else set()
    shuffles = program.calls(Data.SHUFFLES_IN_PLACE, inside=epochs)
    touched = [each for call in shuffles for each in (call.receiver, *call.given) if each]
    return any(not held.isdisjoint(objects(each)) for each in touched)


@remembered
def _loaders_by_sampler(program: Program) -> dict[Value, list[Call]]:
    return grouped(
        (each, loader) for loader in program.calls(Data.MAKES_LOADER) for each in _samplers(loader)
    )


def _samplers(loader: Call) -> Iterator[Value]:
    given = [each for name in SAMPLER_PARAMETERS if (each := loader.argument(name))]
    return origins(given, lambda each: not isinstance(each, Call) or Pipeline.WRAPS in each.roles)


@remembered
def _managed(program: Program) -> set[Value]:
    """What is handed to a trainer that sets the epoch itself."""
    handed = (each for call in program.calls(Ranks.MANAGES_LOADER) for each in call.given)
    return {held for each in handed for held in held_by(each)}


@remembered
def _epoch_settings(program: Program) -> dict[Value | None, set[Entry | None]]:
    """For each of `_told_by`, the entries that set its epoch once, and `None` if a loop does."""
    found: dict[Value | None, set[Entry | None]] = {}
    for setter in program.calls(Ranks.SETS_EPOCH):
        for each in _told_by(setter):
            found.setdefault(each, set()).add(None if setter.loops else setter.entry)
    return found


def _told_by(setter: Call) -> Iterator[Value | None]:
    """The samplers and loaders whose epoch it may set. `None` stands for any of them."""
    for each in options(setter.receiver) if setter.receiver else ():
        if isinstance(each, Attribute):  # as in `loader.batch_sampler.sampler`
            holders = origins([each], lambda part: not isinstance(part, Call))
            loaders = [holder for holder in holders if Data.MAKES_LOADER in holder.roles]
            yield from loaders
            if not loaders:
                yield None
        elif not is_none(each):
            yield each if Ranks.SAMPLER in each.roles else None


def _training_passes(program: Program, loader: Call) -> list[Loop | Call]:
    """The loops and iterators over it that train, or that hand its batches on to training."""
    found: list[Loop | Call] = [each.loop for each in feeds(program, loader) if each.loop]
    found += [each for each in _iterators_by_source(program).get(loader, ()) if feeds(program, each)]
    for loop, handed in _yields_by_source(program).get(loader, ()):
        if not set(uses(program, handed.value)).isdisjoint(updates(program)):
            found.append(loop)
    return found


@remembered
def _iterators_by_source(program: Program) -> dict[Value, list[Call]]:
    iterators = program.calls(Data.FRESH_ITERATOR)
    return grouped((source, each) for each in iterators for source in drawn_from(program, each))


@remembered
def _yields_by_source(program: Program) -> dict[Value, list[tuple[Loop, Yield]]]:
    """For what a generator's loop draws from, that loop with each `yield` in it."""
    return grouped(
        (source, (loop, each))
        for each in program.events(Yield)
        if (loop := innermost_loop(each)) and loop.source
        for source in drawn_from(program, loop.source)
    )

"""Loops that only evaluate a model."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.backprop.autograd import attached_source, backward_methods
from trainlint.facts.backprop.retention import is_needed_later
from trainlint.facts.flow.dataflow import changes_with, is_same_each_pass, origins, uses
from trainlint.facts.flow.gradient_way import passes_gradient, records_gradients
from trainlint.facts.loops import is_short, only_counts
from trainlint.facts.models.modes import (
    is_model_method,
    is_trained_through,
    last_switch,
    outer_forwards,
    starts_evaluation,
)
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.facts.training.accumulation import periodic_guards
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.updates import depth_of_updates, training_loop, updates
from trainlint.frameworks.roles import Autograd, Is, Training
from trainlint.interpreter.contexts import Entry, Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Carried, Constant, Item, Value


@dataclass(frozen=True)
class RecordedEvaluation:
    loop: Loop
    forward: Call
    source: Value  # starts the autograd graph


def recorded_evaluations(program: Program) -> Iterator[RecordedEvaluation]:
    """For each evaluation loop, its first run of a model that records gradients which nothing uses."""
    judged: set[Loop] = set()
    for forward in outer_forwards(program):
        if (
            not forward.loops
            or Autograd.KEEPS_GRAPH not in forward.roles
            or not judged.isdisjoint(forward.loops)
        ):
            continue
        if not records_gradients(program, forward) or is_trained_through(program, forward):
            continue
        loop, result = _evaluation_loop(program, forward), forward.result or forward
        source = attached_source(program, result) if loop else None
        if loop and source and loop in source.loops and not _may_need_gradients(program, result, loop):
            judged.add(loop)
            yield RecordedEvaluation(loop, forward, source)


def _evaluation_loop(program: Program, forward: Call) -> Loop | None:
    """The loop that runs one model on one batch after another, and trains nothing."""
    model = forward.receiver
    if model is None or not forward.loops:
        return None
    switch = last_switch(program, model, forward)
    is_evaluating = switch is not None and starts_evaluation(program, switch)
    for loop in reversed(forward.loops):
        if (
            loop.sort not in ("for", "while", "comprehension")
            or updates(program, loop)
            or optimizer_steps(program, loop)
            or backward_methods(program, loop)
        ):
            return None
        if (
            not is_same_each_pass(model, loop)
            or not repeats_in(program, forward, loop)
            or is_short(program, loop)
        ):
            continue
        if _reads_data(forward, loop) and (
            (is_evaluating and not _is_part_of_step(program, loop)) or _goes_over_held_out_data(program, loop)
        ):
            return loop
    return None


def _reads_data(forward: Call, loop: Loop) -> bool:
    """Whether the input comes from a data set, and not from the last pass, as in a rollout or a search."""
    if not any(changes_with(each, loop) for each in forward.given):
        return False
    if not only_counts(loop):
        return True
    found = list(origins(forward.given, lambda each: loop in each.loops and not isinstance(each, Carried)))
    counts = [each for each in found if isinstance(each, Carried) and each.loop is loop]
    return all(isinstance(each.initial, Constant) for each in counts) or any(
        isinstance(each, Item) and is_same_each_pass(each.base, loop) and changes_with(each.key, loop)
        for each in found
    )


def _is_part_of_step(program: Program, loop: Loop) -> bool:
    """Whether it counts inside each training step, as a search for an action does."""
    outer = training_loop(program, loop)
    return (
        outer is not None
        and only_counts(loop)
        and depth_of_updates(program, outer) == 0
        and not periodic_guards(program, loop, outer)
    )


def _goes_over_held_out_data(program: Program, loop: Loop) -> bool:
    """Whether it reads a loader, or goes over things without being a part of a training step."""
    if program.is_a(iterated(loop), Is.LOADER):
        return True
    if loop.sort != "for" or only_counts(loop) or any(is_model_method(each) for each in loop.chain()):
        return False
    if loop.loops:
        return bool(updates(program, loop.loops[-1])) and depth_of_updates(program, loop.loops[-1]) > 0
    trained = [each for each in updates(program) if each.entry is loop.entry]
    return bool(trained) and trained[-1].index < loop.index


def _may_need_gradients(program: Program, result: Value, loop: Loop) -> bool:
    """Whether what is computed from a result may be back-propagated in code that is out of sight."""
    for each in (result, *uses(program, result, lambda node: passes_gradient(program, node))):
        if isinstance(each, Write) and each.sort != "variable" and not scopes(each, Training.FORWARD):
            if is_needed_later(program, each, loop):
                return True
        elif isinstance(each, Value) and passes_gradient(program, each):
            for event in escapes(program, each):
                if isinstance(event, Entry) or (
                    isinstance(event, Call)
                    and any(program.is_a(given, Is.OPTIMIZER) for given in event.given)
                ):
                    return True
    return False

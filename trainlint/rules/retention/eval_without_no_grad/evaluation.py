"""Loops that only evaluate a model."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.backprop.autograd import attached_source
from trainlint.facts.flow.dataflow import uses
from trainlint.facts.flow.gradient_way import passes_gradient, records_gradients
from trainlint.facts.models.modes import (
    is_trained_through,
    last_switch,
    outer_forwards,
    starts_evaluation,
)
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.facts.training.evaluation import evaluation_loops_around
from trainlint.frameworks.roles import Autograd, Is, Training
from trainlint.interpreter.contexts import Entry, Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Value
from trainlint.rules.retention.shared.stores import is_needed_later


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
    """Where the data leaves open whether a loop evaluates, the model's mode decides."""
    switch = last_switch(program, forward.receiver, forward) if forward.receiver else None
    is_evaluating = switch is not None and starts_evaluation(program, switch)
    loops = evaluation_loops_around(program, forward)
    return next((loop for loop, evaluates in loops if evaluates.always or is_evaluating), None)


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

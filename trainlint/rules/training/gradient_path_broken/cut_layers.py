"""Layers whose output a forward pass copies into a new tensor, whoever trains the model."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.autograd import freezing_of, gradient_accesses
from trainlint.api.flow import NUMBERS, reached_by, sources_of
from trainlint.api.networks import forward_around, untrained_weights
from trainlint.api.objects import Maker, applications, maker_of, objects
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Call, Frame, Value
from trainlint.rules.training.gradient_path_broken.cuts import (
    UNTIL_COPY,
    Cut,
    Objective,
    cuts_of,
    is_deliberate,
    layers_with_gradients,
)
from trainlint.rules.training.gradient_path_broken.summands import results_in

_IN_KNOWN_CODE = UNTIL_COPY.stopping_at(lambda value: maker_of(value) in Maker.UNFAMILIAR)


def cut_layers(program: Program) -> Iterator[Cut]:
    forwards = map(forward_around, program.calls(Gradients.NEW_TENSOR))
    for forward in dict.fromkeys(filter(None, forwards)):
        if (
            forward.call.result is None
            or forward.entry.caller_is_known
            or gradient_accesses(program, forward)
        ):
            continue
        results = results_in(forward.call.result)
        live = set(sources_of(program, results, _IN_KNOWN_CODE))
        for result in results:
            for cut in cuts_of(
                program, Objective(forward.call, result, frozenset()), result, only_smooth=True
            ):
                if _has_no_other_gradient(program, cut.source, live) and _is_main_path(
                    program, cut, result, forward
                ):
                    yield cut


def _has_no_other_gradient(program: Program, run: Value, live: set[Value]) -> bool:
    """Whether `run` is of a layer with random weights, which is neither frozen nor reached in another way."""
    if not (isinstance(run, Call) and Training.FORWARD in run.roles and run.receiver):
        return False
    return not freezing_of(program, run.receiver) and all(
        untrained_weights(program, layer)
        and layer not in layers_with_gradients(program)
        and live.isdisjoint(applications(program, layer))
        for layer in objects(run.receiver)
    )


def _is_main_path(program: Program, cut: Cut, result: Value, forward: Frame) -> bool:
    """Whether all layers behind `result` work on the copy. A target or a statistic joins another path."""
    if (
        is_deliberate(cut.copy)
        or forward_around(cut.copy) is not forward
        or not cut.source.is_inside(forward)
    ):
        return False
    fed = set(reached_by(program, [cut.copy], NUMBERS))
    reached = sources_of(program, [result], UNTIL_COPY.inside(forward))
    runs = (
        value for value in reached if Training.FORWARD in value.roles or maker_of(value) is Maker.CALLABLE
    )
    return all(run in fed for run in runs) and any(
        Gradients.NEW_TENSOR in value.roles and value in fed for value in reached
    )

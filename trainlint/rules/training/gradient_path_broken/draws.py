"""Draws with `sample()` that a gradient should have passed through."""

from collections.abc import Iterator

from trainlint.api import Program, Report, step
from trainlint.api.autograd import freezes_weights
from trainlint.api.flow import (
    NUMBERS,
    OBJECT,
    is_operation,
    options,
    reached_by,
    records_gradients,
    sources_of,
)
from trainlint.api.libraries import last_name
from trainlint.api.objects import calls_on, held_by, objects
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Call, Carried, Value
from trainlint.rules.training.gradient_path_broken.cuts import (
    UNTIL_COPY,
    Objective,
    is_fixed_number,
    layers_with_gradients,
    objectives,
)


def draws_without_gradient(program: Program) -> Iterator[Report]:
    """Each `sample()` that a loss takes through a model, where `rsample()` would let the gradient pass."""
    for objective in objectives(program) if program.calls(Gradients.REPARAMETRIZES) else ():
        reached = sources_of(program, [objective.loss], UNTIL_COPY)
        for draw in reached:
            if isinstance(draw, Call) and (
                source := _needs_reparametrizing(program, draw, objective, reached)
            ):
                yield Report(
                    draw,
                    f"No gradient flows back through `{program.text(draw)}`, so `{program.label(source)}` "
                    "learns nothing from what is computed from it",
                    "Draw with `rsample()`.",
                    [
                        step(source, "this is what should learn"),
                        step(objective.at, "gradients are computed here"),
                        step(draw, "but this draw is a constant to them"),
                    ],
                )


def _needs_reparametrizing(
    program: Program, draw: Call, objective: Objective, reached: list[Value]
) -> Value | None:
    """The call of a trained model that gives the distribution of `draw`, if it should learn through it."""
    if draw.method != "sample" or not draw.receiver or records_gradients(program, draw) is False:
        return None
    behind = sources_of(program, [draw.receiver], UNTIL_COPY)
    if draw in behind or not all(map(_has_rsample, options(draw.receiver))):
        return None  # a draw that is fed back in stands for an observation, as in scheduled sampling
    users = set(reached_by(program, [draw], UNTIL_COPY)).intersection(reached)
    if not any(Training.FORWARD in user.roles for user in users):
        return None
    scores = [call for call in calls_on(program, draw.receiver) if call.method == "log_prob"]
    if any(draw not in sources_of(program, score.given, OBJECT) for score in scores) or _is_weighted(
        program, scores
    ):
        return None
    trained = {part for model in objective.trained for part in held_by(model)}
    for source in behind:
        if isinstance(source, Call) and Training.FORWARD in source.roles and source.receiver:
            layers = objects(source.receiver)
            is_for_this_loss = source in reached or layers.isdisjoint(layers_with_gradients(program))
            if layers <= trained and is_for_this_loss and not freezes_weights(program):
                return source
    return None


def _has_rsample(distribution: Value) -> bool:
    while isinstance(distribution, Call) and last_name(distribution) == "Independent" and distribution.given:
        distribution = distribution.given[0]
    return Gradients.REPARAMETRIZES in distribution.roles


def _is_weighted(program: Program, scores: list[Call]) -> bool:
    """Whether a log-probability is multiplied by a reward, which gives the gradient in another way."""
    return any(
        is_operation(user, "*") and not any(is_fixed_number(program, factor) for factor in user.operands)
        for user in reached_by(program, scores, NUMBERS.stopping_at(lambda value: isinstance(value, Carried)))
    )

"""Models that are put in evaluation mode to be evaluated, and then trained further in it."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts import Program
from trainlint.facts.flow.dataflow import is_same_each_pass, origins
from trainlint.facts.frames import is_in_generator
from trainlint.facts.models.modes import (
    evaluation_starts,
    forwards_through,
    is_trained_through,
    last_switch,
    may_start_training,
    starts_evaluation,
)
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.objects.unknown_code import (
    unknown_calls,
    unknown_iterators,
)
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.order.paths import way_to_next
from trainlint.facts.order.positions import is_later, lies_between
from trainlint.facts.training.steps import backwards, optimizer_steps
from trainlint.facts.training.weights import models_behind, models_of
from trainlint.frameworks.roles import Mode, Training
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Exit
from trainlint.interpreter.values import Call, Value
from trainlint.rules.training.eval_mode_not_restored.mode_dependence import depends_on_mode


@dataclass(frozen=True)
class UnrestoredMode:
    switch: Call  # to evaluation mode
    model: Value
    training: Call  # the next run of the model that is trained through
    loop: Loop | None  # leads back to that run; none where it simply comes later


def unrestored_modes(program: Program) -> Iterator[UnrestoredMode]:
    if any(map(is_in_generator, program.calls(Mode.EVALUATION, Mode.SETS))):
        return
    for switch in evaluation_starts(program):
        found = _next_training(program, switch, switch.receiver) if switch.receiver else None
        if found and _matters(program, found):
            yield found


def _matters(program: Program, found: UnrestoredMode) -> bool:
    """For a model with parts out of sight, it must at least have been training before the switch."""
    depends = depends_on_mode(program, found.model)
    if depends is not None:
        return depends
    last = last_switch(program, found.model, found.switch)
    return found.loop is not None or (last is not None and not starts_evaluation(program, last))


def _next_training(program: Program, switch: Call, model: Value) -> UnrestoredMode | None:
    """The run that trains the model after it was evaluated, if nothing on the way switches it back."""
    runs = [each for each in forwards_through(program, model) if each.entry is switch.entry]
    training = [each for each in runs if each.loops and is_trained_through(program, each)]
    way = way_to_next(program, switch, training)
    if way is None or (way.loop and not is_same_each_pass(model, way.loop)):
        return None
    around = way.loop or switch.entry
    on_the_way = way.events(program)
    passed = {*on_the_way, *unknown_iterators(around)}
    evaluations = [each for each in runs if each in passed and not is_trained_through(program, each)]
    evaluations += [
        each
        for each in program.calls(Training.PREDICT)
        if each in passed and may_be_same(each.receiver or each, model)
    ]
    restores = [each for each in on_the_way if may_start_training(program, each, model)]
    if (
        evaluations
        and _is_updated(program, model, way.end)
        and (not restores or (len(restores) == 1 and _hangs_on_score(program, restores[0], evaluations)))
        and not any(are_exclusive(program, each, switch) for each in program.calls(Mode.SETS, inside=around))
        and passed.isdisjoint(unknown_calls(program, around, on=model, doing=Mode.SETS))
        and not _was_frozen(program, model, runs, way.end)
    ):
        return UnrestoredMode(switch, model, way.end, way.loop)
    return None


def _hangs_on_score(program: Program, restore: Node, evaluations: list[Call]) -> bool:
    """Whether the switch back comes only for some results of the evaluation, and training goes on anyway."""
    tests = [
        each.test for each in guards(restore) if each.sort == "branch" and is_later(each, evaluations[0])
    ]
    found = (each for each in origins(tests) if isinstance(each, Call))
    return any(
        each in evaluations or any(scope.value in evaluations for scope in scopes(each, Training.FORWARD))
        for each in found
    ) and not any(are_exclusive(program, each, restore) for each in program.events(Exit, restore.entry))


def _was_frozen(program: Program, model: Value, runs: list[Call], training: Call) -> bool:
    """Whether its training began straight after a switch to evaluation mode, and so on purpose."""
    last = last_switch(program, model, training)
    return (
        last is not None
        and starts_evaluation(program, last)
        and not any(lies_between(each, last, training) for each in runs)
    )


def _is_updated(program: Program, model: Value, forward: Call) -> bool:
    """Whether a loop around this run, and no separate one, steps an optimizer of all the model's weights."""
    loop = forward.loops[0]
    own = [each for each in optimizer_steps(program, loop) if each.call.loops[-1] in forward.loops]
    others = [each for each in program.calls(Training.UPDATE, inside=loop) if each.loops[-1] in forward.loops]
    optimizers = [*(each.optimizer for each in own), *(each.receiver for each in others if each.receiver)]
    if any(not objects(model).isdisjoint(models_of(program, each)) for each in optimizers):
        return True
    trained = {each for call in backwards(program, loop) for each in models_behind(program, call)}
    is_unclear = any(not models_of(program, each.optimizer) for each in own if each.is_certain)
    return is_unclear and bool(trained) and trained <= held_by(model)

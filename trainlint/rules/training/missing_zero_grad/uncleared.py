"""Optimizers that are stepped again and again while nothing clears their gradients."""

import math
from collections.abc import Iterator

from trainlint.facts import Program
from trainlint.facts.backprop.clearing import clearings, clears, may_clear_by_hand
from trainlint.facts.frames import is_in_generator
from trainlint.facts.loops import passes
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.unknown_code import (
    happens_in_unknown_code,
    is_hooked,
)
from trainlint.facts.order.positions import latest_before
from trainlint.facts.order.repetition import repeating_loops, runs_every_pass
from trainlint.facts.program import remembered
from trainlint.facts.training.drivers import driven_model, trainer_does
from trainlint.facts.training.steps import (
    OptimizerStep,
    backwards,
    is_made_like_optimizer,
    lasts_through,
    optimizer_steps,
)
from trainlint.facts.training.weights import weights_behind
from trainlint.frameworks.roles import Gradients, Is, Training
from trainlint.interpreter.contexts import Context, Loop
from trainlint.interpreter.values import Call, Item, Value


def uncleared_steps(program: Program) -> Iterator[tuple[OptimizerStep, Context]]:
    """Each with the innermost loop, or else the method with unknown callers, that repeats it."""
    for update in optimizer_steps(program) if backwards(program) else ():
        repeating = _repeating(program, update)
        if not repeating or not _is_own_step(program, update, repeating[0]):
            continue
        around = repeating[0]
        # A step on only some passes may come once for each clearing further out.
        is_on_every_pass = isinstance(around, Loop) and runs_every_pass(update.call, around)
        if not _may_be_cleared(program, update, around if is_on_every_pass else repeating[-1]):
            yield update, around


def _repeating(program: Program, update: OptimizerStep) -> list[Context]:
    """What repeats the step and a `backward`: loops, or the calls of a method that owns the optimizer."""
    loops: list[Context] = [
        each
        for each in repeating_loops(program, update.call)
        if backwards(program, each) and lasts_through(update.optimizer, each) and passes(program, each) != 1
    ]
    entry = update.call.entry
    is_left_to_method = _is_private_to_class(update) and not program.calls(Gradients.CLEARS)
    return loops or ([entry] if is_left_to_method and backwards(program, entry) else [])


def _is_own_step(program: Program, update: OptimizerStep, around: Context) -> bool:
    """Whether this is an optimizer's step, and no trainer clears for it."""
    if trainer_does(program, update.call, Gradients.CLEARS).possibly:
        return False
    return update.is_certain or _is_likely_step(program, update, around)


def _may_be_cleared(program: Program, update: OptimizerStep, around: Context) -> bool:
    optimizer = update.optimizer
    calls = _clearings_during(program, update.call, around)
    subjects = weights_behind(program, optimizer, backwards(program, around)[0])
    return (
        any(clears(program, each, optimizer) is not False for each in calls)
        or may_clear_by_hand(program, around)
        or is_hooked(program, optimizer).possibly
        or happens_in_unknown_code(program, Gradients.CLEARS, around, on=subjects).possibly
    )


def _is_likely_step(program: Program, step: OptimizerStep, around: Context) -> bool:
    """Whether an unknown object is the first to be stepped after a plain `backward`, with no optimizer."""
    computed = backwards(program, around)
    backward = next(latest_before(computed, step.call), None)
    if backward is None or backward.arguments:
        return False
    end = next((each.index for each in computed if each.index > step.call.index), math.inf)
    group = [each for each in optimizer_steps(program, around) if backward.index < each.call.index < end]
    if group[0] != step or any(each.is_certain for each in group):
        return False
    candidates = objects(step.optimizer)
    if all(map(is_made_like_optimizer, candidates)):
        return True
    return not program.calls(Gradients.CLEARS, inside=around) and not any(
        _may_be_wrapper(program, each) for each in candidates
    )


def _may_be_wrapper(program: Program, value: Value) -> bool:
    """Whether a library made it, or it holds an optimizer: its step may then do the clearing too."""
    if isinstance(value, Item):
        return isinstance(value.base, Call)
    return isinstance(value, Call) and (
        value.api is not None or any(program.is_a(each, Is.OPTIMIZER) for each in value.given)
    )


def _is_private_to_class(step: OptimizerStep) -> bool:
    """Whether a method with no known caller steps an optimizer that its class made, all in this file."""
    entry = step.call.entry
    owner = entry.function.owner if entry.function else None
    return (
        owner is not None
        and all(each.context.path == entry.path for each in owner.lineage)
        and (owner.kind is not None or not owner.foreign_bases)
        and driven_model(step.call) is None
        and all(
            Training.MAKES_OPTIMIZER in each.roles
            and each.entry is not entry
            and each.entry.sort == "function"
            for each in objects(step.optimizer)
        )
    )


def _clearings_during(program: Program, update: Call, around: Context) -> list[Call]:
    """Those inside the context, and those that may run in turns with the step, across a `yield`."""
    in_turns = _clearings_by_side(program, around.entry, not is_in_generator(update))
    return [*clearings(program, around), *in_turns]


@remembered
def _clearings_by_side(program: Program, entry: Context, in_generator: bool) -> list[Call]:
    return [each for each in clearings(program, entry) if is_in_generator(each) == in_generator]

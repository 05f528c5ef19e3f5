"""Gradients that are cleared between their `backward` and the step that should use them."""

from collections.abc import Iterator
from itertools import takewhile

from trainlint.facts.backprop.clearing import changes_by_hand, clearings, clears, handled_by_hand
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.unknown_code import (
    unknown_calls,
)
from trainlint.facts.order.guards import always_precedes, are_exclusive
from trainlint.facts.program import Program, latest_before
from trainlint.facts.training.accumulation import Accumulation
from trainlint.facts.training.steps import OptimizerStep, backward_before, backwards, optimizer_steps
from trainlint.facts.training.weights import weights_behind
from trainlint.frameworks.roles import Training
from trainlint.interpreter.contexts import Context
from trainlint.interpreter.values import Call


def wiped_before(program: Program, update: OptimizerStep) -> tuple[Call, Call] | None:
    """A `backward` whose gradients no step gets, and the call that clears them just before this step."""
    call = update.call
    around: Context = innermost_loop(call) or call.entry
    if not update.is_certain or call.callback_results or call.argument("closure"):
        return None
    earlier = backward_before(program, call, around)
    start = (earlier or around).index
    since = takewhile(lambda each: each.index > start, latest_before(clearings(program, around), call))
    wiping = (
        each for each in since if always_precedes(each, call) and clears(program, each, update.optimizer)
    )
    clear = next(wiping, None)
    if clear is None:
        return None

    own = [
        each.call
        for each in optimizer_steps(program, around)
        if may_be_same(each.optimizer, update.optimizer)
    ]
    backward = earlier or (_backward_of_last_pass(program, call) if own == [call] else None)
    if backward is None or any(start < each.index < call.index for each in own):
        return None
    if changes_by_hand(program, around):
        return None
    is_used_up = any(
        backward.index < each.call.index < clear.index for each in optimizer_steps(program, around)
    )
    if is_used_up and not all(Training.MAKES_OPTIMIZER in each.roles for each in objects(update.optimizer)):
        return None  # an optimizer of the project's own, such as a projection, may need no gradient
    unseen = unknown_calls(program, around, on=weights_behind(program, update.optimizer, backward))
    unseen += [unknown for unknown in unknown_calls(program, around) if unknown.given]
    return None if any(clear.index < each.index < call.index for each in unseen) else (backward, clear)


def _backward_of_last_pass(program: Program, call: Call) -> Call | None:
    computed = backwards(program, call.loops[-1]) if call.loops else []
    return next((each for each in reversed(computed) if not are_exclusive(each, call)), None)


def wiped_each_batch(program: Program, accumulation: Accumulation) -> Iterator[Call]:
    """The calls that clear, before every batch, the gradients that should add up."""
    loop, backward, optimizer = accumulation.loop, accumulation.backward, accumulation.step.optimizer
    for clear in clearings(program, loop):
        if (
            clear.index < backward.index
            and always_precedes(clear, backward)
            and clears(program, clear, optimizer)
            and not handled_by_hand(program, loop)
            and not unknown_calls(program, loop, on=weights_behind(program, optimizer, backward))
        ):
            yield clear

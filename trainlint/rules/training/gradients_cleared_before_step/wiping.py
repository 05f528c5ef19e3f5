"""Gradients that are cleared between their `backward` and the step that should use them."""

from collections.abc import Iterator

from trainlint.facts.backprop.clearing import changes_by_hand, clearings, clears, handled_by_hand
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.objects.unknown_code import (
    unknown_calls,
)
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.paths import happens_before
from trainlint.facts.order.positions import lies_between, those_between
from trainlint.facts.program import Program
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
    since = those_between(clearings(program, around), earlier, call)
    wiping = [clearing for clearing in since if clears(program, clearing, update.optimizer)]
    wiped = happens_before(program, wiping, call)
    if not wiped.always:
        return None
    clear = next(clearing for clearing in wiping if clearing is wiped.path[0])

    steps = optimizer_steps(program, around)
    own = [step.call for step in steps if may_be_same(step.optimizer, update.optimizer)]
    backward = earlier or (_backward_of_last_pass(program, call) if own == [call] else None)
    if backward is None or those_between(own, earlier, call):
        return None
    if changes_by_hand(program, around):
        return None
    is_used_up = any(lies_between(step.call, backward, clear) for step in steps)
    if is_used_up and not all(Training.MAKES_OPTIMIZER in each.roles for each in objects(update.optimizer)):
        return None  # an optimizer of the project's own, such as a projection, may need no gradient
    unseen = unknown_calls(program, around, on=weights_behind(program, update.optimizer, backward))
    unseen += [unknown for unknown in unknown_calls(program, around) if unknown.given]
    return None if any(lies_between(unknown, clear, call) for unknown in unseen) else (backward, clear)


def _backward_of_last_pass(program: Program, call: Call) -> Call | None:
    computed = backwards(program, call.loops[-1]) if call.loops else []
    return next((each for each in reversed(computed) if not are_exclusive(program, each, call)), None)


def wiped_each_batch(program: Program, accumulation: Accumulation) -> Iterator[Call]:
    """The calls that clear, before every batch, the gradients that should add up."""
    loop, backward, optimizer = accumulation.loop, accumulation.backward, accumulation.step.optimizer
    for clear in clearings(program, loop):
        if (
            happens_before(program, clear, backward).always
            and clears(program, clear, optimizer)
            and not handled_by_hand(program, loop)
            and not unknown_calls(program, loop, on=weights_behind(program, optimizer, backward))
        ):
            yield clear

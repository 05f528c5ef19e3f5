"""Gradients of one backward pass that are cleared before the next pass and the step."""

from collections.abc import Iterator

from trainlint.api import Program, Report, step
from trainlint.api.autograd import back_propagated, gradient_reads
from trainlint.api.code import mentioned_names
from trainlint.api.objects import may_be_same, objects, unknown_calls
from trainlint.api.order import in_order, is_later, lies_between, runs_with, those_between
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Call
from trainlint.api.training import OptimizerStep, TrainingLoop, weights_behind
from trainlint.rules.training.gradients_cleared_before_step.clearings import clearings_of

# With these, `backward` hands gradients to code that may keep them.
_HOOKS = frozenset(
    {
        "register_backward_hook",
        "register_full_backward_hook",
        "register_hook",
        "register_post_accumulate_grad_hook",
    }
)


def cleared_between_backwards(program: Program, loop: TrainingLoop) -> Iterator[Report]:
    """Two losses are back-propagated for one step, and a clearing comes between them."""
    for update in loop.stored_gradient_steps if len(loop.backwards) > 1 else ():
        last = loop.backward_before(update.call)
        if last is None or any(
            Training.MAKES_OPTIMIZER not in made.roles for made in objects(update.optimizer)
        ):
            continue
        for clearing in clearings_of(program, update, those_between(loop.clearings, None, last)):
            first = loop.backward_before(clearing)
            if (
                first
                and _is_meant_for(program, first, last, update, loop)
                and _is_unused(program, first, clearing, last, update)
            ):
                yield Report(
                    clearing,
                    f"`{program.text(clearing)}` wipes the gradients of the first `backward`, so the step "
                    "learns only from the second",
                    "Clear the gradients before the first `backward`, or after the step.",
                    [
                        step(first, "the first gradients are computed here"),
                        step(update.call, "for this step"),
                        step(clearing, "but they are cleared first"),
                    ],
                )


def _is_meant_for(
    program: Program, first: Call, last: Call, update: OptimizerStep, loop: TrainingLoop
) -> bool:
    """Whether `first` runs as often as `last`, and no other step than `update` can be the one for it."""
    if first.loops != last.loops or first.keywords or not runs_with(program, first, last).always:
        return False  # a probe is occasional, or keeps its graph for the real loss
    if those_between([other.call for other in loop.steps], first, last):
        return False
    if not all(any(clearings_of(program, other, [call]) for other in loop.steps) for call in loop.clearings):
        return False  # `first` may be for an optimizer whose step is missing
    others = (other for other in loop.steps if not may_be_same(other.optimizer, update.optimizer))
    return all(
        (own := loop.backward_before(other.call))
        and own not in (first, last)
        and (
            not is_later(own, last) or clearings_of(program, other, those_between(loop.clearings, last, own))
        )
        for other in others
    )


def _is_unused(program: Program, first: Call, clearing: Call, last: Call, update: OptimizerStep) -> bool:
    """Whether `clearing` always follows `first`, and nothing looks at what `first` has computed."""
    weights = weights_behind(program, update.optimizer, first)
    unknown = those_between(unknown_calls(program, first.entry, on=weights), first, last)
    readers = [*in_order(gradient_reads(program)), *program.calls(Gradients.CLIPS)]
    return (
        runs_with(program, clearing, last).always
        and not any(lies_between(reader, first, last) for reader in readers)
        and all(call in back_propagated(program) for call in unknown)
        and _HOOKS.isdisjoint(mentioned_names(program))
    )

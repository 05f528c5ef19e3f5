"""Gradients that are cleared while several batches should add up."""

from collections.abc import Iterator

from trainlint.api import Program, Report, route, step
from trainlint.api.autograd import gradient_accesses
from trainlint.api.flow import number
from trainlint.api.objects import happens_in_unknown_code, objects
from trainlint.api.order import happens_before, is_later, lies_between, runs_with, scopes, those_between
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Context
from trainlint.api.training import Accumulation, TrainingLoop, batches_setting, weights_behind
from trainlint.rules.training.gradients_cleared_before_step.clearings import clearings_of, may_keep_gradients
from trainlint.rules.training.shared.gradient_uses import may_update_weights


def _may_copy_gradients(program: Program, inside: Context) -> bool:
    """Whether the program does more with a `.grad` than to measure or clip it."""
    return any(may_update_weights(program, access) for access in gradient_accesses(program, inside))


def cleared_for_each_batch(program: Program, accumulation: Accumulation) -> Iterator[Report]:
    batches, backward, optimizer = accumulation.loop, accumulation.backward, accumulation.step.optimizer
    update, weights = accumulation.step.call, weights_behind(program, optimizer, backward)
    for clearing in clearings_of(program, accumulation.step, program.calls(Gradients.CLEARS, inside=batches)):
        if (
            runs_with(program, clearing, backward).always
            and not (lies_between(clearing, backward, update) and batches in update.loops)
            and not _may_copy_gradients(program, batches)
            and not may_keep_gradients(program, optimizer, backward, None, batches)
            and happens_in_unknown_code(program, Training.UPDATE, batches, on=weights).never
        ):
            yield Report(
                clearing,
                f"`{program.text(clearing)}` runs for every batch, so each step uses only the last of the "
                "batches that it should accumulate",
                "Clear the gradients only after the step.",
                [
                    step(update, "this step is for several batches"),
                    *route(batches, clearing, "each pass of this loop is one of them"),
                    step(clearing, "the gradients of the earlier ones are cleared here"),
                ],
                covers=[batches],
            )


def cleared_while_accelerator_accumulates(program: Program, loop: TrainingLoop) -> Iterator[Report]:
    """Under `accelerator.accumulate`, an optimizer clears and steps only on the last batch of each group."""
    backward, accelerator = loop.backward, loop.driver.owner
    if not (backward and accelerator and (blocks := scopes(backward, Gradients.SKIPS_STEPS))):
        return
    settings = filter(None, map(batches_setting, objects(accelerator)))
    if all(number(program, setting) == 1 for setting in settings) or _may_copy_gradients(program, loop.body):
        return
    for update in loop.stored_gradient_steps:
        earlier = those_between(program.calls(Gradients.CLEARS, inside=blocks[0]), None, backward)
        for clearing in clearings_of(program, update, earlier):
            if is_later(update.call, backward) and happens_before(program, clearing, backward).always:
                yield Report(
                    clearing,
                    f"`{program.text(clearing)}` acts on the last of the accumulated batches, before its "
                    "`backward`, so each step uses only that batch",
                    "Clear the gradients only after the step.",
                    [
                        step(blocks[0], "the gradients of several batches add up here"),
                        step(update.call, "for this step"),
                        step(clearing, "but those of the earlier batches are cleared first"),
                    ],
                )

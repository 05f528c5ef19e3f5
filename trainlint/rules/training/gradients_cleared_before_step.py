"""What it does: Finds gradients that are cleared between `backward` and the step that should use them.

Why it is bad: A step without gradients changes nothing, so the model does not learn. Where batches are
meant to accumulate, clearing on each one leaves only the last batch in the update. So does clearing before
`backward` in Accelerate's `accumulate` block.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.zero_grad()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

Limits: Nothing is reported if the program puts gradients back by hand, or if the clearing depends on a
condition of its own, as when a batch with an infinite loss is dropped.
"""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, route, rule, step
from trainlint.api.autograd import (
    clears_gradients_of,
    drops_gradient,
    gradient_accesses,
    gradient_changes,
    only_rescales,
)
from trainlint.api.code import dotted_names, syntax
from trainlint.api.flow import is_none, number
from trainlint.api.objects import (
    Maker,
    happens_in_unknown_code,
    may_back_propagate,
    may_be_same,
    objects,
    unknown_calls,
)
from trainlint.api.order import (
    are_exclusive,
    can_span_iterations,
    happens_before,
    happens_between,
    innermost_loop,
    is_in_generator,
    is_in_state,
    is_later,
    lies_between,
    runs_with,
    scopes,
    separating_generator,
    those_between,
)
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Call, Context, Node, Value
from trainlint.api.training import (
    Accumulation,
    OptimizerStep,
    TrainingLoop,
    backward_before,
    batches_setting,
    is_held_by_trainer,
    optimizer_steps,
    training_loops,
    weights_behind,
)


@rule("TL502", "gradients-cleared-before-step", frameworks=("PyTorch",))
def check(program: Program) -> Iterator[Report | Doubt]:
    for loop in training_loops(program) if program.calls(Gradients.CLEARS) else ():
        for update in loop.stored_gradient_steps:
            yield from _cleared_before_step(program, loop, update)
        for accumulation in loop.accumulations:
            yield from _cleared_for_each_batch(program, accumulation)
        yield from _cleared_while_accelerator_accumulates(program, loop)


def _cleared_before_step(
    program: Program, loop: TrainingLoop, update: OptimizerStep
) -> Iterator[Report | Doubt]:
    call, optimizer = update.call, update.optimizer
    if not update.is_certain or call.callback_results or not is_none(call.argument("closure")):
        return  # a closure computes the gradients inside the step
    if Training.BACKWARD in call.roles:
        return  # it computes them itself
    # A step for the batches that are left over comes after the loop.
    body = loop.body if call.is_inside(loop.body) else innermost_loop(call) or call.entry
    earlier = backward_before(program, call, body)
    backward = earlier or _backward_of_previous_iteration(program, loop, call)
    since_backward = those_between(program.calls(Gradients.CLEARS, inside=body), earlier, call)
    clearings = _clearings_of(program, update, since_backward)
    if backward is None:
        return
    if not clearings:
        yield from _doubts(program, update, since_backward if earlier else [])
        return
    refills = [backward, *_may_add_gradients(program, optimizer, backward, body)]
    is_empty = is_in_state(program, call, entered_by=clearings, left_by=refills)
    if not is_empty.always:
        yield from _doubt_about_refill(program, update, clearings, refills[1:], earlier)
    elif happens_between(
        program, backward, call, _steps_that_may_use(program, update, body)
    ).never and not any(
        _may_refill(program, change, is_empty.path[0], call) for change in gradient_changes(program, body)
    ):
        clearing = is_empty.path[0]
        yield Report(
            clearing,
            f"`{program.text(clearing)}` wipes the gradients before `{program.text(call)}` uses "
            "them, so the step learns nothing",
            "Clear the gradients before `backward`, or after the step.",
            [
                step(backward, "the gradients are computed here"),
                step(call, "for this step"),
                *route(innermost_loop(clearing), clearing),
                step(clearing, "but they are cleared first"),
            ],
        )


def _doubts(program: Program, update: OptimizerStep, clearings: list[Call]) -> Iterator[Doubt]:
    """`clearings` come just before the only step, but may be of other weights."""
    if len(optimizer_steps(program, update.call.entry)) > 1:
        return
    for clearing in clearings:
        cause = clears_gradients_of(program, clearing, update.optimizer).cause
        if cause and runs_with(program, clearing, update.call).always:
            yield Doubt(clearing, cause, _suspicion(program, clearing))


def _doubt_about_refill(
    program: Program, update: OptimizerStep, clearings: list[Call], refills: list[Call], backward: Call | None
) -> Iterator[Doubt]:
    """A clearing always comes between `backward` and the step, but so does unknown code."""
    for clearing in clearings if backward else ():
        later = [call for call in refills if lies_between(call, clearing, update.call)]
        if later and runs_with(program, clearing, update.call).always:
            yield Doubt(clearing, Cause("unknown code", later[0]), _suspicion(program, clearing))


def _suspicion(program: Program, clearing: Call) -> str:
    return f"`{program.text(clearing)}` wipes the gradients before the step uses them"


def _cleared_for_each_batch(program: Program, accumulation: Accumulation) -> Iterator[Report]:
    batches, backward, optimizer = accumulation.loop, accumulation.backward, accumulation.step.optimizer
    update, weights = accumulation.step.call, weights_behind(program, optimizer, backward)
    for clearing in _clearings_of(
        program, accumulation.step, program.calls(Gradients.CLEARS, inside=batches)
    ):
        if (
            runs_with(program, clearing, backward).always
            and not (lies_between(clearing, backward, update) and batches in update.loops)
            and not gradient_accesses(program, batches)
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


def _cleared_while_accelerator_accumulates(program: Program, loop: TrainingLoop) -> Iterator[Report]:
    """Under `accelerator.accumulate`, an optimizer clears and steps only on the last batch of each group."""
    backward, accelerator = loop.backward, loop.driver.owner
    if not (backward and accelerator and (blocks := scopes(backward, Gradients.SKIPS_STEPS))):
        return
    settings = filter(None, map(batches_setting, objects(accelerator)))
    if all(number(program, setting) == 1 for setting in settings) or gradient_accesses(program, loop.body):
        return
    for update in loop.stored_gradient_steps:
        earlier = those_between(program.calls(Gradients.CLEARS, inside=blocks[0]), None, backward)
        for clearing in _clearings_of(program, update, earlier):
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


def _clearings_of(program: Program, update: OptimizerStep, calls: list[Call]) -> list[Call]:
    """Those of `calls` that certainly clear for `update`. Its optimizer may be one of several classes."""
    return [
        call
        for call in calls
        if (clears := clears_gradients_of(program, call, update.optimizer)).always
        or (
            clears.on_some_path
            and call.frame is update.call.frame
            and _receiver(call) == _receiver(update.call)
        )
    ]


def _receiver(call: Call) -> list[str]:
    return dotted_names(call.syntax.callee)[:-1] if isinstance(call.syntax, syntax.Call) else []


def _may_refill(program: Program, change: Node, clearing: Node, update: Call) -> bool:
    """Whether `change` may put something in a `.grad` between `clearing` and `update`."""
    if drops_gradient(change) or (isinstance(change, Call) and only_rescales(program, change)):
        return False
    return lies_between(change, clearing, update) or separating_generator(change, update) is not None


def _backward_of_previous_iteration(program: Program, loop: TrainingLoop, call: Call) -> Call | None:
    """For a loop that is written as `zero_grad()`, `step()`, `backward()`, or that takes turns at them."""
    if (steps := loop.step_loop) is None:
        return None
    for backward in reversed(loop.backwards):
        if not are_exclusive(program, backward, call) or can_span_iterations(program, backward, call, steps):
            return backward
    return None


def _may_add_gradients(program: Program, optimizer: Value, backward: Call, inside: Context) -> list[Call]:
    """The unknown calls that can reach the weights, or that get anything at all: it may be another loss."""
    reaching = unknown_calls(program, inside, on=weights_behind(program, optimizer, backward))
    others = unknown_calls(program, inside, by=Maker.UNFAMILIAR | Maker.FRAMEWORK)
    calls = reaching + [call for call in others if call.given and not is_in_generator(call)]
    return [call for call in calls if may_back_propagate(program, call)]


def _steps_that_may_use(program: Program, update: OptimizerStep, inside: Context) -> list[Node]:
    """The steps that the gradients may be meant for, in place of `update`.

    One of the project's own optimizers, such as a projection, may need none: then that is any other step.
    """
    is_stock = all(Training.MAKES_OPTIMIZER in made.roles for made in objects(update.optimizer))
    needs_gradients = is_stock or is_held_by_trainer(update.optimizer)
    steps = optimizer_steps(program, inside)
    return [
        other.call for other in steps if not needs_gradients or may_be_same(other.optimizer, update.optimizer)
    ]

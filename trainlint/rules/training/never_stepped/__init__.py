"""What it does: Finds an optimizer or a learning-rate scheduler that training never steps.

Why it is bad: Without the optimizer's step, the weights stay as they began, though gradients are computed.
Without the scheduler's, the learning rate keeps its first value, which is zero for many warm-ups.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        scheduler.step()

Limits: One that is handed to a trainer, or to other code that is out of sight, is taken to be stepped
there. A spare one beside another that does the work is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.objects.aliases import objects
from trainlint.frameworks.roles import Gradients, Schedule, Training
from trainlint.interpreter.values import Call, Value
from trainlint.registry import rule
from trainlint.rules.training.never_stepped.idleness import (
    cleared_for,
    dropped_gradients,
    has_only_known_uses,
    is_idle,
    scheduled_step,
    unused_gradients,
)


@rule("TL503", "never-stepped", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for clear in program.calls(Gradients.CLEARS):
        for optimizer in cleared_for(program, clear):
            if backward := dropped_gradients(program, optimizer, clear):
                first = min(objects(optimizer), key=lambda each: each.index)
                yield _idle_optimizer(program, first, backward)
    for made in program.calls(Training.MAKES_OPTIMIZER, Schedule.MAKES):
        if not is_idle(program, made):
            continue
        is_scheduler = Schedule.MAKES in made.roles
        work = scheduled_step(program, made) if is_scheduler else unused_gradients(program, made)
        if not (work and has_only_known_uses(program, made)):
            continue
        if not is_scheduler:
            yield _idle_optimizer(program, made, work)
        else:
            yield Report(
                made,
                f"Nothing steps `{made.name or program.label(made)}`, so the learning rate never follows it",
                "Call its `step()` after each epoch, or after each update if it counts those.",
                [step(work, "training goes on here"), step(made, "but this schedule never advances")],
                unless_imported=made.entry.sort == "script",
            )


def _idle_optimizer(program: Program, made: Value, backward: Call) -> Report:
    return Report(
        backward,
        f"Nothing steps `{made.name or program.label(made)}`, so its weights never change",
        "Apply the gradients with the optimizer after they are computed.",
        [
            *route(backward.loops[-1], backward),
            step(backward, "gradients are computed here"),
            step(made, "but this optimizer never applies them"),
        ],
        place=made.place,
    )

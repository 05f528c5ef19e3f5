"""What it does: Finds an optimizer that is stepped again and again while its gradients are never cleared.

Why it is bad: `backward` adds to the gradients that are already there. Each update then uses the sum over
all earlier batches, which grows without end, so training swings or diverges.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Fix safety: Safe where each step has one `backward`. The gradients are cleared before it if every pass steps
and no iterator or unknown call may have added to them, and otherwise after the step and the lines that log
them, so that nothing accumulated is lost. Unsafe where the loop back-propagates another loss, whose gradients
may be meant to reach this step. There is no fix where other code, in the project or holding the weights
outside it, may still read the gradients that it would clear, `backward` is passed as a value, the
optimizer may lack `zero_grad`, or the step is in a wrapper that the loop does not always use.

Limits: Nothing is reported if the loop hands the optimizer or its model to code that is out of sight.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.training.steps import backwards
from trainlint.interpreter.contexts import Loop
from trainlint.registry import rule
from trainlint.rules.training.missing_zero_grad.clearing import clear_gradients, optimizer_place
from trainlint.rules.training.missing_zero_grad.uncleared import uncleared_steps


@rule("TL501", "missing-zero-grad", frameworks=("PyTorch",), fix="safe or unsafe")
def check(program: Program) -> Iterator[Report]:
    for update, around in uncleared_steps(program):
        call, loop = update.call, around if isinstance(around, Loop) else None
        name = program.text(optimizer_place(update) or update.optimizer)
        yield Report(
            call,
            f"Nothing clears the gradients of `{name}`, so those of earlier batches leak into each update",
            f"Call `{name}.zero_grad()` once for each step, before `backward` or after the step.",
            [
                *route(loop, call),
                step(backwards(program, around)[0], "this adds to the gradients"),
                step(call, "and this uses their sum so far"),
            ],
            fix=clear_gradients(program, update, loop) if loop else None,
            unless_imported=loop is None,
        )

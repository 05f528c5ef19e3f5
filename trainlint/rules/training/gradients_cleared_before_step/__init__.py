"""What it does: Finds gradients that are cleared between `backward` and the step that should use them.

Why it is bad: A step without gradients changes nothing, so the model does not learn. Where batches are
meant to accumulate, clearing on each one leaves only the last batch in the update.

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

from trainlint.facts import Program, Report, route, step
from trainlint.facts.frames import is_in_generator
from trainlint.facts.loops import innermost_loop
from trainlint.facts.training.loop import training_loops
from trainlint.facts.training.steps import backwards, optimizer_steps
from trainlint.frameworks.roles import Gradients
from trainlint.registry import rule
from trainlint.rules.training.gradients_cleared_before_step.wiping import wiped_before, wiped_each_batch


@rule("TL502", "gradients-cleared-before-step", frameworks=("PyTorch",))
def check(program: Program) -> Iterator[Report]:
    clearings = program.calls(Gradients.CLEARS)
    if not clearings or not backwards(program) or any(map(is_in_generator, clearings)):
        return
    for update in optimizer_steps(program):
        if found := wiped_before(program, update):
            backward, clear = found
            yield Report(
                clear,
                f"`{program.text(clear)}` wipes the gradients before `{program.text(update.call)}` uses "
                "them, so the step learns nothing",
                "Clear the gradients before `backward`, or after the step.",
                [
                    step(backward, "the gradients are computed here"),
                    step(update.call, "for this step"),
                    *route(innermost_loop(clear), clear),
                    step(clear, "but they are cleared first"),
                ],
            )
    for each in (found for loop in training_loops(program) for found in loop.accumulations):
        for clear in wiped_each_batch(program, each):
            yield Report(
                clear,
                f"`{program.text(clear)}` runs for every batch, so each step uses only the last of the "
                "batches that it should accumulate",
                "Clear the gradients only after the step.",
                [
                    step(each.step.call, "this step is for several batches"),
                    *route(each.loop, clear, "each pass of this loop is one of them"),
                    step(clear, "the gradients of the earlier ones are cleared here"),
                ],
                covers=[each.loop],
            )

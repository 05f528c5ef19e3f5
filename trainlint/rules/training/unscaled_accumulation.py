"""What it does: Finds mean losses whose gradients are accumulated over several batches without dividing.

Why it is bad: The step gets the sum of the batches' gradients, not their mean. With SGD that multiplies
the learning rate by the number of batches. Adam hides most of it, but clipping and weight decay shift.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for count, (inputs, targets) in enumerate(batches, 1):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        if count % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for count, (inputs, targets) in enumerate(batches, 1):
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        (loss / 3).backward()
        if count % 3 == 0:
            optimizer.step()
            optimizer.zero_grad()

Limits: It is opt-in because the learning rate may have been tuned for the sum. A loss whose reduction is
out of sight is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.backprop.clearing import changes_by_hand
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.loops import innermost_loop
from trainlint.facts.training.accumulation import accumulations, is_plain_mean
from trainlint.frameworks.roles import Gradients
from trainlint.registry import rule


@rule("TL520", "unscaled-accumulation", frameworks=("PyTorch",), opt_in=True, yields_to=("TL502",))
def check(program: Program) -> Iterator[Report]:
    for each in accumulations(program):
        backward, update = each.backward, each.step.call
        loss = loss_of(backward)
        if (
            loss
            and Gradients.DIVIDES not in backward.roles
            and is_plain_mean(program, loss)
            and not changes_by_hand(program, innermost_loop(update) or update.entry)
        ):
            yield Report(
                backward,
                f"`{program.text(backward)}` adds up the mean losses of several batches, so each step is "
                "that many times too large",
                "Divide the loss by the number of batches that are accumulated.",
                [
                    step(update, "this step is for several batches"),
                    *route(each.loop, backward, "each pass of this loop is one of them"),
                    step(backward, "its loss is not divided"),
                ],
                covers=[each.loop],
            )

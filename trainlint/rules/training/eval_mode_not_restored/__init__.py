"""What it does: Finds a model that is put in evaluation mode to be evaluated, and then trained further in it.

Why it is bad: From the first evaluation on, dropout is off and batch normalisation stops learning its
statistics. Nothing fails, but the model trains differently from how it was designed.

Example:
    import torch

    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(inputs).mean())

Use instead:
    import torch

    model = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        model.train()
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        model.eval()
        with torch.no_grad():
            print(model(inputs).mean())

Limits: A switch that no evaluation follows is taken to freeze the model's statistics on purpose, as is one
of a part of the trained model.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.models.modes import call_from_outside
from trainlint.facts.source_code import receiver_place
from trainlint.registry import rule
from trainlint.rules.training.eval_mode_not_restored.unrestored_modes import unrestored_modes


@rule("TL504", "eval-mode-not-restored", frameworks=("PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for found in unrestored_modes(program):
        switch = found.switch
        name = program.text(receiver_place(switch) or found.model)
        yield Report(
            switch,
            f"`{name}` stays in evaluation mode when training goes on, so its dropout and batch "
            "normalisation no longer train",
            "Switch back to training mode after the evaluation, or before each round of training.",
            [
                step(call_from_outside(found.training), "the model is trained here"),
                *route(found.loop, switch),
                step(switch, "nothing undoes this switch before that"),
            ],
        )

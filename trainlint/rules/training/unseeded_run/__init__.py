"""What it does: Finds a training script that draws from global random generators and never seeds them.

Why it is bad: First weights, batch order and noise differ from run to run. A result cannot be repeated, and
the effect of a change cannot be told from chance.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(5):
        loss = model(torch.randn(8, 4)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Use instead:
    import torch

    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for step in range(5):
        loss = model(torch.randn(8, 4)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Limits: A script is not reported if another file imports it, or if it calls a function that is out of sight
and might seed. Seeds do not make every GPU kernel repeatable.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.frames import site_in
from trainlint.facts.training.updates import calls_gradient_function, updates
from trainlint.registry import rule
from trainlint.rules.training.unseeded_run.unseeded import may_seed_out_of_sight, unseeded_draws


@rule(
    "TL521", "unseeded-run", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore", "NumPy"), opt_in=True
)
def check(program: Program) -> Iterator[Report]:
    in_script = (update for update in updates(program) if update.entry.sort == "script")
    training = next((update for update in in_script if not calls_gradient_function(update)), None)
    if training is None or may_seed_out_of_sight(program, training.entry):
        return
    if draws := unseeded_draws(program, training.entry):
        first = min(draws.values(), key=lambda draw: draw.index)
        calls = " and ".join(f"`{name}(seed)`" for name in draws)
        yield Report(
            first,
            f"Nothing seeds the generator behind `{program.label(first)}`, so this run cannot be repeated",
            f"Call {calls} at the start.",
            [
                *(step(draw, f"`{program.label(draw)}` draws unseeded numbers") for draw in draws.values()),
                step(training, "the script trains here"),
            ],
            place=None if first.context.path == program.path else site_in(training.entry, first).place,
            unless_imported=True,
        )

"""What it does: Finds a loss that is computed from a model's output through NumPy, `.item()` or a new tensor.

Why it is bad: Gradients cannot flow back through such a copy. The loss has the right value, but the layers
before the copy learn nothing from it, and often no error is raised.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        error = torch.nn.functional.mse_loss(model(inputs), targets)
        loss = torch.tensor(error.item(), requires_grad=True)
        optimizer.zero_grad()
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

Limits: A copy is reported only if it leaves a whole term of the loss, or a layer that is being trained,
without any gradient. Targets, weights for samples and a plain `detach()` are taken to be deliberate.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.registry import rule
from trainlint.rules.training.gradient_path_broken.gradient_paths import gradient_cuts


@rule("TL509", "gradient-path-broken", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for cut in gradient_cuts(program):
        source = program.name(cut.source) if cut.objective.argument else program.label(cut.source)
        yield Report(
            cut.at,
            f"No gradient flows back through `{program.text(cut.at)}`, so `{source}` "
            "learns nothing from what is computed from it",
            "Keep the computation in the framework's own tensor operations.",
            [
                step(cut.source, "this is what should learn"),
                step(cut.objective.at, "gradients are computed here"),
                step(cut.at, "but the numbers leave the graph on the way"),
            ],
        )

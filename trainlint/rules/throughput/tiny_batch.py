"""What it does: Finds training on batches of one row.

Why it is bad: Every row pays for a whole step: the launches, the update and the Python around them. An
accelerator sits mostly idle, and the gradients are as noisy as they can be.

Example:
    import torch

    loader = torch.utils.data.DataLoader(dataset, batch_size=1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch

    loader = torch.utils.data.DataLoader(dataset, batch_size=32)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Limits: The default of a command-line option counts as its value. Some models need batches of one, which is
why the rule is opt-in. The number of steps can be seen anywhere; the idle accelerator needs a GPU to show.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.datasets.pipelines import method_place
from trainlint.facts.datasets.throughput import single_row_batches
from trainlint.registry import rule


@rule("TL603", "tiny-batch", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"), opt_in=True)
def check(program: Program) -> Iterator[Report]:
    for call, update in single_row_batches(program):
        place = method_place(call)
        yield Report(
            call,
            f"`{program.text(place)}` makes training batches of one row, so every row costs a whole step",
            "Raise the batch size as far as memory allows, and adjust the learning rate.",
            [
                step(place, "the batch size is 1"),
                *([] if update is call else [step(update, "each batch is trained on here")]),
            ],
            place=place,
        )

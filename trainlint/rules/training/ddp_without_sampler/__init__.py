"""What it does: Finds distributed training in which every rank reads the same batches.

Why it is bad: The ranks average identical gradients. The run costs as many devices as it has ranks, and
learns what one of them would have learnt alone.

Example:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    dataset = TensorDataset(torch.load("x.pt"), torch.load("y.pt"))
    loader = DataLoader(dataset, batch_size=8)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    dataset = TensorDataset(torch.load("x.pt"), torch.load("y.pt"))
    loader = DataLoader(dataset, batch_size=8, sampler=DistributedSampler(dataset))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Limits: A loader that shuffles is reported only if all ranks set the same seed. A data set whose making is
out of sight is taken to be sharded already. In MindSpore's data-parallel mode, the fault is a source with no
`num_shards`. Horovod, JAX and TensorFlow's strategies are not covered.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.frameworks.roles import Data
from trainlint.registry import rule
from trainlint.rules.training.ddp_without_sampler.ranks import duplications


@rule("TL518", "ddp-without-sampler", frameworks=("PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for found in duplications(program):
        yield Report(
            found.loader,
            f"`{program.name(found.loader)}` gives every rank the same batches, so all but one are wasted",
            "Give the loader a `DistributedSampler`, and call its `set_epoch` each epoch."
            if Data.MAKES_LOADER in found.loader.roles
            else "Pass `num_shards` and `shard_id`.",
            [
                step(found.wrapper, "the ranks average their gradients"),
                *([step(found.seed, "they all shuffle with this seed")] if found.seed else []),
                step(found.loader, "nothing here depends on the rank"),
                step(found.feed.update, "the batches are trained on here"),
            ],
        )

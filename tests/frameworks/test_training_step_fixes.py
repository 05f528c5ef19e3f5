"""TL204, TL310, TL501, TL515 and TL520: programs with a twist still work, and train better, once fixed."""

import textwrap

from harness import codes, fix, run

# Each row has a weight of its own, which stays zero unless its gradient reaches a step.
ROWS = """
import torch

rows = torch.arange(8).split(1)
model = torch.nn.Embedding(8, 1)
torch.nn.init.zeros_(model.weight)
optimizer = torch.optim.SGD(model.parameters(), lr=1.0)
"""
WEIGHTS = "model.weight.flatten().tolist()"


def weights_after_fix(body):
    program = fix(ROWS + textwrap.dedent(body), select="TL501")
    return run("torch", program, values=[WEIGHTS])[WEIGHTS]


def test_each_batch_that_accelerate_accumulates_counts_once():
    body = """
    from accelerate import Accelerator

    accelerator = Accelerator(gradient_accumulation_steps=4, cpu=True)
    model, optimizer = accelerator.prepare(model, optimizer)
    for row in rows:
        with accelerator.accumulate(model):
            accelerator.backward(model(row).sum())
            optimizer.step()
    """
    assert weights_after_fix(body) == [-0.25] * 8


def test_accumulation_that_is_off_by_default_still_works():
    program = ROWS + textwrap.dedent("""
    def train(every=1):
        for i, row in enumerate(rows):
            model(row).sum().backward()
            if every == 1 or (i + 1) % every == 0:
                optimizer.step()

    if not rows:
        train()
    """)
    assert run("torch", fix(program), after="train(4)", values=[WEIGHTS])[WEIGHTS] == [-1] * 8


def test_gradients_are_still_there_to_be_logged():
    body = """
    for i, row in enumerate(rows):
        model(row).sum().backward()
        if i % 4 == 3:
            optimizer.step()
            assert model.weight.grad.sum() == 4
    """
    assert weights_after_fix(body) == [-1] * 8


def test_a_run_without_an_optimizer_clears_nothing():
    body = """
    def run_epoch(optimizer=None):
        for row in rows:
            model(row).sum().backward()
            if optimizer is not None:
                optimizer.step()

    run_epoch(optimizer)
    run_epoch()
    """
    assert weights_after_fix(body) == [-1] * 8


def test_fabric_adds_up_the_losses_as_they_are():
    program = ROWS + textwrap.dedent("""
    import lightning

    fabric = lightning.Fabric(accelerator="cpu")
    ready, optimizer = fabric.setup(model, optimizer)
    for i, row in enumerate(rows):
        fabric.backward(ready(row).mean())
        if (i + 1) % 4 == 0:
            optimizer.step()
            optimizer.zero_grad()
    """)
    assert codes(program, select="TL520") == ["TL520"]
    assert run("lightning", program, values=[WEIGHTS])[WEIGHTS] == [-1] * 8


def test_only_the_phase_with_a_distributed_sampler_is_told_the_epoch():
    program = ROWS + textwrap.dedent("""
    from torch.utils.data import DataLoader, DistributedSampler

    loaders = {"train": DataLoader(rows, sampler=DistributedSampler(rows, 1, 0)), "val": DataLoader(rows)}
    seen = []
    for epoch in range(2):
        for phase in ("train", "val"):
            for row in loaders[phase]:
                seen.append(row.item())
                if phase == "train":
                    model(row).sum().backward()
                    optimizer.step()
    """)
    seen = run("torch", fix(program, select="TL310"), values=["seen"])["seen"]
    assert seen[:8] != seen[16:24]
    assert seen[8:16] == seen[24:] == list(range(8))


def test_masked_state_is_detached():
    program = """
    import torch

    cell, h = torch.nn.GRUCell(4, 4), torch.zeros(2, 4)
    optimizer = torch.optim.SGD(cell.parameters(), 0.1)
    for x in torch.randn(3, 2, 4):
        h = cell(x, h) * (x > 0)
        h.sum().backward(retain_graph=True)
    """
    attached = "h.requires_grad"
    versions = (program, fix(program, unsafe=True, select="TL204"))
    assert [run("torch", each, values=[attached])[attached] for each in versions] == [True, False]


def test_a_save_that_has_moved_leaves_the_best_weights_to_load():
    program = ROWS + textwrap.dedent("""
    best, stale = float("inf"), 0
    for epoch in range(30):
        optimizer.zero_grad()
        model(rows[0]).sum().backward()
        optimizer.step()
        error = (model(rows[0]) + 3).abs().item()
        if error < best:
            best, stale = error, 0
        else:
            stale += 1
        if stale > 3:
            torch.save(model.state_dict(), "net.pt")
            break
    model.load_state_dict(torch.load("net.pt"))
    """)
    versions = (program, fix(program, unsafe=True, select="TL515"))
    assert [run("torch", each, values=[WEIGHTS])[WEIGHTS][0] for each in versions] == [-7, -3]

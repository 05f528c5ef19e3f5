"""TL101, TL310, TL501 and TL514 give a fix only where what depends on the change is shown to hold."""

import textwrap

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import math
import os
import numpy as np
import outside
import torch
from torch.utils.data import DataLoader, DistributedSampler

data = torch.randn(8, 4)
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(data, sampler=DistributedSampler(data, 1, 0))
best, stale, steps = float("inf"), 0, 0
{before}
for epoch in range(30):
    {start}
    for i, x in enumerate(loader):
        {batch}
        loss = model(x).sum()
        loss.backward()
        {step}
        steps += 1
        {stepped}
    error = model(data).abs().mean().item()
    {end}
    if error < best:
        best = error
    else:
        stale += 1
    if stale > 3:
        break
{after}
"""
PLAIN = dict.fromkeys(("before", "start", "batch", "stepped", "end", "after"), "") | {
    "step": "optimizer.step()"
}
SOMETIMES = "if i % 2:\n            optimizer.step()"
ONE_CYCLE = "schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.1, {})"
SKIPPING = """
class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.a, self.b = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)
    def forward(self, x):
        return self.a(x) if torch.rand(1) < 0.5 else self.a(x) + self.b(x)
model = Net()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
CLAMP = "for p in model.parameters(): p.grad.clamp_(-1, 1)\n        optimizer.step()"
GROWING = {"before": "errors = []", "end": "errors.append(error)"}

RARELY = "if epoch % 10 == 0: "
LATE = "if epoch % 10 == 9: "
MADE = 'os.makedirs("runs", exist_ok=True)'

FIXED = [
    ("TL514", {"end": LATE + 'print("epoch", epoch, f"error {error}")'}),
    ("TL514", {"end": "print((epoch / 20) ** 0.5, (9 - epoch) ** 2, 0.9**epoch)"}),
    ("TL514", {"end": RARELY + 'print(f"{epoch}: {loss.item():.3f}")'}),
    ("TL514", {"end": RARELY + 'torch.save(model.state_dict(), f"net{epoch}.pt")'}),
    ("TL514", {"before": MADE, "end": RARELY + 'torch.save(model, f"runs/{epoch}.pt")'}),
    ("TL514", {"before": MADE, "end": RARELY + 'torch.save(model, os.path.join("runs", f"{epoch}.pt"))'}),
    ("TL101", {"start": "optimizer = torch.optim.Adam(model.parameters(), lr=0.9**epoch)"}),
    ("TL310", {"stepped": 'print(i, loss.item()); outside.log({"loss": loss.item()}, step=i)'}),
    ("TL310", {"stepped": 'torch.save(model.state_dict(), f"net{i}.pt")'}),
    ("TL310", {"batch": "x = x.to('cpu').view(-1, 4) + torch.randn_like(x)"}),
    ("TL501", {"step": CLAMP}),
    ("TL501", {"step": SOMETIMES}),
    ("TL514", {"before": "errors = np.zeros(30)", "end": "errors[epoch] = error"}),
    ("TL514", GROWING | {"after": "outside.plot(range(len(errors)), errors); errors.index(min(errors))"}),
    ("TL310", {"after": "print(len(loader.sampler), len(loader.dataset))"}),
    ("TL514", {"before": "errors = {}", "end": "errors[epoch] = error"}),
    ("TL514", {"before": "errors = []", "end": "errors.append(error)", "after": "print(errors[epoch])"}),
    ("TL514", {"end": 'torch.save(model, f"net{epoch}.pt"); print(steps / (epoch + 1), epoch % 5)'}),
    (
        "TL514",
        {"before": ONE_CYCLE.format("epochs=30, steps_per_epoch=len(loader)"), "stepped": "schedule.step()"},
    ),
]
LEFT = [
    ("TL514", {"end": LATE + "print(epoch, accuracy)"}),
    ("TL514", {"end": LATE + 'print("epoch " + epoch)'}),
    ("TL514", {"end": LATE + 'print(f"{data:.3f}")'}),
    ("TL514", {"end": LATE + 'torch.save(model, "net.pt")'}),
    ("TL514", {"end": "if epoch > 0 and epoch % 10 == 0: print(accuracy)"}),
    ("TL514", GROWING | {"after": "print(np.array(errors).reshape(3, -1).mean(1))"}),
    ("TL514", {"before": "noise = torch.tensor([0.0, 1.0] * 10)", "end": "print(noise[epoch])"}),
    ("TL514", {"end": 'optimizer.param_groups[0]["lr"] = (1 - epoch / 20) ** 0.9'}),
    ("TL514", {"end": "print(math.log(1 + epoch * -0.1))"}),
    ("TL514", {"end": RARELY + 'torch.save(model, f"runs/{epoch}.pt")'}),
    ("TL514", {"before": MADE, "end": RARELY + 'torch.save(model, f"runs/{epoch}/net.pt")'}),
    ("TL514", {"end": RARELY + 'os.makedirs("runs")'}),
    ("TL514", {"end": "if epoch == 20: model = None"}),
    ("TL514", {"after": "if epoch == 29: outside.upload()"}),
    ("TL310", {"before": "rows = data[list(loader.sampler)]"}),
    ("TL310", {"before": "rows = data[list(DistributedSampler(data, 1, 0))]"}),
    ("TL514", GROWING | {"after": "table = np.zeros(9); table[: len(errors)] = errors"}),
    ("TL514", GROWING | {"after": "outside.plot(range(9), errors)"}),
    ("TL514", GROWING | {"after": "print(np.array(errors) - np.ones(9))"}),
    ("TL514", GROWING | {"after": "print(errors.index(2))"}),
    ("TL101", {"start": "optimizer = torch.optim.SGD(model.parameters(), lr=0.9**epoch, momentum=0.9)"}),
    ("TL101", {"start": "optimizer = torch.optim.Adam(model.parameters(), 0.9**epoch)"}),
    ("TL310", {"batch": 'x = x + torch.load(f"extra{i}.pt")'}),
    ("TL310", {"batch": "x = x + outside.features(i)"}),
    ("TL310", {"before": "store = outside.Store()", "batch": "x = x + store.take()"}),
    ("TL310", {"stepped": "outside.keep(x)"}),
    ("TL310", {"stepped": 'x.numpy().tofile("rows")'}),
    ("TL310", {"before": 'out = open("rows", "w")', "stepped": "np.savetxt(out, x.numpy())"}),
    ("TL310", {"before": 'out = open("rows", "w")', "stepped": 'print(f"{x}", file=out)'}),
    ("TL501", {"before": SKIPPING, "step": CLAMP}),
    (
        "TL501",
        {"before": "m = outside.Monitor(list(model.parameters()))", "step": SOMETIMES, "stepped": "m.log()"},
    ),
    ("TL501", {"before": "outside.watch([model.weight])", "step": SOMETIMES, "stepped": "outside.log()"}),
    ("TL514", {"before": "errors = np.zeros(6)", "end": "errors[epoch] = error"}),
    ("TL514", {"before": "errors = np.random.uniform(50, 60, 6)", "end": "errors[epoch] = error"}),
    ("TL514", {"before": "rates = [0.1] * 50", "stepped": "print(rates[steps])"}),
    ("TL514", {"before": "rates = iter([0.1, 0.2])", "end": "print(next(rates))"}),
    ("TL514", {"before": "rates = [0.1] * 30", "after": "print(rates[epoch + 1])"}),
    ("TL514", {"after": "print(30 / (29 - epoch))"}),
    ("TL514", {"end": "print(math.sqrt(9 - epoch))"}),
    ("TL514", {"start": 'extra = torch.load(f"shard{epoch}.pt")'}),
    ("TL514", {"before": ONE_CYCLE.format("total_steps=6"), "end": "schedule.step()"}),
]


@pytest.mark.parametrize(("code", "parts"), FIXED)
def test_ordinary_code_keeps_its_fix(project, run, code, parts):
    before = textwrap.dedent(PROGRAM.format(**PLAIN | parts))
    assert fixed(project, run, before, code).after != before


@pytest.mark.parametrize(("code", "parts"), LEFT)
def test_what_cannot_be_shown_is_reported_without_a_fix(project, run, code, parts):
    before = textwrap.dedent(PROGRAM.format(**PLAIN | parts))
    outcome = fixed(project, run, before, code)
    assert outcome.after == before
    assert None in outcome.safety


LEARNER = """\
import torch

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.head = torch.nn.Linear(4, 1)
    def learn(self, x):
        optimizer = torch.optim.Adam(self.parameters())
        optimizer.zero_grad()
        self.head(x).sum().backward()
        optimizer.step()

model = Net()
for step in range(10):
    model.learn(torch.ones(4))
{}
for step in range(60):
    model.learn(torch.ones(4))
"""


@pytest.mark.parametrize(
    ("between", "is_fixed"),
    [("print(step)", True), ("model.head = torch.nn.Linear(4, 1)", False), ("model.double()", False)],
)
def test_a_kept_optimizer_needs_the_same_weights_in_later_loops(project, run, between, is_fixed):
    before = LEARNER.format(between)
    assert (fixed(project, run, before, "TL101").after != before) == is_fixed


@pytest.mark.parametrize(
    "parts",
    [
        {"batch": "outside.push(model(x).mean())"},
        {"batch": "size = outside.push([model(x).mean()])"},
    ],
)
def test_gradients_that_unknown_code_may_add_reach_the_step(project, run, parts):
    after = fixed(project, run, PROGRAM.format(**PLAIN | parts), "TL501").after
    assert "optimizer.step()\n        optimizer.zero_grad()" in after


def test_a_rate_that_is_bound_before_the_loop_stays_in_the_call(project, run):
    making = "optimizer = torch.optim.Adam(model.parameters(), lr=lr)"
    before = PROGRAM.format(**PLAIN | {"before": "lr = 0.1", "start": making, "end": "lr *= 0.9"})
    assert f"\n{making}\n" in fixed(project, run, before, "TL101").after


KEEPING = """\
import outside
import torch

x = torch.ones(8, 1)
model = torch.nn.Linear(1, 1)
optimizer = torch.optim.Adam(model.parameters())
best, score = outside.start(), model(x).sum().item()
for epoch in range(30):
    loss = torch.nn.functional.mse_loss(model(x), x)
    loss.backward()
    optimizer.step()
    {}
    if score {} best:
        best = score
        kept = {{"model": model.state_dict(), "optimizer": optimizer.state_dict()}}
torch.save(kept, "best.pt")
"""


@pytest.mark.parametrize(
    ("scoring", "symbol", "safety"),
    [
        ("score = loss.item()", "<", "safe"),
        ("score = -loss.item()", ">", "safe"),
        ("score = outside.latest()", "<", "unsafe"),
        ("score = loss.item()", ">", None),
        ("score += loss.item()", "<", None),
        ("pass", "<", None),
    ],
)
def test_best_weights_are_copied_only_for_a_telling_score(project, run, scoring, symbol, safety):
    outcome = fixed(project, run, KEEPING.format(scoring, symbol), "TL515")
    assert outcome.safety == [safety]
    assert ("copy.deepcopy(optimizer.state_dict())" in outcome.after) == bool(safety)

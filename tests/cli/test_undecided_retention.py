"""What `explain` says where it is open whether a graph is built or kept."""

import json

import pytest

TRAINING = """
import torch
from acme import squash

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
kept, total = [], 0
for x in torch.load("rows.pt"):
    output = model(x)
    optimizer.zero_grad()
    output.sum().backward()
    optimizer.step()
    {}
"""
SIDE_RESULT = """
import torch

class Net(torch.nn.Transformer):
    pass

model, total = Net(), 0
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.load("rows.pt"):
    output, extra = model(x)
    optimizer.zero_grad()
    output.sum().backward()
    optimizer.step()
    total += {}
"""
UNCALLED_STEP = """
import torch

def step(trainer, x):
    loss = trainer.model(x).sum()
    loss.backward()
    {}
"""
SINGLE_PASS = """
import torch

model = torch.nn.Linear(4, 1).eval()
print(model(torch.load("rows.pt")).tolist())
"""
EVALUATION = """
import torch

{}
def score(model, loader):
    model.eval()
    for x in loader:
        print(model(x).tolist())
"""
COROUTINE = """
import torch

def roll_out(model, state):
    count = yield
    while True:
        state = model(state)
        count = yield state

steps = roll_out(torch.nn.Linear(4, 4), torch.zeros(4))
"""
RECURRENCE = """
import torch
from acme import build

model, state = build(), None
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.load("rows.pt"):
    output, state = model.advance(x, state)
    optimizer.zero_grad()
    output.sum().backward()
    optimizer.step()
    {}
"""
UNCALLED_METRIC = """
import torch

class Losses(torch.nn.Module):
    def update(self, output, target):
        loss = torch.nn.functional.mse_loss(output, target)
        self.total += {}
        return loss
"""
RECORD = """
import dataclasses
import torch

@dataclasses.dataclass
class Step:
    score: torch.Tensor

model, steps = torch.nn.Linear(4, 1), []
for x in torch.load("rows.pt"):
    fields = {{}}
    for name in input().split():
        fields[name] = model(x)
    steps.append(Step(**dict(zip(fields, torch.load("more.pt")))))
"""
SPREAD = """
import torch
from acme import meters

def record(**values):
    for name, value in dict.items(values):
        meters[name].update({})

model = torch.load("model.pt")
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.load("rows.pt"):
    outputs = model(x)
    optimizer.zero_grad()
    outputs["loss"].backward()
    optimizer.step()
    record(**outputs)
"""
WINDOW = """
import torch

class Log:
    def add(self, count, loss):
        if count % 100 == 0:
            self.sums = {{name: torch.zeros(3) for name in input().split()}}
        self.sums[input()][0] += {}

model, log = torch.nn.Linear(4, 1), Log()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for count, x in enumerate(torch.load("rows.pt")):
    loss = model(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    log.add(count, loss)
"""


@pytest.mark.parametrize(
    ("script", "code", "cause"),
    [
        (
            TRAINING.format("terms = squash().losses(x, x); squash(terms).backward(); total += terms['kl']"),
            "TL203",
            "What `acme.squash.losses` returns",
        ),
        (UNCALLED_METRIC.format("loss"), "TL203", "No caller of `update`"),
        (UNCALLED_METRIC.format("loss.detach()"), None, None),
        (RECORD.format(), "TL201", "What `Step("),
        (SPREAD.format("value"), "TL203", "`"),
        (SPREAD.format("value.detach()"), None, None),
        (WINDOW.format("loss"), "TL203", "It depends on"),
        (WINDOW.format("loss.item()"), None, None),
        (COROUTINE, "TL204", "It depends on when this generator runs"),
        (RECURRENCE.format("pass"), "TL204", "What `acme.build.advance` returns"),
        (RECURRENCE.format("state = state.detach()"), None, None),
        (TRAINING.format("kept.append(squash(output))"), "TL201", "What `acme.squash` returns"),
        (TRAINING.format("total += squash(output)"), "TL203", "What `acme.squash` returns"),
        (TRAINING.format("kept.append(squash(output.detach()))"), None, None),
        (TRAINING.format("total += squash(output).item()"), None, None),
        (
            TRAINING.format("loss, parts = squash(output, x); loss.backward(); total += parts"),
            "TL203",
            "What `acme.squash`",
        ),
        (UNCALLED_STEP.format("trainer.total += loss"), "TL203", "No caller of `step`"),
        (UNCALLED_STEP.format("trainer.losses.append(loss)"), "TL201", "No caller of `step`"),
        (UNCALLED_STEP.format("trainer.total += loss.item()"), None, None),
        (SINGLE_PASS, "TL206", "It depends on whether this is meant"),
        (SIDE_RESULT.format("extra"), "TL203", "What `extra` holds"),
        (SIDE_RESULT.format("extra.item()"), None, None),
        (EVALUATION.format(""), "TL206", "No caller of `score`"),
        (EVALUATION.format("@torch.no_grad()"), None, None),
        (EVALUATION.format("@(torch.inference_mode if input() else torch.no_grad)()"), None, None),
    ],
)
def test_the_cause_is_named(project, run, script, code, cause):
    project({"train.py": script})
    undecided = json.loads(run("explain", "--select", "TL2", "--output-format", "json").out)["undecided"]
    assert [check["code"] for check in undecided] == ([code] if code else [])
    assert all(check["message"].startswith(cause) for check in undecided)

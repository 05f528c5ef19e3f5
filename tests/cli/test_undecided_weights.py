"""What `explain` says where it is open whether weights are lost, made anew or left without a gradient."""

import json

import pytest

RESTORED = """
import torch
from acme import build

model = build()
model.load_state_dict(torch.load("last.pt"))
{}
"""
BY_NAME = """
for name, weight in model.named_parameters():
    if "decoder" in name:
        torch.nn.init.zeros_(weight)
"""
FORWARD = """
import torch
from acme import Gate, gate

class Net(torch.nn.Module):
    def forward(self, x):
        return {}
"""
TRAINING = """
import torch
from acme import prior

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x in torch.load("rows.pt"):
    output = model(x)
    loss = output.sum() + ({} - torch.tensor(output)).abs().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
CRITERION = """
import torch

class Critic(torch.nn.Module):
    def feature_loss(self, fake, real):
        loss = torch.nn.functional.l1_loss(fake, real)
        return {}
"""
DATA_SET = """
import torch
from acme import augment

class Images(torch.utils.data.Dataset):
    def __getitem__(self, index):
        torch.manual_seed({})
        return augment(index)
"""
RATE = """
import torch

def decay(optimizer):
    optimizer.step()
    {} = 0.01
"""


@pytest.mark.parametrize(
    ("script", "code", "cause"),
    [
        (RESTORED.format("model.init_weights()"), "TL513", "`acme.build.init_weights` is unknown"),
        (RESTORED.format("model.head.reset_parameters()"), "TL513", "It depends on whether this is meant"),
        (RESTORED.format("model.head = torch.nn.Linear(4, 2); model.head.reset_parameters()"), "TL513", None),
        (
            RESTORED.format("model.head.initialize_biases()"),
            "TL513",
            "`acme.build.head.initialize_biases` is",
        ),
        (RESTORED.format("model.head.bias.data.zero_()"), "TL513", "It depends on whether this is meant"),
        (RESTORED.format("model.head.bias.grad.zero_()"), "TL513", None),
        (RESTORED.format(BY_NAME), "TL513", "It depends on whether this is meant"),
        (FORWARD.format("Gate(4)(x)"), "TL107", "What `acme.Gate` returns"),
        (FORWARD.format("gate(x)"), "TL107", None),
        (TRAINING.format("prior(x)"), "TL509", "What `acme.prior` returns"),
        (TRAINING.format("model(-x)"), "TL509", None),
        (CRITERION.format("2 * loss.item()"), "TL509", "No caller of `feature_loss`"),
        (CRITERION.format("loss, loss.item()"), "TL509", None),
        (DATA_SET.format("4"), "TL511", "What `acme.augment` returns"),
        (DATA_SET.format("index"), "TL511", "No caller of `__getitem__`"),
        (RATE.format("optimizer.lr"), "TL519", "What `optimizer` holds"),
        (RATE.format('optimizer.param_groups[0]["lr"]'), "TL519", None),
    ],
)
def test_the_cause_is_named(project, run, script, code, cause):
    project({"train.py": script})
    undecided = json.loads(run("explain", "--select", code, "--output-format", "json").out)["undecided"]
    assert [check["message"][: len(cause or "")] for check in undecided] == ([cause] if cause else [])


def test_an_applied_function_is_judged_by_the_classes_that_it_spells(project, run):
    initializer = """
def init_weights(layer):
    if "Conv" in type(layer).__name__:
        layer.weight.data.normal_()
model.apply(init_weights)
"""
    project({"train.py": RESTORED.format(initializer).replace('"last.pt")', '"last.pt"), strict=False')})
    assert "TL513" in str(run("check"))

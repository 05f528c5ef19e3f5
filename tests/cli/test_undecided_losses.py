"""What `explain` says where a loss, a key or a new state meets something unknown."""

import json

import pytest

TORCH = """
import torch
import torch.nn.functional as F
from acme import Memory

memory = Memory()
model = torch.nn.Linear(4, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
losses = torch.nn.ModuleList([[]])
criterion = torch.nn.MSELoss()
for x, y in torch.load("rows.pt"):
    out = model(x)
    {}
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
JAX = """
import jax
from acme import Agent, batches

agent = Agent()
rng = jax.random.key(0)
for batch in batches:
    {}
"""
AGENT = """
import flax
import jax

class Agent(flax.struct.PyTreeNode):
    network: object

    {}
    def update(self, batch):
        network, info = self.network.descend(lambda weights: (batch @ weights).sum())
        return self.replace(network=network), info
"""
LOGITS = "loss = F.binary_cross_entropy_with_logits(out[:, 3], y)"


@pytest.mark.parametrize(
    ("source", "code", "is_listed"),
    [
        (TORCH.format("loss = (torch.tensor(criterion(out, y).item()) * memory.saved).sum()"), "TL509", True),
        (TORCH.format("loss = (criterion(out, y) * memory.saved).sum()"), "TL509", False),
        (TORCH.format(f"out[:, 2:] = torch.sigmoid(out[:, 2:]); {LOGITS}"), "TL506", True),
        (TORCH.format(f"out[:, 2:] = 0; {LOGITS}"), "TL506", False),
        (TORCH.format("loss = losses[memory.which](out, y)"), "TL506", False),
        (JAX.format("_, info = agent.update(batch)"), "TL517", True),
        (JAX.format("agent, info = agent.update(batch)"), "TL517", False),
        (JAX.format("_, key = jax.random.split(rng); agent.act(batch, key)"), "TL510", True),
        (JAX.format("rng, key = jax.random.split(rng); agent.act(batch, key)"), "TL510", False),
        (AGENT.format(""), "TL601", True),
        (AGENT.format("@jax.jit"), "TL601", False),
    ],
)
def test_the_check_is_listed(project, run, source, code, is_listed):
    project({"train.py": source})
    result = run("explain", "--select", code, "--output-format", "json")
    assert not result.err
    assert [check["code"] for check in json.loads(result.out)["undecided"]] == [code] * is_listed

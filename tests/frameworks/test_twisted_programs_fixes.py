"""TL102, TL201, TL206, TL501 and TL508 give no fix where a twist needs the old code.

Each program works as it is, and fails with the edit that its finding would otherwise get.
"""

import pytest
from harness import SCRIPT, lint, run

TORCH = """\
import sys
import torch
from torch import nn

model = nn.Linear(3, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
NO_SESSION = """\
import sys
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
loss = tf.square(tf.Variable(1.0))
session = tf.Session() if len(sys.argv) > 1 else None
for step in range(30):
    op = tf.train.AdamOptimizer().minimize(loss)
    if session is not None:
        session.run(op)
"""
READ_THROUGH_SETDEFAULT = """
history = {}
for x in torch.randn(30, 3):
    loss = model(x).sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    history.setdefault("loss", []).append(loss)
    print(history.setdefault("loss", [])[-1].grad_fn.name())
"""
EVALUATION = """
model.eval()
total = 0.0
for x in torch.randn(30, 1, 3):
    out = model(x)
    total += out.sum().item()
"""
OPTIMIZER_OF_TWO_CLASSES = """
class Descent(torch.optim.SGD):
    def step(self):
        super().step()

class Idle:
    def step(self):
        pass

optimizer = Descent(model.parameters(), lr=0.1) if len(sys.argv) > 1 else Idle()
for x in torch.randn(30, 3):
    model(x).sum().backward()
    optimizer.step()
"""
SHARED_BUILDER = """
def add_heads(owner):
    owner.heads = [nn.Linear(3, 1), nn.Linear(3, 2)]

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        add_heads(self)

class Plan:
    pass

net, plan = Net(), Plan()
add_heads(plan)
vars(plan)["heads"].copy()
"""
CASES = {
    "TL102": ("tf-graph", NO_SESSION, None, "    if session is", "    session.run([])\n    if session is"),
    "TL201": ("torch", TORCH + READ_THROUGH_SETDEFAULT, None, "append(loss)", "append(loss.detach())"),
    "TL206": (
        "torch",
        TORCH + EVALUATION,
        "from scoring import out\nout.backward()\n",
        "    out =",
        "    with torch.no_grad(): out =",
    ),
    "TL501": (
        "torch",
        TORCH + OPTIMIZER_OF_TWO_CLASSES,
        None,
        "zer.step()",
        "zer.step(); optimizer.zero_grad()",
    ),
    "TL508": (
        "torch",
        TORCH + SHARED_BUILDER,
        None,
        "= [nn.Linear(3, 1), nn.Linear(3, 2)]",
        "= nn.ModuleList()",
    ),
}


@pytest.mark.parametrize("code", CASES)
def test_a_fix_that_would_crash_is_withheld(code):
    flavour, text, importer, old, new = CASES[code]

    def project(text):
        return {"scoring.py": text, SCRIPT: importer} if importer else text

    run(flavour, project(text))
    assert run(flavour, project(text.replace(old, new)), may_fail=True).error
    assert {bool(each["fix"]) for each in lint(project(text)) if each["code"] == code} == {False}

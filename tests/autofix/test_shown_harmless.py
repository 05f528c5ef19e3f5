"""The fixes of TL303, TL507, TL508 and TL519 are offered only where the program is shown to run on."""

from textwrap import indent

import pytest
from fix_outcomes import fixed

START = """\
import json
import jax.numpy as jnp
import numpy as np
import pandas as pd
import torch
import zoo
from torch import nn

x = torch.load("x.pt")
model = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
"""
FREEZE = "for p in {}.parameters():\n    p.require_grad = False\n"
ALL, FIRST = FREEZE.format("model"), FREEZE.format("model[0]")
FILTERED = "torch.optim.SGD(filter(lambda p: p.requires_grad, {}.parameters()))"
NAMED = "for name, p in {}.named_parameters():\n    if 'fc' in name:\n        p.{}\n"


@pytest.fixture
def has_fix(project, run):
    def of(code, program):
        return fixed(project, run, f"{START}{program}\n", code).safety[0] is not None

    return of


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (FIRST, True),
        (FIRST + FILTERED.format("model"), True),
        (FIRST + "model[0](x).sum().backward()", False),
        (FIRST + FILTERED.format("model[0]"), False),
        (FIRST + "torch.save(model, 'm.pt')\nprint(model)\nzoo.show(model(x))", True),
        (FIRST + "zoo.train(model)", False),
        (FIRST + "zoo.Trainer().run(model.parameters())", False),
        (ALL + "model[2].requires_grad_(True)", True),
        (ALL + "model[2].require_grad = True", False),
        (ALL + "if input():\n    model[2].requires_grad_(True)", False),
        (ALL + "if input():\n    model[2] = nn.Linear(2, 1)", False),
        (ALL + NAMED.format("model", "requires_grad = True"), False),
        (NAMED.format("model", "require_grad = False"), False),
        (NAMED.format("model[0]", "require_grad = False"), True),
        ("for p in list(model.parameters())[:4]:\n    p.require_grad = False", False),
    ],
)
def test_a_freeze_leaves_a_weight_to_train(has_fix, lines, expected):
    assert has_fix("TL519", f"{lines}\nmodel(x).sum().backward()") is expected


@pytest.mark.parametrize(
    ("layer", "use", "expected"),
    [
        ("nn.Sequential(nn.Linear(2, 2), nn.ReLU())", "zoo.show(net(x))", True),
        ("nn.LazyLinear(2)", "", False),
        ("nn.Sequential(nn.LazyConv1d(2, 1), nn.ReLU())", "", False),
        ("nn.Sequential(nn.Linear(2, 2), zoo.Block())", "", False),
        ("nn.Linear(2, 2)", "zoo.summary(net)", False),
    ],
)
def test_only_known_layers_of_a_model_in_sight_are_registered(has_fix, layer, use, expected):
    start = "class Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    program = f"{start}        self.parts = [{layer}, nn.Linear(2, 2)]\nnet = Net()\n{use}"
    assert has_fix("TL508", program) is expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("w = model[0].weight\nw.data.clamp(-1, 1)\nprint(model(x), w.sum())", True),
        ("w = model[0].weight\nw.data.clamp(-1, 0)\ntorch.multinomial(w, 1)", False),
        ("w = model[0].weight\nw.data.clamp(-1, 0)\ntorch.multinomial(w.data, 1)", False),
        ("a = jnp.ones(3)\na.at[0].set(-1)\nprint(a.sum())", True),
        ("a = jnp.ones(3)\na.at[0].set(-1)\nnp.random.choice(3, p=a / 3)", False),
    ],
)
def test_updates_reach_only_code_that_takes_any_values(has_fix, lines, expected):
    assert has_fix("TL507", f"def main():\n{indent(lines, '    ')}\nmain()") is expected


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("print(sum(kept) / len(kept), kept[-1])", True),
        ("print(json.dumps({'loss': kept}))", True),
        ("pd.DataFrame({'loss': kept}).to_csv('a.csv')", True),
        ("*full, last = kept", False),
        ("first, second, third = np.array(kept)", False),
        ("pd.DataFrame({'batch': range(9), 'loss': kept})", False),
        ("zoo.report({'loss': kept})", False),
    ],
)
def test_results_reach_only_readers_of_any_number(has_fix, reader, expected):
    loop = "for i in range(len(x) // 8 + 1):\n    kept.append(model(x[i * 8:(i + 1) * 8]).sum().item())"
    assert has_fix("TL303", f"kept = []\n{loop}\n{reader}") is expected

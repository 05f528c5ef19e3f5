"""Code that reaches a model's weights through its layers, and that a fix could leave without them."""

import pytest
from fix_outcomes import fixed

MODEL = """\
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
"""
PENALTY = """\
model.eval()
for x in torch.utils.data.DataLoader(rows):
    print(model(x).sum().item())
    penalty = model[0].weight.norm()
{use}
"""
FREEZING = """\
for weight in model.parameters():
    weight.require_grad = False
{thaw}
optimizer = torch.optim.Adam(model.parameters())
for x in batches:
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""
VISITING = """\
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = [nn.Linear(4, 4) for _ in range(2)]

def initialise(layer):
    if {test}:
        nn.init.xavier_uniform_(layer.weight)

model = Net()
model.apply(initialise)
"""


@pytest.mark.parametrize(("use", "safety"), [("print(penalty)", "safe"), ("penalty.backward()", None)])
def test_what_a_loop_works_out_from_a_weight_may_be_back_propagated(project, run, use, safety):
    assert fixed(project, run, MODEL + PENALTY.format(use=use), "TL206").safety == [safety]


@pytest.mark.parametrize(
    ("thaw", "safety"), [("model[2].requires_grad_(True)", "unsafe"), ("model[2].requires_grad = True", None)]
)
def test_the_flag_thaws_nothing_on_a_module(project, run, thaw, safety):
    assert fixed(project, run, MODEL + FREEZING.format(thaw=thaw), "TL519").safety[0] == safety


@pytest.mark.parametrize(
    ("test", "safety"), [("isinstance(layer, nn.Linear)", "unsafe"), ("layer is not model", None)]
)
def test_a_visitor_must_expect_a_container_without_weights(project, run, test, safety):
    assert fixed(project, run, VISITING.format(test=test), "TL508").safety == [safety]


def test_the_rest_of_a_loop_counts_after_the_first_use_of_an_import(project, run):
    loop = PENALTY.format(use="penalty.backward()").replace(
        "    penalty =", "    copy.copy(x)\n    penalty ="
    )
    helper = "import copy\nimport torch\ndef score(model):\n" + "".join(
        f"    {line}\n" for line in loop.splitlines()
    )
    outcome = fixed(
        project, run, f"{MODEL}import engine\nengine.score(model)\n", "TL206", {"engine.py": helper}
    )
    assert outcome.safety == [None]


@pytest.mark.parametrize(("use", "safety"), [("print(count)", "unsafe"), ("print(1 / count)", None)])
def test_a_count_of_trainable_weights_may_become_zero(project, run, use, safety):
    code = FREEZING.format(thaw="").replace("in model.parameters()", "in model[0].parameters()")
    code += f"count = sum(p.numel() for p in model[0].parameters() if p.requires_grad)\n{use}\n"
    assert fixed(project, run, MODEL + code, "TL519").safety == [safety]

"""Whether a misspelt freeze is fixed depends on the paths from it to the code that trains."""

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import sys
import torch
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
probing, verbose = sys.argv[1:]

def freeze():
    for weight in model.parameters():
        weight.require_grad = False

def train():
    model(torch.ones(4)).sum().backward()

"""
UNFREEZE = "model[2].requires_grad_(True)"


@pytest.mark.parametrize(
    ("code", "safety"),
    [
        ("freeze()\ntrain()", None),
        ("if probing:\n    freeze()\nelse:\n    train()", "unsafe"),
        ("for _ in range(9):\n    if input():\n        freeze()\n    else:\n        train()", None),
        (f"if probing:\n    freeze()\nif probing:\n    {UNFREEZE}\ntrain()", "unsafe"),
        (f"if probing:\n    freeze()\nif verbose:\n    {UNFREEZE}\ntrain()", None),
        (f"for _ in range(9):\n    {UNFREEZE}\n    train()\n    freeze()", "unsafe"),
        (
            f"for _ in range(9):\n    {UNFREEZE}\n    for _ in range(9):\n        train()\n        freeze()",
            None,
        ),
    ],
)
def test_a_trainable_layer_is_left_on_every_path(project, run, code, safety):
    assert fixed(project, run, f"{PROGRAM}{code}\n", "TL519").safety == [safety]


@pytest.mark.parametrize(("unfreezing", "safety"), [("", None), (UNFREEZE, "unsafe")])
def test_a_loss_that_an_accelerator_back_propagates_needs_a_trainable_layer(project, run, unfreezing, safety):
    program = PROGRAM.replace("model(torch.ones(4)).sum().backward()", "accelerator.backward(model(x).sum())")
    code = f"import accelerate\naccelerator = accelerate.Accelerator()\nfreeze()\n{unfreezing}\ntrain()\n"
    assert fixed(project, run, program + code, "TL519").safety == [safety]

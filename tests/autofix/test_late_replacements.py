"""What an object is given after it is made counts as much as what its constructor gets."""

import pytest
from fix_outcomes import fixed

EVALUATION = """\
import torch

model = torch.nn.Linear(4, 1)
loader = torch.utils.data.DataLoader(rows, batch_size=8)

def collate(batch):
    x = torch.stack(batch)
    return {result}

loader.collate_fn = collate
model.eval()
for x in loader:
    print(model(x).sum().item())
"""
RECURRENT = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.rnn = nn.GRU(4, 1)

    def forward(self, x, state):
        return self.rnn(x, state)

def swap(module):
    for name, _ in module.named_children():
        setattr(module, name, nn.LSTM(4, 1))

model, state = Net(), None
{change}
optimizer = torch.optim.SGD(model.parameters(), 0.1)
for x in batches:
    output, state = model(x, state)
    output.sum().backward(retain_graph=True)
"""


@pytest.mark.parametrize(
    ("result", "safety"), [("x", "safe"), ("torch.autograd.grad(model(x).sum(), x)[0]", None)]
)
def test_a_function_that_is_set_on_a_loader_may_need_gradients(project, run, result, safety):
    assert fixed(project, run, EVALUATION.format(result=result), "TL206").safety == [safety]


@pytest.mark.parametrize(("change", "safety"), [("", "unsafe"), ("model.apply(swap)", None)])
def test_a_layer_that_is_swapped_in_may_carry_another_form_of_state(project, run, change, safety):
    program = RECURRENT.format(change=change)
    if not change:
        program = program.replace("setattr(module, name, nn.LSTM(4, 1))", "setattr(module, name, None)")
    assert fixed(project, run, program, "TL204").safety == [safety]

"""TL508 registers only layers and weights that the rest of the program is shown to take."""

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = [{part} for _ in range(2)]
        self.head = nn.Linear(4, 1)

    def forward(self, x):
        for part in self.parts:
            x = {use}
        return self.head(x)

model = Net()
model(torch.ones(4)).sum().backward()
{after}
"""
PLAIN = {"part": "nn.Linear(4, 4)", "use": "part(x)", "after": ""}
BARE = {"part": "nn.Parameter(torch.ones(4))"}
EACH = "for weight in model.parameters(): "


@pytest.mark.parametrize(
    ("parts", "safety"),
    [
        ({"after": 'model.to("cpu")'}, "unsafe"),
        ({"after": EACH + "print(weight.shape)"}, "unsafe"),
        (BARE | {"use": "torch.tanh(x * part)"}, "unsafe"),
        (BARE | {"use": "torch.distributions.Normal(x, part + 0.1).rsample()"}, None),
        ({"part": "nn.Embedding(2, 4, sparse=True)"}, None),
        ({"part": "nn.Linear(4, 4, dtype=torch.float64)"}, None),
        ({"part": "nn.Linear(4, 4).double()"}, None),
        ({"after": "model.float()"}, None),
        ({"after": "model.to(torch.float64)"}, None),
        ({"after": EACH + "print(weight.shape[1])"}, None),
        ({"after": EACH + "print(weight.size(1))"}, None),
        ({"after": EACH + "rows, columns = weight.shape"}, None),
    ],
)
def test_only_plain_layers_are_registered(project, run, parts, safety):
    assert fixed(project, run, PROGRAM.format(**PLAIN | parts), "TL508").safety == [safety]

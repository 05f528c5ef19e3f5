"""TL206 has no fix where a view of a weight, taken in the loop, is used for a gradient after it."""

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import torch
from torch.utils.data import DataLoader

model = torch.nn.Linear(4, 2)
table = torch.nn.Parameter(torch.ones(2, 4))
kept = []
model.eval()
for x in DataLoader(torch.load("rows.pt")):
    print(model(x).sum().item())
    {taken}
{used}
"""
VIEWS = {
    "subscript": "view = model.weight[0]",
    "attribute": "view = model.weight.T",
    "unpacked": "view, _ = model.weight",
    "iterated": "for view in model.weight: pass",
    "free-parameter": "view = table[:, 1:]",
}


@pytest.mark.parametrize("taken", VIEWS.values(), ids=VIEWS)
@pytest.mark.parametrize(
    ("used", "safety"),
    [
        ("(view ** 2).sum().backward()", None),
        ("torch.autograd.grad(view.sum(), [model.weight, table], allow_unused=True)", None),
        ("print(view)", "safe"),
    ],
)
def test_a_view_keeps_the_graph_that_is_needed(project, run, taken, used, safety):
    assert fixed(project, run, PROGRAM.format(taken=taken, used=used), "TL206").safety == [safety]


def test_views_in_a_list_keep_their_graphs(project, run):
    program = PROGRAM.format(taken="kept.append(model.weight.T)", used="torch.stack(kept).sum().backward()")
    assert fixed(project, run, program, "TL206").safety == [None]

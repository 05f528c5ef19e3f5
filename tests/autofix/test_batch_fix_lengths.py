"""Batch fixes need to see how long the arrays are, and who takes the batches."""

import pytest
from fix_outcomes import fixed

pytestmark = pytest.mark.slow

RULES = "TL301,TL302,TL303"
HEAD = """\
import itertools

import torch

x, y = torch.load("x.pt"), torch.load("y.pt")
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
size = 8
"""
STEP = """\
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(a), b).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("setup", "rows", "safety"),
    [
        ("y = y.float().unsqueeze(1)", "len(x)", "safe"),
        ("y = torch.diff(y, dim=0)", "len(x)", None),
        ("y = torch.diff(y, dim=0).float() * 2", "len(x)", None),
        ("x = x.unfold(0, 2, 1)", "len(y)", None),
        ("order = torch.randperm(96)[:70]\nx, y = x[order], y[order]", "len(x)", "safe"),
        ("order = torch.randperm(96)[:70]\nx, y = x[order], y[order]", "96", None),
        ("x, y = torch.randn(96, 2), torch.randn(96, 1)", "96", "safe"),
        ("rows = int(input())", "rows", "unsafe"),
    ],
)
def test_a_loop_that_goes_further_needs_known_lengths(project, run, setup, rows, safety):
    loop = f"for i in range({rows} // size):\n    a, b = x[i:i + size], y[i:i + size]\n"
    assert set(fixed(project, run, f"{HEAD}{setup}\n{loop}{STEP}", RULES).safety) == {safety}


@pytest.mark.parametrize(
    ("source", "safety"),
    [
        ("batches()", "safe"),
        ("list(batches())", "safe"),
        ("list(batches())[:-1]", None),
        ("(pair for _, pair in zip(range(9), batches()))", None),
        ("itertools.islice(batches(), len(x) // size)", None),
    ],
)
def test_a_generator_must_be_taken_whole(project, run, source, safety):
    loop = f"""\
def batches():
    for i in range(len(x) // size + 1):
        yield x[i * size:(i + 1) * size], y[i * size:(i + 1) * size]
for a, b in {source}:
"""
    assert set(fixed(project, run, HEAD + loop + STEP, RULES).safety) == {safety}


def test_a_named_count_keeps_its_meaning(project, run):
    loop = "count = len(x) // size\nfor i in range(1, count + 1):\n    a, b = x[i:i + size], y[i:i + size]\n"
    assert set(fixed(project, run, HEAD + loop + STEP, RULES).safety) == {None}


def test_loops_that_gather_the_same_rows_are_fixed_together(project, run):
    first = "seen, truth = [], []\nfor i in range(len(x) // size):\n    a, b = x[i:i + size], y[i:i + size]\n"
    second = "    seen.append(a)\nfor k in range(len(x) // size):\n    truth.append(y[k:k + size])\n"
    ending = "seen, truth = torch.cat(seen), torch.cat(truth)\n"
    assert set(fixed(project, run, HEAD + first + STEP + second + ending, RULES).safety) == {"unsafe"}

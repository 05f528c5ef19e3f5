"""Which tensors are weights, and which code changes them or needs their gradients."""

import pytest
from followed import follow, value

from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import PART_OF
from trainlint.facts.models.parameters import (
    is_weight,
    other_gradient_readers,
    tensor_changed_by,
    weight_gradient_readers,
)
from trainlint.facts.order.positions import events_between

SETUP = """
import torch
model = torch.nn.Linear(4, 1)
x = torch.ones(4)
"""


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("tensor = model.weight", True),
        ("tensor = list(model.parameters())[0]", True),
        ("tensor = torch.nn.Parameter(x)", True),
        ("tensor = model.weight * 2", False),
        ("tensor = model.weight if input() else x", False),
    ],
)
def test_a_weight_is_one_on_every_branch(code, expected):
    program = follow(SETUP + code)
    assert is_weight(program, value(program, "tensor")) is expected


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("x.add_(1)", True),
        ("torch.relu_(x)", True),
        ("x += 1", True),
        ("x[0] = 1", True),
        ("x.add(1)", False),
    ],
)
def test_changes_in_place(code, expected):
    program = follow(SETUP + code)
    changed = map(tensor_changed_by, events_between(program, None, None))
    assert (value(program, "x", 0) in changed) is expected


@pytest.mark.parametrize(
    ("code", "of_weights", "of_others"),
    [
        ("print(model.weight.grad.norm())", 1, 0),
        ("if model.weight.grad is not None:\n    print(model.weight.grad.norm())", 0, 0),
        ("model(x).register_hook(print)", 0, 1),
    ],
)
def test_gradient_readers_take_the_gradient_for_granted(code, of_weights, of_others):
    program = follow(SETUP + code)
    assert len(weight_gradient_readers(program)) == of_weights
    assert len(other_gradient_readers(program)) == of_others


def test_a_part_comes_from_its_owner_but_not_from_its_key():
    program = follow(SETUP + "part = model.weight[x]")
    sources = sources_of(program, [value(program, "part")], PART_OF)
    assert value(program, "model") in sources
    assert value(program, "x") not in sources

"""What `explain` says of a file whose code no trace shows in a training run."""

import json

import pytest

HEAD = """
import torch

class Head(torch.nn.Module):
    def class_scores(self, x):
        return torch.softmax(x, -1)

    def other_scores(self, x):
        return torch.sigmoid(x)
"""
TRAINING = """
import torch
import acme
from head import Head

model = torch.nn.Linear(4, 4)
head = {head}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in torch.load("rows.pt"):
    optimizer.zero_grad()
    (head.class_scores(model(x)) - head.other_scores(y)).sum().backward()
    optimizer.step()
"""


def causes(run, code="TL506"):
    output = run("explain", "head.py", "--select", code, "--output-format", "json").out
    return [check["message"] for check in json.loads(output)["undecided"]]


def test_a_file_without_a_caller_is_listed_once(project, run):
    project({"head.py": HEAD})
    (cause,) = causes(run)
    assert cause.startswith("No caller of `class_scores` was found, so")
    assert "Not every check was decided" in run("check", "--select", "TL506").err


def test_a_rule_without_a_subject_there_is_not_listed(project, run):
    project({"head.py": HEAD})
    assert causes(run, "TL511") == []


@pytest.mark.parametrize(("head", "is_lost"), [("acme.build(Head)", True), ("Head()", False)])
def test_an_object_of_unknown_class_is_named(project, run, head, is_lost):
    project({"head.py": HEAD, "train.py": TRAINING.format(head=head)})
    lost = "`train.py` leads to a method of that name, on an object whose class is not known."
    assert [cause.endswith(lost) for cause in causes(run)] == [True] * is_lost


def test_a_call_that_is_not_followed_is_named(project, run):
    head = "import torch\ndef scores(x):\n    return torch.softmax(x, -1)\n"
    training = TRAINING.format(head="acme.Tool()").replace("import Head", "import scores")
    project({"head.py": head, "train.py": training + "    acme.run(scores)\n"})
    (cause,) = causes(run)
    assert cause.startswith("`train.py` leads to `scores`, but that call was not followed in full")

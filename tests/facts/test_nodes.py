"""The way from an event to its LibCST node, and when positions are worked out."""

import libcst as cst
import libcst.matchers as m
from followed import call, follow

from trainlint.syntax import trees

CODE = """
import torch
from helpers import build

for epoch in range(3):
    torch.save(build(), "model.pt")
"""
HELPERS = "import torch\ndef build():\n    return torch.nn.Linear(1, 2)\n"


def test_an_event_has_its_node_in_the_tree_of_its_file():
    program = follow(CODE, helpers=HELPERS)
    saving, tree = program.node(call(program, "torch.save")), program.tree("train.py")
    assert m.findall(tree.module, m.Call(func=m.Attribute(attr=m.Name("save")))) == [saving]
    assert tree.node_at(call(program, "torch.save").place.span) is saving
    assert any(isinstance(parent, cst.For) for parent in tree.parents(saving))
    layer = program.node(call(program, "torch.nn.Linear"))
    assert program.tree("helpers.py").span(layer) == (3, 11, 3, 32)


def test_records_from_the_cache_lead_to_their_places(project, found, growing_batches):
    project({"a.py": growing_batches})
    assert found("--select", "TL001") == []
    trees.tree_of.cache_clear()
    assert found() == [("a.py", 9, "TL301")]


def test_a_file_in_which_nothing_is_shown_gets_no_positions(project, found, monkeypatch):
    project({"helpers.py": HELPERS + "for epoch in range(3):\n    torch.save(build(), 'model.pt')\n"})
    monkeypatch.delattr(trees, "Positions")
    assert found() == []

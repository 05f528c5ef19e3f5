"""What the fixes of TL201, TL203, TL204 and TL206 must know of a value or a model before they edit."""

import textwrap

import pytest
from fix_outcomes import fixed

SET_UP = """\
import importlib
import sys
import torch
from torch import nn
from torch.utils.data import DataLoader

loader = DataLoader(torch.load("rows.pt"))
model = nn.Linear(4, 1)
"""
METER = """
class Meter:
    def __init__(self):
        self.sum = 0
    def update(self, value):
        self.last = value
        self.sum += value
    def latest(self):
        return self.last
meters = {{"a": Meter(), "b": Meter()}}
for x in loader:
    meters["a"].update(model(x).sum())
    meters["b"].update(model(x).mean())
    loss = model(x).sum() + {}
    loss.backward()
"""
EVALUATION = """
{}
model.eval()
for x in loader:
    print(model({}).item())
"""
ENCODER = "model = nn.TransformerEncoderLayer(4, 2, batch_first=True)\n"
RECURRENCE = """
cell, encoder = nn.GRUCell(4, 4), nn.Linear(4, 4)
for epoch in range(9):
    h = {}
    optimizer = torch.optim.SGD(cell.parameters(), 0.1)
    for x in loader:
        {}
        h = cell(x, h)
        h.sum().backward(retain_graph=True)
{}
"""
PHASES = """
optimizer = torch.optim.SGD(model.parameters())
for phase in ("train", "val"):
    model.train(phase == "train")
    for x in loader:
        loss = model(x).sum()
        if phase == "train":
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
{}
        print(loss.item())
"""


def phases(more=""):
    return PHASES.format(textwrap.indent(more, " " * 8))


LEFT = {
    "distribution": """
        kept = []
        for x in loader:
            normal = torch.distributions.Normal(model(x), 1.0)
            normal.log_prob(x).sum().backward()
            kept.append(normal)
        """,
    "many-meters": METER.format("sum(each.last for each in meters.values())").replace(
        '"b": Meter()', ", ".join(f'"{key}": Meter()' for key in "bcdefghijk")
    ),
    "field-by-name": METER.format("getattr(meters['a'], sys.argv[1]) + getattr(meters['b'], sys.argv[1])"),
    "unpickled-model": EVALUATION.format("model = torch.load('model.pt')", "x"),
    "imported-model": EVALUATION.format("model = importlib.import_module(sys.argv[1]).Net()", "x"),
    "looked-up-model": EVALUATION.format("model = getattr(importlib.import_module(sys.argv[1]), 'A')()", "x"),
    "one-callee-is-unknown": EVALUATION.format(
        "prepare = globals()[sys.argv[1]] if sys.argv[1:] else lambda x: x", "prepare(x)"
    ),
    "mask": EVALUATION.format(ENCODER, "x, src_mask=torch.randn(3, 3)"),
    "mask-by-position": EVALUATION.format(ENCODER, "x, torch.randn(3, 3)"),
    "patched-attention": EVALUATION.format(ENCODER + "model.self_attn.forward = lambda *a, **k: a[:2]", "x"),
    "learnt-start": RECURRENCE.format("nn.Parameter(torch.zeros(2, 4))", "pass", ""),
    "encoded-start": RECURRENCE.format("encoder(torch.ones(2, 4)).tanh()", "pass", ""),
    "encoded-in-the-first-step": RECURRENCE.format("None", "h = encoder(x) if h is None else h", ""),
    "tracked-input": RECURRENCE.format("None", "x.requires_grad_()", "print(x.grad)"),
    "gradients-on-another-branch": phases("if phase == 'probe':\n    loss.backward()"),
    "graph-read-in-both-phases": phases("print(loss.grad_fn.name())"),
    "test-that-is-no-boolean": phases().replace('if phase == "train"', 'if phase == "train" and 1'),
}
FIXED = {
    "reduction-set-later": (
        """
        criterion, total = nn.MSELoss(), 0
        criterion.reduction = "none"
        for x, y in loader:
            loss = criterion(model(x), y)
            loss.mean().backward()
            total += loss
        """,
        "total += loss.detach()",
    ),
    "chunks": (
        """
        kept = []
        for x in loader:
            parts = model(x).chunk(2, dim=1)
            parts[0].sum().backward()
            kept.append(parts)
        """,
        "tuple(each.detach() for each in parts)",
    ),
    "meters-that-no-loss-reads": (METER.format("1"), "update(model(x).sum().detach())"),
    "plain-transformer": (EVALUATION.format(ENCODER, "x"), "with torch.no_grad():"),
    "loaded-weights": (EVALUATION.format("model.load_state_dict(torch.load('w.pt'))", "x"), "no_grad():"),
    "constant-start": (
        RECURRENCE.format("torch.zeros(2, 4)", "pass", "print(cell.bias_hh.grad)"),
        "h = h.detach()",
    ),
    "phases": (phases(), '    with torch.set_grad_enabled(phase == "train"):\n        for x in loader:'),
}
READS_OF_METERS = (
    "sum(each.last for each in meters.values())",
    "sum(each.latest() for each in meters.values())",
    "torch.stack([meters['a'].last, meters['b'].last]).sum()",
    "meters[sys.argv[1]].last",
)
RULES = "TL201,TL203,TL204,TL206"


@pytest.mark.parametrize("body", LEFT.values(), ids=LEFT)
def test_the_finding_has_no_fix(project, run, body):
    outcome = fixed(project, run, SET_UP + textwrap.dedent(body), RULES)
    assert outcome.after == outcome.before
    assert set(outcome.safety) == {None}


@pytest.mark.parametrize(("body", "new"), FIXED.values(), ids=FIXED)
def test_the_finding_is_fixed(project, run, body, new):
    outcome = fixed(project, run, SET_UP + textwrap.dedent(body), RULES)
    assert new in outcome.after
    assert outcome.left == []


@pytest.mark.parametrize("read", READS_OF_METERS)
def test_a_meter_that_a_loss_reads_detaches_only_its_sum(project, run, read):
    outcome = fixed(project, run, SET_UP + METER.format(read), RULES)
    guarded = "self.sum += value.detach() if torch.is_tensor(value) else value"
    assert outcome.after == outcome.before.replace("self.sum += value", guarded)


@pytest.mark.parametrize("read", ["meters['a'].latest()", "earlier"])
def test_a_loss_may_take_a_term_both_directly_and_from_a_meter(project, run, read):
    program = METER.format(f"term + {read}").replace(
        'meters["a"].update(model(x).sum())',
        'term = model(x).sum(); meters["a"].update(term); earlier = meters["a"].last',
    )
    assert 'meters["a"].update(term);' in fixed(project, run, SET_UP + program, RULES).after

"""Fixes that would clash with something that happens earlier or later in the same pass."""

import pytest
from fix_outcomes import fixed

SET_UP = """\
import torch
from torch import nn

x = torch.randn(32, 4)
encoder = nn.Linear(4, 8)
head = nn.Sequential(nn.ReLU({inplace}), nn.Linear(8, 1))
optimizer = torch.optim.SGD(head.parameters(), lr=0.01)
"""
DROPPED = """\
for epoch in range(30):
    optimizer.zero_grad()
    hidden = torch.add(encoder(x), 1)
    hidden.sigmoid()
    head(hidden).sum().backward()
    optimizer.step()
"""
STOPPING = """\
best, stale = float("inf"), 0
for epoch in range(30):
    optimizer.zero_grad()
    head(encoder(x)).sum().backward()
    optimizer.step()
    loss = head(encoder(x)).sum().item()
    if loss < best:
        best = loss
        stale = 0
    else:
        stale += 1
        if stale >= 2:
            torch.save({{"weights": head.state_dict(), "note": {note}}}, "best.pt")
            break
    previous = loss
"""
GENERATED = """\
def passes():
    for index in range(30):
        head(encoder(x)).sum().backward()
        yield index

for index in passes():
    head[1].weight.abs().sum().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(("inplace", "safety"), [("", "unsafe"), ("inplace=True", None)])
def test_a_kept_result_must_not_be_changed_in_place(project, run, inplace, safety):
    assert fixed(project, run, SET_UP.format(inplace=inplace) + DROPPED, "TL507").safety == [safety]


@pytest.mark.parametrize(("note", "safety"), [("'run'", "unsafe"), ("previous", None)])
def test_a_moved_save_must_not_read_a_name_that_is_set_later(project, run, note, safety):
    program = SET_UP.format(inplace="") + STOPPING.format(note=note)
    assert fixed(project, run, program, "TL515").safety == [safety]


def test_the_gradients_that_a_generator_adds_are_not_wiped(project, run):
    outcome = fixed(project, run, SET_UP.format(inplace="") + GENERATED, "TL501")
    assert outcome.after == outcome.before + "    optimizer.zero_grad()\n"


@pytest.mark.parametrize(
    ("change", "safety"), [("pass", "unsafe"), ("first.copy_(x)", None), ("first[0] = 1", None)]
)
def test_a_kept_copy_must_not_part_from_a_view_that_is_written_to(project, run, change, safety):
    loop = f"for epoch in range(9):\n    rows.clamp(-3, 3)\n    {change}\n    print(rows.sum())\n"
    program = SET_UP.format(inplace="") + "rows = torch.zeros(48, 4)\nfirst = rows[:32]\n" + loop
    assert fixed(project, run, program, "TL507").safety == [safety]


@pytest.mark.parametrize(("symbol", "safety"), [("=", "safe"), ("+=", None)])
def test_a_score_that_adds_up_on_a_class_s_default_is_not_fresh(project, run, symbol, safety):
    program = f"""
        import torch

        class Meter:
            total = 0.0

            def update(self, value):
                self.total {symbol} value
                return self.total

        model, meter, best = torch.nn.Linear(4, 1), Meter(), float("inf")
        optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
        for epoch in range(30):
            optimizer.zero_grad()
            torch.nn.functional.mse_loss(model(x), y).backward()
            optimizer.step()
            score = meter.update(torch.nn.functional.mse_loss(model(x), y).item())
            if score < best:
                best = score
                kept = model.state_dict()
        model.load_state_dict(kept)
    """
    assert fixed(project, run, program, "TL515").safety == [safety]


@pytest.mark.parametrize(
    ("change", "safety"), [("print(settings)", "unsafe"), ("settings['lr'] *= 0.5", None)]
)
def test_settings_that_are_spread_into_an_optimizer_may_change(project, run, change, safety):
    program = f"""
        import torch

        model, settings = torch.nn.Linear(4, 1), {{"lr": 0.1}}
        for epoch in range(30):
            optimizer = torch.optim.Adam(model.parameters(), **settings)
            optimizer.zero_grad()
            model(x).sum().backward()
            optimizer.step()
            {change}
    """
    assert fixed(project, run, program, "TL101").safety == [safety]


@pytest.mark.parametrize(("flush", "safety"), [("", {"safe"}), ("    optimizer.step()\n", {None})])
def test_a_step_for_the_last_batches_must_not_stay_uncleared(project, run, flush, safety):
    loop = "for epoch in range(9):\n    for i, x in enumerate(batches):\n        head(x).sum().backward()\n"
    loop += "        if i % 4 == 3:\n            optimizer.step()\n"
    assert set(fixed(project, run, SET_UP.format(inplace="") + loop + flush, "TL501").safety) == safety


@pytest.mark.parametrize(("scope", "safety"), [("if clipping", "unsafe"), ("with torch.no_grad()", None)])
def test_a_result_without_a_graph_cannot_replace_one_that_is_trained_on(project, run, scope, safety):
    code = f"error = torch.square(head(encoder(x)))\n{scope}:\n    error.clamp(max=10)\n"
    code += "error.mean().backward()\n"
    assert fixed(project, run, SET_UP.format(inplace="") + code, "TL507").safety == [safety]


def test_gradients_that_several_steps_use_are_not_cleared_between_them(project, run):
    loop = (
        "for x in batches:\n    head(x).sum().backward()\n    for _ in range(2):\n        optimizer.step()\n"
    )
    outcome = fixed(project, run, SET_UP.format(inplace="") + loop, "TL501")
    assert (outcome.safety, outcome.after) == ([None], outcome.before)

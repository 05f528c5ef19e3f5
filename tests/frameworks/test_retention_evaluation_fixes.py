"""The fix of TL206 keeps the numbers, and is not offered where `no_grad` would change them."""

import pytest
from harness import fix, lint, run

PROGRAM = """
    import torch
    from torch import nn

    torch.manual_seed(0)
    model = {model}
    {set_up}
    model.eval()
    total = 0.0
    for x in torch.randn(6, 1, 3, 4):
        out = model({given})
        total += out.abs().sum().item()
    {after}
"""
PLAIN = {"model": "nn.Linear(4, 1)", "set_up": "", "given": "x", "after": ""}
TWISTS = {
    "hook": {"set_up": "model.register_forward_hook(lambda m, i, o: o.retain_grad())"},
    "else": {"after": "else: model(torch.ones(4)).backward()"},
    "later-reader": {"after": "print(out.grad_fn.name())"},
    "padding-mask": {
        "model": "nn.TransformerEncoder(nn.TransformerEncoderLayer(4, 2, 8, batch_first=True), 1)",
        "given": "x, src_key_padding_mask=torch.tensor([[False, False, True]])",
    },
    "additive-mask": {
        "model": "nn.TransformerEncoderLayer(4, 2, 8, batch_first=True)",
        "given": "x, src_mask=torch.ones(3, 3)",
    },
}
VALUES = {"total": "total", "attached": "out.requires_grad"}


def test_the_numbers_stay_and_nothing_is_recorded():
    faulty = PROGRAM.format(**PLAIN)
    before, after = (run("torch", each, values=VALUES) for each in (faulty, fix(faulty, select="TL206")))
    assert (after["total"], before["attached"], after["attached"]) == (before["total"], True, False)


@pytest.mark.parametrize("name", TWISTS)
def test_a_loop_that_acts_differently_without_gradients_has_no_fix(name):
    program = PROGRAM.format(**{**PLAIN, **TWISTS[name]})
    assert [each["fix"] for each in lint(program, select="TL206")] == [None]
    recorded = run("torch", program, values=VALUES)
    switch = "import torch; torch.set_grad_enabled(False)"
    unrecorded = run("torch", program, before=switch, values=VALUES, may_fail=True)
    assert unrecorded.error or unrecorded["total"] != pytest.approx(recorded["total"], rel=0.01)


PHASES = """
    import torch

    torch.manual_seed(0)
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    loader = torch.utils.data.DataLoader(torch.randn(8, 4))
    total = 0.0
    for phase in ("train", "val"):
        model.train(phase == "train")
        for x in loader:
            out = model(x).square().sum()
            if phase == "train":
                optimizer.zero_grad()
                out.backward()
                optimizer.step()
            total += out.item()
"""


def test_a_loop_for_both_phases_still_trains():
    before, after = (run("torch", each, values=VALUES) for each in (PHASES, fix(PHASES, select="TL206")))
    assert (after["total"], before["attached"], after["attached"]) == (before["total"], True, False)


CACHED = """
    import functools
    import torch

    class Shift(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.offsets = torch.nn.Parameter(torch.zeros(2))

        @functools.cached_property
        def offset(self):
            return self.offsets[:1] + 1

        def forward(self, x):
            return x + self.offset

    model = torch.nn.Sequential(Shift())
    model.eval()
    for x in torch.utils.data.DataLoader(torch.ones(2, 1)):
        print(model(x).item())
    model.train()
    model(torch.ones(1)).backward()
"""


def test_a_cached_value_still_trains():
    assert [each["fix"] for each in lint(CACHED, select="TL206")] == [None]
    assert run("torch", CACHED, values={"gradient": "model[0].offsets.grad[0].item()"})["gradient"] == 1

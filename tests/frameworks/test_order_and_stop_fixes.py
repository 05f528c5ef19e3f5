"""The fixes of TL310, TL501 and TL514 leave alone a program that needs an order, a gradient or a stop."""

import pytest
from harness import lint, run

START = """\
import torch
from torch.utils.data import DataLoader, DistributedSampler

torch.manual_seed(0)
data, model = torch.randn(8, 4), torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
"""
PROGRAMS = {
    "TL310": """
loader, runs = DataLoader(data, 2, sampler=DistributedSampler(data, 1, 0)), []
for epoch in range(3):
    seen = []
    for x in loader:
        optimizer.zero_grad()
        model(x).sum().backward()
        optimizer.step()
        seen.append(x)
    runs.append(torch.cat(seen))
assert torch.equal(runs[0], runs[1])
""",
    "TL501": """
for i, x in enumerate(data):
    if i < 4:
        model(x).sum().backward()
    torch.nn.utils.clip_grad_value_(model.parameters(), 1)
    optimizer.step()
""",
    "TL514": """
best, stale = float("inf"), 0
for epoch in range(30):
    loss = model(data).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    error = loss.item() + 9 * (epoch % 3 == 2)
    if error < best:
        best = error
    else:
        stale += 1
    if stale >= 3:
        stopped = epoch
        break
print(stopped)
""",
}
# The line before which the usual fix would go, and that fix.
EDITS = {
    "TL310": ("for x in loader:", "loader.sampler.set_epoch(epoch)\n    "),
    "TL501": ("if i < 4:", "optimizer.zero_grad()\n    "),
    "TL514": ("best = error", "stale = 0\n        "),
}


@pytest.mark.parametrize("code", PROGRAMS)
def test_a_fix_that_would_crash_is_withheld(code):
    program, (line, edit) = START + PROGRAMS[code], EDITS[code]
    run("torch", program)
    assert [each["fix"] for each in lint(program, select=code)] == [None]
    assert run("torch", program.replace(line, edit + line), may_fail=True).error

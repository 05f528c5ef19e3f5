"""After the fixes of TL201 and TL203, PyTorch computes the same numbers and keeps no graph."""

import pytest
from harness import codes, fix, lint, run

RULES = "TL201,TL203"
PROGRAM = """
    import torch

    class Meter:
        def __init__(self):
            self.sum = 0

        def update(self, value, count):
            self.sum += value * count

    def descend(loss, log):
        log.append(loss)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

    torch.manual_seed(0)
    cell, head = torch.nn.LSTMCell(3, 4), torch.nn.Linear(4, 1)
    weights = [*cell.parameters(), *head.parameters()]
    optimizer = torch.optim.Adam(weights, lr=0.05)
    total, kept, meter = 0, [], Meter()
    for x, y in zip(torch.randn(12, 5, 3), torch.randn(12, 5, 1)):
        state = cell(x)
        out = head(state[0])
        loss = torch.nn.functional.mse_loss(out, y)
        {step}
        {store}
    result = {read}
"""
STEP = "optimizer.zero_grad(); loss.backward(); optimizer.step()"

# What is stored, and how it is read.
CASES = {
    "sum": ("total += loss", "float(total)"),
    "sum-read-as-a-tensor": ("total += loss * len(x)", "total.sqrt().item()"),
    "average": ("total = 0.9 * total + 0.1 * loss", "float(total)"),
    "meter-of-tensors-and-numbers": ("meter.update(loss, 5); meter.update(0.25, 1)", "float(meter.sum)"),
    "list": ("kept.append(loss)", "float(min(kept))"),
    "list-read-as-tensors": ("kept.append(loss)", "torch.stack(kept).std().item()"),
    "outputs": ("kept.append(out)", "torch.cat(kept).mean().item()"),
    "records": (
        "row = dict(rows=5, loss=loss); kept.append(row)",
        "kept[3]['loss'].item() * kept[3]['rows']",
    ),
    "absent-weights": (
        "o, w = torch.nn.MultiheadAttention(1, 1)(out, out, out, None, False); kept.append((o, w))",
        "kept[-1][0].sum().item()",
    ),
    "state": ("kept.append(state)", "kept[-1][1].sum().item()"),
}

PROBE = """
    def holds_graph(value):
        if isinstance(value, (list, tuple, dict)):
            return any(map(holds_graph, value.values() if isinstance(value, dict) else value))
        return getattr(value, "grad_fn", None) is not None
"""


def compare(faulty):
    mended = fix(faulty, select=RULES)
    assert codes(mended, select=RULES) == []
    values = {"weights": "weights", "result": "result", "attached": "holds_graph([total, kept, meter.sum])"}
    before, after = (run("torch", each, after=PROBE, values=values) for each in (faulty, mended))
    assert (before["attached"], after["attached"]) == (True, False)
    assert after["weights"] == before["weights"]
    assert after["result"] == pytest.approx(before["result"], rel=1e-6)  # Python adds in double precision


@pytest.mark.parametrize("name", CASES)
def test_the_numbers_stay_and_the_graph_goes(name):
    store, read = CASES[name]
    compare(PROGRAM.format(step=STEP, store=store, read=read))


def test_a_helper_that_stores_first_can_still_back_propagate():
    compare(PROGRAM.format(step="pass", store="descend(loss, kept)", read="float(kept[-1])"))


# Programs that a plain `.item()` or `.detach()` would break.
TWISTS = {
    "overflow": ("total += loss * 1e4", "float(1 / 2 ** total)"),
    "term-that-starts-as-zero": (
        "kl = (out.mean() if kept else 0) * 2; kept += [0]; total += kl",
        "float(total)",
    ),
    "history-of-a-total": ("total += loss; kept.append(total / 2)", "float(kept[3])"),
    "changed-after-it-is-stored": ("kept.append(loss); loss /= 4", "float(kept[3])"),
}


@pytest.mark.parametrize("name", TWISTS)
def test_a_twist_keeps_its_numbers(name):
    store, read = TWISTS[name]
    compare(PROGRAM.format(step=STEP, store=store, read=read))


def test_outputs_that_are_kept_for_their_gradients_still_have_them():
    program = PROGRAM.format(
        step=f"out.retain_grad(); {STEP}", store="kept.append(out)", read="kept[0].grad.norm().item()"
    )
    assert [each["fix"] for each in lint(program, select=RULES)] == [None]
    assert run("torch", program, values=["result"])["result"] > 0
    detached = program.replace("append(out)", "append(out.detach())")
    assert run("torch", detached, may_fail=True).error

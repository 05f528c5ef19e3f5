"""TL201, TL203, TL204 and TL206: autograd graphs that PyTorch keeps or need not record."""

import pytest
from harness import codes, fix, run, run_documented
from preludes import AT_EACH_STEP, BATCHES, STEPS
from rule_examples import documented

# Hangs a marker on the autograd graph of each forward pass. A marker lives as long as its graph does.
MARKERS = """
    import gc, weakref

    class Marker:
        pass

    markers = []

    def mark(module, inputs, output):
        output.grad_fn.metadata["marker"] = marker = Marker()
        markers.append(weakref.ref(marker))

    torch.nn.modules.module.register_module_forward_hook(mark)
"""


@pytest.mark.parametrize(("code", "kept"), [("TL201", "sum(losses)"), ("TL203", "total")])
def test_the_autograd_graph_of_every_step_stays_alive(code, kept):
    values = {"alive": "[marker() is not None for marker in markers]", "kept": kept}
    faulty, mended = run_documented(
        "torch", code, before=BATCHES + MARKERS, after="del loss; gc.collect()", values=values
    )
    assert faulty["alive"] == [True] * STEPS
    assert mended["alive"] == [False] * STEPS
    assert faulty["kept"] == pytest.approx(mended["kept"])


RUNNING_MEAN = """
import torch

class Centred(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 1)
        self.register_buffer("centre", torch.zeros(1))

    def forward(self, inputs):
        outputs = self.layer(inputs)
        self.centre.lerp_(outputs.mean(0), 0.1)
        return outputs

model = Centred()
optimizer = torch.optim.Adam(model.parameters())
for inputs, targets in batches:
    loss = torch.nn.functional.mse_loss(model(inputs), targets)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
"""
HISTORY = (
    documented("TL201")[0]
    .replace("    losses.append(loss)", "")
    .replace("loss.backward()", "losses.append(loss)\n    losses[-1].backward()")
)


@pytest.mark.parametrize(
    ("code", "faulty", "mended"),
    [
        ("TL203", RUNNING_MEAN, RUNNING_MEAN.replace("outputs.mean", "outputs.detach().mean")),
        (
            "TL201",
            HISTORY,
            HISTORY.replace("append(loss)", "append(loss.item())").replace("losses[-1]", "loss"),
        ),
    ],
    ids=["buffer", "history"],
)
def test_a_buffer_or_a_history_keeps_every_graph(code, faulty, mended):
    assert [codes(each, select=code) for each in (faulty, mended)] == [[code], []]
    values = {"alive": "sum(marker() is not None for marker in markers)"}
    alive = [
        run("torch", each, before=BATCHES + MARKERS, after="del loss; gc.collect()", values=values)["alive"]
        for each in (faulty, mended)
    ]
    assert alive == [STEPS, 0]


def test_attached_state_fails_on_the_second_step():
    faulty, mended = documented("TL204")
    failed = run("torch", faulty, before=BATCHES + AT_EACH_STEP, values=["len(weights)"], may_fail=True)
    assert failed.error.type == "RuntimeError"
    assert failed["len(weights)"] == 1
    fixed, wanted = (
        run("torch", each, before=BATCHES + AT_EACH_STEP, values=["weights"])["weights"]
        for each in (fix(faulty, unsafe=True), mended)
    )
    assert fixed == wanted


@pytest.mark.parametrize(
    ("layer", "step"),
    [
        ("LSTM", "outputs, state = model(inputs, state)"),
        ("GRUCell", "state = model(inputs, state)\n    outputs = state * 1"),
        ("LSTMCell", "state = model(inputs, state)\n    outputs = state[0]"),
    ],
)
def test_the_fix_detaches_each_form_of_state(layer, step):
    faulty = (
        documented("TL204")[0].replace("GRU", layer).replace("outputs, state = model(inputs, state)", step)
    )
    values = {"trained": "[each is not None for each in gradients]"}
    fixed = run("torch", fix(faulty, unsafe=True), before=BATCHES + AT_EACH_STEP, values=values)
    assert fixed["trained"] == [True] * STEPS


def test_evaluation_records_a_graph_unless_told_not_to():
    faulty, mended = documented("TL206")
    values = {"has_graph": "outputs.grad_fn is not None", "total": "total"}
    recorded, plain, fixed = (
        run("torch", each, before=BATCHES, values=values).values for each in (faulty, mended, fix(faulty))
    )
    assert recorded["has_graph"]
    assert plain == fixed == {"has_graph": False, "total": recorded["total"]}

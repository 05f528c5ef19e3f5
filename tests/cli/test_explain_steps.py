"""What `explain` says where a rule of the training step sees its fault's makings and cannot decide."""

import pytest

SETUP = """\
import torch
import acme

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
"""
LOOP = """\
for batch in torch.load("batches.pt"):
    model(batch).mean().backward()
    {before}
    optimizer.step()
    {after}
"""
STORED = "acme.state.schedule = schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)\n"
PROBED = """\
net = acme.build()
adam = torch.optim.Adam(net.parameters())
net.eval()
with torch.no_grad():
    print(net(torch.ones(4)))
{}
for batch in torch.load("batches.pt"):
    adam.zero_grad()
    net(batch).mean().backward()
    adam.step()
"""
CLEAR = "optimizer.zero_grad()"
CASES = {
    "TL501": (
        LOOP.format(before="", after="model.weight.grad = acme.saved"),
        LOOP.format(before="", after="model.weight.grad = model.bias.grad = None"),
    ),
    "TL502": (
        LOOP.format(before="acme.build().zero_grad()", after=CLEAR),
        LOOP.format(before="", after="acme.build().zero_grad()"),
    ),
    "TL503": (
        STORED + LOOP.format(before="", after=CLEAR),
        STORED + LOOP.format(before="", after=CLEAR) + "    schedule.step()\n",
    ),
    "TL504": (PROBED.format(""), PROBED.format("net.train()")),
}


@pytest.mark.parametrize("code", CASES)
def test_only_the_doubtful_program_is_suspected(project, run, code):
    doubtful, right = CASES[code]
    project({"doubtful.py": SETUP + doubtful, "right.py": SETUP + right})
    undecided = run("explain", "--select", code, "--output-format", "json").json["undecided"]
    assert {each["filename"] for each in undecided if each["check"]["message"]} == {"doubtful.py"}

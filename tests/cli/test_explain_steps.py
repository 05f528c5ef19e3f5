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
WARM_UP = "decay = torch.optim.lr_scheduler.StepLR(optimizer, 1)\nramp = acme.wrap(decay)\n"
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
BUILT = "made = acme.build(optimizer)\n"
STEP = """\
def learn(net, batch):
    adam = optimizer
    {}
    net(batch).mean().backward()
    adam.step()
"""
UNKNOWN = """\
tool = acme.load()
for batch in torch.load("batches.pt"):
    tool.zero_grad()
    model(batch).mean().backward()
    {}
"""
VALIDATED = """\
net = torch.nn.Sequential(model, torch.nn.Dropout())
adam = torch.optim.Adam(net.parameters())
for batch in torch.load("batches.pt"):
    adam.zero_grad()
    net(batch).mean().backward()
    adam.step()
    net.eval()
    with torch.no_grad():
        print(net(batch))
    {}
"""
SCALED = """\
scaler = torch.amp.GradScaler(enabled=acme.options.kind == "fp16")
for batch in torch.load("batches.pt"):
    scaler.scale(model(batch).mean()).backward()
    if {}:
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
    scaler.step(optimizer)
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
    "TL501 hook": (
        "optimizer.register_step_post_hook(lambda *_: acme.tidy())\n" + LOOP.format(before="", after=""),
        "optimizer.register_step_post_hook(lambda *_: acme.tidy())\n" + LOOP.format(before="", after=CLEAR),
    ),
    "TL501 caller": (STEP.format(""), STEP.format("adam.zero_grad()")),
    "TL502 refill": (
        LOOP.format(before=CLEAR + "; extra = acme.penalty(batch)", after=""),
        LOOP.format(before="extra = acme.penalty(batch)", after=CLEAR),
    ),
    "TL503 built": (
        BUILT + LOOP.format(before="", after=CLEAR),
        BUILT + LOOP.format(before="", after=CLEAR + "; made.step()"),
    ),
    "TL503 warm-up": (
        WARM_UP + LOOP.format(before="", after=CLEAR + "; ramp.finished() and decay.step()"),
        WARM_UP + LOOP.format(before="ramp.step()", after=CLEAR + "; ramp.finished() and decay.step()"),
    ),
    "TL503 optimizer": (UNKNOWN.format(""), UNKNOWN.format("tool.step()")),
    "TL504 restored": (VALIDATED.format("acme.parts().pop().train()"), VALIDATED.format("net.train()")),
    "TL532": (
        SCALED.format("acme.options.kind in acme.clipped"),
        SCALED.format("acme.options.kind != 'fp16'"),
    ),
}


@pytest.mark.parametrize("code", CASES)
def test_only_the_doubtful_program_is_suspected(project, run, code):
    doubtful, right = CASES[code]
    project({"doubtful.py": SETUP + doubtful, "right.py": SETUP + right})
    undecided = run("explain", "--select", code.split()[0], "--output-format", "json").json["undecided"]
    assert {each["filename"] for each in undecided if each["check"]["message"]} == {"doubtful.py"}

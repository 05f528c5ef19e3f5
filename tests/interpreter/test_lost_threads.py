"""Ways by which an optimizer, a scheduler or a step reaches the loop."""

import pytest

LOOP = """
import copy, sys, torch, acme
import tools
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
{setup}
for x in torch.load("rows.pt"):
    {before}
    model(x).sum().backward()
    {after}
"""
TOOLS = """
import lightning

class Stepper(lightning.LightningModule):
    def take_step(self, optimizer):
        self.apply_update(optimizer)

    def apply_update(self, optimizer):
        optimizer.step()

    def advance(self, optimizer):
        optimizer.step()

    def clear_own(self):
        self.optimizer.zero_grad()

class Spare: ...
"""
OTHER = "class Other:\n    def take_step(self, optimizer):\n        optimizer.zero_grad()\n"
LOOKED_UP = "getattr(tools, sys.argv[1])()"


def files(setup, after="optimizer.step()", before=""):
    return {"train.py": LOOP.format(setup=setup, before=before, after=after), "tools.py": TOOLS}


@pytest.mark.parametrize(
    ("made", "call", "others", "is_followed"),
    [
        ("copy.deepcopy(tools.Stepper())", "advance", {}, True),
        ("tools.Stepper.load_from_checkpoint('a.ckpt')", "take_step", {"other.py": OTHER}, True),
        (LOOKED_UP, "take_step", {}, True),
        (LOOKED_UP, "take_step", {"other.py": OTHER}, False),
        (LOOKED_UP, "advance", {}, False),
        ("acme.Stepper()", "take_step", {}, False),
        ("getattr(acme, sys.argv[1])()", "take_step", {}, False),
    ],
)
def test_a_method_of_an_unseen_object(codes_in, made, call, others, is_followed):
    project = files(f"helper = {made}", f"helper.{call}(optimizer)") | others
    assert codes_in(project, "TL501") == ["TL501"] * is_followed


def test_an_unseen_object_may_hold_the_optimizer(codes_in):
    setup = "helper = getattr(tools, sys.argv[1])(optimizer)"
    assert codes_in(files(setup, before="helper.clear_own()"), "TL501", "TL503") == []


@pytest.mark.parametrize(("after", "codes"), [("", ["TL503"]), ("first.step(); last.step()", [])])
def test_a_map_over_known_items(codes_in, after, codes):
    setup = "first, last = map(lambda n: torch.optim.lr_scheduler.StepLR(optimizer, n), [1, 2])"
    assert codes_in(files(setup, f"optimizer.step(); {after}"), "TL503") == codes


@pytest.mark.parametrize(
    ("given", "codes"), [("(model, 1)", []), ("tools.Spare()", ["TL501"]), ("acme.parts()", [])]
)
def test_a_test_for_a_tuple(codes_in, given, codes):
    before = f"if isinstance({given}, (list, tuple)): optimizer.zero_grad()"
    assert codes_in(files("", before=before), "TL501") == codes


@pytest.mark.parametrize(
    ("setup", "after", "codes"),
    [
        ("rates = acme.WarmupCosineLR(optimizer, 10)", "", ["TL503"]),
        ("rates = acme.WarmupCosineLR(optimizer, 10)", "rates.step()", []),
        ("rates = acme.WarmupCosineLR(optimizer, 10)", "rates.dampen()", []),
        ("rates = acme.NoiseScheduler(10)", "", []),
        (
            "rest = torch.optim.lr_scheduler.StepLR(optimizer, 1)\n"
            "rates = acme.WarmupScheduler(optimizer, after_scheduler=rest)",
            "rates.step()",
            [],
        ),
    ],
)
def test_a_scheduler_of_an_unknown_library(codes_in, setup, after, codes):
    assert codes_in(files(setup, f"optimizer.step(); {after}"), "TL503") == codes


@pytest.mark.parametrize("hook", ["optimizer_step", "on_before_zero_grad"])
def test_a_hook_of_the_optimizer_runs_at_each_step(codes_in, hook):
    module = f"""
        import lightning, torch

        class Net(lightning.LightningModule):
            def training_step(self, batch, index):
                return (self(batch) * torch.randn(4)).sum()

            def {hook}(self, *given):
                super().{hook}(*given)
                torch.manual_seed(0)
        """
    assert codes_in({"net.py": module}, "TL511") == ["TL511"]


NETS = """
import torch, transformers

class Plain(torch.nn.Module):
    def forward(self, x):
        return self.head(x).softmax(-1)

class Trained(transformers.PreTrainedModel):
    def forward(self, x):
        return self.head(x).softmax(-1)
"""
CLASSIFYING = """
import acme, nets, torch
model = {}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in torch.load("rows.pt"):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("model", "codes"),
    [
        ("nets.Trained.from_pretrained('a').cuda()", ["TL506"]),
        ("acme.AcmeDistributedDataParallel(nets.Plain())", ["TL506"]),
        ("acme.WithHead(nets.Plain())", []),
    ],
)
def test_the_forward_pass_is_reached(codes_in, model, codes):
    assert codes_in({"train.py": CLASSIFYING.format(model), "nets.py": NETS}, "TL506") == codes


@pytest.mark.parametrize(
    ("added", "codes"), [("parts.append(acme.loader)", ["TL501"]), ("parts.insert(0, acme.Lazy())", [])]
)
def test_the_first_items_of_a_list_that_may_grow(codes_in, added, codes):
    setup = (
        f"parts = [tools.Spare()]\nif acme.flag: {added}\n"
        "def first(one, *others): return one\npart = first(*parts)"
    )
    before = "if isinstance(part, tuple): optimizer.zero_grad()"
    assert codes_in(files(setup, before=before), "TL501") == codes

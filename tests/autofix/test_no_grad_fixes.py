"""Which evaluation loops the fix of TL206 puts under `no_grad`, and which may need their gradients."""

import textwrap

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import copy
import matplotlib.pyplot as plt
import robust
import torch
import wandb
from torch import nn
from torch.utils.data import DataLoader

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
loader = DataLoader(torch.load("held_out.pt"))

def attack(x):
    x = x.clone().requires_grad_()
    return x + torch.autograd.grad(x.square().sum(), x)[0]

{before}
model.eval()
for x in {source}:
    out = model(x)
    print(out.item())
{body}
{after}
"""
LAYER = """
class Layer(nn.Module):
    def forward(self, x):
        {}
        return x

model = nn.Sequential(nn.Linear(4, 1), Layer())
"""
ROWS = """
class Rows(torch.utils.data.Dataset):
    def __getitem__(self, index):
        return {}

def train():
    model(torch.ones(4)).backward()

loader = DataLoader(Rows())
"""

HARMLESS = {
    "loggers": {"body": "wandb.log({'out': out}); print(out.numel())"},
    "a-short-loop-that-plots": {"body": "plt.plot(out.detach())"},
    "a-library-gets-numbers-afterwards": {"body": "last = out.item()", "after": "robust.publish(last)"},
    "a-hook-that-only-looks": {"before": "model[0].register_forward_hook(lambda m, i, o: print(o.shape))"},
    "a-plain-layer": {"before": LAYER.format("x = x * 2")},
    "a-list-of-layers": {
        "before": LAYER.format("pass") + "layers = nn.ModuleList([copy.deepcopy(Layer()) for _ in range(9)])",
        "body": "for layer in layers:\n    x = layer(x)",
    },
    "a-flag-named-like-a-function": {"before": ROWS.format("index if self.train else -index")},
    "a-branch-that-is-off": {"before": "LOUD = False", "body": "if LOUD:\n    print(x)"},
}
NEEDING_GRADIENTS = {
    "attack-object": {"before": "pgd = robust.PGD(nn.Linear(4, 1))", "body": "pgd(x)"},
    "method-of-an-attack": {"before": "pgd = robust.PGD()", "body": "pgd.perturb(x)"},
    "one-of-several-attacks": {"body": "for each in robust.attacks():\n    each.perturb(x)"},
    "unknown-function": {"body": "robust.polish(x)"},
    "looked-up-function": {"body": "globals()[input()](x)"},
    "in-the-header": {"source": "DataLoader([attack(each) for each in loader])"},
    "generator-expression": {"before": "rows = (attack(each) for each in loader)", "source": "rows"},
    "mapped-function": {"before": "rows = map(robust.polish, loader)", "source": "rows"},
    "collate-function": {"before": "loader = DataLoader(loader, collate_fn=lambda rows: attack(rows[0]))"},
    "data-set": {"before": ROWS.format("attack(torch.ones(4))")},
    "layer": {"before": LAYER.format("x.register_hook(print)")},
    "layer-that-asks": {"before": LAYER.format("x = x * 2 if x.requires_grad else x")},
    "layer-with-an-alias": {
        "before": "from torch.autograd import grad as slope" + LAYER.format("slope(x, x)")
    },
    "unknown-layer": {"before": "model = nn.Sequential(nn.Linear(4, 4), robust.Forces())"},
    "unknown-model": {"before": "model = robust.Potential()"},
    "trained-unknown-model": {"before": "model = robust.Potential()\nmodel(torch.ones(4)).backward()"},
    "hook": {"before": "model[0].register_forward_hook(lambda m, i, o: o.retain_grad())"},
    "library-holds-a-layer": {"before": "cam = robust.GradCAM(layers=[model[0]])"},
    "assertion": {"body": "assert out.requires_grad"},
    "else": {"after": "else:\n    model(torch.ones(4)).backward()"},
    "graph-read-afterwards": {"after": "print(out.grad_fn.name())"},
    "result-goes-to-a-library": {"after": "robust.draw_graph(out)"},
    "penalty-is-trained-on": {"body": "decay = model[0].weight.norm()", "after": "decay.backward()"},
    "padding-mask": {"body": "model(x, src_key_padding_mask=x == 0)"},
}
TOO_LONG = {
    "long": {"body": "print(x)\n" * 40},
    "long-and-plots": {"body": "plt.plot(x)\n" * 12},
}


def evaluation(before="", source="loader", body="", after=""):
    return PROGRAM.format(before=before, source=source, body=textwrap.indent(body, "    "), after=after)


@pytest.mark.parametrize("parts", HARMLESS.values(), ids=HARMLESS)
def test_the_loop_is_wrapped(project, run, parts):
    outcome = fixed(project, run, evaluation(**parts), "TL206")
    assert (outcome.safety, outcome.left) == (["safe"], [])
    assert "with torch.no_grad():\n    for x in loader:\n" in outcome.after


@pytest.mark.parametrize("name", {**NEEDING_GRADIENTS, **TOO_LONG})
def test_the_loop_is_left(project, run, name):
    outcome = fixed(project, run, evaluation(**{**NEEDING_GRADIENTS, **TOO_LONG}[name]), "TL206")
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


def test_a_hook_from_another_file(project, run):
    probes = "def keep(module, inputs, output):\n    output.register_hook(print)\n"
    program = evaluation(before="from probes import keep\nmodel[0].register_forward_hook(keep)")
    outcome = fixed(project, run, program, "TL206", {"probes.py": probes})
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


HELPER = """
    import torch
    from torch.utils.data import DataLoader

    def evaluate(model, batches, prepare):
        for x in batches:
            print(model(prepare(x)).item())

    model = torch.nn.Linear(4, 1).eval()
    evaluate(model, DataLoader(rows), torch.relu)
    with torch.no_grad():
        evaluate(model, DataLoader(rows), {})
    """


@pytest.mark.parametrize(("prepare", "safety"), [("torch.tanh", "safe"), ("unknown", None)])
def test_a_run_without_a_finding_is_judged_too(project, run, prepare, safety):
    assert fixed(project, run, HELPER.format(prepare), "TL206").safety == [safety]

"""Classes that a configuration names, and that code outside our sight looks up."""

import pytest

NETS = """
from torch import nn
from acme import MODELS

@MODELS.register()
class Soft(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1))

    def forward(self, x):
        return self.layers(x)

class Unlisted(Soft): ...
"""
SCRIPT = """
import acme, sys, torch, yaml
{helper}
cfg = yaml.safe_load(open("a.yaml"))
model = {built}
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for x, y in torch.utils.data.DataLoader(torch.load("d.pt"), shuffle=True):
    optimizer.zero_grad()
    torch.nn.functional.cross_entropy(model(x), y).backward()
    optimizer.step()
"""
WALKING = """
def find(path):
    found = sys.modules["__main__"]
    while path:
        head, _, path = path.partition(".")
        found = acme.step_into(found, head)
    return found

def make(section):
    return find(section["_component_"])(**{k: v for k, v in section.items() if k != "_component_"})
"""
LOOKING_UP = """
def make(section):
    arguments = dict(section)
    return acme.MODELS.get({name})(**arguments)
"""


@pytest.fixture
def codes(project, run):
    def found(files):
        project({"parts/nets.py": NETS, **files})
        return [finding["code"] for finding in run("check", "--output-format", "json", "--jobs", "1").json]

    return found


@pytest.mark.parametrize(
    ("helper", "built", "section", "is_found"),
    [
        (WALKING, 'make(cfg["net"])', "_component_: parts.nets.Soft", True),
        (LOOKING_UP.format(name='arguments.pop("type")'), 'make(cfg["net"])', "type: Soft", True),
        (LOOKING_UP.format(name="acme.flags().net"), 'make(cfg["net"])', "type: Soft", False),
        (LOOKING_UP.format(name='"Other"'), 'make(cfg["net"])', "type: Soft", False),
        ("", 'acme.MODELS.build(cfg["net"])', "type: Soft, name: first", True),
        ("", 'acme.instantiate_from_config(cfg["net"])', "target: parts.nets.Unlisted, params: {}", True),
        ("", 'acme.MODELS.build(cfg["net"])', "type: Unlisted", False),
        ("", 'acme.MODELS.build(cfg["net"])', "type: Theirs, head: Soft", False),
        ("", 'acme.build_distiller(cfg["net"])', "type: Soft", False),
    ],
    ids=range(9),
)
def test_builders(codes, helper, built, section, is_found):
    files = {"train.py": SCRIPT.format(helper=helper, built=built), "a.yaml": f"net: {{{section}}}"}
    assert codes(files) == ["TL506"] * is_found


def test_a_bare_class_path_is_the_one_class_of_that_name(codes):
    task = """
import lightning, torch
class Task(lightning.LightningModule):
    def __init__(self, net):
        super().__init__()
        self.net = net
    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
"""
    files = {
        "parts/task.py": task,
        "main.py": "from lightning.pytorch.cli import LightningCLI\nLightningCLI()",
        "a.yaml": "model: {class_path: Task, init_args: {net: {class_path: Soft}}}",
    }
    assert codes(files) == ["TL506"]
    assert codes({"parts/more.py": "class Soft: ..."}) == []


@pytest.mark.parametrize(("target", "found"), [("parts.nets.Soft", ["TL506"]), ("torch.nn.Identity", [])])
def test_a_list_of_files_that_is_merged(codes, target, found):
    merged = "OmegaConf.merge(*[OmegaConf.load(path) for path in sys.argv], OmegaConf.from_cli())"
    script = SCRIPT.format(helper="from omegaconf import OmegaConf", built="acme.build(cfg.net)")
    script = script.replace('yaml.safe_load(open("a.yaml"))', merged)
    assert codes({"train.py": script, "a.yaml": f"net: {{target: {target}}}"}) == found

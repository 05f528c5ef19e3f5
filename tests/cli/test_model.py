"""`trainlint model`: a draft must be valid as it stands, and let the rules see through the package."""

import re

import pytest

from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.drafting.spellings import canonical_name
from trainlint.frameworks.roles import Data, Layer, Loss, Mode, Output, Parameter, Ranks, Training
from trainlint.frameworks.rows import NO_ROW

ACME = {
    "__init__.py": "from torch.optim import AdamW\nfrom .nets import *\nfrom ._optim import Lion, Warmup\n",
    "_optim.py": """
import torch
from torch.optim.lr_scheduler import _LRScheduler

class Lion(torch.optim.Optimizer):
    def __init__(self, params, lr=1e-4, *, decay=0): ...
    def step(self): return self.state

class Warmup(_LRScheduler):
    def __init__(self, steps, optimizer): ...
""",
    "nets.py": """
from torch import nn

class Block(nn.Module):
    def __init__(self, width, layer=nn.Linear):
        self.dense, self.drop = layer(width, width), nn.Dropout()

class Tower(Block):
    def __init__(self, depth): ...

class Swish(nn.Module):
    def forward(self, x: nn.Linear): return isinstance(x, nn.Linear)

class Gate(nn.Linear):
    def forward(self, x): return super().forward(x).sigmoid()

class Smoothed(nn.CrossEntropyLoss):
    def __init__(self, *args, **kwargs): ...

Layer = Block
""",
    "data/__init__.py": "_LAZY = {'Loader': '.loading'}\ndef __getattr__(name): return _LAZY[name]\n",
    "data/loading.py": """
from torch.utils import data

class Loader(data.DataLoader):
    def __init__(self, name, dataset): ...

class Shards(data.DistributedSampler): ...
""",
    "tools.py": """
from acme.nets import Block

class Trainer:
    def __init__(self, model, *, epochs): Block()
    def fit(self): ...

def größe(model, *more): ...
def _private(): ...
""",
    "broken.py": "def (",
    "tests/test_nets.py": "def test_block(): ...",
}

SCRIPT = """
import acme
from acme._optim import Warmup

model = acme.Tower(3)
optimizer = acme.Lion(model.parameters())
rates = Warmup(10, optimizer)
for batch in batches:
    optimizer.zero_grad()
    model(batch).mean().backward()
    optimizer.step()
"""


@pytest.fixture
def draft(project, run):
    root = project({f"../site/acme/{name}": text for name, text in ACME.items()})
    result = run("model", "acme", "--search-path", "../site")
    assert (result.code, result.err) == (0, "")
    project({"acme.toml": result.out})
    return root / "acme.toml"


@pytest.fixture
def row(draft):
    catalogue = Catalogue((draft,))
    return lambda name: catalogue.function(canonical_name(catalogue, name))


def test_the_rules_see_through_a_drafted_package(draft, project, found):
    project({"train.py": SCRIPT})
    assert found() == []
    project({"pyproject.toml": '[tool.trainlint]\nmodels = ["acme.toml"]\n'})
    assert [code for _, _, code in found()] == ["TL503"]


def test_every_spelling_has_the_same_row(row):
    assert row("acme.Block") is row("acme.nets.Block") is row("acme.Layer") is not NO_ROW
    assert row("acme.data.Loader") is row("acme.data.loading.Loader") is not NO_ROW
    assert row("acme.AdamW") is row("torch.optim.AdamW")


def test_a_subclass_has_the_row_of_its_base_with_its_own_signature(row):
    assert row("acme.Lion").roles == {Training.MAKES_OPTIMIZER, Training.KEEPS_STATE}
    assert row("acme.Warmup").signature == ("steps", "optimizer")
    assert Data.MAKES_LOADER in row("acme.data.Loader").roles
    assert dict(row("acme.data.Loader").parameters) == {Parameter.ROWS: ("dataset",)}
    assert Ranks.SAMPLER in row("acme.data.loading.Shards").roles
    assert Loss.TAKES_LOGITS in row("acme.Smoothed").roles
    assert row("acme.Smoothed").signature == row("torch.nn.CrossEntropyLoss").signature


def test_a_model_is_described_by_what_it_makes_and_overrides(row):
    assert {Layer.RANDOM_WEIGHTS, Mode.MATTERS} <= row("acme.Tower").roles
    assert (row("acme.Swish").returns.name, row("acme.Swish").roles) == ("torch.Module", frozenset())
    assert Output.LINEAR not in row("acme.Gate").roles


def test_the_rest_is_listed_and_stays_unknown(draft, row):
    listed = [line for line in draft.read_text("utf-8").splitlines() if line.startswith("# acme.")]
    assert listed == ["# acme.tools.Trainer(model, *, epochs), with fit", "# acme.tools.größe(model, *args)"]
    assert row("acme.tools.Trainer") is NO_ROW


def test_a_package_is_found_in_the_working_folder_and_in_its_environment(project, run):
    project({"here.py": "def near(): ...", ".venv/lib/python3.9/site-packages/there.py": "def far(): ..."})
    assert "here.near()" in run("model", "here").out
    assert "there.far()" in run("model", "there").out


@pytest.mark.parametrize(
    ("package", "problem"),
    [
        ("absent", "Found no source of the package `absent`"),
        ("notes", "Found no source of the package `notes`"),
        ("scikit-learn", "is not the name of a package"),
        ("../acme", "is not the name of a package"),
    ],
)
def test_a_missing_package_is_an_error(project, run, package, problem):
    project({"notes/todo.txt": ""})
    result = run("model", package)
    assert (result.code, result.out) == (2, "")
    assert problem in result.err


def drafted(project, run, source, script):
    header = "import torch\nfrom torch.optim import SGD\nfrom torch.optim.lr_scheduler import LambdaLR\n"
    project({"../site/acme.py": header + source, "train.py": script})
    text = run("model", "acme", "--search-path", "../site").out
    project({"acme.toml": text, "pyproject.toml": '[tool.trainlint]\nmodels = ["acme.toml"]\n'})
    return text


LOOP = """
import acme, torch
model = torch.nn.Linear(4, 1)
{setup}
for batch in batches:
    model(batch).mean().backward()
    optimizer.step()
"""


@pytest.mark.parametrize(
    ("line", "codes"),
    [
        ("self.state[weight].zero_()", ["TL501"]),
        ("self.zero_grad()", []),
        ("weight.grad = None", []),
        ("weight.grad.data.zero_()", []),
        ("self._finish()", []),
        ("wipe(self)", []),
    ],
)
def test_a_step_that_also_clears_is_described_so(project, run, found, line, codes):
    source = f"""
def wipe(optimizer): optimizer.zero_grad()
class Own(SGD):
    def _finish(self): wipe(self)
    def zero_grad(self): super().zero_grad()
    def step(self):
        super().step()
        for weight in self.weights: {line}
"""
    text = drafted(project, run, source, LOOP.format(setup="optimizer = acme.Own(model.parameters())"))
    assert ("Gradients.CLEARS" in text) == (not codes)
    assert [code for _, _, code in found()] == codes


@pytest.mark.parametrize(
    ("constructor", "arguments"),
    [
        ("(self, steps, opt): super().__init__(opt, abs)", "9, optimizer"),
        ("(self, steps, *, opt): LambdaLR.__init__(self, optimizer=opt)", "9, opt=optimizer"),
    ],
)
@pytest.mark.parametrize("made", ["Warm", "Warmer"])
def test_a_parameter_has_the_role_that_it_is_passed_on_in(project, run, found, constructor, arguments, made):
    source = f"""
class Warm(LambdaLR):
    def __init__{constructor}
class Warmer(Warm):
    def __init__(self, steps, inner=None, opt=None): super().__init__(steps, opt=inner)
"""
    arguments = arguments if made == "Warm" else "9, optimizer"
    setup = f"optimizer = torch.optim.SGD(model.parameters())\nrates = acme.{made}({arguments})"
    drafted(project, run, source, LOOP.format(setup=setup) + "    optimizer.zero_grad()\n")
    assert [code for _, _, code in found()] == ["TL503"]


def test_a_class_that_does_more_than_its_base_is_left_to_describe(project, run):
    source = """
class Sharded(torch.utils.data.DataLoader):
    def __init__(self, rows): super().__init__(rows, sampler=torch.utils.data.DistributedSampler(rows))
class Driving(LambdaLR):
    def step(self): self.optimizer.step()
class Learning(torch.nn.Module):
    def forward(self, rows): self.net(rows).backward()
class Plain(LambdaLR):
    def step(self): super().step()
"""
    listed = re.findall(r"^# acme\.(\w+)", drafted(project, run, source, ""), re.MULTILINE)
    assert listed == ["Driving", "Learning", "Sharded"]

"""Whatever happens to a project, findings depend neither on the cache nor on how the work is shared."""

import random
from dataclasses import replace
from pathlib import Path

import pytest

from trainlint.engine import analyse, pool
from trainlint.engine.request import Request
from trainlint.workflow.project import find_projects
from trainlint.workflow.settings import Overrides, SettingsTree

pytestmark = pytest.mark.slow

IMPORTS = [
    "from steps import update",
    "from steps import *",
    "import steps\nupdate = steps.update",
    "from lib import update",
    "from lib.steps import update",
    "import lib\nupdate = lib.steps.update",
    "from .steps import update",
    "from relay import update",
    "import sys\nsys.path.append('lib')\nfrom steps import update",
    "from train import update",
]
LOOPS = [
    """import torch
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.Adam(model.parameters())
for batch in torch.utils.data.DataLoader(rows):
    update(model, optimizer, batch)
""",
    """import torch
def fit(model, loader):
    optimizer = torch.optim.Adam(model.parameters())
    for batch in loader:
        optimizer.zero_grad()
        update(model, optimizer, batch)
""",
    "import tensorflow as tf\nsession = tf.Session()\nlimit = 2 ** 70 + 100000000000000000000000\n",
]
CALLERS = [f"{imports}\n{loop}" for imports in IMPORTS for loop in LOOPS]
CALLEES = [
    """def update(model, optimizer, batch):
    model(batch).sum().backward()
    optimizer.step()
""",
    """def update(model, optimizer, batch):
    optimizer.zero_grad()
    model(batch).sum().backward()
    optimizer.step()
""",
    """import torch
def update(model, optimizer, batch):
    fresh = torch.optim.Adam(model.parameters())
    fresh.zero_grad()
    model(batch).sum().backward()
    fresh.step()
""",
    """def update(model, optimizer, batches):
    for batch in batches:
        model(batch).sum().backward()
        optimizer.step()
""",
    "def update(:\n",
]
PINS = ["tensorflow==2.15.0\n", "tensorflow==1.15.0\n", "torch==2.1.2\n", "numpy>=2\n", "torch===\n"]
INCLUDES = ["-r requirements-base.txt\n", "-r pins.cfg\nnumpy>=2\n", "-r ../pins.cfg\n", "-r lib\n"]
SETTINGS = ['ignore = ["TL101"]', 'select = ["TL5", "TL7"]', 'src = ["lib"]', 'exclude = ["steps.py"]', ""]
KINDS = [
    (["train.py", "tune.py", "runs/train.py", "lib/main.py"], CALLERS),
    (["steps.py", "lib/steps.py", "runs/steps.py", "steps/__init__.py", "src/steps.py"], CALLEES),
    (["relay.py", "lib/__init__.py", "runs/relay.py"], [*IMPORTS, ""]),
    (["requirements.txt", "requirements-base.txt", "runs/requirements.txt", "pins.cfg"], PINS + INCLUDES),
    (["pyproject.toml", "runs/pyproject.toml"], [f"[tool.trainlint]\n{each}\n" for each in SETTINGS]),
]


def fill(project, chance):
    for paths, texts in KINDS:
        project({path: chance.choice(texts) for path in paths if chance.random() < 0.6})
    project({"tune.py": CALLERS[0], "steps.py": CALLEES[0], "pyproject.toml": ""})  # a fault to start from


def change(project, chance):
    """Edit, add, delete or rename one file."""
    paths, texts = chance.choice(KINDS)
    path, other = chance.sample(paths, 2)
    action = chance.choice(["write", "write", "delete", "rename"]) if Path(path).exists() else "write"
    if action == "write":
        project({path: chance.choice(texts)})
    if action == "rename":
        project({other: Path(path).read_bytes()})
    if action != "write":
        Path(path).unlink()


def touches(finding, path):
    return path in [each["filename"] for each in (finding, *finding["related"])]


@pytest.mark.parametrize(
    "seed", [seed if seed < 1 else pytest.param(seed, marks=pytest.mark.slow) for seed in range(12)]
)
def test_a_cached_run_equals_an_uncached_one(project, run, seed):
    def check(*arguments):
        done = run("check", "--output-format", "json", *arguments)
        assert done.code in (0, 1), done.err
        return done.json

    chance = random.Random(seed)
    fill(project, chance)
    project({"runs/graph.py": LOOPS[2]})  # its verdict rests on the dependency files
    seen = []
    for _ in range(12):
        change(project, chance)
        given = chance.choice([path for paths, _ in KINDS[:4] for path in paths[:3] if Path(path).exists()])
        whole = check("--no-cache")
        alone = check("--no-cache", given)
        runs = [([], whole), ([given], alone)]
        for arguments, expected in chance.sample(runs, chance.randint(1, 2)):
            assert check(*arguments) == expected
        if not any("exclude" in path.read_text() for path in Path().rglob("pyproject.toml")):
            assert alone == [each for each in whole if touches(each, given)]
        seen += whole
    assert seen


SESSION = {"train.py": LOOPS[2]}


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (SESSION | {"requirements.txt": PINS[0]}, {"requirements.txt": PINS[1]}),
        (SESSION | {"requirements.txt": "-r pins.cfg\n", "pins.cfg": PINS[0]}, {"pins.cfg": PINS[1]}),
        (SESSION | {"requirements.txt": "-r pins.cfg\n"}, {"pins.cfg": PINS[0]}),
        (SESSION | {"requirements.txt": "-r pins\n", "pins/notes": ""}, {"requirements.txt": PINS[0]}),
        ({"runs/train.py": LOOPS[2], "requirements.txt": PINS[0]}, {"runs/requirements.txt": PINS[1]}),
        (
            {"train.py": f"from lib.steps import update\n{LOOPS[0]}", "lib/other.py": ""},
            {"lib/steps.py": CALLEES[0]},
        ),
        ({"runs/train.py": CALLERS[0], "steps.py": CALLEES[0]}, {"runs/steps.py": CALLEES[1]}),
    ],
    ids=[
        "pin",
        "included pin",
        "new include",
        "included folder",
        "nearer pins",
        "submodule",
        "nearer module",
    ],
)
def test_a_change_to_another_file_changes_the_findings(project, found, before, after):
    project(before)
    old = found()
    project(after)
    assert old != found() == found("--no-cache")


@pytest.mark.parametrize("seed", range(3))
def test_workers_and_file_order_make_no_difference(project, monkeypatch, growing_batches, seed):
    monkeypatch.setattr(pool, "_FILES_PER_TASK", 1)
    monkeypatch.setattr(pool, "_FILES_PER_WORKER", 1)
    chance = random.Random(seed)
    fill(project, chance)
    project({"batches.py": growing_batches})
    [found] = find_projects([Path()], SettingsTree(Overrides()), force_exclude=False)
    request = Request(found.root, found.files, found.targets, found.codes, found.src)
    expected = analyse(request)
    assert expected.faults
    for jobs in (1, 3):
        files = tuple(chance.sample(found.files, len(found.files)))
        assert analyse(replace(request, files=files, jobs=jobs)) == expected

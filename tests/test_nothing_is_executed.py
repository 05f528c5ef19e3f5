"""trainlint reads a project, and never imports or runs it or the frameworks that it names.

An audit hook is installed through `sitecustomize`, so it also watches every worker process.
"""

import importlib.machinery
import json
import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

FRAMEWORKS = ("jax", "keras", "mindspore", "numpy", "tensorflow", "theano", "torch")
COMPILED = "fast_loader"
# People do give their own modules these names, which trainlint's process imports too.
NAMESAKES = ("astroid", "click", "dataclasses", "json", "random", "tokenize", "yaml")
COMMAND = Path(sysconfig.get_path("scripts")) / "trainlint"

HOOK = """
import json, os, sys

log = os.open(os.environ["AUDIT_LOG"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)

def record(event, arguments):
    if event == "exec":
        os.write(log, json.dumps([event, arguments[0].co_filename]).encode() + b"\\n")
    elif event in ("import", "tripwire"):
        os.write(log, json.dumps([event, arguments[0]]).encode() + b"\\n")

sys.addaudithook(record)
"""

# Code that is evaluated from a string has no file name to give it away, so it announces itself.
TRIPWIRE = "__import__('sys').audit('tripwire', 'ran')"

SETTINGS = f"""
import collections
import enum
import typing

import {COMPILED}
import {", ".join(FRAMEWORKS)}
from torch import *

class Size(enum.IntEnum):
    BATCH = 32
    TRAP = {TRIPWIRE} or 1

Shape = collections.namedtuple("Shape", "rows columns")
Trap = collections.namedtuple("Trap", {TRIPWIRE} or "field")

class Plan(typing.NamedTuple):
    width: int = 16

def doubled(size):
    {TRIPWIRE}
    return 2 * size

FROM_ENUM = Size.BATCH.value
FROM_TRAP = Size.TRAP.value + Trap(1).field
FROM_TUPLE = Shape(64, 8).rows + Plan().width
COMPUTED = doubled(4) + len("four")
EVALUATED = eval({TRIPWIRE!r}) or 8
FROM_FRAMEWORK = numpy.SIZE + torch.SIZE + tensorflow.SIZE + SIZE
FROM_COMPILED = {COMPILED}.SIZE
"""
SIZES = ("FROM_ENUM", "FROM_TRAP", "FROM_TUPLE", "COMPUTED", "EVALUATED", "FROM_FRAMEWORK", "FROM_COMPILED")

# Each size bounds a faulty slice, so that the analysis wants to know its value.
TRAINING = """
import torch
from lab import settings

def train(model, optimizer, rows):
    total = 0
    for step in range(len(rows) // settings.{size}):
        loss = torch.nn.functional.mse_loss(model(rows[step : (step + 1) * settings.{size}]), torch.zeros(1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        total += loss
    return total
"""


class Watched:
    """A project, with stand-ins for the frameworks installed beside it."""

    def __init__(self, folder):
        self.folder = folder
        self.project = folder / "project"
        # The project comes last on the path, as it does when it is installed in editable mode.
        self.write("hook/sitecustomize.py", f"{HOOK}\nsys.path.append({str(self.project)!r})\n")
        self.write(f"installed/{COMPILED}{importlib.machinery.EXTENSION_SUFFIXES[0]}", "not machine code")
        for name in FRAMEWORKS:
            self.write(f"installed/{name}/__init__.py", f"{TRIPWIRE}\nSIZE = 4\n")
        self.write("project/pyproject.toml", "[project]\nname = 'lab'\n")
        self.write("project/lab/settings.py", SETTINGS)
        for name in ("setup", "conftest", "lab/__init__"):
            self.write(f"project/{name}.py", TRIPWIRE)
        for size in SIZES:
            self.write(f"project/train_{size.lower()}.py", TRIPWIRE + TRAINING.format(size=size))
        cells = [TRIPWIRE, f'!python -c "{TRIPWIRE}"', "%run setup.py", TRAINING.format(size="FROM_ENUM")]
        notebook = {"nbformat": 4, "cells": [{"cell_type": "code", "source": cell} for cell in cells]}
        self.write("project/train.ipynb", json.dumps(notebook))

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8")

    def run(self, *command):
        path = os.pathsep.join(str(self.folder / name) for name in ("hook", "installed"))
        environment = {**os.environ, "PYTHONPATH": path, "AUDIT_LOG": str(self.folder / "log")}
        return subprocess.run(command, cwd=self.project, env=environment, capture_output=True, text=True)

    def events(self):
        return [tuple(json.loads(line)) for line in (self.folder / "log").read_text().splitlines()]

    def forbidden_events(self):
        folders = (str(self.project), str(self.folder / "installed"))
        return {
            (event, subject)
            for event, subject in self.events()
            if event == "tripwire"
            or (event == "exec" and subject.startswith(folders))
            or (event == "import" and subject.partition(".")[0] in (*FRAMEWORKS, COMPILED, "lab"))
        }


@pytest.fixture
def watched(tmp_path):
    return Watched(tmp_path.resolve())


def test_the_hook_sees_a_project_that_does_run(watched):
    watched.run(sys.executable, "train_computed.py")
    assert watched.forbidden_events() >= {
        ("tripwire", "ran"),
        ("import", "torch"),
        ("import", COMPILED),
        ("exec", str(watched.project / "lab" / "settings.py")),
    }


@pytest.mark.parametrize("jobs", ["1", "2"])
def test_check_runs_nothing(watched, jobs):
    result = watched.run(COMMAND, "check", "--select", "ALL", "--output-format", "json", "--jobs", jobs)
    assert result.returncode == 1, result.stderr
    reported = {finding["filename"] for finding in json.loads(result.stdout) if finding["code"] == "TL301"}
    assert reported >= {"train_from_enum.py", "train_from_tuple.py", "train.ipynb"}
    assert ("import", "astroid") not in watched.events(), "findings must not depend on what is installed"
    assert watched.forbidden_events() == set()


def test_fix_runs_nothing(watched):
    script = watched.project / "train_from_enum.py"
    original = script.read_text()
    result = watched.run(COMMAND, "fix", "--apply", "--unsafe-fixes")
    assert script.read_text() != original, result.stderr
    assert watched.forbidden_events() == set()


@pytest.mark.parametrize("package", ["lab", "torch"])
def test_drafting_a_model_runs_nothing(watched, package):
    watched.write(
        "project/lab/nets.py", f"import torch\nclass Net(torch.nn.Linear, {TRIPWIRE} or object): ..."
    )
    watched.write("installed/torch/nn.py", f"{TRIPWIRE}\nfrom {COMPILED} import *\nclass Linear: ...")
    result = watched.run(COMMAND, "model", package)
    assert result.returncode == 0, result.stderr
    assert 'returns = "torch.Module"' in result.stdout
    assert watched.forbidden_events() == set()


@pytest.mark.parametrize(
    "command", [[COMMAND], [sys.executable, "-m", "trainlint"]], ids=["script", "module"]
)
def test_a_file_named_like_a_module_that_trainlint_needs_is_not_imported(watched, command):
    for name in NAMESAKES:
        watched.write(f"project/{name}.py", TRIPWIRE)
    result = watched.run(*command, "check", "--select", "TL301")
    assert watched.forbidden_events() == set()
    assert "TL301" in result.stdout, result.stderr

"""Outside git, and with no `pyproject.toml`, the code itself shows where the project starts."""

from pathlib import Path

import pytest

from trainlint.workflow.project import find_projects
from trainlint.workflow.settings import Overrides, SettingsTree

FINDING = [("scripts/train.py", 17, "TL102")]


@pytest.fixture
def root(project, train_op_per_step):
    script = train_op_per_step["train.py"].replace("from rules", "from lib.rules")
    root = project({"scripts/train.py": script, "lib/rules.py": train_op_per_step["rules.py"]})
    (root / ".git").rmdir()
    return root


def projects(*paths):
    found = find_projects(map(Path, paths), SettingsTree(Overrides()), force_exclude=False)
    return {each.root: each.files for each in found}


@pytest.mark.parametrize(
    "paths",
    [".", "scripts lib", "lib scripts", "scripts/train.py lib/rules.py", "scripts", "scripts/train.py"],
)
def test_parts_give_what_the_whole_gives(root, found, paths):
    assert found(*paths.split()) == FINDING


def test_parts_meet_wherever_the_command_runs(root, found, monkeypatch):
    monkeypatch.chdir(root / "scripts")
    assert found(".", "../lib") == [("train.py", 17, "TL102")]
    monkeypatch.chdir(root.parent)
    assert list(projects("project/scripts", "project/lib")) == [root]


def test_a_folder_on_the_search_path_is_a_tie(root, project, found, train_op_per_step):
    project({"scripts/train.py": "import sys; sys.path.append('../lib')\n" + train_op_per_step["train.py"]})
    assert found("scripts", "lib") == found(".") == [("scripts/train.py", 18, "TL102")]


def test_the_requirements_above_apply(root, project, found):
    project({"requirements.txt": "numpy==2.0\n", "tools/a.py": "import numpy\nnumpy.float(1)\n"})
    assert found("tools") == [("tools/a.py", 2, "TL701")]


def test_unrelated_projects_stay_apart(root, project):
    script = "import utils\nimport transformers\n"
    project({f"{name}/{file}": script for name in "ab" for file in ("train.py", "utils.py")})
    project({"transformers/setup.py": "", "stray.py": ""})
    assert projects("a", "b") == {root / name: ("train.py", "utils.py") for name in "ab"}


@pytest.mark.parametrize("home", [".", "user"])
def test_the_home_folder_and_those_above_it_are_not_walked(root, project, found, monkeypatch, home):
    project({"Downloads/a.py": "", "requirements.txt": ""})
    for name in ("HOME", "USERPROFILE"):
        monkeypatch.setenv(name, str(root / home))
    assert projects("scripts", "lib") == {root: ("lib/rules.py", "scripts/train.py")}
    assert projects("scripts") == {root / "scripts": ("train.py",)}
    assert found("scripts", "lib") == FINDING

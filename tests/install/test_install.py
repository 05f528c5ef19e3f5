"""trainlint as users get it: installed outside the checkout, and as a pre-commit hook."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from trainlint.workflow.discovery import is_read

CHECKOUT = Path(__file__).parents[2]
SHIPPED = ["pyproject.toml", "README.md", ".gitignore", ".pre-commit-hooks.yaml"]


def call(*command, expect=0, cwd=None, **environment):
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("GIT_", "PYTHON"))}
    done = subprocess.run(
        list(map(str, command)), capture_output=True, text=True, cwd=cwd, env=inherited | environment
    )
    assert done.returncode == expect, done.stdout + done.stderr
    return done.stdout + done.stderr


def commit_everything(folder):
    call("git", "init", cwd=folder)
    call("git", "add", ".", cwd=folder)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    call("git", *identity, "commit", "--no-verify", "-m", "Start", cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A git repository of the working tree, so that uncommitted changes are tested too."""
    folder = tmp_path_factory.mktemp("trainlint")
    shutil.copytree(CHECKOUT / "trainlint", folder / "trainlint")
    for file in [*(CHECKOUT / name for name in SHIPPED), *CHECKOUT.glob("LICEN[SC]E*")]:
        shutil.copy(file, folder)
    commit_everything(folder)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("origin", ["wheel", "git"])
def test_an_installed_copy_reports_growing_batches(repository, project, tmp_path, founding_batches, origin):
    requirement = f"git+{repository.as_uri()}"
    if origin == "wheel":
        call(sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, repository)
        [requirement] = tmp_path.glob("*.whl")
    call(sys.executable, "-m", "venv", tmp_path / "venv")
    scripts = tmp_path / "venv/bin"
    call(scripts / "pip", "install", "--no-compile", requirement)
    project({"train.py": founding_batches})

    [finding] = json.loads(call(scripts / "trainlint", "check", "--output-format", "json", expect=1))
    assert (finding["name"], finding["location"]["row"]) == ("batch-size-drifts", 9)
    assert "trainlint[server]" in call(scripts / "trainlint", "server", expect=2)


@pytest.mark.slow
def test_the_hooks_under_pre_commit(repository, project, tmp_path, train_op_per_step, growing_batches):
    root = project(train_op_per_step | {"batches.py": growing_batches})
    commit_everything(root)

    def try_hook(hook, file):
        command = [sys.executable, "-m", "pre_commit", "try-repo", repository, hook, "--files", file]
        return call(*command, expect=1, PRE_COMMIT_HOME=str(tmp_path / "pre-commit"))

    shown = try_hook("trainlint-check", "rules.py")
    assert "TL102 train-op-in-loop" in shown
    assert "train.py:17:18" in shown
    assert "batches.py" not in shown

    assert "files were modified by this hook" in try_hook("trainlint-fix", "batches.py")
    assert call("git", "diff", "--name-only") == "batches.py\n"


def test_the_hooks_match_the_files_that_trainlint_reads():
    hooks = yaml.safe_load((CHECKOUT / ".pre-commit-hooks.yaml").read_text(encoding="utf-8"))
    read = (
        "a.py a/b.ipynb requirements.txt a/dev-requirements.in requirements/gpu.txt constraints.txt "
        "pyproject.toml uv.lock poetry.lock Pipfile.lock pylock.toml environment.yml conda-gpu.yaml "
        "conf/model.yaml a.json a.toml"
    )
    unread = "README.md notes.txt a.pyc a.jsonl Cargo.lock"
    assert [hook["id"] for hook in hooks] == ["trainlint-check", "trainlint-fix"]
    for hook in hooks:
        assert hook["require_serial"]
        assert "--force-exclude" in hook["entry"].split()
        for name in f"{read} {unread}".split():
            assert bool(re.search(hook["files"], name)) == is_read(name) == (name in read.split()), name

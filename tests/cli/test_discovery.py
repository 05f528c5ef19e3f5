import os
import random
import subprocess

import pytest

from trainlint.workflow.project import find_projects
from trainlint.workflow.settings import Overrides, SettingsTree

BROKEN = "def (\n"  # each file that is checked gives one TL001


@pytest.fixture
def checked(found):
    return lambda *arguments: [name for name, _, _ in found(*arguments)]


def test_environments_checkpoints_and_other_files_are_skipped(project, checked):
    skipped = [
        "env/lib/a.py",
        "conda/lib/a.py",
        ".venv/a.py",
        ".ipynb_checkpoints/a.ipynb",
        "._a.py",
        "a.txt",
    ]
    markers = {"env/pyvenv.cfg": "", "conda/conda-meta/history": ""}
    project(dict.fromkeys([*skipped, "envs/grid.py", "训练.py", "book.ipynb"], BROKEN) | markers)
    assert checked() == ["book.ipynb", "envs/grid.py", "训练.py"]


def test_gitignore_is_respected(project, checked):
    names = "a.py gen_a.py gen_kept.py local.py runs/a.py sub/a.py sub/b.py sub/gen_b.py sub/runs/a.py"
    project(
        dict.fromkeys([*names.split(), "data/b.py", "data/x/a.py", "data/x/gen_a.py"], BROKEN)
        | {
            ".gitignore": "\N{BOM}/runs/\r\ngen_*.py\r\n!gen_kept.py\r\n!\r\ndata/*\r\n!data/x/\r\n",
            "sub/.gitignore": "/a.py\n!gen_b.py\n",
            ".git/info/exclude": "local.py\n",
        }
    )
    assert checked() == ["a.py", "data/x/a.py", "gen_kept.py", "sub/b.py", "sub/gen_b.py", "sub/runs/a.py"]
    assert checked("sub") == ["sub/b.py", "sub/gen_b.py", "sub/runs/a.py"]


def test_a_folder_that_is_let_back_in_does_not_bring_its_ignored_files(project, checked):
    project({".gitignore": "*\n!*/\n!train.py\n", "a/b/train.py": BROKEN, "a/b/scratch.py": BROKEN})
    assert checked() == ["a/b/train.py"]


@pytest.mark.parametrize("seed", range(25))
def test_random_patterns_agree_with_git(project, seed):
    folders = ["", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/"]
    root = project({folder + name: "" for folder in folders for name in ("x.py", "y.py")})
    choose = random.Random(seed).choice

    def pattern():
        segments = [choose(["a", "b", "*", "**", "x.py", "*.py"]) for _ in range(choose([1, 1, 2, 3]))]
        return choose(["", "", "!"]) + choose(["", "/"]) + "/".join(segments) + choose(["", "/"])

    project({".gitignore": "\n".join(pattern() for _ in range(3)), "a/.gitignore": pattern()})
    command = ["git", "ls-files", "--others", "--exclude-per-directory=.gitignore", "*.py"]
    subprocess.run(["git", "init", "--quiet"], check=True)
    [found] = find_projects([root], SettingsTree(Overrides()), force_exclude=False)
    assert list(found.files) == subprocess.check_output(command, text=True).split()


def test_an_ignored_or_excluded_path_is_checked_when_given(project, checked):
    project(dict.fromkeys(["runs/a.py", "runs/gen_a.py", "old/a.py", "old/b.py"], BROKEN))
    project({".gitignore": "runs/\ngen_*\n", "pyproject.toml": "[tool.trainlint]\nexclude = ['old']\n"})
    assert checked() == []
    assert checked("runs", "old") == ["old/a.py", "old/b.py", "runs/a.py"]
    assert checked(".", "old/a.py") == ["old/a.py"]


def test_force_exclude_applies_to_the_paths_given(project, checked):
    names = ["a.py", "old/deep/a.py", "env/a.py", ".ipynb_checkpoints/a.ipynb"]
    project(dict.fromkeys(names, BROKEN) | {"env/pyvenv.cfg": ""})
    assert checked("--exclude", "old", "--force-exclude", *names) == ["a.py"]


def test_symlink_loops_end(project, checked):
    root = project({"a/train.py": BROKEN})
    (root / "a/up").symlink_to(root)
    (root / "self.py").symlink_to("self.py")
    assert checked() == ["a/train.py", "self.py"]


def test_an_unreadable_folder_is_a_warning(project, run, monkeypatch):
    project({"a.py": BROKEN, "locked/b.py": BROKEN})
    scandir = os.scandir

    def refuse(path):  # permissions do not stop root, which runs the tests in many containers
        if str(path).endswith("locked/"):
            raise PermissionError(13, "Permission denied")
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refuse)
    done = run("check", "--output-format", "json")
    assert [each["filename"] for each in done.json] == ["a.py"]
    assert "locked: Permission denied" in done.err


@pytest.mark.parametrize("marker", [".git", "pyproject.toml", None])
def test_the_project_around_a_file_is_read(project, found, train_op_per_step, marker):
    root = project({})
    (root / ".git").rmdir()
    script = train_op_per_step["train.py"].replace("from rules", "from lib.rules")
    project({"train.py": script, "lib/rules.py": train_op_per_step["rules.py"], "other.py": BROKEN})
    project({marker: ""} if marker else {})
    assert found("lib/rules.py") == [("train.py", 17, "TL102")]
    assert found("lib/rules.py", "train.py") == [("train.py", 17, "TL102")]


def test_the_neighbours_of_an_excluded_file_are_read(project, found, train_op_per_step):
    project({f"old/{name}": text for name, text in train_op_per_step.items()})
    assert found("--exclude", "old", "old/train.py") == [("old/train.py", 17, "TL102")]


def test_paths_in_several_projects_are_each_reported_once(project, checked):
    root = project({"a.py": BROKEN, "sub/.git": "", "sub/b.py": BROKEN, "../elsewhere/c.py": BROKEN})
    outside = (root.parent / "elsewhere/c.py").as_posix()
    assert checked(".", "sub", "a.py", "../elsewhere") == [outside, "a.py", "sub/b.py"]


def test_finding_no_files_is_a_warning(project, run):
    done = run("check", "--output-format", "json")
    assert (done.code, done.json) == (0, [])
    assert "warning: No " in done.err


def test_a_missing_path_is_an_error(project, run):
    done = run("check", ".", "absent.py")
    assert (done.code, done.out) == (2, "")
    assert "absent.py" in done.err


def test_standard_input_stands_in_for_a_file_of_the_project(project, found, train_op_per_step):
    project({"rules.py": train_op_per_step["rules.py"], "train.py": "", "other.py": BROKEN})
    script = train_op_per_step["train.py"]
    assert found("--stdin-filename", "train.py", stdin=script) == [("train.py", 17, "TL102")]
    assert found("--stdin-filename", "new.py", "-", stdin=script) == [("new.py", 17, "TL102")]
    assert found("-", stdin=script) == [("-", 17, "TL102")]
    assert found("--stdin-filename", "new.py", "--exclude", "new.py", "--force-exclude", stdin=script) == []

"""`trainlint fix` loses nothing."""

import json
import resource
import subprocess
import sys

import pytest

from trainlint.cli.session import Session

FAULTY = """\
# 训练
import torch


def train(loader):
    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    total = 0
    for x, y in loader:
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(x), y)
        loss.backward()
        optimizer.step()
        名 = '损失'; total += loss  # 累计
    print(total)
"""
MENDED = FAULTY.replace("total += loss", "total += loss.item()")

SAVED_AS = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "mixed-line-ends": lambda text: text.replace("\n", "\r\n", 5).encode(),
    "gbk": lambda text: f"# coding: gbk\n{text}".encode("gbk"),
    "tabs-and-form-feed": lambda text: text.replace("    ", "\t").replace("\n\n\n", "\n\f\n").encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
    "newer-syntax": lambda text: text.replace("def train(", "def train[T](").encode(),
    "long-sum": lambda text: f"{text}x = {' + '.join('1' * 900)}\n".encode(),
}


def test_the_diff_changes_nothing(project, run):
    root = project({"train.py": FAULTY})
    done = run("fix")
    changed = [line for line in done.out.splitlines() if line[0] in "+-"]
    assert changed == [
        "--- train.py",
        "+++ train.py",
        "-        名 = '损失'; total += loss  # 累计",
        "+        名 = '损失'; total += loss.item()  # 累计",
    ]
    assert (done.code, (root / "train.py").read_text("utf-8")) == (1, FAULTY)
    assert "Would fix 1 finding in 1 file" in done.err


@pytest.mark.slow
@pytest.mark.parametrize("form", ["plain", "bom", "crlf", "tabs-and-form-feed", "no-last-newline"])
def test_the_diff_is_a_patch(project, form):
    root = project({"my train.py": SAVED_AS[form](FAULTY)})
    patch = subprocess.run(
        [sys.executable, "-X", "utf8", "-m", "trainlint", "fix"], capture_output=True
    ).stdout
    subprocess.run(["git", "apply", "-p0"], input=patch, check=True)
    assert (root / "my train.py").read_bytes() == SAVED_AS[form](MENDED)


def test_the_diff_shows_control_characters_as_text(project, run):
    project({"train.py": FAULTY.replace("累计", "\x1b[2J")})
    assert "# \\x1b[2J" in run("fix").out
    assert "\\u635f" in run("fix", charset="ascii").out


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_every_other_byte_stays_and_a_second_run_changes_nothing(project, run, save):
    root = project({"训练.py": save(FAULTY)})
    for summary in ("Fixed 1 finding in 1 file.", "Nothing to fix."):
        done = run("fix", "--apply")
        assert (done.code, done.out, done.err.strip()) == (0, "", summary)
        assert (root / "训练.py").read_bytes() == save(MENDED)


def test_modes_and_symbolic_links_stay(project, run):
    root = project({"real.py": FAULTY})
    (root / "real.py").chmod(0o751)
    (root / "link.py").symlink_to("real.py")
    assert run("fix", "--apply", "link.py", "real.py").code == 0
    assert (root / "link.py").is_symlink()
    assert (root / "real.py").stat().st_mode & 0o777 == 0o751
    assert (root / "real.py").read_text("utf-8") == MENDED


def test_only_unsuppressed_findings_in_the_given_files_are_fixed(project, run):
    suppressed = FAULTY.replace("累计", "noqa: TL203")
    root = project({"a.py": FAULTY, "b.py": suppressed, "c.py": FAULTY})
    assert run("fix", "--apply", "a.py", "b.py").code == 0
    assert [(root / f"{name}.py").read_text("utf-8") for name in "abc"] == [MENDED, suppressed, FAULTY]


def test_findings_that_remain_are_listed(project, run):
    project({"a.py": FAULTY, "old.py": "print(1\n"})
    done = run("fix", "--apply")
    assert done.code == 1
    assert [line.split(":")[0] for line in done.out.splitlines()] == ["old.py"]


def test_standard_input_comes_back_fixed(project, run):
    root = project({"train.py": "x = 1\n"})
    done = run("fix", "--apply", "--stdin-filename", "train.py", stdin=FAULTY)
    assert (done.code, done.out, (root / "train.py").read_text()) == (0, MENDED, "x = 1\n")
    assert run("fix", "--apply", "-", stdin="print(1\n").out == "print(1\n"
    assert "+++ train.py" in run("fix", "--stdin-filename", "train.py", stdin=FAULTY).out


def test_a_read_only_file_is_an_error_and_costs_no_other_its_fix(project, run):
    root = project({"a.py": FAULTY, "b.py": FAULTY})
    (root / "a.py").chmod(0o444)
    done = run("fix", "--apply")
    assert done.code == 2
    assert "a.py: The file is read-only" in done.err
    assert [(root / name).read_text("utf-8") for name in ("a.py", "b.py")] == [FAULTY, MENDED]


@pytest.mark.parametrize("analyses_before", [1, 2])
def test_a_file_saved_during_the_run_is_left_alone(project, run, monkeypatch, analyses_before):
    root = project({"train.py": FAULTY})
    review, calls = Session.review, []

    def review_then_save(*arguments, **options):
        calls.append(review(*arguments, **options))
        if len(calls) == analyses_before:
            project({"train.py": f"\n{FAULTY}"})
        return calls[-1]

    monkeypatch.setattr(Session, "review", review_then_save)
    done = run("fix", "--apply")
    assert (done.code, (root / "train.py").read_text("utf-8")) == (2, f"\n{FAULTY}")
    assert "changed after it was read" in done.err


def test_running_out_of_space_leaves_the_original(project):
    root = project({"train.py": FAULTY})
    done = subprocess.run(
        [sys.executable, "-B", "-m", "trainlint", "fix", "--apply", "--no-cache"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2
    assert "train.py: File too large" in done.stderr
    assert {file.name for file in root.iterdir()} == {".git", "train.py"}
    assert (root / "train.py").read_text("utf-8") == FAULTY


def test_a_notebook_changes_only_in_the_source_of_one_cell(project, run):
    def saved(code):
        sources = ["!pip install torch", "broken (", f"%%time\n{code}"]
        cells = [
            {"cell_type": "code", "outputs": [{"text": "total += loss"}], "source": each.splitlines(True)}
            for each in sources
        ]
        return json.dumps({"cells": cells}, indent=1, ensure_ascii=False).replace('"outputs":', '"outputs" :')

    root = project({"train.ipynb": saved(FAULTY)})
    assert "+++ train.ipynb:cell 3\n" in run("fix").out
    assert run("fix", "--apply").code == 1
    assert (root / "train.ipynb").read_text("utf-8") == saved(MENDED)

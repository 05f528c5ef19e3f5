import ast
import json

import pytest

BASELINE = ("--baseline", "known.json")


@pytest.fixture
def root(project, run, growing_batches):
    folder = project({"train.py": growing_batches})
    done = run("check", "--write-baseline", "known.json")
    assert (done.code, done.out) == (0, "")
    return folder


def entries(root):
    return json.loads((root / "known.json").read_text())["findings"]


def test_a_baseline_hides_what_it_records(root, run, found):
    assert found() == [("train.py", 9, "TL301")]
    done = run("check", *BASELINE)
    assert (done.code, done.out) == (0, "")
    assert "1 in the baseline" in done.err


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "# Licence\n\nimport os\n" + text,
        lambda text: ast.unparse(ast.parse(text)),
        lambda text: text.replace("    ", "\t").replace("\n", "\r\n"),
        lambda text: text.replace("table[n:min(", "table[  # rows\n n : min(\n").replace(
            "total)]", "(total),\n)]"
        ),
        lambda text: text.replace("stream", "batches"),
        lambda text: text.replace("        chunk =", "        print(n)\n        chunk ="),
    ],
)
def test_it_survives_moved_lines_and_reformatting(root, project, found, growing_batches, edit):
    project({"train.py": edit(growing_batches)})
    assert len(found()) == 1
    assert found(*BASELINE) == []


def test_a_new_copy_of_an_old_fault_is_the_one_shown(root, project, found, growing_batches):
    project(
        {"train.py": growing_batches.replace("stream", "copy") + growing_batches, "new.py": growing_batches}
    )
    assert found(*BASELINE) == [("new.py", 9, "TL301"), ("train.py", 9, "TL301")]


def test_an_exact_copy_is_shown_too(root, project, found, growing_batches):
    project({"train.py": growing_batches * 2})
    assert found(*BASELINE) == [("train.py", 9 + growing_batches.count("\n"), "TL301")]


def test_a_different_fault_in_the_same_place_is_shown(root, project, found, growing_batches):
    project({"train.py": growing_batches.replace("table[n:", "table[2 * n:")})
    assert found(*BASELINE) == [("train.py", 9, "TL301")]


def test_the_setting_works_from_any_folder_and_checkout(root, project, found, monkeypatch):
    project({"pyproject.toml": "[tool.trainlint]\nbaseline = 'known.json'\n", "sub/a.py": ""})
    monkeypatch.chdir(root.rename(root.with_name("moved")) / "sub")
    assert found("..") == []


def test_writing_again_keeps_only_what_was_not_checked(root, project, run, growing_batches):
    project({"other.py": growing_batches, "pyproject.toml": "[tool.trainlint]\nbaseline = 'known.json'\n"})
    for arguments in (["other.py"], ["--select", "TL101"], []):
        run("check", *arguments, "--write-baseline", "known.json")
        assert [each["path"] for each in entries(root)] == ["other.py", "train.py"]
    (root / "other.py").unlink()
    project({"train.py": ""})
    run("check", "--write-baseline", "known.json")
    assert entries(root) == []


def test_unreadable_files_can_be_recorded(root, project, run, found):
    project({"old.py": "show 'loss'\n", "binary.py": b"\xff\xfe\x00"})
    run("check", "--write-baseline", "known.json")
    project({"old.py": "\n\nshow 'loss'\n"})
    assert found(*BASELINE) == []


def test_a_file_that_is_no_baseline_is_not_overwritten(root, run, growing_batches):
    done = run("check", "--write-baseline", "train.py")
    assert done.code == 2
    assert (root / "train.py").read_text() == growing_batches


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (None, "does not exist"),
        ('{"version": 3}', "has version 3"),
        ("version = 1", "not a trainlint baseline"),
        ('{"version": 1, "findings": [\n<<<<<<< HEAD\n', "unresolved merge conflict"),
        ("\n", "The file is empty"),
        ('{"version": 1, "findings": [3]}', "not a trainlint baseline"),
    ],
)
def test_a_bad_baseline_is_an_error(root, project, run, text, complaint):
    project({"bad.json": text} if text else {})
    done = run("check", "--baseline", "bad.json")
    assert (done.code, done.out) == (2, "")
    assert complaint in done.err


def test_baselines_and_comments_work_among_very_deep_statements(root, project, found, growing_batches):
    branches = "if mode == 0:\n    pass\n" + "elif mode == 1:\n    pass\n" * 400
    text = (
        growing_batches.replace("chunk = ", f"total_loss = {' + '.join(['loss'] * 900)}; chunk = ") + branches
    )
    project({"train.py": text.replace("total)]", "total)\n]  # noqa: TL301")})
    assert found() == []
    project({"train.py": text})
    assert (len(found()), found(*BASELINE)) == (1, [])

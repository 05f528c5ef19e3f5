"""The cache saves work, and whatever is wrong with it costs time only."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import trainlint
from trainlint.engine import store

pytestmark = pytest.mark.slow

CACHE = Path(".trainlint_cache")
FOUND = [("batches.py", 9, "TL301"), ("train.py", 17, "TL102")]
EVERY_FILE = ["batches.py", "rules.py", "train.py"]
CHECK = [sys.executable, "-m", "trainlint", "check", "--output-format", "concise"]


@pytest.fixture(autouse=True)
def three_files(project, growing_batches, train_op_per_step):
    project({"batches.py": growing_batches, **train_op_per_step})


def blobs():
    return [path for path in CACHE.iterdir() if path.name != ".gitignore"]


def test_only_what_a_change_reaches_is_checked_again(project, found, checked, train_op_per_step):
    for files, expected in [
        ({}, EVERY_FILE),
        ({}, []),
        (train_op_per_step, []),
        ({"new.py": "size = 1\n"}, ["new.py"]),
        ({"rules.py": train_op_per_step["rules.py"] + "size = 1\n"}, ["rules.py", "train.py"]),
    ]:
        project(files)
        checked.clear()
        assert (found(), checked) == (FOUND, expected)


def test_an_edit_that_keeps_size_and_time_is_seen(found):
    found()
    file = Path("train.py")
    before = file.stat()
    file.write_text(file.read_text().replace("from rules", "from ruler"))
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert found() == FOUND[:1]


def test_no_cache_neither_writes_nor_reads(found, checked):
    found("--no-cache")
    assert not CACHE.exists()
    found()
    found("--no-cache")
    assert checked == EVERY_FILE * 3


def test_the_cache_does_not_grow_with_edits(project, found):
    sizes = set()
    for number in range(3):
        project({"new.py": f"size = {number}\n"})
        found()
        sizes.add(len(blobs()))
    assert len(sizes) == 1
    assert (CACHE / ".gitignore").read_text() == "*\n"


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes().replace(b"TL301", b"TL302") + b"\0"),
        lambda path: (path.unlink(), path.mkdir()),
        lambda path: (path.unlink(), os.mkfifo(path)),
        lambda path: (path.unlink(), path.symlink_to("../batches.py")),
    ],
    ids=["empty", "cut short", "altered", "folder", "pipe", "link"],
)
def test_a_damaged_cache(found, checked, growing_batches, damage):
    found()
    for path in blobs():
        damage(path)
    assert found() == FOUND
    assert checked == EVERY_FILE * 2
    assert Path("batches.py").read_text() == growing_batches


def test_a_cache_from_another_installation(found, checked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(store, "_build_key", lambda: b"another")
        found()
    assert (found(), checked) == (FOUND, EVERY_FILE * 2)


def test_a_file_in_place_of_the_folder(found):
    CACHE.write_text("mine")
    assert found() == found() == FOUND
    assert CACHE.read_text() == "mine"


def test_a_link_in_place_of_the_folder_is_not_followed(found, tmp_path):
    precious = tmp_path / "elsewhere" / ("0" * 32)
    precious.parent.mkdir()
    precious.touch()
    CACHE.symlink_to(precious.parent)
    assert found() == found() == FOUND
    assert list(precious.parent.iterdir()) == [precious]


def test_a_read_only_cache(project, found, monkeypatch):
    def refuse(*_arguments, **_options):
        raise PermissionError(13, "Permission denied")

    found()
    project({"batches.py": "size = 1\n"})
    before = {path: path.read_bytes() for path in blobs()}
    CACHE.chmod(0o555)
    if os.access(CACHE, os.W_OK):  # permissions do not bind the superuser
        monkeypatch.setattr(os, "replace", refuse)
        monkeypatch.setattr(Path, "unlink", refuse)
    assert found() == found() == FOUND[1:]
    assert {path: path.read_bytes() for path in blobs()} == before
    CACHE.chmod(0o755)


@pytest.mark.parametrize(
    "text",
    ["seed = 100000000000000000000000\n", "name = '\\ud800'\n", "total = " + "1 + " * 1500 + "1\n"],
    ids=len,
)
def test_values_that_are_hard_to_store(project, found, growing_batches, text):
    project({"batches.py": growing_batches + text})
    assert found() == FOUND
    assert found("--ignore", "TL101") == FOUND  # other results, from the same summaries


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_name_that_is_not_text_leaves_the_others_cached(project, run, checked, growing_batches):
    name = os.fsdecode(b"caf\xe9.py")
    project({name: growing_batches})
    first = run("check", "--output-format", "concise")
    checked.clear()
    assert run("check", "--output-format", "concise") == first
    assert (first.code, first.out.count("TL301"), checked) == (1, 2, [name])


def test_a_new_build_starts_afresh(tmp_path):
    build = shutil.copytree(trainlint.__path__[0], tmp_path / "build/trainlint")
    environment = os.environ | {"PYTHONPATH": str(build.parent)}
    assert b"TL301" in subprocess.run(CHECK, env=environment, capture_output=True).stdout
    rule = build / "rules/batches/batch_size_drifts.py"
    rule.write_text(rule.read_text() + "\n\nbatchings = lambda _: 1 / 0\n")
    assert b"ZeroDivisionError" in subprocess.run(CHECK, env=environment, capture_output=True).stderr


def test_runs_at_once(project, run):
    project({f"copy{number}.py": f"import rules\nrules.descend({number}, [])\n" for number in range(60)})
    runs = [subprocess.Popen(CHECK, stdout=subprocess.PIPE, text=True) for _ in range(3)]
    outputs = {(each.communicate()[0], each.returncode) for each in runs}
    expected = run("check", "--output-format", "concise", "--no-cache")
    assert outputs == {(expected.out, 1)}
    assert run("check", "--output-format", "concise") == expected

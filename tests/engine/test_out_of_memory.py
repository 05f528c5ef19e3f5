"""Running out of memory says nothing about a file, so it is an error and no cache keeps it."""

import json
import mmap
import threading

import libcst
import pytest

from trainlint.sources import Source, parse_text
from trainlint.syntax.trees import Tree

DEEP = "x = " + "-" * 10_000 + "1"  # Python's parser raises MemoryError for it


def exhausted(*_arguments, **_options):
    raise MemoryError


@pytest.mark.parametrize("name", ["train.py", "train.ipynb"])
def test_a_parse_that_runs_out_is_tried_again(project, run, found, growing_batches, monkeypatch, name):
    notebook = json.dumps({"cells": [{"cell_type": "code", "source": growing_batches}]})
    project({name: notebook if name.endswith(".ipynb") else growing_batches})
    with monkeypatch.context() as patch:
        patch.setattr(libcst, "parse_module", exhausted)
        done = run("check")
    assert (done.code, done.out) == (2, "")
    assert f"{name}: ran out of memory" in done.err
    assert found() == [(name, 9, "TL301")]


@pytest.mark.parametrize(("owner", "name"), [(json, "loads"), (threading.Thread, "start")])
def test_other_shortages_are_named_too(project, run, found, monkeypatch, owner, name):
    def refuse(*_arguments):
        raise RuntimeError("can't start new thread")

    project({"a.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": "1"}]})})
    with monkeypatch.context() as patch:
        patch.setattr(owner, name, refuse if name == "start" else exhausted)
        done = run("check")
    assert (done.code, done.out) == (2, "")
    assert "ran out of memory" in done.err
    assert found() == []


def test_deep_code_is_blamed_only_where_there_is_memory_to_parse_it(monkeypatch):
    def refuse(*_arguments):
        raise OSError(12, "Cannot allocate memory")

    with pytest.raises(SyntaxError, match="Nested too deeply"):
        parse_text(DEEP)
    monkeypatch.setattr(mmap, "mmap", refuse)
    with pytest.raises(MemoryError):
        parse_text(DEEP)
    with pytest.raises(MemoryError):  # LibCST aborts the process where it runs out
        Tree(Source("a.py", "x = 1"))

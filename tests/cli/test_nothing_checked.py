"""A run that has not checked something says so."""

import json

import pytest

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'4d' * 32}\nsize 12345\n"
R_NOTEBOOK = {"metadata": {"kernelspec": {"language": "R"}}, "cells": [{"cell_type": "code", "source": "1"}]}


@pytest.mark.parametrize("command", ["check", "fix"])
@pytest.mark.parametrize(
    ("arguments", "warning"),
    [
        (["train.txt"], "train.txt was not checked"),
        (["plots.ipynb"], "No scripts"),
        (["train.py", "--exclude", "train.py", "--force-exclude"], "No scripts"),
        (["train.py", "--select", ""], "No rule"),
        (["train.py", "--ignore", "ALL"], "No rule"),
        (["train.py", "--select", "TL3", "--ignore", "TL3"], "No rule"),
        (["train.py", "--config", "none.toml"], "No rule"),
        (["train.py", "--config", "silent.toml"], "No rule"),
    ],
)
def test_an_idle_run_warns_and_claims_nothing(project, run, growing_batches, command, arguments, warning):
    project(
        {"train.py": growing_batches, "train.txt": growing_batches, "plots.ipynb": json.dumps(R_NOTEBOOK)}
    )
    project({"none.toml": "select = []", "silent.toml": "per-file-ignores = {'*' = ['ALL']}"})
    done = run(command, *arguments)
    assert (done.code, done.out) == (0, "")
    assert warning in done.err
    assert done.err.endswith("nothing was checked.\n")
    assert all(line.startswith("warning:") for line in done.err.splitlines())


def test_a_file_that_is_passed_over_is_named_beside_those_that_pass(project, run):
    project({"a.py": "", "notes.txt": ""})
    warning, summary, extent = run("check", "a.py", "notes.txt").err.splitlines()
    assert "notes.txt was not checked" in warning
    assert summary == "All checks passed."
    assert extent.startswith("Checked 1 file ")


def test_choosing_only_the_rule_for_unreadable_files_is_a_check(project, run):
    project({"a.py": ""})
    assert run("check", "--select", "TL001").err.startswith("All checks passed.\n")


@pytest.mark.parametrize(
    "name",
    ["a.py", "a.ipynb", "requirements.txt", "environment.yml", "pyproject.toml", "uv.lock", "Pipfile.lock"],
)
def test_a_git_lfs_pointer_is_named(project, run, name):
    project({name: POINTER})
    [finding] = run("check", "--output-format", "json").json
    assert (finding["filename"], finding["code"]) == (name, "TL001")
    assert "Git LFS pointer" in finding["message"]


def test_a_git_lfs_pointer_that_is_included_is_named(project, run):
    project({"requirements.txt": "-r pins.txt\n", "pins.txt": POINTER})
    [finding] = run("check", "--output-format", "json").json
    assert finding["message"].startswith("pins.txt: The file is a Git LFS pointer")


@pytest.mark.parametrize(
    ("name", "key"), [("conda-lock.yml", "package"), ("gpu.conda-lock.yml", "package"), ("env.yaml", "tasks")]
)
def test_big_yaml_that_is_no_environment_is_not_a_fault(project, found, name, key):
    entry = "- name: numpy\n  version: 1.26.4\n  dependencies:\n    python: '>=3.9'\n"
    project({name: f"version: 1\n{key}:\n" + entry * 20_000})
    assert found() == []

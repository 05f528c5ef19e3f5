"""Fixing any faulty fixture leaves code that compiles, has no new finding, and needs no second run."""

import re
from collections import Counter
from pathlib import Path

import pytest

from trainlint.registry import all_rules

FIXTURES = Path(__file__).parents[1] / "fixtures"
FAULTY = [
    pytest.param(rule, path, id=f"{rule.name}/{path.stem}")
    for rule in all_rules().values()
    if rule.fix
    for path in sorted((FIXTURES / rule.name / "faulty").glob("[!_]*"))
]


def contents(path):
    if path.is_file():
        return {path.name: path.read_bytes()}
    files = (each for each in path.rglob("*") if each.is_file() and "__pycache__" not in each.parts)
    return {each.relative_to(path).as_posix(): each.read_bytes() for each in files}


@pytest.mark.slow
@pytest.mark.parametrize(("rule", "path"), FAULTY)
def test_fixing_does_no_harm(project, run, rule, path):
    original = {name: re.sub(rb" *# expect:.*", b"", text) for name, text in contents(path).items()}
    root = project(original)
    options = ("--no-cache", "--extend-select", rule.code)

    def output(*command):
        done = run(*command, *options)
        assert done.code in (0, 1), done.err
        return done

    def tally(found):
        return Counter((each["filename"], each["code"]) for each in found)

    before = output("check", "--output-format", "json").json
    output("fix", "--apply", "--unsafe-fixes")
    after = output("check", "--output-format", "json").json
    mended = contents(root)
    for name, text in mended.items():
        if name.endswith(".py") and text != original[name]:
            compile(text, name, "exec")
    # A finding that gave way to the mended one was there all along.
    new = [each for each in after if rule.code not in all_rules()[each["code"]].yields_to]
    assert not tally(new) - tally(before)
    assert not [each for each in after if each["fix"]], "a fix was offered and then dropped"
    assert (mended != original) == any(each["fix"] for each in before)

    output("fix", "--apply", "--unsafe-fixes")
    assert contents(root) == mended


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fixture", "safety"),
    [
        ("batch-size-drifts/faulty/founding-growing-batches.py", "safe"),
        ("device-around-graph/faulty/founding-saver-under-gpu-scope.py", "safe"),
        ("train-op-in-loop/faulty/founding-train-op-per-step", "safe"),
        ("missing-zero-grad/faulty/lightning-by-hand.py", "safe"),
        ("uncompiled-train-step/faulty/founding-step-not-jitted.py", "unsafe"),
    ],
)
def test_caution_does_not_cost_the_plain_forms_their_fixes(project, run, fixture, safety):
    project(contents(FIXTURES / fixture))
    found = run("check", "--output-format", "json").json
    assert [each["fix"] and each["fix"]["applicability"] for each in found] == [safety]

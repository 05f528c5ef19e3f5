import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainlint.sources import Source
from trainlint.workflow.comments import read_directives

UNUSED = ("--extend-select", "TL002")


def commented(text, row, comment):
    lines = text.split("\n")
    lines[row - 1] += f"  {comment}"
    return "\n".join(lines)


@pytest.mark.parametrize(
    ("comment", "silenced"),
    [
        ("# trainlint: ignore[TL301]", True),
        ("#trainlint:ignore[TL101, batch-size-drifts] on purpose", True),
        ("# trainlint: ignore[TL3]", True),
        ("# type: ignore  # trainlint: ignore[TL301]", True),
        ("# noqa: TL301", True),
        ("# 批次 # NOQA:E501,TL301 because", True),
        ("# noqa", False),
        ("# noqa: E501", False),
        ("# noqa: TL3011", False),
        ("# noqa: E501 but not TL301", False),
        ("# trainlint: ignore", False),
        ("# trainlint: ignore[TL302]", False),
        ('; note = "# noqa: TL301"', False),
    ],
)
def test_line_comments(project, found, growing_batches, comment, silenced):
    project({"train.py": commented(growing_batches, 9, comment)})
    assert found("--select", "TL301") == ([] if silenced else [("train.py", 9, "TL301")])


@pytest.mark.parametrize(("row", "silenced"), [(9, True), (11, True), (13, True), (17, False), (1, False)])
def test_any_line_of_the_statement_will_do(project, found, growing_batches, row, silenced):
    text = growing_batches.replace("chunk = table[", "chunk = (\n table[\n").replace(
        "total)]", "total)\n]\n)"
    )
    project({"train.py": commented(text, row, "# noqa: TL301")})
    assert (found("--select", "TL301") == []) == silenced


def test_any_statement_of_the_chain_will_do(project, run, found, train_op_per_step):
    project(train_op_per_step)
    [finding] = run("check", "--output-format", "json").json
    chain = {(each["filename"], each["location"]["row"]) for each in (finding, *finding["related"])}
    assert {name for name, _ in chain} == {"train.py", "rules.py"}
    for name, row in chain:
        project(train_op_per_step | {name: commented(train_op_per_step[name], row, "# noqa: TL102")})
        assert found(*UNUSED) == []


def test_a_loops_body_is_not_part_of_its_statement(project, found, train_op_per_step):
    project(train_op_per_step | {"train.py": commented(train_op_per_step["train.py"], 16, "# noqa: TL102")})
    assert found() == [("train.py", 17, "TL102")]


@pytest.mark.parametrize(("name", "silenced"), [("train.py", True), ("rules.py", False)])
def test_ignore_file_goes_by_the_findings_own_file(project, found, train_op_per_step, name, silenced):
    project(train_op_per_step | {name: train_op_per_step[name] + "# trainlint: ignore-file[TL102]\n"})
    assert (found() == []) == silenced


def test_comments_in_a_notebook_with_a_broken_cell(project, found, growing_batches):
    cells = ['text = """never closed', commented(growing_batches, 9, "# noqa: TL301")]
    project(
        {
            "a.ipynb": json.dumps(
                {"nbformat": 4, "cells": [{"cell_type": "code", "source": each} for each in cells]}
            )
        }
    )
    assert found() == [("a.ipynb", 1, "TL001")]


def test_unused_suppressions_are_opt_in_and_point_at_the_code(project, run, found, growing_batches):
    project({"train.py": commented(growing_batches, 9, "# noqa: E501, TL301, TL101")})
    assert found() == []
    [finding] = run("check", *UNUSED, "--output-format", "json").json
    line = project({}).joinpath("train.py").read_text().split("\n")[8]
    assert (finding["name"], finding["location"]["row"]) == ("unused-suppression", 9)
    assert line[finding["location"]["column"] - 1 : finding["end_location"]["column"] - 1] == "TL101"


@pytest.mark.parametrize(
    ("comment", "arguments", "complaint"),
    [
        ("# trainlint: ignore-file[TL101]", "", "`TL101` silences nothing"),
        ("# trainlint: ignore[empty-bach]", "", "Did you mean `empty-batch`?"),
        ("# trainlint: ignore", "", "names no rule"),
        ("# trainlint: ignore[TL101]", "--ignore TL101", None),
        ("# trainlint: ignore[TL101, TL002]", "", None),
        ("# noqa: E501", "", None),
    ],
)
def test_what_counts_as_unused(project, run, comment, arguments, complaint):
    project({"a.py": f"size = 1  {comment}\n"})
    done = run("check", *UNUSED, *arguments.split())
    assert done.code == bool(complaint)
    assert complaint in done.out if complaint else not done.out


def test_only_the_files_given_are_searched_for_unused_comments(project, found, train_op_per_step):
    rules = train_op_per_step["rules.py"]
    project(
        train_op_per_step | {"train.py": commented(train_op_per_step["train.py"], 17, "# noqa: TL102, TL101")}
    )
    project({"rules.py": commented(rules, 1, "# noqa: TL102")})
    assert found(*UNUSED, "rules.py") == [("rules.py", 1, "TL002")]


PIECES = [
    "#",
    " ",
    "\n",
    "noqa",
    ":",
    "trainlint",
    "ignore",
    "-file",
    "[",
    "]",
    ",",
    "TL301",
    "'",
    '"""',
    "\\",
    "批",
]
OPENINGS = ["# noqa: ", "# trainlint: ignore[", "# trainlint: ignore-file["]
NOISE = st.lists(st.sampled_from(PIECES + OPENINGS)).map("".join)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(NOISE)
def test_a_directive_in_any_text_points_at_its_own_word(text):
    for directive in read_directives(Source("a.py", text)):
        row, column, _, end_column = directive.span
        spanned = text.split("\n")[row - 1].encode()[column:end_column].decode()
        assert spanned == directive.word or (directive.mistake and spanned.startswith("#"))


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(NOISE)
def test_strings_hold_no_directives_and_hide_none(text):
    [directive] = read_directives(Source("a.py", f"text = {text!r}\nsize = 1  # noqa: TL101\n"))
    assert (directive.span[0], directive.codes) == (2, {"TL101"})


def test_a_requirement_with_hashes_takes_the_comment_on_its_last_line(project, found):
    pins = "Theano==1.0.5 \\\n  --hash=sha256:ab \\\n  --hash=sha256:cd{}\nnumpy==1.26.4\n"
    project({"requirements.txt": pins.format("")})
    assert found() == [("requirements.txt", 1, "TL702")]
    project({"requirements.txt": pins.format("  # trainlint: ignore[TL702]")})
    assert found() == []

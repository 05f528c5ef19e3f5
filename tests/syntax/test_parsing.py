"""LibCST's tree is used for exactly the code that Python accepts."""

import ast
import gc
import json
import subprocess
import sys
from pathlib import Path

import libcst as cst
import pytest

from trainlint import syntax
from trainlint.autofix.planning import Draft
from trainlint.engine.stack import with_deep_stack
from trainlint.sources import read_source
from trainlint.syntax.trees import Tree

REFUSED_BY_LIBCST = {
    "t-strings side by side": 'n = 1\nb = (t"a "\n     t"{n}")',
    "lone backslashes": "\\\nif a:\n    \\\nb = 1\n    \\\n\nc = 2",
    "tabs and spaces": "if a:\n\tif b:\n                c = '''\n\t'''\n\td()",
    "bracketed target": "(é): int = 1",
    "bases after a keyword": "class A(metaclass=M, *bases): pass",
    "long text": "x = (\n" + '"é" # a piece\n' * 3_500 + ").split()",
    "long text on one line": "x = " + '"a" ' * 3_500,
    "long f-string": "x = (\n" + 'f"{a["k"]:{b}}"\n"é"\n' * 1_800 + ")",
    "long f-string with backslashes": "x = " + 'f"{a}" \\\n' * 3_500 + '""',
    "f-strings in patterns": "match a:\n  case {f'{b}' 'c': 1}: pass\n  case f'{b}': pass",
}
ONLY_PYTHON_REFUSES = ["x = [*row for row in rows]", "x = {**row for row in rows}", "def f(): yield, 1"]
LONG = {
    "sum": "x = " + " + ".join("a" * 1_900),
    "calls": "x" + ".f(1)" * 900,
    "alternatives": "x = " + " or ".join("a" * 20_000),
    "branches": "if a: pass\n" + "elif a: pass\n" * 1_900,
    "brackets": "x = " + "(" * 150 + "a" + ")" * 150,
    "sum in newer syntax": "type X = " + " | ".join("a" * 1_900),
}
TOO_DEEP = {
    "sum": "x = " + "+".join("a" * 2_100),
    "branches": "if a: pass\n" + "elif a: pass\n" * 2_100,
    "brackets": "x = " + "(" * 201 + "a" + ")" * 201,
    "blocks": "".join(" " * depth + "if a:\n" for depth in range(100)) + " " * 100 + "pass",
    "annotation": "x: " + "|".join("a" * 2_100),
}


def tree(code):
    return Tree(read_source("a.py", code.encode()))


@pytest.mark.parametrize(
    "code",
    [
        pytest.param(code, id=name, marks=[pytest.mark.slow] if len(code) > 5_000 else [])
        for name, code in (REFUSED_BY_LIBCST | LONG).items()
    ],
)
def test_valid_code_is_read_and_what_follows_keeps_its_place(code):
    def last_statement():
        summary = tree(f"{code}\ngo()\n").summarise()
        return summary.problems, summary.body[-1].span

    row = code.count("\n") + 2
    assert with_deep_stack(last_statement) == ((), (row, 0, row, 4))


@pytest.mark.parametrize(("margin", "is_fixed"), [("\t\t", True), (" " * 16, False)])
def test_a_file_with_mixed_margins_is_fixed_outside_the_mixed_block(project, run, margin, is_fixed):
    steps = "".join(f"{margin}{line}\n" for line in ("model(x).sum().backward()", "optimizer.step()"))
    code = (
        "import torch\nmodel = torch.nn.Linear(1, 1)\noptimizer = torch.optim.SGD(model.parameters())\n"
        f"def train(loader):\n\tif loader:\n{' ' * 16}print(1)\n\tfor x in loader:\n{steps}"
        "train(torch.utils.data.DataLoader([]))\n"
    )
    project({"a.py": code})
    [finding] = run("check", "--output-format", "json").json
    assert (finding["code"], finding["fix"] is not None) == ("TL501", is_fixed)
    run("fix", "--apply", "--unsafe-fixes")
    assert (f"\n{margin}optimizer.zero_grad()\n" in Path("a.py").read_text()) == is_fixed


def test_t_strings_side_by_side_are_one_text():
    [text, field] = tree(REFUSED_BY_LIBCST["t-strings side by side"]).summarise().body[1].value.operands
    assert (text.value, field.name) == ("a ", "n")


@pytest.mark.parametrize(
    "code", [*ONLY_PYTHON_REFUSES, "x = = 1", "x = b'é'", "x = '\\N{no such}'", "def f[](): 0"]
)
def test_a_mistake_is_worded_by_python(code):
    with pytest.raises(SyntaxError) as refusal:
        ast.parse(code)
    assert [problem.message for problem in tree(code).problems] == [f"Syntax error: {refusal.value.msg}"]


@pytest.mark.parametrize("newer", ["type Q = int", 'f"{d["a"]}"', "def g[T](): pass"])
@pytest.mark.parametrize(
    "mistake",
    [
        'f"a}"',
        'f"{1}}"',
        'f"{a}\\N{DASH SIGN}"',
        't"a" "b"',
        "def f[](): 0",
        "class A[1]: 0",
        "type A = b = c",
    ],
)
def test_a_mistake_after_newer_syntax_is_reported_on_its_own_line(newer, mistake):
    [problem] = tree(f"{newer}\n\n{mistake}\n\ngo()\n").problems
    assert problem.span[0] == 3


def test_a_long_f_string_keeps_each_name_up_to_a_stated_limit():
    def read(fields):
        code = "x = " + " ".join(f'f"{{{field}}}"' for field in fields)
        return with_deep_stack(lambda: tree(code).summarise())

    [statement] = read(["a"] * 3_000 + ["b"] + ["a"] * 500).body
    assert {operand.name for operand in statement.value.operands} == {"a", "b"}
    [problem] = read(f"a{number}" for number in range(3_001)).problems
    assert problem.message == "Too many f-strings side by side: the limit is 3,000"


@pytest.mark.parametrize("code", TOO_DEEP.values(), ids=TOO_DEEP)
def test_code_past_a_limit_is_refused(code):
    [problem] = with_deep_stack(lambda: tree(code).problems)
    assert problem.message.startswith("Nested too deeply")


def test_ordinary_code_is_parsed_by_libcst_alone(monkeypatch, growing_batches):
    with monkeypatch.context() as patch:
        patch.delattr(ast, "parse")
        assert isinstance(tree(growing_batches).summarise().body[0], syntax.Import)


def test_parsing_leaves_libcst_and_the_collector_as_they_were():
    tree("x = = 1")
    assert gc.isenabled()
    with pytest.raises(cst.CSTValidationError):
        cst.Name("no name")


def test_a_cell_cannot_finish_the_one_before_it():
    cells = [{"cell_type": "code", "source": code} for code in ("if a: b()", "else: c()", "go()")]
    summary = Tree(read_source("a.ipynb", json.dumps({"cells": cells}).encode())).summarise()
    assert [problem.span[0] for problem in summary.problems] == [3]
    assert [statement.span for statement in summary.body] == [(1, 0, 1, 4), (5, 0, 5, 4)]
    assert summary.body[0].otherwise == []


@pytest.mark.slow
def test_a_run_that_the_cache_answers_does_without_libcst(project, growing_batches):
    project({"a.py": f"{growing_batches}\ntype A = int  # trainlint: ignore[TL301]\n"})
    command = [sys.executable, "-X", "importtime", "-m", "trainlint", "check"]
    cold, warm = (subprocess.run(command, capture_output=True, text=True) for _ in range(2))
    assert "TL301" in warm.stdout
    assert warm.stdout == cold.stdout
    assert ("libcst" in cold.stderr, "libcst" in warm.stderr) == (True, False)
    assert "libcst.matchers" not in cold.stderr  # it takes longer to import than all the rest of LibCST


def test_a_fix_that_fails_costs_no_finding(project, run, monkeypatch, growing_batches):
    project({"a.py": growing_batches})
    monkeypatch.setattr(Draft, "as_fix", lambda *_: 1 / 0)
    result = run("check", "--output-format", "json")
    assert [(finding["code"], finding["fix"]) for finding in result.json] == [("TL301", None)]

"""Odd and oversized files, through the command."""

import json
import resource
import subprocess
import sys

import pytest

SUM = "x = " + " + ".join(["a.b[i] * f(x)"] * 900) + "\n"
BRANCHES = "if a == 0: pass\n" + "".join(f"elif a == {n}: pass\n" for n in range(400))
NEWEST = """
type Pair[T = int] = tuple[T, T]
try:
    print(t"{a}" t"{b}", f"{b["k"]}")
except* A, B:
    pass
"""
SAVED_AS = {
    "bom-and-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "cr": lambda text: text.replace("\n", "\r").encode(),
    "tabs": lambda text: text.replace("    ", "\t").encode(),
    "form-feed": lambda text: f"\f{text}\f\n".encode(),
    "newest-syntax": lambda text: (text + NEWEST).encode(),
    "long-sum": lambda text: (text + SUM).encode(),
    "many-branches": lambda text: (text + BRANCHES).encode(),
    "all-three": lambda text: (text + NEWEST + SUM + BRANCHES).encode(),
}
PAST_A_LIMIT = {
    "brackets.py": "x = " + "(" * 50_000 + ")" * 50_000,
    "sum.py": "x = " + "+".join("1" * 200_000),
    "shorter-sum.py": "x = " + "+".join("1" * 2_100),
    "calls.py": "x" + "()" * 200_000,
    "signs.py": "x = " + "-" * 200_000 + "1",
    "branches.py": "if a: pass\n" + "elif a: pass\n" * 20_000,
    "newer-sum.py": "type X = " + "+".join("1" * 20_000),
    "newer-lambdas.py": "type X = " + "lambda a, b: " * 20_000 + "1",
    "inside-f-string.py": 'f"{a["k"]' + "+1" * 20_000 + '}"',
    "large.py": "x = 1\n" * 1_000_000,
    "nested.ipynb": "[" * 1_000_000,
    "sum.ipynb": json.dumps({"cells": [{"cell_type": "code", "source": "+".join("1" * 200_000)}]}),
}


def notebook(*sources, language="python"):
    cells = [{"cell_type": "code", "source": source} for source in sources]
    metadata = {"kernelspec": {"language": language}}
    return json.dumps({"cells": [{"cell_type": "markdown", "source": ""}, *cells], "metadata": metadata})


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_as_people_save_it_gives_the_clean_result(project, found, growing_batches, save):
    project({"训练.py": save(growing_batches)})
    assert found() == [("训练.py", 9, "TL301")]


@pytest.mark.parametrize(("encoding", "comment"), [("gbk", "训练"), ("latin-1", "café")])
def test_a_declared_encoding_is_read(project, found, growing_batches, encoding, comment):
    project({"a.py": f"# coding: {encoding}\n{growing_batches}# {comment}\n".encode(encoding)})
    assert found() == [("a.py", 10, "TL301")]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("old.py", "size: int = 1\nprint 'a'\nprint 'b'\n", "Missing parentheses"),
        ("gbk.py", "# 训练\n".encode("gbk"), "declares no other encoding"),
        ("cut.ipynb", notebook("x = 1")[:-9], "truncated"),
    ],
)
def test_an_unreadable_file_gets_one_finding_with_its_cause(
    project, run, growing_batches, name, content, cause
):
    project({name: content, "train.py": growing_batches})
    findings = run("check", "--output-format", "json").json
    assert [(each["filename"], each["code"]) for each in findings] == [(name, "TL001"), ("train.py", "TL301")]
    assert cause in findings[0]["message"]


def test_cells_are_one_program_that_imports_the_project(project, run, train_op_per_step):
    imports, _, rest = train_op_per_step["train.py"].partition("\n\n")
    cells = notebook("%matplotlib inline\n!ls", imports.splitlines(True), "x = (", f"%%time\n{rest}")
    project(
        {
            "rules.py": train_op_per_step["rules.py"],
            "train.ipynb": cells,
            ".ipynb_checkpoints/train-checkpoint.ipynb": cells,
            "plot.ipynb": notebook("x <- c(1 2)", language="R"),
        }
    )
    row = 17 - imports.count("\n") - 1
    lines = run("check", "--output-format", "concise").out.splitlines()
    assert len(lines) == 2
    assert lines[0].startswith("train.ipynb:cell 4:1:5: TL001")
    assert lines[1].startswith(f"train.ipynb:cell 5:{row}:18: TL102")


@pytest.mark.slow
@pytest.mark.parametrize("jobs", ["1", "2"])
def test_input_past_a_limit_is_refused_and_costs_no_other_finding(project, growing_batches, jobs):
    project({**PAST_A_LIMIT, "train.py": growing_batches})
    done = subprocess.run(
        [sys.executable, "-m", "trainlint", "check", "--output-format", "json", "--jobs", jobs],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stderr) == (1, "")
    findings = json.loads(done.stdout)
    expected = [*((name, "TL001") for name in PAST_A_LIMIT), ("train.py", "TL301")]
    assert [(each["filename"], each["code"]) for each in findings] == sorted(expected)
    refusals = [each["message"] for each in findings if each["code"] == "TL001"]
    assert all("limit" in message or "too deeply" in message for message in refusals)


@pytest.mark.slow
def test_the_largest_files_that_people_have_are_checked(project, found, growing_batches):
    table = "WEIGHTS = [\n" + "    (0.123456789, -0.987654321, 0.5),\n" * 56_000 + "]\n"
    document = json.loads(notebook(growing_batches))
    document["cells"][1]["outputs"] = [{"data": {"image/png": "A" * 100_000}}] * 520
    project({"big.py": growing_batches + table, "big.ipynb": json.dumps(document)})
    assert found() == [("big.ipynb", 9, "TL301"), ("big.py", 9, "TL301")]

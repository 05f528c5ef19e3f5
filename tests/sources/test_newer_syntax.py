"""Syntax of every Python 3 gives the same tree positions on the one that runs these tests."""

import ast

import pytest

from trainlint import syntax
from trainlint.facts.written_code.searching import parts_of
from trainlint.sources import parse, read_source
from trainlint.syntax.trees import Tree
from trainlint.workflow.statements import header_words

# Each has calls of `go`, which must be found exactly where they are written.
NEWER = [
    "try:\n    go(1)\nexcept* OSError as é:\n    go(2)\nexcept * (A, B): go(3)",
    "try: go(1)\nexcept A, B:\n    go(2)\nexcept go(3), C,:\n    pass",
    "try: go(1)\nexcept* A, B: go(2)\nexcept* C: go(3)",
    "type Pair[T] = tuple[T, go(1)]; go(2)",
    "if x:\n\ttype 名 = go(1)",
    "def f[T: int = str, *Ts, **P](a: T = go(1), *b: *Ts) -> T: go(2)",
    "async def f[\n    T,  # (first\n](a=go(1)):\n    go(2)",
    "class A[T]: go(1)\nclass B[T] (go(2)):\n    x = y[*go(3), 1]",
    'x = f"é{go("k")!r:>{go(2)}} {f"{go(3)}"}" "tail"; go(4)',
    'x = f"{\n    go(1)  # a comment with "\n}{"\\n".join(go(2))}"',
    'x = t"{go(1)} and {go(2)=}"',
    'if x: pass\nelif f"{go("a")}": go(2)\nelse: f"{go("c")}"',
    '@go(f"{a["k"]}")\ndef f(): go(2)',
    'match f"{go("k")}":\n    case 1 if f"{go("j")}":\n        go(3)',
    'x = f"\\N{BULLET} {f"{go(1\n)}"}"',
    'try: f"{go("k")}"\nfinally: f"{go("j")}"',
]


def parsed(code):
    source = read_source("a.py", f"# 训练\n{code}\n".encode())
    return source, parse(source)


@pytest.mark.parametrize("code", NEWER)
def test_calls_keep_their_places(code):
    source, result = parsed(code)
    assert result.problems == ()
    calls = [node for node in ast.walk(result.tree) if isinstance(node, ast.Call)]
    found = sorted(
        source.offsets((call.lineno, call.col_offset, call.end_lineno, call.end_col_offset))
        for call in calls
        if getattr(call.func, "id", None) == "go"
    )
    starts = [index for index in range(len(source.text)) if source.text.startswith("go(", index)]
    assert [start for start, _ in found] == starts
    assert all(source.text[end - 1] == ")" for _, end in found)
    records = [
        call for statement in Tree(source).summarise().body for call in parts_of(statement, syntax.Call)
    ]
    assert records
    assert {source.offsets(call.span) for call in records if getattr(call.callee, "name", "") == "go"} <= set(
        found
    )


def test_an_f_string_keeps_its_text():
    string = parsed('f"/gpu:\\t{ids["a"]}{{" "}"')[1].tree.body[0].value
    assert [getattr(part, "value", None) for part in string.values[::2]] == ["/gpu:\t", "{}"]
    assert ast.unparse(string.values[1].value) == "ids['a']"


def test_a_real_mistake_is_reported_where_it_is():
    [problem] = parsed("type A = int\nx = t'{a}'\ny = = 1")[1].problems
    assert problem.span[0] == 4


def test_long_code_may_stand_beside_newer_syntax():
    total = " + ".join(["a.b[i] * f(x)"] * 900)
    branches = "if a: pass\n" + "elif a: pass\n" * 400
    assert parsed(f"x = t'{{a}}'\ny = {total}\n{branches}")[1].problems == ()


@pytest.mark.parametrize(
    ("newer", "older"),
    [
        ('x = f"é {go("k")!r:>{w}} {f"{a["b"]}"}" "z"', """x = f'''é {go("k")!r:>{w}} {f"{a['b']}"}z'''"""),
        ("try: pass\nexcept A, B: pass", "try: pass\nexcept (A, B): pass"),
    ],
)
def test_baselines_see_the_words_of_the_older_spelling(newer, older):
    def words(code):
        return [list(header_words(node)) for node in ast.walk(parsed(code)[1].tree)]

    assert words(newer) == words(older)

"""Notebooks as one program, and edits carried back into their JSON."""

import ast
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from trainlint.autofix.codemods import InsertStatement, ReplaceExpression
from trainlint.findings import Place
from trainlint.sources import Region, parse, read_source
from trainlint.sources.rewriting import rewrite

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
OUTPUTS = [{"output_type": "stream", "source": "go()", "text": ['"source": ["go()"]'], "loss": float("nan")}]


def notebook(*sources, metadata=None, **layout):
    """A Markdown cell, then a code cell for each source."""
    cells = [{"cell_type": "code", "outputs": OUTPUTS, "source": source} for source in sources]
    document = {"cells": [{"cell_type": "markdown", "source": "# 训练"}, *cells], "metadata": metadata or {}}
    return json.dumps(document, **layout).encode()


def read(data):
    source = read_source("a.ipynb", data)
    return source, parse(source)


def span_of(node):
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def calls_of_go(tree):
    return [node for node in ast.walk(tree) if isinstance(node, ast.Call) and ast.unparse(node.func) == "go"]


def fixed(data, kind, **fields):
    source, parsed = read(data)
    place = Place("a.ipynb", span_of(calls_of_go(parsed.tree)[0]))
    fix = kind(place=place, safe=True, message="", **fields).plan(lambda _: source)
    return fix and rewrite(source, data, fix.edits)


@pytest.mark.parametrize(
    ("cell", "python"),
    [
        ("%matplotlib inline\n!pip install 'x\nx = 1", "pass\npass\nx = 1"),
        ("if x:\n    !rm -r (a\n    %cd ..", "if x:\n    pass\n    pass"),
        ("a, d['k'] = !ls", "a, d['k'] = get_ipython().getoutput()"),
        ("here = %pwd", "here = get_ipython().getoutput()"),
        ("torch.optim.*?\nx??\n?x", "pass\npass\npass"),
        ("!wget a \\\n  --quiet b\nx = 1", "pass\nx = 1"),
        ("%time x = f(1,\n  2)\n%timeit -n 3 -q g()\ny = %time h()", "x = f(1, 2)\ng()\ny = h()"),
        ("%%time\nx = 1", "x = 1"),
        ("#@title Setup\n%%capture out\n%%time\n  !ls\n  x = 1", "pass\nx = 1"),
        ("%%bash\nfor f in *; do echo; done", ""),
        ("%%writefile other.py\nx = 1", ""),
        ("pip install -q torch", ""),
        ("  x = 1\n  if x:\n    y = 2", "x = 1\nif x:\n    y = 2"),
        (">>> if x:\n...     y = 2", "if x:\n    y = 2"),
        ("await f()", "await f()"),
    ],
)
def test_magics_become_python(cell, python):
    _, parsed = read(notebook(cell))
    assert parsed.problems == ()
    assert ast.dump(parsed.tree) == ast.dump(ast.parse(python))


@pytest.mark.parametrize(
    "code",
    [
        "x = (a\n     % b\n     != c)",
        "x = a \\\n% b",
        "s = '''\n%time\n!ls\nwhy?\n'''",
        "print('loss=%f' % loss)  # why?\n# how?",
        "d['a=!'] = f'''{a}\n%b'''\nx %= 2",
        "time += 1",
        "history if x else None",
    ],
)
def test_python_that_looks_like_a_magic_is_left_alone(code):
    assert read(notebook(code))[0].text == code + "\n"


@pytest.mark.parametrize(
    ("cell", "row", "column"),
    [
        (["x = 1\n", "é = go()"], 2, 5),
        ("x = 1\r\né = go()\r\n", 2, 5),
        ("%%time\nfor i in r:\n    %time go()", 3, 11),
        ("  y = %time go()", 1, 13),
    ],
)
def test_places_are_those_of_the_cell_as_written(cell, row, column):
    source, parsed = read(notebook("a = 1\n\n", cell))
    [call] = calls_of_go(parsed.tree)
    assert source.locate(span_of(call)) == Region(3, row, column, row, column + 4)
    assert source.shown_lines(3)[row - 1][column - 1 :] == "go()"


def test_a_cell_that_does_not_parse_costs_no_other():
    source, parsed = read(notebook("a = 1", "\nb = '''", "c = 3", "show c", 7, "f = 6"))
    assert ast.unparse(parsed.tree) == "a = 1\nc = 3\nf = 6"
    places = sorted((source.locate(each.span).cell, source.locate(each.span).row) for each in parsed.problems)
    assert places == [(3, 2), (5, 1), (6, 1)]


@pytest.mark.parametrize(
    "metadata",
    [{"kernelspec": {"language": "R"}}, {"language_info": {"name": "julia"}}, {"kernelspec": {"name": "ir"}}],
)
def test_other_languages_are_skipped(metadata):
    source, parsed = read(notebook("x <- c(1 2)", metadata=metadata))
    assert (source.text, parsed.problems) == ("", ())


def test_version_3_is_read_and_fixed():
    def old(code):
        return json.dumps({"worksheets": [{"cells": [{"cell_type": "code", "input": [code]}]}]}).encode()

    assert fixed(old("go()"), ReplaceExpression, template="{0}.x") == old("go().x")


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"[1, 2]", "no list of cells"),
        (b"", "the file is empty"),
        (b"<html>", "not valid JSON"),
        (b'{"cells": "caf\xe9"}', "not valid UTF-8"),
        (b'{\n<<<<<<< HEAD\n"cells": []}', "merge conflict"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"[" * 200_000, "too deeply nested"),
    ],
    ids=range(7),
)
def test_a_broken_notebook_has_one_problem_that_names_the_cause(data, cause):
    [problem] = read(data)[1].problems
    assert cause in problem.message


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_notebook_cut_off_anywhere_is_called_truncated(ensure_ascii):
    data = notebook(["x = '训\\n'\n", "go()"], metadata={"a": [None, -1.5e-9]}, ensure_ascii=ensure_ascii)
    messages = {problem.message for size in range(1, len(data)) for problem in read(data[:size])[1].problems}
    assert messages == {"The notebook is truncated: its JSON ends early"}


@pytest.mark.parametrize(
    "layout",
    [{"indent": 1, "ensure_ascii": False}, {"indent": "\t"}, {"separators": (",", ":")}],
)
@pytest.mark.parametrize("form", [str, lambda code: code.splitlines(keepends=True)])
@pytest.mark.parametrize("mark", [b"", b"\xef\xbb\xbf"])
def test_a_fix_changes_only_the_source_of_its_cell(layout, form, mark):
    def saved(code):
        return mark + notebook(form("a = 1"), form(code), form("b"), **layout).replace(b"\n", b"\r\n")

    code = "%%time\nif '训':\n\tgo()"
    assert fixed(saved(code), InsertStatement, template="z()", after=True) == saved(code + "\n\tz()")


def test_lines_that_a_fix_leaves_alone_keep_their_escapes():
    data = notebook(["a < b\n", "go()"]).replace(b"<", b"\\u003c")
    assert fixed(data, ReplaceExpression, template="{0}.x") == data.replace(b'", "go()"]', b'", "go().x"]')


def test_a_fix_works_behind_a_timer_but_never_disturbs_one():
    assert fixed(notebook("%time go()"), ReplaceExpression, template="{0}.x") == notebook("%time go().x")
    assert fixed(notebook("  a\n  go()"), InsertStatement, template="z()") is None
    assert fixed(notebook("!ls\ngo()"), InsertStatement, template="z()") == notebook("!ls\nz()\ngo()")


pieces = st.sampled_from(
    [*"\n\n\n\r\t\f\\!?%=#([{}])'\"é\ud800\0", "  ", "'''", "f'", "%%time", "%time ", "go()", "if x:", ">>> "]
)
cells = st.lists(pieces, max_size=12).map("".join)
keys = st.sampled_from(["cells", "cell_type", "source", "metadata", "kernelspec", "language", "worksheets"])
values = st.recursive(
    st.none() | st.integers() | st.just("code") | cells,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4),
    max_leaves=12,
)


def assert_every_place_is_in_a_cell(data):
    source, parsed = read(data)
    nodes = [node for node in parsed.tree.body for node in ast.walk(node) if isinstance(node, ast.stmt)]
    for span in [*map(span_of, nodes), *(problem.span for problem in parsed.problems)]:
        region = source.locate(span)
        assert 1 <= region.column <= len(source.shown_lines(region.cell)[region.row - 1]) + 1
    return source, parsed


@seeded
@given(st.lists(cells, max_size=3))
def test_no_cell_affects_the_one_after_it(sources):
    source, parsed = assert_every_place_is_in_a_cell(notebook(*sources, "\nlast()"))
    assert source.locate(span_of(parsed.tree.body[-1])) == Region(len(sources) + 2, 2, 1, 2, 7)


@seeded
@given(values | st.builds(dict, cells=st.lists(values, max_size=3), metadata=values))
def test_json_of_any_shape_is_read_or_reported(document):
    assert_every_place_is_in_a_cell(json.dumps(document).encode())


@seeded
@given(st.integers(0, 300), st.binary(max_size=3), st.integers(0, 3))
def test_damaged_bytes_are_read_or_reported(at, junk, lost):
    data = notebook(["%time go()\n", "x = !ls"], "go()")
    assert_every_place_is_in_a_cell(data[:at] + junk + data[at + lost :])

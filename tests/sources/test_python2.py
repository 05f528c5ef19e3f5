"""Python 2 is read with its positions, and fixes keep its text."""

import json

import pytest

from tests.autofix.edited_scripts import Script
from trainlint.autofix.codemods import InsertStatement, ReplaceExpression, WrapInScope
from trainlint.sources import parse, python_version, read_source
from trainlint.syntax.trees import Tree

OLD = [
    "print 'é', go()",
    "print'a' % go(),",
    "print >>log, 'a', go()",
    "print (1), go(); print",
    "if x: print {1: 2}, lambda: 3; go()",
    "print 'a', \\\n  go()",
    "exec code in a, go()",
    "raise ValueError, go(), trace",
    "x = `a` + `b, c`, go()",
    "x = a <> go()",
    "x = [(i, j) for i, j in a, (b, c) if i for k in 1, 2], go()",
    "x = 0755, 10L, 0xFFL, 1e-05, 1.05, 00, go()",
    "x = ur'\\d', 'ERROR', go()",
    "print 'C:\\Users', go()",
    "f = lambda (a, (b, c)), d=(1, 2): go()",
    "f = lambda(a, b): go()",
    "print b'é', br'é\\d', b'a' 'b', b'c', go()",
    "print f(a for a in b,), go()",
    "print ``a` + `1.``, `a,`, go()",
    "True, False = 1, 0; print True == 1, go()",
    "print [x for x in y if lambda: 1], go()",
    "def f(a, (b, c), d=(1, 2)): return go()",
    "def f((a,\n  b)): return go()",
    "x.cuda(async=True), await.y, go()",
    "try: print 1\nexcept IOError, error: go()",
    "try: print 1\nexcept (A, B), self.error: go()",
]


def read(code):
    return read_source("a.py", code.encode())


def notebook(version, *cells):
    cells = [{"cell_type": "code", "source": cell} for cell in cells]
    document = {"cells": cells, "metadata": {"language_info": {"version": version}}}
    return read_source("a.ipynb", json.dumps(document).encode())


@pytest.mark.parametrize("code", OLD)
def test_an_edit_lands_where_the_code_is_written(code):
    script = Script(code + "\n")
    assert parse(script.source).problems == script.file.tree.summarise().problems == ()
    codemod = ReplaceExpression(place=script.place("go()"), template="float({0})")
    assert script.fixed(codemod) == code.replace("go()", "float(go())") + "\n"


@pytest.mark.parametrize("code", [code for code in OLD if "\n " not in code])
def test_code_that_is_indented_keeps_its_text(code):
    body = "".join(f"    {line}\n" for line in code.split("\n"))
    script = Script(f"for row in rows:\n{body}")
    fixed = script.fixed(WrapInScope(place=script.place("rows"), template="scope"))
    assert fixed == "with scope:\n    for row in rows:\n" + "".join(
        f"    {line}" for line in body.splitlines(True)
    )


def test_a_tab_is_eight_columns_and_new_lines_follow_their_block():
    script = Script("if a:\n    if b:\n\tone()\n        two()\n    three()\n")
    fixed = script.fixed(InsertStatement(place=script.place("two()"), template="new()"))
    assert fixed == "if a:\n    if b:\n\tone()\n\tnew()\n        two()\n    three()\n"
    fixed = script.fixed(WrapInScope(place=script.place("b"), template="scope"))
    assert fixed.expandtabs().split("\n")[2:5] == [" " * 8 + "if b:", " " * 12 + "one()", " " * 12 + "two()"]


@pytest.mark.parametrize(
    ("code", "row", "words"),
    [
        ("x = f'{y}'\nprint 'a'", 2, "Missing parentheses"),
        ("print(x, end='')\nmode = 0755", 2, "leading zeros"),
        ("from __future__ import print_function\nprint 'a'", 2, "Missing parentheses"),
        ("def f(a: int):\n        one()\n\ttwo()", 3, "inconsistent use of tabs"),
        ("print 'a'\nx = = 1", 2, "invalid syntax"),
        ("def f((a b)): pass", 1, "Syntax error"),
        ("f(x for x in a, b)", 1, "parenthesized"),
        ("async x", 1, "invalid syntax"),
        ("#!/usr/bin/env python3\nprint 'a'", 2, "Missing parentheses"),
        ("from __future__ import annotations\nprint 'a'", 2, "Missing parentheses"),
        ("größe = 1\nprint größe", 2, "Missing parentheses"),
        ("x = rb'a'\nprint x", 2, "Missing parentheses"),
        ("def f(): ...\nprint f", 2, "Missing parentheses"),
        ("x = 1_000\ny = 010", 2, "leading zeros"),
        ("async def f():\n    x.cuda(async=True)", 2, "invalid syntax"),
        ("True = 1", 1, "cannot assign"),
    ],
)
def test_code_that_no_python_reads_is_a_syntax_error(code, row, words):
    [problem] = Tree(read(code)).problems
    assert (problem.span[0], words in problem.message) == (row, True)
    assert parse(read(code)).problems == (problem,)


def test_a_kernel_decides_for_its_cells():
    assert not Tree(notebook("2.7.6", "x = 1", "print x")).problems
    assert Tree(notebook("3.9.1", "x = 1", "print x")).problems
    assert python_version(notebook("2.7.6", "x = 1")) == 2


@pytest.mark.parametrize(
    ("code", "version"),
    [
        ("print 'a'", 2),
        ("print >>log, 'a'", 2),
        ("for i in xrange(3): pass", 2),
        ("import cPickle", 2),
        ("try: go()\nexcept IOError, error: pass", 2),
        ("#!/usr/bin/python2.7\n", 2),
        ("from six.moves import xrange\nxrange(3)", None),
        ("try: import cPickle\nexcept ImportError: import pickle", None),
        ("if sys.version_info[0] < 3: text = unicode", None),
        ("x.cuda(async=True)", None),
        ("#!/usr/bin/env python3\nasync def f(): pass\nx.cuda(async=True)", 3),
        ("x.cuda(f'{n}', async=True)", 3),
        ("def f(n: int): return xrange(n)", 3),
    ],
)
def test_the_version_that_a_file_needs(code, version):
    assert python_version(read(code)) == version

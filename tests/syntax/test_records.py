"""What the records hold, and that their spans are those that Python gives the same code."""

import ast

import pytest

from trainlint import syntax
from trainlint.facts.written_code.searching import walk
from trainlint.sources import read_source
from trainlint.syntax.trees import Tree

SAME_SPANS = {
    syntax.Call: ast.Call,
    syntax.Attribute: ast.Attribute,
    syntax.Subscript: ast.Subscript,
    syntax.Slice: ast.Slice,
    syntax.Starred: ast.Starred,
    syntax.Display: (ast.Tuple, ast.List, ast.Set),
    syntax.Comprehension: (ast.GeneratorExp, ast.ListComp),
    syntax.Parameter: ast.arg,
    syntax.Import: ast.alias,
    syntax.Assign: ast.Assign,
    syntax.Assert: ast.Assert,
}
AWKWARD = [
    "é = '训练'; go(é)  # go(é)",
    "\fif a:\n\f  go(1)\n  \f  go(2)",
    "try: go(1)\nexcept A : go(2)",
    "x = ((go)((1)).y), ((a, b)), *(c),",
    "go(a for a in b); go(((a) for a in b), *(c), k=[(1)])",
    "x[a,]; x[(a), (b)]; x[(a, b)]; x[::2, 1:]",
    "def f(a: (int), /, *b: A.B, c=(1), **d): go(\\\n  1\n)",
    "from . import (a as b,  # c\n    d,)\nimport e.f as g",
    "assert go(1), 'why';",
    "x = f'#{a} {{ ' '#'; go(1)",
    "if a:\n\tgo(1) \n#\n\n\t# go(2)\n\tgo(3)\\\n\n",
]


def summary(code):
    return Tree(read_source("a.py", code.encode())).summarise()


@pytest.mark.parametrize("code", AWKWARD)
def test_spans_are_those_of_python(code):
    records = [record for statement in summary(code).body for record in walk(statement)]
    for record_class, node_class in SAME_SPANS.items():
        nodes = [node for node in ast.walk(ast.parse(code)) if isinstance(node, node_class)]
        expected = sorted(
            (node.lineno, node.col_offset, node.end_lineno, node.end_col_offset) for node in nodes
        )
        assert sorted(record.span for record in records if type(record) is record_class) == expected


@pytest.mark.parametrize(
    ("code", "header"),
    [
        ("if (a and b): pass", "if (a and b"),
        ("for a in b :\n  pass", "for a in b"),
        ("with a as b, c as d: pass", "with a as b, c"),
        ("@wrap\nasync def é(a): pass", "async def é"),
        ("class A(B): pass", "class A"),
        ("try: pass\nfinally: pass", "try"),
    ],
)
def test_a_compound_statement_spans_its_header(code, header):
    [statement] = summary(code).body
    start, end = statement.file.source.offsets(statement.span)
    assert code[start:end] == header


@pytest.mark.parametrize(
    "literal", [r"'a\tb\x41\101\N{BULLET}é\\n'", r"r'\n' '\n'", "'''a\\\nb'''", "0x_ff", "1_0.5e1", "None"]
)
def test_a_literal_has_its_value(literal):
    assert summary(f"x = {literal}").body[0].value.value == ast.literal_eval(literal)


def test_an_f_string_has_its_text_and_its_fields():
    operands = summary('x = f"/gpu:\\t{ids["a"]}{{" "}" f"{n=}"').body[0].value.operands
    assert [getattr(operand, "value", type(operand)) for operand in operands] == [
        "/gpu:\t",
        syntax.Subscript,
        "{}n=",
        syntax.Name,
    ]


def test_a_chain_of_alternatives_is_flat_up_to_brackets():
    operands = summary("x = (a or b) or c or d").body[0].value.operands
    assert [type(operand) for operand in operands] == [syntax.Operator, syntax.Name, syntax.Name]


def test_names_that_python_takes_for_the_same_are_the_same():
    assert summary("\N{MICRO SIGN} = 1").declared == {"\N{GREEK SMALL LETTER MU}": 0}


def test_statements_are_numbered_in_the_order_of_the_file():
    body = summary("a()\nif b:\n  c()\nelse:\n  d()\nfor e in f:\n  g()\nh()").body
    statements = [record for top in body for record in walk(top) if isinstance(record, syntax.Statement)]
    assert sorted(statements, key=lambda record: record.number) == sorted(
        statements, key=lambda record: record.span
    )

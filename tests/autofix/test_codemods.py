"""The codemods, applied directly to small scripts."""

import ast
import itertools
import re
from pathlib import Path

import libcst as cst
import pytest
from edited_scripts import SAFE, Script

from trainlint.autofix.codemods import (
    AddDecorator,
    Combined,
    FirstOf,
    InsertStatement,
    MoveStatement,
    ReplaceExpression,
    ReplaceStatement,
    SetKeyword,
    Transform,
    WrapInScope,
)
from trainlint.autofix.errors import Unfixable
from trainlint.autofix.nodes.arguments import without_argument
from trainlint.autofix.nodes.templates import lines_from
from trainlint.engine.stack import with_deep_stack
from trainlint.rules.devices.device_has_no_effect.move_scope import MoveScope

GUIDE = Path(__file__).parents[2] / "docs/adding-a-fix.md"


@pytest.mark.parametrize(
    ("text", "target", "template", "expected"),
    [
        ("t += loss  # é\n", "loss", "{0}.detach()", "t += loss.detach()  # é\n"),
        ("t += a + b\n", "a + b", "{0}.detach()", "t += (a + b).detach()\n"),
        ("é = '中'; t += -a", "-a", "{0}.detach()", "é = '中'; t += (-a).detach()"),
        ("t += a + b\n", "a + b", "float({0})", "t += float(a + b)\n"),
        ("y = n * 2\n", "n", "{0} - 1", "y = (n - 1) * 2\n"),
        ("y = (n) * 2\n", "n", "{0} - 1", "y = (n - 1) * 2\n"),
        ("y = 2 + n\n", "n", "{0} * 3", "y = 2 + n * 3\n"),
        ("y = x[i:j]\n", "i", "{0} * b", "y = x[i * b:j]\n"),
        ("y = (a\n  + b)\n", "a\n  + b", "{0}.c", "y = ((a\n  + b).c)\n"),
        ("for i in[a]: z\n", "[a]", "list({0})", "for i in(list([a])): z\n"),
        ("if c: a; y = n; b\n", "n", "-{0}", "if c: a; y = -n; b\n"),
        ("\fy = q\ntry: z\nexcept A : z", "q", "-{0}", "\fy = -q\ntry: z\nexcept A : z"),
        ("y = 1\n", "1", "{0}.real", "y = (1).real\n"),
        ("f(a\n  .b())\n", "a\n  .b()", "{0}.c()", "f(a\n  .b().c())\n"),
        ("f(x for x in y)\n", "(x for x in y)", "list({0})", "f(list(x for x in y))\n"),
        ("if a: pass\nelif n * 2: z\n", "n", "{0} - 1", "if a: pass\nelif (n - 1) * 2: z\n"),
        ("for i in a, b:\n  z\n", "a, b", "list({0})", "for i in list((a, b)):\n  z\n"),
        ("@n.x\ndef f(): z\n", "n", "a or {0}", "@(a or n).x\ndef f(): z\n"),
        ("print(f'{loss}')\n", "loss", "{0}.item()", None),
        ("y = a + b\n", "a +", "{0}", None),
        ("y = a\n", "a", "{0} +", None),
        ("y = a\n", "a", "{0}", None),
    ],
)
def test_replacing_adds_only_the_brackets_that_are_needed(text, target, template, expected):
    script = Script(text)
    assert script.fixed(ReplaceExpression(place=script.place(target), template=template, **SAFE)) == expected


OPERATIONS = [
    *(f"{{0}} {operator} {{0}}" for operator in ("or", "and", "<", "|", "^", "&", "<<", "-", "/", "**")),
    *("not {0}", "-{0}", "await {0}", "{0} if {0} else {0}", "lambda: {0}", "{0}, {0}", "(w := {0})"),
    *("{0}.b", "{0}({0}, *{0}, k={0})", "{0}[{0}:{0}]", "[*{0}, {0}]", "{{0}: {0}, **{0}}"),
    "[{0} for i in {0} if {0}]",
]


@pytest.mark.slow
def test_every_operation_keeps_its_meaning_inside_every_other():
    for outer, inner in itertools.product(OPERATIONS, repeat=2):
        code = inner.replace("{0}", "a")
        script = Script(f"y = {code}\n")
        place = script.place(code.strip("()") if ":=" in code else code)
        fixed = script.fixed(ReplaceStatement(place=place, template=f"z = {outer}", parts=(place,), **SAFE))
        assert ast.dump(ast.parse(fixed)) == ast.dump(ast.parse("z = " + outer.replace("{0}", f"({code})")))


def test_a_part_that_spans_lines_gets_brackets_outside_its_own():
    script = Script("if c:\n  y = (a\n       .b)\n")
    part = script.place("a\n       .b")
    codemod = InsertStatement(place=part, template="if d:\n  z = {0}", parts=(part,), after=True, **SAFE)
    assert script.fixed(codemod).endswith("  if d:\n    z = (a\n         .b)\n")


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("f(k=1)", "f()"),
        ("f(a, k=1)", "f(a)"),
        ("f(k=1, b=2)", "f(b=2)"),
        ("f(a, k=1,\n  b=2)", "f(a,\n  b=2)"),
        ("f(a,\n  k=1)", "f(a)"),
        ("f(\n  a,  # one\n  k=1,\n)", "f(\n  a,  # one\n)"),
        ("f(\n  k=1,  # why\n  b=2,\n)", "f(\n  # why\n  b=2,\n)"),
    ],
)
def test_removing_an_argument_keeps_the_layout_and_the_comments(call, expected):
    node = cst.parse_expression(call)
    index = [argument.keyword and argument.keyword.value for argument in node.args].index("k")
    assert cst.Module([]).code_for_node(without_argument(node, index)) == expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("f()", "f(k=1)"),
        ("f(a)", "f(a, k=1)"),
        ("f((a), b = 2,)", "f((a), b = 2, k=1,)"),
        ("f(k = 0)", "f(k = 1)"),
        ("f(a, b, 0)", "f(a, b, 1)"),
        ("f(x for x in y)", "f((x for x in y), k=1)"),
        ("f(\n      a,  # why\n    )", "f(\n      a,  # why\n      k=1,\n    )"),
        ("f(\n\ta  # why\n)", "f(\n\ta,  # why\n\tk=1\n)"),
        ("f(a,\n      b)", "f(a,\n      b, k=1)"),
        ("f(**options)", None),
        ("f(*values)", None),
    ],
)
def test_setting_a_keyword_keeps_the_layout_of_the_call(call, expected):
    script = Script(f"if c:\n    {call}\n")
    codemod = SetKeyword(place=script.place(call), name="k", template="1", position=2, **SAFE)
    assert script.fixed(codemod) == (expected and f"if c:\n    {expected}\n")


def test_combined_codemods_land_together_or_not_at_all():
    script = Script("f(a)\n")
    call = script.place("f(a)")
    first, second = (SetKeyword(place=call, name=name, template="1", **SAFE) for name in "jk")
    broken = ReplaceExpression(place=call, template="g()", **SAFE)
    assert script.fixed(Combined(codemods=(first, second), **SAFE)) == "f(a, j=1, k=1)\n"
    assert script.fixed(Combined(codemods=(first, broken), **SAFE)) is None
    assert script.fixed(Combined(codemods=(broken, first), **SAFE)) is None


@pytest.mark.parametrize(
    ("text", "after", "expected"),
    [
        ("for i in r:\n\t# why\n\tgo()\n", False, "for i in r:\n\tif go:\n\t\tz()\n\t# why\n\tgo()\n"),
        ("if c:\n  go()  # why\nx\n", True, "if c:\n  go()  # why\n  if go:\n    z()\nx\n"),
        ("if c:\r\n  go()", True, "if c:\r\n  go()\r\n  if go:\r\n    z()"),
        ("#!/bin/python\ngo()\n", False, "#!/bin/python\nif go:\n    z()\ngo()\n"),
        ("if c: go()\n", False, None),
        ("go(); x\n", True, None),
        ("if c:\n  x\nelif go():\n  x\n", False, None),
    ],
)
def test_inserting_follows_the_indentation_of_the_file(text, after, expected):
    script = Script(text)
    place = script.place("go")
    codemod = InsertStatement(place=place, template="if {0}:\n    z()", parts=(place,), after=after, **SAFE)
    assert script.fixed(codemod) == expected


def test_the_first_codemod_that_does_not_decline_gives_the_fix_and_its_message():
    script = Script("f(**options)\n")
    call = script.place("f(**options)")
    keyword = SetKeyword(place=call, name="k", template="1", **SAFE)
    wrapper = ReplaceExpression(place=call, template="g({0})", safe=False, message="Wrap it")
    fix = FirstOf(codemods=(keyword, wrapper)).plan(lambda _: script.source)
    assert (fix.safe, fix.message) == (False, "Wrap it")


def test_an_edit_holds_only_what_differs():
    script = Script("y = f(a, b)  # why\n")
    codemod = SetKeyword(place=script.place("f(a, b)"), name="k", template="1", **SAFE)
    [edit] = codemod.plan(lambda _: script.source).edits
    assert (edit.place.span, edit.text) == ((1, 10, 1, 10), ", k=1")


def test_moving_takes_comments_and_inner_changes_along_and_leaves_strings_alone():
    script = Script(
        'def f():\n  for i in r:\n    # why\n    op = g(lr,\n      """a\n    b""")  # so\n    run(op)\n'
    )
    script.file.replace(script.expression("lr"), cst.Name("rate"))
    script.file.insert(script.file.take(script.statement("g")), script.statement("for i in r"))
    assert script.edited() == (
        'def f():\n  # why\n  op = g(rate,\n    """a\n    b""")  # so\n  for i in r:\n    run(op)\n'
    )


def test_a_change_inside_what_has_been_moved_is_declined():
    script = Script("a = b\nc\n")
    script.file.insert(script.file.take(script.statement("b")), script.statement("c"), after=True)
    script.file.replace(script.expression("b"), cst.Name("d"))
    with pytest.raises(Unfixable):
        script.edited()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x = 1\nwhile c:\n  y = 2", "while c:\n  y = 2\n  x = 1"),
        ("if c:\n  if x:\n\n    z\n    # later\n  y\n", "if c:\n    # later\n  y\n  if x:\n\n    z\n"),
        ("if c:\n    # why\n    x\ny", "if c:\n    pass\ny\n# why\nx"),
        ("x\ndef f():\n  y\n", None),
    ],
)
def test_moving_a_statement_after_another(text, expected):
    script = Script(text)
    assert script.fixed(MoveStatement(place=script.place("x"), after=script.place("y"), **SAFE)) == expected


def test_nothing_is_put_above_a_docstring():
    script = Script("def f():\n  'Doc.'\n")
    assert script.fixed(InsertStatement(place=script.place("'Doc.'"), template="x = 1", **SAFE)) is None


@pytest.mark.parametrize(
    ("text", "template", "expected"),
    [
        ("if c:\n\t# why\n\tgo()  # so\n", "a\nb = {0}", "if c:\n\t# why\n\ta\n\tb = go()  # so\n"),
        ("if c: a; go() ; b\n", "b = {0}", "if c: a; b = go() ; b\n"),
        ("if c: go()\n", "a\nb = {0}", None),
    ],
)
def test_replacing_a_statement_keeps_what_is_around_it(text, template, expected):
    script = Script(text)
    place = script.place("go()")
    assert script.fixed(ReplaceStatement(place=place, template=template, parts=(place,), **SAFE)) == expected


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "a\r\n\r\n# why\r\nfor i in r:\r\n\tx('''\r\n''')\r\n\r\n\ty\r\n\t# later\r\n",
            "a\r\n\r\nwith g:\r\n\t# why\r\n\tfor i in r:\r\n\t\tx('''\r\n''')\r\n\r\n\t\ty\r\n\t# later\r\n",
        ),
        ("for i in r:\n  yield i\n", None),
        ("for i in r:\n  try: x\n  except A : y\n", None),  # LibCST would drop the space
    ],
)
def test_wrapping_indents_the_statement_and_nothing_else(text, expected):
    script = Script(text)
    assert script.fixed(WrapInScope(place=script.place("for i in r"), template="g", **SAFE)) == expected


def test_wrapping_several_statements_keeps_the_changes_and_comments_among_them():
    script = Script("if c:\n  a\n\n  # why\n\n  if d:\n    b\n  e\n")
    script.file.insert(lines_from("z"), script.statement("a"), after=True)
    script.file.take(script.statement("b"))
    script.file.wrap([script.statement("a"), script.statement("if d")], cst.Name("g"))
    assert script.edited() == "if c:\n  with g:\n    a\n    z\n\n    # why\n\n    if d:\n      pass\n  e\n"


@pytest.mark.parametrize(
    ("old", "left"),
    [
        ("with dev, other:\n  x\n  \n  y\n", "with other:\n  x\n  \n  y\n"),
        ("with other, dev:\n  x\n", "with other:\n  x\n"),
        ("# why\nwith dev:  # so\n  x\n", "# why\n# so\nx\n"),
        ("dev  # so\n", "# so\n"),
        ("with (\n  dev,  # so\n  b,\n):\n  x\n", "with (\n  # so\n  b,\n):\n  x\n"),
        ("with (a,  # 1\n  dev,  # 2\n  b):\n  x\n", "with (a,  # 1\n  # 2\n  b):\n  x\n"),
        ("with (\n  a,  # 1\n  dev,  # 2\n):\n  x\n", "with (\n  a,  # 1\n  # 2\n):\n  x\n"),
        ("with (\n  a(  # 1\n  ),\n  dev\n):\n  x\n", "with (\n  a(  # 1\n  )\n):\n  x\n"),
    ],
)
def test_moving_a_scope_leaves_the_rest_of_its_statement(old, left):
    script = Script(f"if c:\n  pass\nbuild()\n{old}")
    codemod = MoveScope(place=script.place("dev"), around=(script.place("build"),), **SAFE)
    assert script.fixed(codemod) == f"if c:\n  pass\nwith dev:\n  build()\n{left}"


def test_a_decorator_is_added_without_reprinting_the_function():
    function = "  def f():\n    try: x\n    except A : y\n"
    script = Script(f"import jax\nif c:\n{function}")
    codemod = AddDecorator(place=script.place("def f"), template="{jax.jit}", **SAFE)
    assert script.fixed(codemod) == f"import jax\nif c:\n  @jax.jit\n{function}"


class Rename(cst.CSTTransformer):
    def leave_Name(self, original_node, updated_node):
        return cst.Name("new") if updated_node.value == "old" else updated_node


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("old\nif go(old):  # why\n\told\nold", "old\nif go(new):  # why\n\tnew\nold"),
        ("if old: go(old); old\n", "if old: go(new); old\n"),
        ("old\ngo()\n", None),
    ],
)
def test_a_plain_transformer_changes_only_the_enclosing_statement(text, expected):
    script = Script(text)
    assert script.fixed(Transform(place=script.place("go"), transformer=Rename(), **SAFE)) == expected


def test_fresh_names_shadow_nothing():
    file = Script("def f(op):\n  return self.saver, f'{op_2}'  # rate\n").file
    names = map(file.fresh_name, ("op", "op", "rate", "saver", "max", "lambda"))
    assert list(names) == ["op_3", "op_4", "rate", "saver", "max_2", "lambda_2"]
    assert Script("self.saver\n").file.fresh_name("saver", attribute=True) == "saver_2"


@pytest.mark.parametrize(
    ("head", "new_head", "spelling"),
    [
        ("import pkg.sub as s\n", None, "s.make"),
        ("import pkg as p\n", None, "p.sub.make"),
        ("import pkg\nfrom pkg.sub import make as m\n", None, "m"),
        ("try:\n  import pkg.sub as p\nexcept E:\n  import old as p\n", None, "p.make"),
        ("import old\n", None, "old.make"),
        ('"""Doc."""\n', '"""Doc."""\nfrom pkg.sub import make\n', "make"),
        ("import os\nmake = 1\n", "import os\nfrom pkg.sub import make as make_2\nmake = 1\n", "make_2"),
        ("import pkg as arg\n", "import pkg as arg\nfrom pkg.sub import make\n", "make"),
        ("if T:\n  import pkg\n", "from pkg.sub import make\nif T:\n  import pkg\n", "make"),
    ],
)
def test_qualified_names_take_the_spelling_of_the_file(head, new_head, spelling):
    script = Script(f"{head}def f(arg):\n  return 0\n")
    codemod = ReplaceExpression(place=script.place("0"), template="{pkg.sub.make|old.make}()", **SAFE)
    assert script.fixed(codemod) == f"{new_head or head}def f(arg):\n  return {spelling}()\n"


def test_a_module_is_imported_once_and_a_redefined_builtin_is_declined():
    script = Script("float = 1\ny = x\n")
    place = script.place("x")
    twice = ReplaceExpression(place=place, template="{copy.copy}({copy.deepcopy}({0}))", **SAFE)
    assert script.fixed(twice) == "import copy\nfloat = 1\ny = copy.copy(copy.deepcopy(x))\n"
    assert script.fixed(ReplaceExpression(place=place, template="{builtins.float}({0})", **SAFE)) is None


@pytest.mark.parametrize(
    ("head", "added", "code"),
    [
        ("from pkg import other\nimport pkg.sub as s\n", "import pkg\n", "pkg.make"),
        ("from os import *\n", "from pkg import make\n", "make"),
    ],
)
def test_a_package_is_imported_whole_unless_its_name_is_a_variable(head, added, code):
    tail = "print(pkg)\n" if "*" in head else ""
    script = Script(f"{head}y = x\n{tail}")
    codemod = ReplaceExpression(safe=True, message="", place=script.place("x"), template="{pkg.make}({0})")
    assert script.fixed(codemod) == f"{head}{added}y = {code}(x)\n{tail}"


@pytest.mark.parametrize("head", ["import copy\nfrom numpy import *\n", "from numpy import *\n"])
def test_a_module_that_a_star_import_may_shadow_is_not_relied_on(head):
    script = Script(f"{head}y = x\n")
    codemod = ReplaceExpression(place=script.place("x"), template="{copy.deepcopy}({0})", **SAFE)
    assert script.fixed(codemod) == f"{head}from copy import deepcopy\ny = deepcopy(x)\n"


def test_a_variable_of_a_comprehension_hides_an_import():
    script = Script("import pkg as p\ny = [x for p in q]\n")
    codemod = ReplaceExpression(place=script.place("x"), template="{pkg.make}", **SAFE)
    assert script.fixed(codemod) == "import pkg as p\nimport pkg\ny = [pkg.make for p in q]\n"


@pytest.mark.parametrize(
    "odd", ["(size): int = 1\n", "\\\nz\n", "class A(metaclass=M, *bases): z\n", "\fz\n"]
)
def test_code_that_libcst_cannot_hold_is_not_reprinted_and_its_neighbours_are_fixed(odd):
    script = Script(f"{odd}go()\n")
    codemod = WrapInScope(place=script.place("go"), template="g", **SAFE)
    assert script.fixed(codemod) == f"{odd}with g:\n    go()\n"


@pytest.mark.parametrize("odd", ['t"a" t"b"', "1if a else 2"])
def test_valid_code_that_libcst_refuses_to_build_is_indented(odd):
    script = Script(f"if c:\n  z = {odd}\n")
    codemod = WrapInScope(place=script.place("if c"), template="g", **SAFE)
    assert script.fixed(codemod) == f"with g:\n  if c:\n    z = {odd}\n"


def test_a_transformer_that_libcst_fails_on_declines():
    script = Script('go(old, t"a" t"b")\n')
    assert script.fixed(Transform(place=script.place("go"), transformer=Rename(), **SAFE)) is None


@pytest.mark.parametrize(
    ("call", "is_fixed"),
    [
        ("f(  # why\n  kept)", False),
        ("f(  # why\n  [kept  # why\n])", False),
        ("f([kept  # why\n])", True),
        ("f('# text', f'{a:#x}', kept)", True),
    ],
)
def test_no_fix_loses_a_comment(call, is_fixed):
    script = Script(f"y = {call}\n")
    part = re.search(r"\[.*\]|kept", call, re.DOTALL)[0]
    codemod = ReplaceExpression(place=script.place(call), template="{1}", parts=(script.place(part),), **SAFE)
    assert script.fixed(codemod) == (f"y = {part}\n" if is_fixed else None)


def test_deep_code_is_fixed():
    deep = "f(" + " + ".join(["a"] * 1500) + ")"

    def fix():
        script = Script(deep)
        return script.fixed(SetKeyword(place=script.place(deep), name="k", template="1", **SAFE))

    assert with_deep_stack(fix) == deep[:-1] + ", k=1)"


def test_the_examples_of_the_guide_make_the_changes_that_it_shows():
    blocks = re.findall(r"```(python|diff)\n(.*?)```", GUIDE.read_text(encoding="utf-8"), re.DOTALL)
    assert [language for language, _ in blocks] == ["python", "diff"] * 3
    for (_, code), (_, diff) in zip(blocks[::2], blocks[1::2], strict=True):
        before, after = (
            "".join(line[1:] for line in diff.splitlines(keepends=True) if line[0] != mark) for mark in "+-"
        )
        script, example = Script(before), {}
        exec(code, example)
        [call] = re.findall(r"[\w.]+\(.*\)(?=  # the finding)", before)
        assert script.fixed(example["fix_for"](script.place(call))) == after

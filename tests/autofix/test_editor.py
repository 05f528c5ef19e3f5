"""The toolkit, driven as a codemod drives it."""

import ast
import subprocess
import sys

import pytest

from trainlint.autofix.codemods import Combined, InsertStatement, ReplaceExpression, SetKeyword
from trainlint.autofix.errors import Unfixable
from trainlint.autofix.toolkit import names
from trainlint.autofix.toolkit.editor import Editor
from trainlint.findings import Place
from trainlint.sources import read_source
from trainlint.sources.rewriting import rewrite

SAFE = {"safe": True, "message": "Mend it"}


class Script:
    def __init__(self, text, path="a.py"):
        self.data = text.encode()
        self.source = read_source(path, self.data)
        self.editor = Editor(self.source)

    def place(self, code):
        start = self.source.text.rindex(code)
        return Place(self.source.path, self.source.span(start, start + len(code)))

    def statement(self, code):
        return self.editor.tree.statement(self.place(code).span)

    def edited(self):
        return rewrite(self.source, self.data, self.editor.edits()).decode()

    def fixed(self, codemod):
        fix = codemod.plan(lambda path: self.source)
        return fix and rewrite(self.source, self.data, fix.edits).decode()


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
        ("y = x[i:j]\n", "i:j", "a:b", "y = x[a:b]\n"),
        ("y = 1\n", "1", "{0}.real", "y = (1).real\n"),
        ("f(a\n  .b())\n", "a\n  .b()", "{0}.c()", "f(a\n  .b().c())\n"),
        ("f(x for x in y)\n", "(x for x in y)", "list({0})", "f(list((x for x in y)))\n"),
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


def test_moving_takes_comments_and_inner_edits_along_and_leaves_strings_alone():
    script = Script(
        'def f():\n  for i in r:\n    # why\n    op = g(lr,\n      """a\n    b""")  # so\n    run(op)\n'
    )
    script.editor.replace(script.editor.tree.expression(script.place("lr").span), "rate")
    script.editor.move(script.statement("op ="), script.statement("for"))
    assert script.edited() == (
        'def f():\n  # why\n  op = g(rate,\n    """a\n    b""")  # so\n  for i in r:\n    run(op)\n'
    )


def test_moving_to_and_from_the_top_level():
    script = Script("x = 1\nwhile c:\n  if d:\n    y = 2\n  z = 3")
    script.editor.move(script.statement("if d"), script.statement("while"))
    script.editor.move(script.statement("x = 1"), script.statement("z = 3"), after=True)
    assert script.edited() == "if d:\n  y = 2\nwhile c:\n  z = 3\n  x = 1"


def test_a_block_that_loses_every_statement_gets_pass():
    script = Script("if c:\n    # why\n    a()\n    b()\nlast()")
    for code in ("a()", "b()", "last()"):
        script.editor.delete(script.statement(code))
    assert script.edited() == "if c:\n    pass"


def test_nothing_is_put_above_a_docstring():
    script = Script("def f():\n  'Doc.'\n")
    with pytest.raises(Unfixable):
        script.editor.insert("x = 1", script.statement("'Doc.'"))


def test_wrapping_and_replacing_statements():
    script = Script("def f():\n\ta = 1  # one\n\tb = 2\n")
    script.editor.replace_statement(script.statement("a = 1"), "z = 0\na = z")
    script.editor.wrap([script.statement("a = 1"), script.statement("b = 2")], "with g():")
    assert script.edited() == "def f():\n\twith g():\n\t\tz = 0\n\t\ta = z  # one\n\t\tb = 2\n"


def test_finding_the_surroundings_of_a_node():
    script = Script("class A:\n  def f(self):\n    try: pass\n    except E:\n      for i in r: g(x)\n")
    tree = script.editor.tree
    node = tree.expression(script.place("x").span)
    assert [type(each) for each in tree.parents(node)[:3]] == [ast.Call, ast.Expr, ast.For]
    assert tree.function(node).name == "f"
    with pytest.raises(Unfixable):
        tree.statement((9, 0, 9, 0))


def test_fresh_names_shadow_nothing():
    editor = Script("def f(op):\n  return self.saver, f'{op_2}'  # rate\n").editor
    wanted = ("op", "op", "rate", "saver", "max", "lambda")
    assert [editor.fresh_name(name) for name in wanted] == [
        "op_3",
        "op_4",
        "rate",
        "saver",
        "max_2",
        "lambda_2",
    ]
    assert Script("self.saver\n").editor.fresh_name("saver", attribute=True) == "saver_2"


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


def test_a_dotted_name_is_resolved_through_imports():
    script = Script("import numpy as np\nnp.zeros\n")
    tree = script.editor.tree
    assert names.qualified_name(tree, tree.expression(script.place("np.zeros").span)) == "numpy.zeros"


def test_code_too_deep_for_libcst_gets_no_fix_but_its_neighbours_do():
    deep = "f(" + " or ".join(["a"] * 9000) + ")"
    script = Script(f"{deep}\ng()\n")
    assert script.fixed(SetKeyword(place=script.place(deep), name="k", template="1", **SAFE)) is None
    assert script.fixed(SetKeyword(place=script.place("g()"), name="k", template="1", **SAFE)).endswith(
        "g(k=1)\n"
    )


def test_importing_autofix_leaves_libcst_alone():
    program = "import sys, trainlint.autofix, trainlint.cli.fix; sys.exit('libcst' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0

"""The names that codemods take a piece of code to read, bind and change."""

import libcst as cst
import pytest

from trainlint.syntax.bindings import bound_names, mutations, read_names


@pytest.mark.parametrize(
    ("code", "read", "bound", "changed"),
    [
        ("a, (b, *c) = d.e(f=g, h=None)", "d g", "a b c", ""),
        ("a += b", "a b", "a", ""),
        ("a[b], c.d = 0; del e, f[0]; g.append(1)", "a b c f g", "e", "a f g"),
        ("for a in b: c(a)", "b c", "a", ""),
        ("[a + b for a in c for d in a if (e := d)]", "b c", "e", ""),
        ("lambda a, b=c: a + d", "c d", "", ""),
        ("def a(b): c = b + d", "d", "a", ""),
        ("import a.b, c as d; from e import f; global g", "", "a d f g", ""),
        ("try: a\nexcept b as c: pass", "a b", "c", ""),
        ("with a as b: f'{c.d}'", "a c", "b", ""),
        ("match a:\n  case b(c, [*d], {0: e, **f}): pass", "a b", "c d e f", ""),
    ],
)
def test_names(code, read, bound, changed):
    module = cst.parse_module(code)
    assert read_names(module) == set(read.split())
    assert bound_names(module) == set(bound.split())
    assert {name for name, _ in mutations(module)} == set(changed.split())

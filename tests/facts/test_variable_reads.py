"""The reads that an assignment may reach."""

import libcst as cst
import pytest

from tests.facts.followed import follow
from trainlint.facts.written_code.variable_reads import variables_in


def rows_of_reads(code):
    """The rows at which the first `n` of the file may be read."""
    file = variables_in(follow(code), "train.py")
    first = next(node for node in file.tree.walk() if isinstance(node, cst.Name) and node.value == "n")
    return sorted(file.tree.span(read)[0] for read in file.reads_after(first))


@pytest.mark.parametrize(
    ("code", "rows"),
    [
        ("n = 1\nf(n)\nn = 2\nf(n)", [2]),
        ("n = 1\nif a:\n    n = 2\n    f(n)\nf(n)", [5]),
        ("n = 1\nn += 1\nf(n)", [3]),
        ("n = 1\nfor n in a:\n    f(n)", []),
        ("n = 1\nf([n for n in a])\nf([k for k in n])", [3]),
        ("n = 1\ndef own(n):\n    return n\ndef other(k=n):\n    return n", [4, 5]),
        ("n = 1\ndef reset():\n    global n\n    n = 0\n    return n", [5]),
        ("n = 1\nf(a.n, n=2)", []),
        ("n = 1\nif False:\n    f(n)", [3]),
        ("n = 1\nassert a, n\nf(f'{a:{n}}')\nraise Done(n)", [2, 3, 4]),
        ("n = 1\nmatch a:\n    case 0 if n:\n        pass", [3]),
    ],
)
def test_reads_after_an_assignment(code, rows):
    assert rows_of_reads(code) == rows


def test_an_attribute_of_self_is_read_in_related_classes_and_on_other_objects():
    code = """\
    class Base:
        def __init__(self):
            self.size = 1
    class Child(Base):
        def related(self):
            return self.size
    class Other:
        def unrelated(self, loader):
            print(self.size)
            return loader.size
    """
    file = variables_in(follow(code), "train.py")
    written = next(node for node in file.tree.walk() if isinstance(node, cst.Attribute))
    assert [file.tree.span(read)[0] for read in file.attribute_reads("size", written)] == [6, 10]

"""Python 2's meanings hold in the files that it runs together."""

import pytest

ZIPPED = """\
import keras
import helpers
model = keras.models.load_model("model.keras")
batches = zip(xs, ys)
for epoch in range(10):
    for x, y in batches:
        model.train_on_batch(x, y)
"""
SLICED = """\
{heading}
import math, keras
def train(x, y, size):
    model = keras.models.load_model("model.keras")
    for i in range({count}):
        print "batch", i
        model.train_on_batch(x[i * size : (i + 1) * size], y[i * size : (i + 1) * size])
"""


@pytest.mark.parametrize(
    ("helpers", "heading", "codes"),
    [
        ("print 'loaded'", "", []),
        ("from deeper import rows", "", []),
        ("print('loaded')", "", ["TL305"]),
        ("print 'loaded'", "size: int = 1\n", ["TL305"]),
    ],
)
def test_zip_gives_a_list_where_an_import_is_python_2(project, found, helpers, heading, codes):
    project({"train.py": heading + ZIPPED, "helpers.py": helpers, "deeper.py": "rows = xrange(3)"})
    assert [code for _, _, code in found()] == codes


@pytest.mark.parametrize(
    ("heading", "count", "is_faulty"),
    [
        ("", "(len(x) + size - 1) / size", False),
        ("", "(len(x) - 1) / size + 1", False),
        ("", "int(math.ceil(float(len(x)) / size))", False),
        ("", "int(math.ceil(len(x) / float(size)))", False),
        ("", "int(math.ceil((len(x) + size - 1) / size))", False),
        ("from __future__ import division", "int(math.ceil((len(x) + size - 1) / size))", True),
        ("", "len(x) / size + 1", True),
    ],
)
def test_division_rounds_integers_down(project, found, heading, count, is_faulty):
    project({"train.py": SLICED.format(heading=heading, count=count)})
    assert bool(found()) == is_faulty


@pytest.mark.parametrize(
    ("heading", "codes"), [("", []), ("from __future__ import absolute_import", ["TL305"])]
)
def test_a_module_beside_the_importer_comes_first(project, found, heading, codes):
    train = ZIPPED.replace("zip(xs, ys)", "helpers.load()") + "print 'done'\n"
    project(
        {
            "helpers.py": "def load():\n    for row in rows:\n        yield row\n",
            "net/__init__.py": "",
            "net/helpers.py": "def load():\n    return list(rows)\n",
            "net/train.py": f"{heading}\n{train}",
        }
    )
    assert [code for _, _, code in found()] == codes


def test_a_tuple_parameter_binds_its_names(project, found):
    body = "def train((model, batches)):\n" + "".join(f"    {line}\n" for line in ZIPPED.splitlines()[4:])
    project({"train.py": f"import keras\n{body}train((keras.Sequential(), iter(rows)))\n"})
    assert found() == [("train.py", 4, "TL305")]


def test_comments_and_baselines_work_in_python_2(project, run, found):
    code = ZIPPED.replace("zip(xs, ys)", "iter(rows)").replace("        model", "\tprint 'step',; model")
    project({"a.py": code.replace("in batches:", "in batches:  # noqa: TL305"), "b.py": code})
    assert found() == [("b.py", 6, "TL305")]
    assert run("check", "--write-baseline", "known.json").code == 0
    project({"b.py": "print `1`\n" + code})
    assert run("check", "--baseline", "known.json").code == 0

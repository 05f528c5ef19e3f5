"""Where values come from, and whether they change with a loop."""

import pytest

from tests.facts.followed import call, follow, value, verdict
from trainlint.facts.flow.gradient_way import GRADIENT
from trainlint.facts.flow.invariance import stays_same_object, varies_with
from trainlint.facts.flow.provenance import comes_from
from trainlint.facts.flow.row_ways import ALL_ROWS, ROWS
from trainlint.facts.flow.searches import (
    computed_from,
    dependents_of,
    find_source,
    first_sources_of,
    is_source_of,
    reached_by,
    readers_of,
    sources_of,
    uses_of,
)
from trainlint.facts.flow.ways import ANYTHING, CONTENTS, NUMBERS, OBJECT, SAME_NUMBERS, Way
from trainlint.frameworks.roles import Data
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Operation

START = """import acme, copy, torch, numpy as np
from sklearn.model_selection import train_test_split
from sklearn.utils import shuffle
flag = acme.flag()
x = torch.randn(8, 3)
other = torch.zeros(8, 3)
"""
LOOP = "for i in range(acme.count()):\n    "

FLOWS = [
    ("y = x.cuda()", OBJECT, "always"),
    ("def same(a):\n    return a\ny = same(x)", OBJECT, "always"),
    ("y = {'a': x, 'b': other}['a']", OBJECT, "always"),
    ("y = {'a': x, 'b': other}['b']", ANYTHING, "never"),
    ("y = copy.deepcopy(x)", OBJECT, "never"),
    ("y = [x]", OBJECT, "never"),
    ("y = x if flag else other", OBJECT, "maybe: branch"),
    ("y = x if flag else x.cuda()", OBJECT, "always"),
    ("y = acme.wrap(x)", OBJECT, "maybe: unknown code"),
    ("y = acme.wrap(other)", ANYTHING, "never"),
    ("y = {'pair': (x, other)}", CONTENTS, "always"),
    ("y = x.detach().cpu().numpy()", SAME_NUMBERS, "always"),
    ("y = x + 1", SAME_NUMBERS, "never"),
    ("y = x.shape[0]", NUMBERS, "never"),
    ("y = x.shape[0]", ANYTHING, "always"),
    ("y = acme.f(x) + x", NUMBERS, "always"),
    ("y = acme.f(x) + (x if flag else 0)", NUMBERS, "maybe: branch"),
    ("y = acme.f(x if flag else 0)", NUMBERS, "maybe: unknown code"),
    (f"a = x\n{LOOP}a = a * 2\ny = a", NUMBERS, "always"),
    (f"a = x\n{LOOP}y = a + 1\n    a = other", NUMBERS, "maybe: loop"),
    (f"a = other\n{LOOP}y = a + 1\n    a = a + x", NUMBERS, "maybe: loop"),
    (f"rows = []\n{LOOP}rows.append(x)\ny = torch.stack(rows)", NUMBERS, "always"),
    ("rows = [other]\nif flag:\n    rows.append(x)\ny = torch.stack(rows)", NUMBERS, "maybe: branch"),
    ("rows = [other]\ny = torch.stack(rows)\nrows.append(x)", NUMBERS, "never"),
    (f"rows = [other]\n{LOOP}y = torch.stack(rows)\n    rows.append(x)", NUMBERS, "maybe: loop"),
    ("rows = [x if flag else 0]\nrows.append(sum(rows))\ny = rows", NUMBERS, "maybe: branch"),
    ("memory = acme.Memory()\nmemory.push(x)\ny = memory.sample()", NUMBERS, "maybe: unknown code"),
    ("other[0] = x[0]\ny = other + 1", NUMBERS, "maybe: unknown value"),
    ("y = torch.relu(x * 2).sum()", GRADIENT, "always"),
    ("y = x.detach() * other", GRADIENT, "never"),
    ("y = x.data", GRADIENT, "never"),
    ("y = other[x]", GRADIENT, "never"),
    ("y = x > 0", GRADIENT, "never"),
    ("with torch.no_grad():\n    y = x * 2", GRADIENT, "never"),
    ("y = np.asarray(x / 255)[:, 1:]", ALL_ROWS, "always"),
    ("y = x[['age', 'height']].values", ALL_ROWS, "always"),
    ("y = x.drop('age', axis=1).fillna(0).to_numpy()", ALL_ROWS, "always"),
    ("y = x.drop(other.index)", ALL_ROWS, "never"),
    ("from sklearn.decomposition import PCA\ny = PCA().fit(other).transform(x)", ALL_ROWS, "always"),
    ("from sklearn.decomposition import PCA\ny = PCA().fit(x).transform(other)", ROWS, "never"),
    ("y = x[:4]", ALL_ROWS, "never"),
    ("y = x[:4]", ROWS, "always"),
    ("y = other[:len(x)]", ROWS, "never"),
    ("y = x.mean()", ROWS, "never"),
    ("y = np.concatenate([other, x])", ROWS, "always"),
    ("_, y, _, _ = train_test_split(x, other)", ROWS, "always"),
    ("_, _, y, _ = train_test_split(x, other)", ROWS, "never"),
    ("_, y = shuffle(other, x)", ALL_ROWS, "always"),
    ("y, _ = shuffle(other, x)", ROWS, "never"),
    ("for y in torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x)):\n    pass", ROWS, "always"),
]


@pytest.mark.parametrize(("code", "way", "expected"), FLOWS)
def test_whether_y_comes_from_x(code, way, expected):
    program = follow(START + code)
    x, y = value(program, "x"), value(program, "y")
    answer = comes_from(program, y, x, way)
    assert verdict(answer) == expected
    if answer.on_some_path:
        assert x in sources_of(program, [y], way)
        assert is_source_of(program, x, y, way)
        assert y in reached_by(program, [x], way)


def test_a_value_is_no_source_of_what_it_is_made_from():
    program = follow(START + "y = x * 2")
    assert not is_source_of(program, value(program, "y"), value(program, "x"), NUMBERS)


def test_the_path_runs_from_the_source_to_the_value():
    program = follow(START + "a = x * 2\nb = a if flag else other\ny = b + 1")
    answer = comes_from(program, value(program, "y"), value(program, "x"), NUMBERS)
    assert [program.text(step) for step in answer.path] == ["torch.randn(8, 3)", "x * 2", "b + 1"]
    assert answer.cause.at is value(program, "b")


def test_find_source_tests_a_dead_end_only_once():
    program = follow(START + "plain = other * 2\ny = x + plain\nz = plain + 1")
    tested = []

    def is_random(_, source):
        tested.append(source)
        return Data.RANDOM in source.roles

    found = [find_source(program, value(program, name), NUMBERS, is_random) for name in ("plain", "z", "y")]
    assert found == [None, None, value(program, "x")]
    assert tested.count(value(program, "other")) == 1


def test_the_readers_of_a_list_include_those_of_its_items():
    program = follow(f"{START}rows = []\n{LOOP}rows.append(x)\ny = rows[-1] * 2\nz = len(rows) + 1")
    readers = readers_of(program, [value(program, "rows")], NUMBERS)
    assert {value(program, "y"), call(program, "len(")} <= readers
    assert value(program, "z") not in readers


def test_dependents_end_with_the_first_use_that_is_off_the_way():
    program = follow(START + "moved = x.cuda()\ny = moved * 2\nz = y + 1")
    dependents = dependents_of(program, [value(program, "x")], OBJECT)
    assert {value(program, name) for name in ("x", "moved", "y")} <= dependents
    assert value(program, "z") not in dependents


def test_text_is_not_computed_from_the_value_that_it_shows():
    program = follow(START + "y = x * 2\nlabel = f'{y}'\nz = label + '!'")
    computed = computed_from(program, value(program, "x"))
    assert value(program, "y") in computed
    assert computed.isdisjoint([value(program, "label"), value(program, "z")])


def test_a_source_may_be_a_choice():
    program = follow(START + "either = x if flag else other\ny = x + 1\nz = either + 1")
    either = value(program, "either")
    assert verdict(comes_from(program, value(program, "y"), either, NUMBERS)) == "maybe: branch"
    assert verdict(comes_from(program, value(program, "z"), either, NUMBERS)) == "always"


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("y = x + 1", "always"),
        ("y = other + 1", "never"),
        ("y = acme.load() + 1", "maybe: unknown code"),
        ("def f(given):\n    y = given + 1", "maybe: unknown value"),
    ],
)
def test_a_source_may_be_a_test(code, expected):
    program = follow(START + code)
    answer = comes_from(program, value(program, "y"), lambda source: Data.RANDOM in source.roles, NUMBERS)
    assert verdict(answer) == expected


def test_a_parameter_may_be_another_but_nothing_that_the_function_makes():
    program = follow(
        "import torch\ndef f(first, second):\n    a = first\n    b = second\n    c = torch.ones(1)"
    )
    a, b, c = (value(program, name) for name in "abc")
    assert verdict(comes_from(program, a, b, OBJECT)) == "maybe: unknown value"
    assert verdict(comes_from(program, a, c, OBJECT)) == "never"


def test_bounds_list_the_value_at_which_they_stop():
    program = follow(f"{START}before = x * 2\nstate = x\n{LOOP}y = before + 1\n    state = state * 3")
    [loop] = program.events(Loop)
    x, y, before, state = (value(program, name) for name in ("x", "y", "before", "state"))
    bounded = (NUMBERS.stopping_at(lambda step: step is before), NUMBERS.only_through(lambda step: step is y))
    for way in (NUMBERS.inside(loop), NUMBERS.since(loop), *bounded):
        assert comes_from(program, y, before, way).always
        assert comes_from(program, y, x, way).never
        assert before in first_sources_of(program, [y], way)
    assert comes_from(program, state, x, NUMBERS).always
    assert comes_from(program, state, x, NUMBERS.in_one_iteration(loop)).never


def test_a_way_of_ones_own():
    terms = Way(lambda _, step: step.operands if isinstance(step, Operation) and step.symbol == "+" else [])
    program = follow(START + "product = x * 2\ny = (x if flag else other) + product")
    found = first_sources_of(program, [value(program, "y")], terms)
    assert set(found) == {value(program, name) for name in ("x", "other", "product")}


def test_uses_include_the_call_at_which_the_way_ends():
    program = follow(START + "acme.show(acme.save([x if flag else other]))")
    found = uses_of(program, [value(program, "x")], CONTENTS)
    assert call(program, "acme.save") in found
    assert call(program, "acme.show") not in found


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("acme.fit(x.values)\ntrain_test_split(x[:6] / 255)", "always"),
        ("train, test = train_test_split(x)\nacme.fit(train)", "never"),
        ("acme.fit(other)\ntrain_test_split(x)", "never"),
    ],
)
def test_whether_fitted_rows_are_split(code, expected):
    program = follow(START + code)
    (fitted,) = first_sources_of(program, call(program, "acme.fit").arguments, ALL_ROWS)
    assert verdict(comes_from(program, call(program, "train_test_split").subject, fitted, ROWS)) == expected


@pytest.mark.parametrize(
    ("code", "varies", "stays"),
    [
        ("y = x", "never", "always"),
        ("y = x.cuda()", "never", "always"),
        ("y = x * 2", "never", "never"),
        ("y = x[i]", "always", "never"),
        ("y = x if i else x * 2", "always", "maybe: branch"),
        ("y = x\n    x = x * 2", "always", "maybe: loop"),
        ("y = acme.load()", "maybe: unknown code", "maybe: unknown code"),
        ("y = torch.rand(1)", "maybe: unknown value", "never"),
    ],
)
def test_whether_y_changes_with_the_loop(code, varies, stays):
    program = follow(START + LOOP + code)
    [loop] = program.events(Loop)
    assert verdict(varies_with(program, value(program, "y"), loop)) == varies
    assert verdict(stays_same_object(value(program, "y"), loop)) == stays

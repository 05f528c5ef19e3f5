"""The text that the fixes of the rules about models write, and where they hold back."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced


@pytest.fixture
def expect(project, run):
    """Checks one finding's fix, or with no `changes`, that it has none."""

    def check(code, program, changes=None):
        outcome = fixed(project, run, program, code)
        assert outcome.after == replaced(outcome.before, changes or {})
        assert outcome.safety == [("safe" if code == "TL604" else "unsafe") if changes else None]
        assert outcome.left == ([] if changes else [code])

    return check


def indented(code, levels):
    return textwrap.indent(code, "    " * levels) + "\n"


TRIALS = """\
import tensorflow.compat.v1 as tf
from keras import Sequential, backend, layers

tf.disable_eager_execution()
{before}
for width in widths:
    model = Sequential([layers.Dense(width)])
    model.fit(x, y)
    {after}
"""


def test_the_graph_is_cleared_in_the_package_of_the_model(expect):
    changes = {"    model = ": "    backend.clear_session()\n    model = "}
    expect("TL105", TRIALS.format(before="", after=""), changes)


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("encoder = Sequential([layers.Dense(2)])", ""),
        ("backend.set_session(tf.Session(config=config))", ""),
        ("", "if score(width) > 0.9: best = model"),
    ],
)
def test_a_graph_that_is_still_needed_is_not_cleared(expect, before, after):
    expect("TL105", TRIALS.format(before=before, after=after))


TAPE = """\
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.layers.Dense(1), tf.keras.layers.Dropout(0.5)])

def error(x):
    return tf.reduce_mean(model(x))

def step(x, learns):
    with tf.GradientTape() as tape:
        loss = {loss}
    {guard}tape.gradient(loss, model.trainable_variables)
"""


def test_the_training_flag_is_passed(expect):
    expect("TL505", TAPE.format(loss="model(x + 1)", guard=""), {"x + 1": "x + 1, training=True"})


@pytest.mark.parametrize(("loss", "guard"), [("error(x)", ""), ("model(x)", "if learns: ")])
def test_a_call_that_may_serve_evaluation_gets_no_flag(expect, loss, guard):
    expect("TL505", TAPE.format(loss=loss, guard=guard))


def in_function(body):
    return "import torch\n\nshared = torch.ones(3)\n\ndef use(x, self):\n" + indented(body, 1)


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("x.clamp(0, 1)  # in range\nreturn x", {"x.clamp": "x = x.clamp"}),
        ("y = torch.ones(2)\ny.abs().cuda()\nreturn y", {"y.abs": "y = y.abs"}),
        ("torch.clamp(x, 0, 1)\nreturn x", {"torch.clamp": "x = torch.clamp"}),
        ("x.at[0].set(1)\nreturn x", {"x.at": "x = x.at"}),
        ("x.data.clamp(0, 1)", {"x.data": "x.data = x.data"}),
        ("global shared\nshared.cuda()\nreturn shared", {"shared.cuda": "shared = shared.cuda"}),
        ("shared.cuda()\nreturn shared", None),
        ("self.weight.clamp(0, 1)", None),
        ("from sklearn.utils import shuffle\nshuffle(x, self)\nreturn x", None),
    ],
)
def test_a_dropped_result_is_assigned_where_that_is_enough(expect, body, changes):
    expect("TL507", in_function(body), changes)


PAIR = "nn.Linear(2, 2), nn.Linear(2, 2)"


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        (f"self.parts = [{PAIR}]", {f"[{PAIR}]": f"nn.ModuleList([{PAIR}])"}),
        (
            "self.parts = []\nfor _ in sizes:\n    self.parts.append(nn.Linear(2, 2))",
            {"[]": "nn.ModuleList()"},
        ),
        ("self.parts = {}\nself.parts['a'] = nn.Linear(2, 2)", {"{}": "nn.ModuleDict()"}),
        (f"made = [{PAIR}]\nself.parts = made", {"= made": "= nn.ModuleList(made)"}),
        (
            "self.parts = [nn.Parameter(each) for each in sizes]",
            {"[nn": "nn.ParameterList([nn", "sizes]": "sizes])"},
        ),
        (f"self.parts = [{PAIR}, abs]", None),
        ("self.parts = {0: nn.Linear(2, 2), 1: nn.Linear(2, 2)}", None),
        ("self.parts = {'train': nn.Linear(2, 2), 'test': nn.Linear(2, 2)}", None),
        (f"self.parts = [{PAIR}]\nself.parts.reverse()", None),
        (f"made = [{PAIR}]\nself.parts = made\nmade.append(nn.Linear(2, 2))", None),
    ],
)
def test_layers_are_registered_if_the_container_can_take_their_place(expect, body, changes):
    start = "from torch import nn\n\nclass Net(nn.Module):\n    def __init__(self, sizes):\n"
    expect("TL508", start + indented(f"super().__init__()\n{body}", 2), changes)


@pytest.mark.parametrize(
    ("body", "changes"),
    [
        ("x.weight.require_grad = self", {"require_grad = self": "requires_grad = bool(self)"}),
        ("net = torch.nn.Linear(2, 2)\nnet.requires_grad = not x", {" = not x": "_(not x)"}),
        ("net = torch.nn.Linear(2, 2)\nx = net.requires_grad = False", None),
        ("sgd = torch.optim.SGD(x, 0.1)\nsgd.lr = 0.2", None),
    ],
)
def test_the_attribute_that_was_meant_is_set(expect, body, changes):
    expect("TL519", in_function(body), changes)


@pytest.mark.parametrize(
    ("arguments", "changes"),
    [
        ("row[None], verbose=0", {"predict(row[None], verbose=0": "predict_on_batch(row[None]"}),
        ("\n        row[None]", {"predict(\n        ": "predict_on_batch("}),
        ("row[None], callbacks=hooks", None),
        ("row[None],  # one row\n        verbose=0", None),
    ],
)
def test_predict_becomes_predict_on_batch(expect, arguments, changes):
    program = (
        f"import keras\n\nmodel = keras.Sequential()\nfor row in rows:\n    model.predict({arguments})\n"
    )
    expect("TL604", program, changes)

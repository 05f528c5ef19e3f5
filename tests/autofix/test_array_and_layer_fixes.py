"""Where the fixes of TL505, TL507, TL508, TL519 and TL604 hold back, lest a working program crash."""

import textwrap

import pytest
from fix_outcomes import fixed


@pytest.fixture
def safety(project, run):
    """The safety of each finding's fix, once it is shown that just the fixable ones go."""

    def of(code, program, others=None):
        outcome = fixed(project, run, program, code, others)
        assert len(outcome.left) == outcome.safety.count(None)
        return outcome.safety

    return of


def indented(code, levels):
    return textwrap.indent(code, "    " * levels) + "\n"


PREDICTING = """\
import keras
import numpy as np
import pandas as pd
import scipy.sparse
import zoo
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

model = keras.Sequential()
{setup}
for i in range(100):
    model.predict({row})
"""
SLICE, RESHAPED = "rows[i : i + 1]", "rows[i].reshape(1, -1)"


@pytest.mark.parametrize(
    ("setup", "row", "expected"),
    [
        ("rows = np.load('x.npy')", SLICE, "safe"),
        ("rows = np.random.default_rng(0).normal(size=(9, 4)).astype('float32')", SLICE, "safe"),
        ("(rows, _), _ = keras.datasets.mnist.load_data()\nrows = rows / 255", SLICE, "safe"),
        ("rows = pd.read_csv('x').values", SLICE, "safe"),
        ("rows = TfidfVectorizer().fit_transform(zoo.texts).toarray()", SLICE, "safe"),
        ("_, rows = train_test_split(StandardScaler().fit_transform(np.eye(9)))", RESHAPED, "safe"),
        ("rows = zoo.load()", "rows[i][None]", "safe"),
        ("rows = zoo.load()", "np.expand_dims(rows[i], 0)", "safe"),
        ("rows = zoo.load()", RESHAPED, None),
        ("rows = zoo.load()\nprint(len(rows))", RESHAPED, "unsafe"),
        ("rows = zoo.load()", "rows[i].reshape(1, 8, 8)", "unsafe"),
        ("state = zoo.env.reset()", "state.reshape(1, -1)", "unsafe"),
        ("rows = zoo.load()\nprint(len(rows))", SLICE, None),
        ("rows = zoo.load()", SLICE, None),
        ("rows = scipy.sparse.csr_matrix(np.eye(9))", SLICE, None),
        ("rows = scipy.sparse.csr_matrix(np.eye(9))", RESHAPED, None),
        ("rows = np.eye(9) if input() else scipy.sparse.eye(9)", SLICE, None),
        ("rows = TfidfVectorizer().fit_transform(zoo.texts)", SLICE, None),
        ("rows = scipy.sparse.csr_array(np.eye(9))", "rows[i][None, :]", None),
        ("class Net(keras.Model):\n    def predict_step(self, x): ...\nmodel = Net()", "zoo.row[None]", None),
        ("rows = pd.read_csv('x')\nprint(len(rows))", "rows.iloc[i : i + 1]", None),
        ("rows, frame = np.eye(9), pd.read_csv('x')", f"[{SLICE}, frame[i : i + 1]]", None),
        ("rows, model = np.eye(9), zoo.Classifier()\nmodel.fit(rows, epochs=2)", SLICE, None),
        ("rows = np.eye(9)\nif input():\n    model = zoo.Forest()", SLICE, None),
    ],
)
def test_only_keras_is_asked_for_a_batch_of_plain_arrays(safety, setup, row, expected):
    assert safety("TL604", PREDICTING.format(setup=setup, row=row)) == [expected]


def test_predict_stays_where_its_successor_gave_a_tensor(safety):
    program = PREDICTING.format(setup="rows = np.eye(9)", row=SLICE)
    assert safety("TL604", program, {"requirements.txt": "tensorflow==2.1.0\n"}) == [None]


NET = "import torch\nfrom torch import nn\n\nclass Net(nn.Module):\n    def __init__(self):\n"
SUPER = "super().__init__()\n"
PAIR = "[nn.Linear(2, 2), nn.Linear(2, 2)]"
SET = f"{SUPER}self.parts = {PAIR}"
HEADS = f"{SUPER}self.parts = {{'a': nn.Linear(2, 2), 'b': nn.Linear(2, 2)}}"


def network(constructor, method="pass", after=""):
    return f"{NET}{indented(constructor, 2)}\n    def use(self, x):\n{indented(method, 2)}\n{after}\n"


@pytest.mark.parametrize(
    "program",
    [
        network(SET, "for i, part in enumerate(self.parts[:-1]):\n    x = part(x)\nreturn self.parts[-1](x)"),
        network(SET, "first, second = self.parts\nreturn first(x) if self.parts else x"),
        network(SET, "parts = self.parts\nreturn [part(x) for part in parts]"),
        network(f"nn.Module.__init__(self)\nself.parts = None\nself.parts = {PAIR}"),
        network(
            f"super(Net, self).__init__()\nself.parts = []\nfor _ in range(9):\n    self.parts += {PAIR}"
        ),
        network(HEADS, "return self.parts[x] if x in self.parts else list(self.parts.values())"),
        network(SET, after="class Other:\n    def reset(self):\n        self.parts = []"),
        network(
            SET, after="net = Net()\ntorch.save(net.state_dict(), 'w')\nnet.load_state_dict(torch.load('w'))"
        ),
        network(SET, after="Net().load_state_dict(torch.load('w'), strict=False)"),
    ],
)
def test_layers_that_are_only_gone_over_are_registered(safety, program):
    assert safety("TL508", program) == ["unsafe"]


@pytest.mark.parametrize(
    "program",
    [
        network(f"self.parts = {PAIR}\n{SUPER}"),
        network(f"{SUPER}self.modules = {PAIR}"),
        network(SET, "self.parts = []"),
        network(SET, "self.parts = self.parts[:1] + [abs]"),
        network(SET, "self.parts.append(abs)"),
        network(SET, "return [part(x) for part in self.parts + [abs]]"),
        network(SET, "return [part(x) for part in self.parts[1:] * 2]"),
        network(SET, "parts = self.parts\nreturn parts.index(x)"),
        network(SET, "return isinstance(self.parts, list)"),
        network(SET, "return self.parts.pop()"),
        network(SET, "for child in self.children():\n    x = child(x)"),
        network(HEADS, "return self.parts.get(x)"),
        network(SET, "return getattr(self, 'parts') + []"),
        network(SET, after="nn.Sequential(*Net().children())"),
        network(SET, after="sizes = [each.grad.norm() for each in Net().parameters()]"),
        network(
            SET.replace("2)", "2, bias=False)"), after="Net().apply(lambda part: part.bias.data.zero_())"
        ),
        network(
            f"{SUPER}self.parts = [nn.Parameter(x) for x in torch.eye(9)]", "return torch.stack(self.parts)"
        ),
        network(SET, after="def strip(net):\n    net.parts = []"),
        network(SET, after="class Bare(Net):\n    def strip(self):\n        self.parts = []"),
        network(SET, after="Net().load_state_dict(torch.load('w'))"),
        network(SET).replace("(nn.Module):", "(nn.Module):\n    parts = ()\n"),
        network(SET).replace("(nn.Module)", "(nn.Sequential)"),
        network(f"{SUPER}self.parts = []\nfor _ in range(9):\n    self.parts.append(nn.Dense(2, 2))")
        .replace("from torch", "from mindspore")
        .replace("nn.Module", "nn.Cell"),
    ],
)
def test_layers_stay_where_only_a_plain_container_will_do(safety, program):
    assert safety("TL508", program) == [None]


def test_layers_stay_if_another_file_reads_them(safety):
    others = {"prune.py": "from train import Net\n\nNet().parts.pop()\n"}
    assert safety("TL508", network(SET), others) == [None]


TRAINING = """\
import numpy as np
import torch
from torch import nn

device = torch.device("cuda")
model, history = nn.Linear(2, 2).to(device), []
state = torch.zeros(2)
for step in range(9):
    x = torch.randn(4, 2)
"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("x.clamp(0, 1)\nmodel(x).sum().backward()", "unsafe"),
        ("x.to(device)\nmodel(x)", "unsafe"),
        ("loss = model(x).sum()\nloss.backward()\nloss.detach()\nhistory.append(loss)", "unsafe"),
        (
            "state = model(state).tanh()\nstate.sum().backward(retain_graph=True)\n"
            "state.detach()\nprint(state)",
            "unsafe",
        ),
        ("loss = model(x).sum()\nloss.detach()\nloss.backward()", None),
        ("y = model(x).tanh()\ny.detach()\n(y - x).sum().backward()", None),
        ("loss = model(x).sum()\nloss.detach()\nengine.backward(loss)", None),
        ("y = model(x).tanh()\ny.exp()\ny[0] = 0\nprint(y)", None),
        ("y = model(x).tanh()\ny.exp()\nnn.ReLU(inplace=True)(y)", None),
        ("y = torch.arange(4)\ny.clamp(0.0, 1.0)\nnn.functional.cross_entropy(x, y)", None),
        ("y = torch.arange(4)\ny.clamp(0, 1)\nnn.functional.cross_entropy(x, y)", "unsafe"),
        ("loss = model(x).sum()\nloss.detach()\nstate += loss", "unsafe"),
        ("x.half()\nmodel(x)", None),
        ("x.to(torch.float64)\nmodel(x)", None),
        ("x.to(device, dtype=kind)\nmodel(x)", None),
        ("x.permute(1, 0)\nmodel(x)", None),
        ("x.to(device)\nprint(x.numpy())", None),
        ("x.to(device)\nnn.Linear(2, 2)(x)", None),
        ("x.requires_grad = True\nx.clamp(0, 1)\nmodel(x).sum().backward()\nprint(x.grad)", None),
        ("w = torch.ones(2, requires_grad=True)\nw.clamp(0, 1)\n(w * x).sum().backward()", None),
        ("y = model(x).tanh()\ny.exp()\ny += 1\ny.sum().backward()", None),
        ("order = [1, 2]\nnp.random.permutation(order)\nprint(order.index(1))", None),
        ("order = np.arange(9)\nnp.random.permutation(order)\nprint(x[order])", "unsafe"),
        ("order = np.arange(9)\nnp.append(order, 1)\nprint(x[order])", None),
    ],
)
def test_a_copy_is_kept_only_if_later_code_can_use_it(safety, body, expected):
    assert safety("TL507", TRAINING + indented(body, 1)) == [expected]


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("rows.batch(8)\nmodel.fit(rows)", "unsafe"),
        ("rows.batch(8)\nmodel.fit(rows.batch(8))", None),
        ("rows = rows.batch(8)\nrows.batch(8)\nmodel.fit(rows)", None),
        ("rows.repeat()\nmodel.fit(rows)", None),
        ("rows.map(decode)\nmodel.fit(rows)", None),
        (
            "w = tf.Variable(1.0)\nfor _ in range(9):\n    tf.clip_by_value(w, 0, 1)\n    w.assign_add(1)",
            None,
        ),
    ],
)
def test_a_data_set_keeps_the_form_that_worked(safety, lines, expected):
    start = "import tensorflow as tf\n\nmodel = tf.keras.Sequential()\nrows = tf.data.Dataset.range(9)\n"
    assert safety("TL507", f"{start}{lines}\n") == [expected]


FREEZING = """\
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body, self.head = nn.Linear(2, 2), nn.Linear(2, 1)

    def forward(self, x):
        return self.head(self.body(x))

model, x = Net(), torch.ones(2)
{lines}
model(x).backward()
"""
EACH = "for weight in {}.parameters():\n    weight.require_grad = {}"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        (EACH.format("model.body", False), ["unsafe"]),
        (EACH.format("model", False) + "\nmodel.head = nn.Linear(2, 1)", ["unsafe"]),
        (EACH.format("model", False) + "\nmodel.head.weight.requires_grad = True", ["unsafe"]),
        (
            "for name, weight in model.named_parameters():\n"
            "    if 'body' in name:\n        weight.require_grad = False",
            [None],
        ),
        (EACH.format("model", False), [None]),
        ("for name, weight in model.named_parameters():\n    weight.require_grad = False", [None]),
        ("model = nn.Sequential(nn.Linear(2, 1), nn.ReLU())\n" + EACH.format("model", False), [None]),
        ("model = nn.Sequential(nn.Linear(2, 1), nn.ReLU())\n" + EACH.format("model[0]", False), [None]),
        (EACH.format("model.body", False) + "\n" + EACH.format("model.head", False), [None, None]),
        ("model.head.requires_grad_(False)\n" + EACH.format("model.body", False), [None]),
        ("model.requires_grad = False", [None]),
        (EACH.format("model.body", False) + "\nprint(model.body.weight.grad.norm())", [None]),
        (EACH.format("model.body", False) + "\nprint(model.head.weight.grad.norm())", ["unsafe"]),
        (EACH.format("model.body", False) + "\nmodel.body.weight.register_hook(print)", [None]),
        (EACH.format("model.body", False) + "\ntorch.autograd.grad(x, model.parameters())", [None]),
        (EACH.format("model.body", 0), [None]),
        ("y = model(x)\ny.require_grad = False", [None]),
        ("labels = torch.arange(2)\nlabels.require_grad = True", [None]),
    ],
)
def test_weights_are_frozen_only_if_some_are_left_to_train(safety, lines, expected):
    assert safety("TL519", FREEZING.format(lines=lines)) == expected


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("if training:\n    x = x * 2", "unsafe"),
        ("if training:\n    return x, x", None),
        ("if training:\n    x = x - labels", None),
    ],
)
def test_the_flag_is_not_passed_to_a_call_that_changes_with_it(safety, lines, expected):
    program = f"""\
import keras
import tensorflow as tf

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.drop, self.dense = keras.layers.Dropout(0.5), keras.layers.Dense(1)

    def call(self, x, labels=None, training=False):
        x = self.drop(self.dense(x))
{indented(lines, 2)}        return x

model = Net()
with tf.GradientTape() as tape:
    loss = tf.reduce_mean(model(tf.ones([2, 2])))
tape.gradient(loss, model.trainable_variables)
"""
    assert safety("TL505", program) == [expected]

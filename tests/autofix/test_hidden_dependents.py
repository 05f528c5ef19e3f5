"""Fixes hold back where code that the trace barely shows depends on the fault, and only there."""

import pytest
from fix_outcomes import fixed


@pytest.fixture
def has_fix(project, run):
    def of(code, program, others=None):
        [safety] = fixed(project, run, program, code, others).safety
        return safety is not None

    return of


TORCH = """\
import numpy as np
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
loader = DataLoader(torch.load("rows.pt"))
"""
HOOK = "kept = []\nmodel[0].register_forward_hook(lambda layer, given, made: kept.append(made))"
ROWS = """\
import attacks
{}
class Rows(Dataset):
    def __getitem__(self, index):
        return {}
loader = DataLoader(Rows())"""


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (HOOK, "print(len(kept))", True),
        (HOOK, "kept[-1].sum().backward()", False),
        (HOOK, "torch.autograd.grad(kept[-1].sum(), model[0].bias)", False),
        ("nn.utils.weight_norm(model[0])", "model(torch.ones(4)).backward()", True),
        ("nn.utils.weight_norm(model[0])", "model[0].weight.norm().backward()", False),
        (ROWS.format("", "torch.ones(4)"), "", True),
        (ROWS.format("", "attacks.perturb(index)"), "", False),
        (ROWS.format("attack = attacks.Noise()", "attack(index)"), "", False),
        (ROWS.format("def make(i): return attacks.perturb(i)", "make(index)"), "", False),
    ],
)
def test_no_grad_spares_hooks_and_data_sets(has_fix, before, after, expected):
    loop = "model.eval()\nright = 0\nfor x, y in loader:\n    right += (model(x).argmax(1) == y).sum().item()"
    assert has_fix("TL206", f"{TORCH}{before}\n{loop}\n{after}\n") is expected


STEPS = """\
total = 0
for x, y in loader:
    loss = nn.functional.mse_loss(model(x), y)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    total += loss
"""


@pytest.mark.parametrize(
    ("reader", "method"),
    [
        ('print("{0:.3f}".format(total))', "item"),
        ('print("{0.shape}".format(total))', "detach"),
        ('print("loss " + str(total))', "item"),
        ("print(str(total)[7:13])", "detach"),
        ('print(("%s" % total).split("(")[1])', "detach"),
        ("print(total is None)", "item"),
        ("print(total is loss)", "detach"),
    ],
)
def test_a_total_stays_a_tensor_where_its_text_or_identity_counts(project, run, reader, method):
    assert f"total += loss.{method}()" in fixed(project, run, f"{TORCH}{STEPS}{reader}\n", "TL203").after


@pytest.mark.parametrize(
    ("line", "expected"),
    [("pass", True), ("list(map(torch.Tensor.backward, [model(y).sum()]))", False)],
)
def test_no_clearing_goes_near_a_backward_that_is_handed_on(has_fix, line, expected):
    program = TORCH + STEPS.replace("optimizer.zero_grad()", line)
    assert has_fix("TL501", program) is expected


BATCHES = """\
import math
import keras
import numpy as np
import torch

def fit(model, x):
    size = 32
    {}
    for i in range({}):
        batch = x[i:i + size]
        loss = model.train_on_batch(batch)
        {}
"""
WHOLE, ALL = "len(x) // size", "math.ceil(len(x) / size)"


@pytest.mark.parametrize(
    ("before", "count", "inside", "expected"),
    [
        ("out = np.zeros(len(x))", WHOLE, "out[i:i + size] = loss", True),
        ("out = np.zeros(100)", WHOLE, "out[i:i + size] = loss", False),
        ("out = np.zeros(len(x) // size + size)", WHOLE, "out[i:i + size] = loss", False),
        ("layer = torch.nn.Linear(32, 32)", ALL, "", True),
        ("layer = torch.nn.BatchNorm1d(8)", WHOLE, "", True),
        ("layer = torch.nn.BatchNorm1d(8)", ALL, "", False),
        ("layer = keras.Input((8,), batch_size=32)", ALL, "", False),
        ("state = torch.zeros(1, 32, 8)", ALL, "", False),
    ],
)
def test_batches_stay_where_a_buffer_or_a_model_fits_only_them(has_fix, before, count, inside, expected):
    assert has_fix("TL301,TL302,TL303", BATCHES.format(before, count, inside)) is expected


@pytest.mark.parametrize(
    ("call", "expected"),
    [
        ("add(1)", True),
        ("add(torch.ones(1))", True),
        ("sub(x.mean())", True),
        ("add(torch.ones(3))", False),
        ("add(torch.ones(4))", False),  # shapes are aligned at their last axis
        ("add(torch.ones((1, 4)))", False),
        ("add(torch.ones((4, 1)))", True),
        ("sub(x.t())", False),
        ("mul(model(torch.ones(4)))", False),
        ("masked_fill(torch.ones(4, 4) > 0, 0)", False),
    ],
)
def test_a_result_that_may_broadcast_is_not_kept(has_fix, call, expected):
    program = f"{TORCH}def main():\n    x = torch.zeros(4, 1)\n    x.{call}\n    print(x.view(4))\n"
    assert has_fix("TL507", program) is expected


@pytest.mark.parametrize(
    ("reader", "expected"),
    [
        ("model[0].weight.detach().numpy()", True),
        ("model[0].weight.data.numpy()", True),
        ("with torch.no_grad():\n    model(torch.ones(4)).numpy()", True),
        ("model[0].weight.cpu().numpy()", False),
        ("model(torch.ones(4)).numpy()", False),
        ("model[0].weight.mul_(2)", False),
    ],
)
def test_a_weight_stays_frozen_for_code_that_needs_it_so(has_fix, reader, expected):
    thaw = "model.requires_grad_(False)\nfor each in model.parameters():\n    each.require_grad = True"
    assert has_fix("TL519", f"{TORCH}{thaw}\n{reader}\n") is expected


NET = """\
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = [nn.Linear(2, 2), nn.Linear(2, 2)]

    def forward(self, x):
        for layer in self.layers:
            x = layer(x)
        return x
"""


@pytest.mark.parametrize(
    ("use", "expected"),
    [
        ("print(net)", True),
        ("net.load_state_dict(torch.load('old.pt'))\ntorch.save(net.state_dict(), 'a')", False),
    ],
)
def test_layers_stay_unregistered_where_another_file_loads_a_checkpoint(has_fix, use, expected):
    other = f"import torch\nfrom train import Net\nnet = Net()\n{use}\n"
    assert has_fix("TL508", NET, {"serve.py": other}) is expected


COMPILED = """\
import jax
import jax.numpy as jnp
import zoo
{}

def loss(params, x):
    return jnp.mean({})

def update(params, x):
    return params - 0.1 * jax.grad(loss)(params, x)

params = jnp.ones(4)
for index in range(100):
    params = update(params, jnp.ones(4))
"""
LINEN = "import flax.linen as nn\nclass Net(nn.Module):\n    def __call__(self, x):\n        return x\n"


@pytest.mark.parametrize(
    ("setup", "output", "expected"),
    [
        (f"{LINEN}net = Net()", "net.apply(params, x)", True),
        ("", "zoo.network(params, x)", False),
        ("net = zoo.Net()", "net.apply(params, x)", False),
    ],
)
def test_a_network_out_of_sight_is_not_compiled(has_fix, setup, output, expected):
    assert has_fix("TL601", COMPILED.format(setup, output)) is expected


@pytest.mark.parametrize(
    ("setup", "output"),
    [
        ("from nets import Net\nnet = Net()", "net.apply(params, x)"),
        ("from nets import Net\nclass Heir(Net): ...\nnet = Heir()", "net.apply(params, x)"),
        (f"import nets\n{LINEN}net = Net(nets.Net())", "net.apply(params, x)"),
        ("from outer import Outer\nnet = Outer()", "net.apply(params, x)"),
        ("from nets import network", "network(x) * params"),
    ],
)
@pytest.mark.parametrize(("result", "expected"), [("x", True), ("x if x.sum() > 0 else -x", False)])
def test_a_network_in_another_file_is_compiled_if_it_can_be_traced(has_fix, setup, output, result, expected):
    files = {
        "nets.py": f"{LINEN}def network(x):\n    return x\n".replace("return x", f"return {result}"),
        "outer.py": "import nets\n"
        + LINEN.replace("Net", "Outer").replace("return x", "return nets.Net()(x)"),
    }
    assert has_fix("TL601", COMPILED.format(setup, output), files) is expected


def test_the_weights_that_a_linen_module_makes_are_arrays(has_fix):
    program = COMPILED.format("from nets import Net\nnet = Net()", "net.apply(params, x)")
    assert "params = jnp.ones(4)" in program
    program = program.replace("params = jnp.ones(4)", "params = net.init(jax.random.key(0), jnp.ones(4))")
    assert has_fix("TL601", program, {"nets.py": LINEN})


def test_a_converted_hugging_face_data_set_is_a_tensorflow_pipeline(has_fix):
    program = """
        import datasets
        import keras

        rows = datasets.load_dataset("mnist")["train"].to_tf_dataset(batch_size=8).shuffle(buffer_size=100)
        keras.Sequential().fit(rows.skip(10), validation_data=rows.take(10), epochs=3)
    """
    assert has_fix("TL309", program)

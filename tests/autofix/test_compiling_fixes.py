"""The steps that TL601 may decorate, and those that would fail or go stale under `jit`."""

import pytest
from fix_outcomes import fixed, replaced

pytestmark = pytest.mark.slow

STEP = """\
import argparse
import json
import math

import jax
import jax.numpy as jnp
import numpy as np
import optax
import scipy.special
import torch
import zoo

features = np.random.rand(64, 4)
rate, optimizer = 0.1, optax.adam(0.1)
extra = 0.5


def loss(params, x):
    error = x @ params["w"]
    return jnp.mean(error**2)


def update(params, x, extra):
    slope = jax.grad(loss)(params, x)
    return jax.tree_util.tree_map(lambda p, g: p - rate * g, params, slope)


params = {"w": jnp.ones(4)}
for index in range(100):
    params = update(params, features, extra)
"""
SLOPE = "    slope = jax.grad(loss)(params, x)\n"
ERROR = '    error = x @ params["w"]\n'
CALL = "    params = update(params, features, extra)\n"


def given(code, use="pass"):
    return {"extra = 0.5": f"extra = {code}", SLOPE: f"    {use}\n{SLOPE}"}


def in_loss(line):
    return {ERROR: f"{ERROR}    {line}\n"}


def returning(code):
    return {"params, slope)": f"params, slope), {code}", "    params = update": "    params, _ = update"}


@pytest.mark.parametrize(
    "changes",
    [
        {},
        given("jax.random.PRNGKey(0)", "x = x + jax.random.normal(extra, x.shape)"),
        given("np.random.permutation(64)", "x = x[extra]"),
        given("np.arange(64)", "x = jnp.asarray(x)[jnp.arange(len(x)), extra]"),
        given("optimizer.init(jnp.ones(4))", "x, extra = optimizer.update(x, extra)"),
        given(
            "np.random.default_rng(0).normal(size=4).astype('float32')",
            "x = x.reshape(x.shape[0], -1) * extra",
        ),
        in_loss("error = jnp.where(error > 0, error, 0) / math.sqrt(x.shape[1])"),
        in_loss("error = error + sum(jnp.sum(each**2) for each in params.values())"),
        in_loss("error = error + sum(jnp.sum(each**2) for each in jax.tree_util.tree_leaves(params))"),
        returning('{"size": jnp.abs(slope["w"]).sum()}'),
        {"p - rate * g": "p - rate * jnp.clip(g, -1, 1)"},
        {CALL: "    at = index % 8 * 8\n    params = update(params, features[at : at + 8], extra)\n"},
        {CALL: "    params = update(params, features, 0.1 / (1 + index))\n"},
    ],
)
def test_a_step_of_arrays_is_decorated(project, run, changes):
    outcome = fixed(project, run, replaced(STEP, changes), "TL601")
    assert outcome.after == replaced(outcome.before, {"def update": "@jax.jit\ndef update"})


@pytest.mark.parametrize(
    "changes",
    [
        given("argparse.Namespace(lr=0.1)"),
        given("zoo.settings()", "x = x * extra.lr"),
        given("zoo.settings()", "x = x * extra['lr']"),
        given("zoo.settings().mode"),
        given("json.load(open('c.json'))"),
        given("{'lr': 0.1, 'name': 'run'}"),
        given("argparse.ArgumentParser().parse_args().width"),
        given("len(features)"),
        given("np.array(['cat', 'dog'])"),
        {
            "params, slope)": "params, slope), {'loss': x, 'hits': x}",
            CALL: "    params, got = update(params, features, extra)\n    a, b = got.values()\n",
        },
        given("features.shape[0] // 2"),
        given("torch.ones(3)"),
        given("np.random.default_rng(0)", "x = x + extra.normal(size=4)"),
        given("np.random.default_rng(0)"),
        given("np.random.permutation(64)", "x = features[extra]"),
        given("features[:, 0] > 0.5", "x = x[extra]"),
        given("np.random.randint(9)", "x = x[extra : extra + 8]"),
        given("np.random.randint(9)", "x = x + jnp.zeros(extra).sum()"),
        given("np.random.randint(9)", "x = [x, -x][extra]"),
        given("0.5", "x = x * max(extra, 0.1)"),
        given("0.5", "x = x * math.exp(extra)"),
        given("0.5", "x = x * (extra or 1)"),
        given("0.5", "x = x if extra > 0 else -x"),
        given("0.5", "x = scipy.special.expit(x)"),
        given("0.5", "x = zoo.augment(x)"),
        given("0.5", "zoo.log(x)"),
        given("0.5", "x -= 1"),
        in_loss("error = error[error > 0]"),
        in_loss("error = error[jnp.where(x[:, 0])]"),
        in_loss("error = error / len(jnp.unique(x))"),
        in_loss("error = error * x.sum().item()"),
        in_loss("error = error * x.tolist()[0][0]"),
        in_loss("error = error / 2 if jnp.ones(2).sum() > 1 else error"),
        returning("'done'"),
        returning("f'{rate}'"),
        returning("len(x)"),
        {"p - rate * g": "p - rate * np.clip(g, -1, 1)"},
        {"p - rate * g": "p - rate * g if g.sum() > 0 else p"},
        {CALL: CALL + "    rate = rate * 0.9\n"},
        {CALL: CALL + "rate = 0.01\nfor index in range(100):\n" + CALL},
        {
            "rate * g": "rates['now'] * g",
            "extra = 0.5": "extra, rates = 0.5, {'now': 0.1}",
            CALL: CALL + "    rates['now'] *= 0.9\n",
        },
    ],
)
def test_a_step_that_needs_real_values_is_left(project, run, changes):
    outcome = fixed(project, run, replaced(STEP, changes), "TL601")
    assert (outcome.after, set(outcome.safety)) == (outcome.before, {None})


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("x = nn.Dropout(0.1)(x) if train else x", "unsafe"),
        ("x = x / np.sqrt(x.shape[-1])", "unsafe"),
        ("x = x / np.abs(x).max()", None),
        ("x = x / 2 if x.max() > 1 else x", None),
    ],
)
def test_a_linen_module_has_to_work_on_stand_ins_too(project, run, line, expected):
    module = f"""\
import flax.linen as nn


class Net(nn.Module):
    @nn.compact
    def __call__(self, x, train=False):
        {line}
        return nn.Dense(1)(x)


"""
    program = replaced(STEP, {"def loss": module + "def loss", ERROR: "    error = Net().apply(params, x)\n"})
    assert fixed(project, run, program, "TL601").safety == [expected]


@pytest.mark.parametrize(
    ("line", "version", "expected"),
    [
        ("grads = tuple(each / 2 for each in grads)", "2.2.0", "unsafe"),
        ("pass", "1.10.1", None),
        ("grads = [each / 2 for each in grads]", "2.2.0", None),
        ("del x", "2.2.0", None),
        ("import math", "2.2.0", None),
        ("ms.save_checkpoint(optimizer, 'last.ckpt')", "2.2.0", None),
    ],
)
def test_mindspore_has_to_be_able_to_compile_the_step(project, run, line, version, expected):
    program = f"""
        import mindspore as ms
        from zoo import batches, optimizer

        def forward(x):
            return ms.ops.square(x)

        differentiate = ms.value_and_grad(forward, None, optimizer.parameters)

        def step(x):
            _, grads = differentiate(x)
            {line}
            optimizer(grads)

        for x in batches():
            step(x)
    """
    declared = {"requirements.txt": f"mindspore=={version}\n"}
    assert fixed(project, run, program, "TL601", declared).safety == [expected]


@pytest.mark.parametrize(
    ("returned", "expected"),
    [
        ("error, jnp.mean(w > 0)", "safe"),
        ("error, error + jnp.sum(w)", "unsafe"),
        ("jnp.mean(w > 0), error", None),
    ],
)
def test_has_aux_is_safe_only_if_the_loss_comes_first(project, run, returned, expected):
    program = f"""
        import jax
        import jax.numpy as jnp

        def loss(w):
            error = jnp.mean(w**2)
            return {returned}

        (first, second), slope = jax.value_and_grad(loss)(jnp.ones(2))
    """
    assert fixed(project, run, program, "TL516").safety == [expected]


@pytest.mark.parametrize(("returned", "safety"), [("extra * 0.99", None), ("jnp.sum(slope['w'])", "unsafe")])
def test_a_python_number_that_the_step_returns_would_become_an_array(project, run, returned, safety):
    changes = {
        "params, slope)\n": f"params, slope), {returned}\n",
        "    params = update": "    params, extra = update",
    }
    assert fixed(project, run, replaced(STEP, changes), "TL601").safety == [safety]


@pytest.mark.parametrize(
    ("change", "safety"), [("print(mask)", "unsafe"), ("np.put(mask, 0, 0)", None), ("mask.fill(0)", None)]
)
def test_an_array_that_the_loop_changes_in_place_would_go_stale(project, run, change, safety):
    changes = {
        "extra = 0.5": "extra, mask = 0.5, np.ones(4)",
        "p - rate * g": "p - rate * g * mask",
        CALL: f"{CALL}    {change}\n",
    }
    assert fixed(project, run, replaced(STEP, changes), "TL601").safety == [safety]

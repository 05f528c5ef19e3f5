"""After the fix of TL101, a program trains as one does that was written with a single optimizer."""

import pytest
from harness import codes, fix, run

TORCH = """\
import torch

torch.manual_seed(0)
model, other = torch.nn.Linear(4, 1), torch.nn.Linear(4, 1)
x, y = torch.randn(16, 4), torch.randn(16, 1)

def learn(model, optimizer):
    optimizer.zero_grad()
    torch.nn.functional.mse_loss(model(x), y).backward()
    optimizer.step()
"""
TORCH_BY_HAND = """
for net in {models}:
    optimizer = torch.optim.Adam(net.parameters(), lr=0.1)
    schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.8)
    for step in range(8):
        learn(net, optimizer)
        schedule.step()
"""
TORCH_WEIGHTS = "[*model.weight[0].tolist(), *other.weight[0].tolist()]"

KERAS = """\
import numpy as np
import tensorflow as tf

model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1, kernel_initializer="ones")])
other = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1, kernel_initializer="ones")])
x = np.arange(8, dtype="float32").reshape(4, 2)

def slopes(model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x)))
    return tape.gradient(loss, model.trainable_variables)
"""
KERAS_BY_HAND = """
for net in (model, other):
    adam = tf.keras.optimizers.Adam(tf.keras.optimizers.schedules.ExponentialDecay(0.3, 1, 0.8))
    for step in range(6):
        adam.apply_gradients(zip(slopes(net), net.trainable_variables))
"""

OPTAX = """\
import jax
import jax.numpy as jnp
import optax

params = jnp.array([1.0, -0.2])
slope = jax.grad(lambda p: jnp.sum(p**2))
"""
OPTAX_STEP = """\
    updates, state = tx.update(slope(params), state)
    params = optax.apply_updates(params, updates)
"""

MINDSPORE = """\
import mindspore as ms
from mindspore import nn, ops

net = nn.Dense(2, 1, weight_init="ones", bias_init="zeros")
x = ops.ones((4, 2))
slopes = ms.grad(lambda: (net(x) ** 2).mean(), None, net.trainable_params())
"""

# The flavour, the common start, the faulty rest, the rest as written by hand, and the weights.
CASES = {
    "torch-changing-rate": (
        "torch",
        TORCH,
        """
for step in range(8):
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1 * 0.8**step)
    learn(model, optimizer)
""",
        TORCH_BY_HAND.format(models="[model]"),
        TORCH_WEIGHTS,
    ),
    "torch-method": (
        "torch",
        TORCH,
        """
class Agent:
    def __init__(self, net):
        self.net = net

    def improve(self, step):
        optimizer = torch.optim.Adam(self.net.parameters(), lr=0.1 * 0.8**step)
        learn(self.net, optimizer)

first, second = Agent(model), Agent(other)
for step in range(8):
    first.improve(step)
    second.improve(step)
""",
        TORCH_BY_HAND.format(models="[model, other]"),
        TORCH_WEIGHTS,
    ),
    "keras-changing-rate": (
        "tensorflow",
        KERAS,
        """
for net in (model, other):
    for step in range(6):
        adam = tf.keras.optimizers.Adam(learning_rate=0.3 * 0.8**step)
        adam.apply_gradients(zip(slopes(net), net.trainable_variables))
""",
        KERAS_BY_HAND,
        "[*model.get_weights()[0].ravel().tolist(), *other.get_weights()[0].ravel().tolist()]",
    ),
    "optax-state": (
        "jax",
        OPTAX,
        "for step in range(8):\n    tx = optax.adam(0.1)\n    state = tx.init(params)\n" + OPTAX_STEP,
        "tx = optax.adam(0.1)\nstate = tx.init(params)\nfor step in range(8):\n" + OPTAX_STEP,
        "params.tolist()",
    ),
    "mindspore-method": (
        "mindspore",
        MINDSPORE,
        """
class Agent:
    def __init__(self, net):
        self.net = net

    def improve(self, step):
        optimizer = nn.Momentum(self.net.trainable_params(), 0.1 * 0.8**step, 0.9)
        optimizer(slopes())

agent = Agent(net)
for step in range(4):
    agent.improve(step)
""",
        """
optimizer = nn.Momentum(net.trainable_params(), [0.1 * 0.8**step for step in range(4)], 0.9)
for step in range(4):
    optimizer(slopes())
""",
        "net.weight.asnumpy()[0].tolist()",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_optimizer_keeps_its_state_and_follows_the_rate(name):
    flavour, start, faulty, by_hand, weights = CASES[name]
    fixed = fix(start + faulty, unsafe=True, select="TL101")
    assert codes(fixed, select="TL101") == []
    before, after, wanted = (
        run(flavour, each, values=[weights])[weights] for each in (start + faulty, fixed, start + by_hand)
    )
    assert before != pytest.approx(wanted, abs=1e-3)
    assert after == pytest.approx(wanted, abs=1e-5)

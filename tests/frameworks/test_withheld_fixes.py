"""TL402, TL507, TL508, TL519, TL601 and TL604: fixes that run, and those withheld because they would fail."""

import pytest
from harness import fix, lint, run

PREDICTING = """
import keras
import numpy as np
import scipy.sparse

model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(2)])
rows = {}
for i in range(rows.shape[0]):
    model.predict(rows[i : i + 1])
"""
NETWORK = """
import torch
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.parts = [nn.Linear(2, 2), nn.Linear(2, 2)]

    def forward(self, x):
        for part in {}:
            x = part(x)
        return x

Net()(torch.ones(2))
"""
COUNTING = """
from torch import nn

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        made = nn.Linear(2, 2), nn.{}
        self.parts = [*made]

print(sum(each.numel() for each in Net().parameters()))
"""
THAWING = """
import keras

base = keras.layers.Dense(2, trainable=False)
model = keras.Sequential([keras.Input((2,)), base, keras.layers.Dense(1)])
optimizer = keras.optimizers.Adam()
optimizer.apply_gradients([(each * 0, each) for each in model.trainable_variables])
base.trainabel = True
{}
optimizer.apply_gradients([(each * 0, each) for each in model.trainable_variables])
"""
MASKED = """
import torch

for step in range(2):
    labels = torch.randint(0, 2, (64,))
    labels.masked_fill(labels == 0, -100)
    print(torch.{}(labels))
"""
FEATURES = """
import torch

body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
for weight in body.parameters():
    weight.require_grad = False
features = body(torch.ones(2))
{}
head(features).backward()
"""
CELLS = """
from mindspore import nn

class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.head = nn.Dense(2, 2)
        self.others = nn.CellList()
        self.others.append(nn.Dense(2, 2))
        self.parts = {}

nn.SGD(Net().trainable_params())
"""
DETACHING = """
import torch

model, losses = torch.nn.Linear(2, 1), []
for _ in range(9):
    loss = model(torch.ones(2)).sum()
    {}
    losses.append(loss)
"""
FREEZING = """
import torch

body, head = torch.nn.Linear(2, 2), torch.nn.Linear(2, 1)
for weight in body.parameters():
    weight.require_grad = False
{}.sum().backward()
"""
STEP = """
import argparse

import jax
import jax.numpy as jnp

def step(weights, extra):
    return weights - {} * jax.grad(jnp.sum)(weights)

weights = jnp.zeros(4)
for _ in range(30):
    weights = step(weights, {})
"""
SCOPE = """
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()

tf.device("/cpu:7")
total = tf.reduce_sum(tf.Variable([1.0]))
session = tf.Session({})
session.run(tf.global_variables_initializer())
session.run(total)
"""

# The flavour and the rule, a program that is fixed, one that is not, and the edit that breaks it.
CASES = {
    "a late thaw": (
        ("tensorflow", "TL519"),
        THAWING.format("optimizer = keras.optimizers.Adam()"),
        THAWING.format(""),
        ("trainabel", "trainable"),
    ),
    "lazy layers": (
        ("torch", "TL508"),
        COUNTING.format("Linear(2, 2)"),
        COUNTING.format("LazyLinear(2)"),
        ("= [*made]", "= nn.ModuleList(list(made))"),
    ),
    "sparse rows": (
        ("tensorflow", "TL604"),
        PREDICTING.format("np.eye(2, 4)"),
        PREDICTING.format("scipy.sparse.csr_matrix(np.eye(2, 4))"),
        ("predict(", "predict_on_batch("),
    ),
    "counted weights": (
        ("torch", "TL508"),
        NETWORK.format("self.parts") + "print(len(list(Net().parameters())))",
        NETWORK.format("self.parts") + "assert len(list(Net().parameters())) == 0",
        ("[nn.Linear(2, 2), nn.Linear(2, 2)]", "nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])"),
    ),
    "counted labels": (
        ("torch", "TL507"),
        MASKED.format("sum"),
        MASKED.format("bincount"),
        ("labels.masked_fill", "labels = labels.masked_fill"),
    ),
    "the gradient of features": (
        ("torch", "TL519"),
        FEATURES.format(""),
        FEATURES.format("features.retain_grad()"),
        ("require_grad", "requires_grad"),
    ),
    "joined lists": (
        ("torch", "TL508"),
        NETWORK.format("self.parts[::-1]"),
        NETWORK.format("self.parts + [torch.tanh]"),
        ("[nn.Linear(2, 2), nn.Linear(2, 2)]", "nn.ModuleList([nn.Linear(2, 2), nn.Linear(2, 2)])"),
    ),
    "appended cells": (
        ("mindspore", "TL508"),
        CELLS.format("[nn.Dense(2, 2), nn.Dense(2, 2)]"),
        CELLS.format("[]\n        self.parts.append(nn.Dense(2, 2))"),
        ("[]", "nn.CellList()"),
    ),
    "a later backward": (
        ("torch", "TL507"),
        DETACHING.format("loss.backward()\n    loss.detach()"),
        DETACHING.format("loss.detach()\n    loss.backward()"),
        ("loss.detach", "loss = loss.detach"),
    ),
    "nothing left to train": (
        ("torch", "TL519"),
        FREEZING.format("head(body(torch.ones(2)))"),
        FREEZING.format("body(torch.ones(2))"),
        ("require_grad", "requires_grad"),
    ),
    "settings as an argument": (
        ("jax", "TL601"),
        STEP.format("extra", "0.1"),
        STEP.format("extra.lr", "argparse.Namespace(lr=0.1)"),
        ("def step", "@jax.jit\ndef step"),
    ),
    "a tested number": (
        ("jax", "TL601"),
        STEP.format("jnp.maximum(extra, 0)", "0.1"),
        STEP.format("(extra if extra > 0 else 0)", "0.1"),
        ("def step", "@jax.jit\ndef step"),
    ),
    "an absent device": (
        ("tf-graph", "TL402"),
        SCOPE.format(""),
        SCOPE.format("config=tf.ConfigProto.FromString(b'')"),
        ('tf.device("/cpu:7")\n', 'with tf.device("/cpu:7"):\n    '),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_a_fix_is_withheld_just_where_it_would_crash(name):
    (flavour, code), ordinary, twisted, edit = CASES[name]
    run(flavour, fix(ordinary, unsafe=True, select=code))
    run(flavour, twisted)
    assert [each["fix"] for each in lint(twisted, select=code)] == [None]
    assert run(flavour, twisted.replace(*edit), may_fail=True).error

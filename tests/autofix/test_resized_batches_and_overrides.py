"""Fixes are withheld where other code needs the old width, log, `predict` or mode."""

import pytest
from fix_outcomes import fixed

LOOP = """\
import torch

x, y = torch.randn(96, 2), torch.randn(96, 1)
model = torch.nn.Linear(2, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
size = 8
log = open("log.txt", "w")
for i in range({count}):
    start = {start}
    stop = (i + 1) * size
    a, b = x[start:stop], y[start:stop]
    loss = torch.nn.functional.mse_loss(model(a), b)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
{ending}
"""
PREDICTOR = """\
import keras
import numpy as np

class Classifier(keras.Sequential):
    def {method}(self, rows):
        return {receiver}.predict(rows, verbose=0).argmax(1)

x = np.random.rand(32, 4)
inner = keras.Sequential([keras.layers.Dense(3)])
model = Classifier([keras.layers.Dense(3)])
for i in range(len(x)):
    print(model.{method}(x[i].reshape(1, 4)))
"""
DROPOUT = """\
import keras
import tensorflow as tf

keep = 1
model = keras.Sequential([keras.layers.Dense(4), keras.layers.{layer}, keras.layers.Dense(1)])
optimizer = keras.optimizers.SGD()
for inputs, targets in batches:
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(inputs) - targets) ** 2)
    gradients = tape.gradient(loss, model.trainable_variables)
    optimizer.apply_gradients(zip(gradients, model.trainable_variables))
"""


@pytest.mark.parametrize(
    ("ending", "safety"),
    [
        ("print(a[0], (model(a) - b).abs().mean())", "safe"),
        ("for k in range(25):\n    print(a[k])", None),
        ("print(torch.topk((model(a) - b).flatten(), 20))", None),
        ("errors = (model(a) - b)[:50].view(5, 10)", None),
        ("    print(loss.item() / (stop - start - 8))", None),
        ("    shown = loss.item()\n    shown /= stop - start - 8", None),
    ],
)
def test_readers_of_a_resized_batch_must_take_any_width(project, run, ending, safety):
    source = LOOP.format(count="len(x) // size", start="i", ending=ending)
    assert set(fixed(project, run, source, "TL301").safety) == {safety}


@pytest.mark.parametrize(
    ("record", "later", "safety"),
    [
        ("print(loss.item(), file=log)", "log.close()", "safe"),
        ("print(loss.item())", "print(open('notes.txt').read())", "safe"),
        ("print(loss.item(), file=log)", "print(open('log.txt').readlines()[-1])", None),
        ("log.write(str(loss.item()))", "print(list(open('log.txt'))[-1])", None),
    ],
)
def test_a_periodic_record_must_not_be_read_back(project, run, record, later, safety):
    ending = f"    if (i + 1) % 13 == 0:\n        {record}\n{later}"
    source = LOOP.format(count="len(x) // size + 1", start="i * size", ending=ending)
    assert set(fixed(project, run, source, "TL303").safety) == {safety}


@pytest.mark.parametrize(
    ("method", "receiver", "safety"),
    [
        ("classify", "self", "safe"),
        ("classify", "super()", None),
        ("predict", "super()", None),
        ("predict", "inner", None),
    ],
)
def test_an_override_of_predict_is_left_alone(project, run, method, receiver, safety):
    source = PREDICTOR.format(method=method, receiver=receiver)
    assert fixed(project, run, source, "TL604").safety == [safety]


@pytest.mark.parametrize(
    ("layer", "safety"),
    [
        ("Dropout(0.5)", "unsafe"),
        ("Dropout(float(input()))", "unsafe"),
        ("Dropout(keep)", None),
        ("Dropout(rate=1.0)", None),
        ("LSTM(4, dropout=keep)", None),
    ],
)
def test_a_known_dropout_rate_must_be_under_one(project, run, layer, safety):
    assert fixed(project, run, DROPOUT.format(layer=layer), "TL505").safety == [safety]


@pytest.mark.parametrize(("rows", "safety"), [("rows", "safe"), ("rows[20]", None)])
def test_a_compiled_step_is_judged_by_its_body(project, run, rows, safety):
    source = f"""\
import jax

@jax.jit
def update(weights, rows):
    return weights - 0.1 * jax.grad(lambda w: (({rows} @ w - 1) ** 2).mean())(weights)

def fit(weights, table):
    for i in range(len(table) // 256):
        weights = update(weights, table[i:(i + 1) * 256])
    return weights
"""
    assert fixed(project, run, source, "TL301").safety == [safety]

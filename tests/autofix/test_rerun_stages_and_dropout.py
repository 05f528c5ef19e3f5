"""Code that a fix makes run anew must be able to: a stage in each epoch, and dropout in training."""

import pytest
from fix_outcomes import fixed

PIPELINE = """\
import tensorflow as tf
from weights import counter, draw, model, x, y

def augment(a, b):
    return a + tf.random.normal(tf.shape(a)), b

def scale(a, b):
    return a * {factor}, b

data = tf.data.Dataset.from_tensor_slices((x, y)).map(augment).map(scale).cache().batch(8)
model.fit(data, epochs=2)
"""
NETWORK = """\
import keras
import tensorflow as tf
from data import x, y

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.drop = keras.layers.Dropout(0.2)
        self.embed = keras.layers.Embedding(5, 1)

    def call(self, tokens):
        return {result}

model, optimizer = Net(), keras.optimizers.SGD()
for _ in range(2):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((model(x) - y) ** 2)
    optimizer.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
"""


@pytest.mark.parametrize(
    ("factor", "safety"),
    [
        ("tf.cast(2, tf.float32)", "unsafe"),
        ("tf.numpy_function(draw, [], tf.float32)", None),
        ("counter.assign_add(1)", None),
        ("draw()", None),
    ],
)
def test_a_stage_that_leaves_the_cache_keeps_no_state(project, run, factor, safety):
    assert fixed(project, run, PIPELINE.format(factor=factor), "TL308").safety == [safety]


@pytest.mark.parametrize(
    ("result", "safety"),
    [("self.drop(self.embed(tokens))", "unsafe"), ("self.embed(self.drop(tokens))", None)],
)
def test_dropout_must_get_floats(project, run, result, safety):
    assert fixed(project, run, NETWORK.format(result=result), "TL505").safety == [safety]


@pytest.mark.parametrize(
    ("result", "safety"),
    [("self.noise(self.embed(tokens))", "unsafe"), ("self.embed(self.noise(tokens))", None)],
)
def test_noise_must_get_floats(project, run, result, safety):
    source = NETWORK.format(result=f"self.drop({result})").replace(
        "self.embed =", "self.noise = keras.layers.GaussianNoise(0.9)\n        self.embed ="
    )
    assert fixed(project, run, source, "TL505").safety == [safety]

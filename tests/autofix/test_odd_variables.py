"""Variables that are split into parts, or have no static shape, lack what some fixes rely on."""

import pytest
from fix_outcomes import fixed

GRAPH = """\
import numpy as np
import tensorflow.compat.v1 as tf

x = tf.placeholder(tf.float32, [None, 4])
with tf.variable_scope("net"{scope}):
    w = tf.get_variable("w", [4, 1]{variable})
loss = tf.reduce_sum(tf.matmul(x, w))
sess = tf.Session()
sess.run(tf.global_variables_initializer())
"""
ASSIGNING = "for step in range(100):\n    sess.run(w.assign(np.full((4, 1), step)))\n"
MOMENTUM = """\
params, velocity = [w], [0.0]
grads = tf.gradients(loss, params)
for step in range(100):
    updates = []
    for k, (p, g) in enumerate(zip(params, grads)):
        velocity[k] = 0.9 * velocity[k] + g
        updates.append(p.assign_sub(0.05 * velocity[k]))
    sess.run(updates, {x: rows})
"""


@pytest.mark.parametrize(
    ("scope", "loads"), [("", True), (", partitioner=tf.fixed_size_partitioner(2)", False)]
)
def test_a_split_variable_has_no_load(project, run, scope, loads):
    outcome = fixed(project, run, GRAPH.format(scope=scope, variable="") + ASSIGNING, "TL103")
    assert ("w.load(" in outcome.after) == loads


@pytest.mark.parametrize(("variable", "safety"), [("", "unsafe"), (", validate_shape=False", None)])
def test_a_slot_needs_a_static_shape(project, run, variable, safety):
    assert fixed(project, run, GRAPH.format(scope="", variable=variable) + MOMENTUM, "TL202").safety == [
        safety
    ]

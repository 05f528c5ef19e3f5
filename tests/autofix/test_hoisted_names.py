"""Each op that a fix takes out of a loop is named after itself."""

import pytest

SCRIPT = """\
import tensorflow as tf
weights = tf.Variable(tf.zeros([4, 1]))
loss = tf.square(weights)
session = tf.Session()
session.run(tf.global_variables_initializer())
for step in range(100):
    print(session.run(tf.reduce_mean(loss)), session.run({other}))
"""


@pytest.mark.parametrize(
    ("other", "name"),
    [
        ("tf.reduce_sum(loss)", "reduce_sum_op"),
        ("tf.reduce_max(tf.abs(loss))", "reduce_max_op"),
        ("tf.train.GradientDescentOptimizer(0.1).minimize(loss)", "train_op"),
    ],
)
def test_ops_of_one_statement(project, run, other, name):
    root = project({"a.py": SCRIPT.format(other=other)})
    run("fix", "--apply", "--unsafe-fixes")
    lines = (root / "a.py").read_text().splitlines()
    assert {"reduce_mean_op = tf.reduce_mean(loss)", f"{name} = {other}"} <= set(lines)

"""TL102: what an optimizer reads each time that it builds a train op."""

from harness import fix, lint, run

DESCENDING = """
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
w = tf.Variable(np.float64(1.0))
loss = tf.square(w)
opt = tf.train.GradientDescentOptimizer(lambda: 0.1 / (1 + step))
sess = tf.Session()
sess.run(tf.global_variables_initializer())
for step in range(20):
    sess.run({}.minimize(loss))
result = float(sess.run(w))
"""


def test_a_rate_function_is_called_for_each_train_op():
    program = DESCENDING.format("opt")
    frozen = program.replace("1 + step", "1")
    assert [each["fix"] for each in lint(program, select="TL102")] == [None]
    assert _result(program) != _result(frozen)


def test_a_fed_rate_gives_a_float64_model_the_same_numbers():
    for rate in ("0.1 / (1 + step)", "0.1 * np.exp(-step / 7)"):
        program = DESCENDING.format(f"tf.train.GradientDescentOptimizer({rate})")
        assert _result(fix(program, unsafe=True, select="TL102")) == _result(program)


def _result(program):
    return run("tf-graph", program, values=["result"]).values["result"]

"""TL102, TL103 and TL202: a TensorFlow graph grows on every step."""

import pytest
from harness import run
from rule_examples import documented

TARGETS = [1.0, -2.0, 3.0, 0.5, 2.0]

# Notes the size of the graph and the weight after each step.
BATCHES = f"""
    import tensorflow.compat.v1 as tf

    def feed():
        for target in {TARGETS}:
            yield target
            sizes.append(len(tf.get_default_graph().get_operations()))
            weights.append(float(session.run(weight)))

    batches, sizes, weights = feed(), [], []
"""

MOMENTUM_OPTIMIZER = """
    tf.disable_eager_execution()
    x = tf.placeholder(tf.float32)
    weight = tf.Variable(0.0)
    train_op = tf.train.MomentumOptimizer(0.1, 0.9).minimize(tf.square(weight - x))
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for batch in batches:
            session.run(train_op, {x: batch})
"""


def train(program):
    return run("tf-graph", program, before=BATCHES, values=["sizes", "weights"])


@pytest.mark.parametrize("code", ["TL102", "TL103", "TL202"])
def test_the_graph_grows_on_every_step(code):
    faulty, mended = (train(program)["sizes"] for program in documented(code))
    assert len(set(faulty)) == len(faulty) == len(mended) == len(TARGETS)
    assert faulty == sorted(faulty)
    assert len(set(mended)) == 1


@pytest.mark.parametrize("code", ["TL102", "TL103"])
def test_building_once_computes_the_same(code):
    faulty, mended = map(train, documented(code))
    assert len(set(faulty["weights"])) == len(TARGETS)
    assert (faulty["weights"], faulty.stdout) == (mended["weights"], mended.stdout)


def test_a_list_of_symbolic_tensors_is_not_momentum():
    faulty, mended, momentum = (train(each)["weights"] for each in (*documented("TL202"), MOMENTUM_OPTIMIZER))
    assert mended == pytest.approx(momentum, abs=1e-5)
    assert faulty != pytest.approx(momentum, abs=0.1)

    # Every term of the sum sees the current batch, which makes it plain descent at a rising rate.
    weight, rising = 0.0, []
    for step, target in enumerate(TARGETS, start=1):
        weight -= 0.1 * (1 - 0.9**step) / (1 - 0.9) * 2 * (weight - target)
        rising.append(weight)
    assert faulty == pytest.approx(rising, abs=1e-5)

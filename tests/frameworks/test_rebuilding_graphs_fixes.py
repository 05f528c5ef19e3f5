"""The fixes of TL101, TL102, TL103 and TL202 build the parts of a TensorFlow graph once."""

from textwrap import dedent

import pytest
from harness import codes, fix, run
from rule_examples import documented

RULES = "TL101,TL102,TL103,TL202"
STEPS = 8

# `steps()` counts, and notes the size of the graph and the weights after each step.
STEPPING = f"""
    import tensorflow.compat.v1 as tf

    def steps():
        for step in range({STEPS}):
            yield step
            sizes.append(len(tf.get_default_graph().get_operations()))
            weights.extend(float(each) for value in session.run([w, b]) for each in value.flat)

    sizes, weights = [], []
"""

MODEL = """\
import numpy as np
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
x = tf.placeholder(tf.float32, [None, 2])
w = tf.Variable([[1.0], [2.0]])
b = tf.Variable([0.5])
loss = tf.reduce_mean(tf.square(tf.matmul(x, w) + b - 1))
rows = np.random.default_rng(0).normal(size=(8, 4, 2))
"""
START = "session = tf.Session()\nsession.run(tf.global_variables_initializer())\n"
TRAIN = "train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)\n"


def program(loop, setup=""):
    return MODEL + dedent(setup) + START + dedent(loop)


def train(text, **options):
    return run("tf-graph", text, before=STEPPING, values=["sizes", "weights"], **options)


def mend(text, *, unsafe):
    fixed = fix(text, unsafe=unsafe, select=RULES)
    assert codes(fixed, select=RULES) == []
    return fixed


def assert_stops_growing(before, after):
    assert len(set(before["sizes"])) > 2
    assert len(after["sizes"]) == STEPS
    assert len(set(after["sizes"][1:])) == 1  # a branch may be first taken on the second step


SAFE = {
    "minimize-in-the-fetch": program(
        """
        for step in steps():
            session.run(tf.train.GradientDescentOptimizer(0.1).minimize(loss), {x: rows[step]})
        """
    ),
    "helper-that-builds": program(
        """
        for step in steps():
            update = descend(loss, [w, b])
            session.run(update, {x: rows[step]})
        """,
        """
        def descend(loss, variables):
            sgd = tf.train.GradientDescentOptimizer(0.1)
            pairs = sgd.compute_gradients(loss, variables)
            return sgd.apply_gradients([(tf.clip_by_norm(g, 1.0), v) for g, v in pairs])
        """,
    ),
    "list-filled-by-a-loop": program(
        """
        for step in steps():
            session.run(train, {x: rows[step]})
            clips = []
            for v in tf.trainable_variables():
                clips.append(v.assign(tf.clip_by_value(v, -1, 1)))
            session.run(clips)
        """,
        TRAIN,
    ),
    "subscript": program(
        """
        for step in steps():
            session.run(train, {x: rows[step]})
            print(session.run(w[0]))
        """,
        TRAIN,
    ),
    "assigned-rate": program(
        """
        for step in steps():
            session.run(tf.assign(rate, 0.1 / float(step + 1)))
            session.run(train, {x: rows[step]})
        """,
        """
        rate = tf.Variable(0.0, trainable=False)
        train = tf.train.MomentumOptimizer(rate, 0.9).minimize(loss)
        """,
    ),
}

UNSAFE = {
    "fed-rate": program(
        """
        rate = 0.1
        for step in steps():
            update = tf.train.GradientDescentOptimizer(rate).minimize(loss)
            rate *= 0.5
            feed = {x: rows[step]}
            session.run(update, feed)
        """
    ),
    "fed-through-a-helper": program(
        """
        for step in steps():
            session.run(descend(loss, 0.1 / (step + 1)), {x: rows[step]})
        """,
        """
        def descend(loss, rate):
            return tf.train.GradientDescentOptimizer(rate).minimize(loss)
        """,
    ),
    "fed-operand": program(
        """
        for step in steps():
            session.run(train, {x: rows[step]})
            print(session.run(loss * step, {x: rows[step]}))
        """,
        TRAIN,
    ),
    "method": program(
        """
        learner = Learner(loss)
        for step in steps():
            learner.learn(rows[step], 0.1 / (step + 1))
        """,
        """
        class Learner:
            def __init__(self, loss):
                self.loss = loss

            def learn(self, batch, rate):
                sgd = tf.train.GradientDescentOptimizer(rate)
                session.run(sgd.minimize(self.loss), {x: batch})
        """,
    ),
    "under-a-setting": program(
        """
        for step in steps():
            session.run(train, {x: rows[step]})
            if rows.any():
                print(session.run(tf.sqrt(loss), {x: rows[step]}))
        """,
        TRAIN,
    ),
}


@pytest.mark.parametrize("name", [*SAFE, *UNSAFE])
def test_the_graph_stops_growing_and_the_numbers_stay(name):
    faulty = (SAFE | UNSAFE)[name]
    before, after = train(faulty), train(mend(faulty, unsafe=name in UNSAFE))
    assert_stops_growing(before, after)
    assert after["weights"] == pytest.approx(before["weights"], abs=1e-6)
    assert after.stdout == before.stdout


ADAM = "session.run(tf.train.AdamOptimizer(0.1).minimize(loss), {x: rows[step]})"
MOVED = "w.load([[3.0], [4.0]], session)\n"


@pytest.mark.parametrize(
    ("start", "loop"),
    [
        ("", f"for step in steps():\n    {ADAM}\n"),
        (MOVED, f"for step in steps():\n    {ADAM}\n"),
    ],
    ids=["before-the-initializer", "after-weights-are-set"],
)
def test_new_slots_are_initialised_and_the_weights_are_left(start, loop):
    faulty = program(start + loop)
    assert train(faulty, may_fail=True).error.type == "FailedPreconditionError"
    by_hand = program(
        start + "for step in steps():\n    session.run(train, {x: rows[step]})\n",
        "train = tf.train.AdamOptimizer(0.1).minimize(loss)\n",
    )
    after = train(mend(faulty, unsafe=True))
    assert len(set(after["sizes"])) == 1
    assert after["weights"] == train(by_hand)["weights"]


def test_one_saver_keeps_the_checkpoints_that_many_kept():
    faulty = program(
        """
        for step in steps():
            session.run(train, {x: rows[step]})
            tf.train.Saver().save(session, "./model", global_step=step, write_meta_graph=False)
        print(sorted(tf.gfile.Glob("model-*.index")))
        """,
        TRAIN,
    )
    before, after = train(faulty), train(mend(faulty, unsafe=False))
    assert_stops_growing(before, after)
    assert after.stdout == before.stdout
    assert after.stdout.count(".index") == STEPS


HEAVY_BALL = """
    previous = []

    def heavy_ball(loss, step, variables):
        sgd = tf.train.GradientDescentOptimizer(0.1)
        updates = []
        for k, (grad, var) in enumerate(sgd.compute_gradients(loss, variables)):
            if step == 0:
                velocity = grad
                previous.append(velocity)
            else:
                velocity = grad + 0.9 * previous[k]
                previous[k] = velocity
            updates.append((velocity, var))
        return sgd.apply_gradients(updates)
"""
EACH_STEP = "for step in steps():\n    session.run(heavy_ball(loss, step, [w, b]), {x: rows[step]})\n"

MOMENTUM = {
    "first-step-branch": program(EACH_STEP, HEAVY_BALL),
    "reference-variables": program(EACH_STEP, HEAVY_BALL).replace("eager_execution", "v2_behavior"),
    "none-until-the-first-step": program(
        EACH_STEP,
        """
        velocities = [None] * 2

        def heavy_ball(loss, step, variables):
            for k, gradient in enumerate(tf.gradients(loss, variables)):
                if velocities[k] is None:
                    velocities[k] = gradient
                else:
                    velocities[k] = 0.9 * velocities[k] + gradient
            return tf.train.GradientDescentOptimizer(0.1).apply_gradients(zip(velocities, variables))
        """,
    ),
    "list-in-the-loop": program(
        """
        for step in steps():
            pairs = []
            for k, (gradient, variable) in enumerate(gradients):
                velocities[k] = 0.9 * velocities[k] + gradient
                pairs.append((velocities[k], variable))
            session.run(sgd.apply_gradients(pairs), {x: rows[step]})
        """,
        """
        sgd = tf.train.GradientDescentOptimizer(0.1)
        gradients = sgd.compute_gradients(loss)
        velocities = [0.0, 0.0]
        """,
    ),
}


@pytest.fixture(scope="module")
def momentum():
    loop = "for step in steps():\n    session.run(train, {x: rows[step]})\n"
    return train(program(loop, "train = tf.train.MomentumOptimizer(0.1, 0.9).minimize(loss)\n"))["weights"]


@pytest.mark.parametrize("name", MOMENTUM)
def test_slots_agree_with_the_momentum_optimizer(name, momentum):
    before, after = train(MOMENTUM[name]), train(mend(MOMENTUM[name], unsafe=True))
    assert_stops_growing(before, after)
    assert before["weights"] != pytest.approx(momentum, abs=0.1)
    assert after["weights"] == pytest.approx(momentum, abs=1e-5)


@pytest.mark.parametrize(
    "caller",
    [
        program(EACH_STEP),
        program(
            "for step in steps():\n    session.run(update, {x: rows[step]})\n",
            "update = heavy_ball(loss, 0, [w, b])\n",
        ),
    ],
    ids=["each-step", "once"],
)
def test_slots_suit_a_caller_that_was_out_of_sight(caller, momentum):
    rules = mend("import tensorflow.compat.v1 as tf\n" + dedent(HEAVY_BALL), unsafe=True)
    after = train({"rules.py": rules, "train.py": "from rules import heavy_ball\n" + caller})
    assert len(set(after["sizes"])) == 1
    assert after["weights"] == pytest.approx(momentum, abs=1e-5)


@pytest.mark.parametrize("code", ["TL102", "TL103", "TL202"])
def test_the_fixed_example_computes_what_the_page_advises(code):
    faulty, advised = documented(code)
    setting = {"before": "batches = [1.0, -2.0, 3.0, 0.5]", "values": ["last"]}
    ending = "    last = float(session.run(weight))\n"
    fixed, wanted = (
        run("tf-graph", each + ending, **setting) for each in (mend(faulty, unsafe=True), advised)
    )
    assert (fixed["last"], fixed.stdout) == (pytest.approx(wanted["last"]), wanted.stdout)

"""The fixes of TL202, TL402 and TL512 beside code that they cannot see or cannot finish."""

import pytest
from fix_outcomes import fixed

NORMALIZES = """\
import tensorflow as tf
import library

{extra}
x = tf.placeholder(tf.float32, [None, 3])
training = tf.placeholder_with_default(False, [])
loss = tf.reduce_mean(tf.layers.batch_normalization(x, training=training))
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
sess = tf.Session()
for step in range(99):
    sess.run(train, {{x: rows, training: True}})
print(sess.run(loss, {{x: rows}}))
"""
PLACES = """\
import tensorflow as tf
import library

tf.device("/gpu:0")
w = tf.Variable(1.0)
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(w))
sess = tf.Session()
sess.run(train)
{extra}
"""
RUNS_EACH_UPDATE = """\
import tensorflow as tf

weights = [tf.Variable(1.0), tf.Variable(2.0)]
slopes = tf.gradients(weights[0] * weights[1], weights)
velocity = [0.0, 0.0]
sess = tf.Session()
for step in range(99):
    for k in range(2):
        velocity[k] = 0.9 * velocity[k] + slopes[k]
        sess.run(weights[k].assign_sub(0.1 * velocity[k]))
"""


@pytest.mark.parametrize(
    ("extra", "safety"),
    [
        ("rows = library.load_data().train.images", "unsafe"),
        ("images, teacher = library.load_model()", None),
        ("tf.train.import_meta_graph('teacher.meta')", None),
    ],
)
def test_updates_are_run_only_if_all_layers_are_in_sight(extra, safety, project, run):
    assert fixed(project, run, NORMALIZES.format(extra=extra), "TL512").safety == [safety]


@pytest.mark.parametrize(
    ("extra", "safety"),
    [
        ("library.export(sess)", "unsafe"),
        ("library.evaluate()", None),
        ("library.open_session().run(train)", None),
        ("tf.train.SessionManager().prepare_session('').run(train)", None),
    ],
)
def test_ops_are_placed_only_if_all_sessions_are_in_sight(extra, safety, project, run):
    assert fixed(project, run, PLACES.format(extra=extra), "TL402").safety == [safety]


def test_state_stays_where_the_graph_would_go_on_growing(project, run):
    assert fixed(project, run, RUNS_EACH_UPDATE, "TL202").safety == [None]

"""Where the fixes of TL512 and TL701 hold back."""

import pytest
from fix_outcomes import fixed, replaced

NORMALIZED = """\
import tensorflow.compat.v1 as tf
import zoo

x, phase = tf.placeholder(tf.float32, [None, 8]), tf.placeholder(tf.bool)
hidden = tf.layers.batch_normalization(x, training=phase)
loss = tf.reduce_mean(hidden)
train_op = tf.train.AdamOptimizer().minimize(loss)
tf.Session().run(train_op, {x: zoo.rows, phase: True})
"""
LAYER = "tf.layers.batch_normalization(x, training=phase)"
OTHER = "tf.placeholder(tf.float32, [None, 8])"


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, "unsafe"),
        ({"(loss)": "(loss, tf.train.get_or_create_global_step())"}, "unsafe"),
        ({"(hidden)": "(zoo.head(hidden))"}, "unsafe"),
        ({"(loss)": "(loss, tf.Variable(tf.zeros([])))"}, None),
        ({"train_op = ": "start, train_op = tf.global_variables_initializer(), "}, None),
        ({"loss = ": f"other = zoo.teacher({OTHER})\nloss = "}, None),
        ({"loss = ": f"other = tf.layers.batch_normalization({OTHER}, **zoo.options)\nloss = "}, None),
        ({"(hidden)": f"(hidden + tf.cond(phase, lambda: {LAYER}, lambda: x))"}, None),
        ({"(hidden)": f"(hidden + tf.map_fn(lambda x: {LAYER}, x))"}, None),
    ],
)
def test_the_train_op_waits_only_for_updates_that_it_can_run(project, run, changes, expected):
    assert fixed(project, run, replaced(NORMALIZED, changes), "TL512").safety == [expected]


def test_the_collection_is_read_through_the_module_that_has_it(project, run):
    changes = {"import zoo": "import tf_slim\nimport zoo", LAYER: "tf_slim.batch_norm(x, is_training=phase)"}
    outcome = fixed(project, run, replaced(NORMALIZED, changes), "TL512")
    assert "with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):" in outcome.after


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("keras.Sequential().fit_generator(rows, class_weight=weights)", "safe"),
        ("keras.Sequential().fit_generator(rows, show_accuracy=True)", None),
        ("class Net(keras.Model):\n    def fit(self, rows):\n        return self.fit_generator(rows)", None),
    ],
)
def test_the_successor_is_called_only_if_it_takes_the_call(project, run, code, expected):
    outcome = fixed(project, run, f"import keras\n\n{code}\n", "TL701", {"requirements.txt": "keras>=3\n"})
    assert outcome.safety == [expected]

"""The fixes of TL101, TL102, TL402 and TL512 where more than an op's arguments decides what it does."""

import pytest
from fix_outcomes import fixed

TRAINS = """\
import numpy as np
import tensorflow as tf
import library

w = tf.Variable(1.0)
loss = tf.square(w)
rate = 0.1
{before}
opt = {optimizer}
sess = tf.Session()
for step in range(99):
    sess.run(opt.minimize(loss))
    {inside}
"""
PLAIN = "tf.train.GradientDescentOptimizer(0.1)"
NORMALIZES = """\
import sys
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 3])
u = {source}
training = tf.placeholder_with_default(False, [])
loss = tf.reduce_mean(tf.layers.batch_normalization(x, training=training))
aux = tf.reduce_mean(tf.layers.batch_normalization(u, training=training))
feed = {{x: rows, training: True}}
{extra}
train = tf.train.GradientDescentOptimizer(0.1).minimize(loss)
sess = tf.Session()
for step in range(99):
    sess.run(train, {feed})
print(sess.run(loss, {{x: rows}}))
"""
FED = "tf.placeholder(tf.float32, [None, 3])"
READ = "tf.data.Dataset.from_tensors(rows).make_initializable_iterator().get_next()"
PLACES = """\
import tensorflow as tf

tf.device("/gpu:0")
w = tf.Variable(1.0)
train = tf.train.GradientDescentOptimizer(0.1).minimize(tf.square(w))
sess = tf.Session()
sess.run(train)
{}
"""
SUBCLASSES = """\
import tensorflow as tf

class Net(tf.keras.Model):
    def __init__(self):
        super().__init__()
        self.a = tf.keras.layers.Dense(1)
        self.b = tf.keras.layers.Dense(1)
        self.heads = [self.a, self.b]

    def call(self, x, stage):
        {}

model = Net()
for step in range(99):
    opt = tf.keras.optimizers.Adam(0.1)
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(model(rows, stage=step // 50))
    opt.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
"""


@pytest.mark.parametrize(
    ("before", "optimizer", "inside"),
    [
        ("", "tf.train.GradientDescentOptimizer(lambda: rate)", "rate *= 0.5"),
        ("def now(): return 1 / (1 + step)", "tf.train.GradientDescentOptimizer(now)", ""),
        ("rate = np.array(0.1)", "tf.train.GradientDescentOptimizer(rate)", "rate *= 0.5"),
        ("def decay(o): o._learning_rate *= 0.5", PLAIN, "decay(opt)"),
        ("", PLAIN, "library.decay(opt)"),
        ("", PLAIN, "tf.get_collection_ref('trainable_variables').pop()"),
        ("trained = tf.get_collection_ref('trainable_variables')", PLAIN, "del trained[-1]"),
        ("", PLAIN, "sess.graph.clear_collection('trainable_variables')"),
        ("", PLAIN, "tf.add_to_collection(tf.GraphKeys.TRAINABLE_VARIABLES, w)"),
        ("", PLAIN, "tf.get_variable_scope().reuse_variables()"),
        ("v = tf.Variable(1.0, constraint=lambda t: t * rate)", PLAIN, "rate *= 0.5"),
    ],
)
def test_an_op_is_rebuilt_if_what_building_reads_may_change(before, optimizer, inside, project, run):
    text = TRAINS.format(before=before, optimizer=optimizer, inside=inside)
    assert fixed(project, run, text, "TL102").safety == [None]


@pytest.mark.parametrize("inside", ["print(opt, step)", "print(len(sess.graph.get_operations()))"])
def test_looking_at_the_optimizer_or_the_graph_keeps_the_fix(inside, project, run):
    text = TRAINS.format(before="", optimizer=PLAIN, inside=inside)
    assert fixed(project, run, text, "TL102").safety == ["safe"]


@pytest.mark.parametrize(("rate", "dtype"), [("1 / (1 + step)", "float32"), ("np.exp(-step)", "float64")])
def test_a_fed_rate_keeps_its_precision(rate, dtype, project, run):
    text = TRAINS.format(before="", optimizer="None", inside="")
    text = text.replace("opt.minimize", f"tf.train.GradientDescentOptimizer({rate}).minimize")
    assert f"tf.placeholder(tf.{dtype})" in fixed(project, run, text, "TL102").after


@pytest.mark.parametrize(
    ("source", "extra", "feed", "safety"),
    [
        (FED, "loss += aux\nfeed[u] = rows", "feed", "unsafe"),
        (FED, "if sys.argv[1:]:\n    loss += aux\n    feed[u] = rows", "feed", None),
        (FED, "loss += aux", "feed", None),
        (FED, "loss += aux", "dict(zip(tensors, values))", None),
        (READ, "loss += aux", "feed", "unsafe"),
        (READ, "if sys.argv[1:]:\n    loss += aux", "feed", None),
    ],
)
def test_updates_are_run_only_if_their_inputs_are_there(source, extra, feed, safety, project, run):
    text = NORMALIZES.format(source=source, extra=extra, feed=feed)
    assert fixed(project, run, text, "TL512").safety == [safety]


@pytest.mark.parametrize(
    ("saving", "safety"),
    [
        ("tf.train.Saver().save(sess, 'm')", None),
        ("tf.train.Saver().save(sess, 'm', write_meta_graph=False)", "unsafe"),
        ("tf.train.export_meta_graph('m.meta')", None),
        ("tf.train.export_meta_graph('m.meta', clear_devices=True)", "unsafe"),
        ("tf.train.write_graph(sess.graph_def, '.', 'm.pb')", None),
    ],
)
def test_a_device_stays_out_of_a_saved_graph(saving, safety, project, run):
    assert fixed(project, run, PLACES.format(saving), "TL402").safety == [safety]


@pytest.mark.parametrize(
    ("body", "safety"),
    [
        ("return self.a(x) + self.b(x)", "unsafe"),
        ("return self.b(self.a(x)) if stage else self.a(x)", None),
        ("return self.heads[stage](x)", None),
        ("return sum(head(x) for head in self.heads[: stage + 1])", None),
    ],
)
def test_a_keras_optimizer_moves_only_if_its_first_step_builds_all_layers(body, safety, project, run):
    assert fixed(project, run, SUBCLASSES.format(body), "TL101").safety == [safety]


FEEDS = """\
import numpy as np
import tensorflow as tf

w = tf.Variable([1.0, 2.0])
sess = tf.Session()
for step in range(99):
    change = np.full(2, step)
    op = w.assign_add(change)
    for repeat in range(9):
        sess.run(op)
        {}
"""


@pytest.mark.parametrize(("after_run", "safety"), [("", "unsafe"), ("change[0] = 0", None)])
def test_an_array_is_not_fed_if_it_changes_between_runs_of_one_op(after_run, safety, project, run):
    assert fixed(project, run, FEEDS.format(after_run), "TL103").safety == [safety]

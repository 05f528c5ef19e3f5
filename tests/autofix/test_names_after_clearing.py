"""TL105's fix where things are found by name, and TL101's where a rate changes in place."""

import pytest
from fix_outcomes import fixed

KERAS = """\
import tensorflow.compat.v1 as tf

tf.disable_eager_execution()
for fold in range(20):
    model = tf.keras.Sequential([tf.keras.layers.Dense(1, name="head")])
    model.compile("sgd", "mse")
    run = model.fit(X, Y)
    {}
"""
SESSION = """\
import tensorflow as tf

for fold in range(20):
    x = tf.placeholder(tf.float32, [None, 3])
    loss = tf.reduce_mean(tf.layers.dense(x, 1))
    train = tf.train.AdamOptimizer().minimize(loss)
    sess = tf.Session()
    sess.run(tf.global_variables_initializer())
    for batch in batches:
        sess.run(train, {{x: batch}})
    {}
"""
DECAYS = """\
import tensorflow as tf
from tensorflow import keras

model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
rate = tf.Variable(0.01)
for x, y in batches:
    opt = keras.optimizers.Adam(float(rate))
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.square(model(x) - y))
    opt.apply_gradients(zip(tape.gradient(loss, model.trainable_variables), model.trainable_variables))
    {}
"""
CHANGED = [
    (KERAS, "print(run.history[f'auc_{fold}'])"),
    (KERAS, "print(run.history.get('auc_3'))"),
    (KERAS, "print(model.history.history['auc_%d' % fold])"),
    (KERAS, "print(model.evaluate(X, Y, return_dict=True)[f'auc_{fold}'])"),
    (KERAS, "print(model.get_layer('dense_5'))"),
    (KERAS, "print([each for each in model.layers if each.name == 'dense_5'])"),
    (KERAS, "model.fit(X, Y, callbacks=[tf.keras.callbacks.EarlyStopping(monitor=f'auc_{fold}')])"),
    (KERAS, "model.load_weights('w.h5', by_name=True)"),
    (KERAS, "model.predict({f'input_{fold}': X})"),
    (SESSION, "tf.layers.dense(x, 4, name='enc', reuse=fold > 0)"),
    (SESSION, "with tf.variable_scope('enc') as scope: scope.reuse_variables()"),
    (SESSION, "print(sess.run('dense_%d/kernel:0' % fold))"),
    (SESSION, "print(tf.trainable_variables()[2 * fold])"),
    (SESSION, "tf.train.Saver().save(sess, 'm')\nprint(tf.train.load_variable('m', 'first/kernel'))"),
    (SESSION, "pass\ntf.train.Saver().save(sess, 'm')"),
]
UNCHANGED = [
    (KERAS, "print(run.history['val_loss'][-1], model.name)"),
    (KERAS, "print(model.get_layer('head').get_weights())"),
    (KERAS, "model.fit(X, Y, callbacks=[tf.keras.callbacks.EarlyStopping(monitor='loss')])"),
    (KERAS, "model.save(f'fold_{fold}.h5')"),
    (SESSION, "tf.layers.dense(x, 4, reuse=False)"),
    (SESSION, "tf.train.Saver().save(sess, f'fold_{fold}')"),
]


@pytest.mark.parametrize(("program", "line"), CHANGED, ids=[line for _, line in CHANGED])
def test_no_clearing_where_a_lookup_may_change(project, run, program, line):
    assert fixed(project, run, program.format(line), "TL105").safety == [None]


@pytest.mark.parametrize(("program", "line"), UNCHANGED, ids=[line for _, line in UNCHANGED])
def test_lasting_names_keep_the_fix(project, run, program, line):
    assert fixed(project, run, program.format(line), "TL105").safety == ["unsafe"]


@pytest.mark.parametrize(
    ("line", "safety"),
    [("rate.assign(rate * 0.5)", None), ("rate.assign_sub(1e-5)", None), ("print(rate)", "unsafe")],
)
def test_rate_that_changes_in_place_is_not_frozen(project, run, line, safety):
    assert fixed(project, run, DECAYS.format(line), "TL101").safety == [safety]

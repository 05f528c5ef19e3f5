"""TL512 and TL513: moving averages and restored weights in a TensorFlow graph."""

import pytest
from harness import codes, fix, run
from rule_examples import documented

TRAINED = """
    import tensorflow.compat.v1 as tf

    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable(7.0).initializer)
        tf.train.Saver().save(session, "./trained")
"""


def test_an_initializer_overwrites_what_was_restored():
    values = [
        run("tf-graph", each, before=TRAINED, values=["value"])["value"] for each in documented("TL513")
    ]
    assert values == [0, 7]


def test_inference_is_far_off_unless_the_update_ops_run():
    faulty, mended = documented("TL512")
    stale, updated, fixed = (
        run("tf-graph", each, values=["error"])["error"]
        for each in (faulty, mended, fix(faulty, unsafe=True, select="TL512"))
    )
    assert stale > 30
    assert [updated, fixed] == pytest.approx([0.5, 0.5], abs=2)


def test_a_keras_layer_in_a_session_keeps_its_updates_to_itself():
    faulty = documented("TL512")[0].replace(
        "output = tf.layers.batch_normalization(x, training=training, momentum=0.5)",
        "norm = tf.keras.layers.BatchNormalization(momentum=0.5)\noutput = norm(x, training=training)",
    )
    mended = faulty.replace("session.run(train_op,", "session.run([train_op, norm.updates],")
    assert [codes(each, select="TL512") for each in (faulty, mended)] == [["TL512"], []]
    stale, updated = (run("tf-graph", each, values=["error"])["error"] for each in (faulty, mended))
    assert stale > 30
    assert updated < 3

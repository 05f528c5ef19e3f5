"""The fixes of TL102, TL103, TL105 and TL202 leave a program with a twist working as it did."""

from textwrap import dedent

import pytest
import rebuilding_twists as twists
from harness import fix, run

RULES = "TL102,TL103,TL105,TL202"
IN_A_GRAPH = twists.OPS_THAT_MOVE | twists.OPS_THAT_STAY | twists.OPS_THAT_ARE_FED

SAVES_BEFORE_THE_FIRST_STEP = """
[gradient] = tf.gradients(loss, [w])
velocity = [0.0]
for step in range(6):
    velocity[0] = 0.9 * velocity[0] + gradient
    update = w.assign_sub(0.1 * velocity[0])
    tf.train.Saver().save(sess, "./model", write_meta_graph=False)
    sess.run(update, {x: rows[step]})
print(tf.train.list_variables("./model"))
"""


def assert_same_output(flavour, program):
    before, after = (run(flavour, each) for each in (program, fix(program, unsafe=True, select=RULES)))
    assert after.stdout == before.stdout


@pytest.mark.parametrize("name", IN_A_GRAPH)
def test_a_graph_computes_the_same_numbers(name):
    assert_same_output("tf-graph", twists.GRAPH + dedent(IN_A_GRAPH[name]) + "print(sess.run(w))\n")


def test_slots_stay_out_of_checkpoints():
    assert_same_output("tf-graph", twists.GRAPH + SAVES_BEFORE_THE_FIRST_STEP)


def test_the_last_model_outlives_the_clearing():
    program = twists.TRIALS + dedent(twists.TRIALS_THAT_ARE_CLEARED["last-model-is-used"])
    assert_same_output("tf-graph", program + "print(m.predict(X).shape)\n")

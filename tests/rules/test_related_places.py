"""The related places of a finding point at the code that their messages describe."""

import json

BUILDS_ON_LAST = """\
import tensorflow as tf

history = []

def step(loss, w):
    gradient = tf.gradients(loss, w)[0]
    velocity = gradient + 0.9 * history[-1] if history else gradient
    history.append(velocity)
    return w.assign_sub(0.1 * velocity)
"""


def test_python_state_shows_the_op_that_builds_on_the_stored_tensor(project, run):
    project({"train.py": BUILDS_ON_LAST})
    (finding,) = json.loads(run("check", "--no-cache", "--select", "TL202", "--output-format", "json").out)
    assert [place["location"]["row"] for place in finding["related"]] == [7, 8]

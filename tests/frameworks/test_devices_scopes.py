"""TL401 and TL402: where `tf.device` puts the ops of a graph, before and after the fixes.

The tests use no GPU. `XLA_CPU` stands in for one: it is a second device that has kernels for arithmetic,
and none for saving.
"""

import re

import pytest
from harness import codes, fix, run
from rule_examples import documented

XLA_DEVICES = {"TF_XLA_FLAGS": "--tf_xla_enable_xla_devices"}
STAND_IN = "/device:XLA_CPU:0"

# Makes each session note where its ops really ran.
TRACING = """
    import tensorflow.compat.v1 as tf

    ran_on = {}
    plain_run = tf.Session.run

    def traced_run(session, *arguments):
        trace = tf.RunMetadata()
        options = tf.RunOptions(output_partition_graphs=True)
        result = plain_run(session, *arguments, options=options, run_metadata=trace)
        ran_on.update({node.op: node.device for graph in trace.partition_graphs for node in graph.node})
        return result

    tf.Session.run = traced_run
"""


def run_on_stand_in(program):
    program, scopes = re.subn(r"/gpu:\d", STAND_IN, program)
    assert scopes
    return run("tf-graph", program, before=TRACING, values=["ran_on"], env=XLA_DEVICES, may_fail=True)


def devices_used(result):
    return {device[device.index("/device:") :] for device in result["ran_on"].values()}


def test_an_op_without_a_kernel_stops_the_first_run():
    faulty, mended = map(run_on_stand_in, documented("TL401"))
    assert faulty.error.type == "InvalidArgumentError"
    assert "Cannot assign a device for operation save/SaveV2" in faulty.error.message
    assert faulty["ran_on"] == {}
    assert mended.error is None
    assert STAND_IN in devices_used(mended)


def test_a_scope_around_the_session_places_nothing():
    faulty, mended = map(run_on_stand_in, documented("TL402"))
    assert (faulty.error, mended.error) == (None, None)
    assert devices_used(faulty) == {"/device:CPU:0"}
    assert STAND_IN in devices_used(mended)


RULES = "TL401,TL402"
HEAD = "import tensorflow.compat.v1 as tf\n\ntf.disable_eager_execution()\n"


def test_soft_placement_lets_the_program_start_on_its_device():
    faulty, _ = documented("TL401")
    before, after = run_on_stand_in(faulty), run_on_stand_in(fix(faulty))
    assert (before.error.type, after.error) == ("InvalidArgumentError", None)
    assert STAND_IN in devices_used(after)


def test_soft_placement_hides_a_missing_gpu():
    faulty, _ = documented("TL401")
    without_gpus = {"before": "import tensorflow; tensorflow.config.set_visible_devices([], 'GPU')"}
    assert run("tf-graph", faulty, may_fail=True, **without_gpus).error.type == "InvalidArgumentError"
    assert run("tf-graph", fix(faulty), may_fail=True, **without_gpus).error is None


@pytest.mark.parametrize(
    "session",
    [
        "tf.InteractiveSession()",
        "tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2, allow_soft_placement=False))",
    ],
)
def test_the_rest_of_the_config_stays(session):
    faulty = f"{HEAD}with tf.device('/gpu:0'):\n    tf.summary.scalar('one', 1.0)\nsession = {session}\n"
    before, after = (
        set(run("tf-graph", each, values={"config": "str(session._config)"})["config"].splitlines())
        for each in (faulty, fix(faulty))
    )
    assert before < after
    assert after - before == {"allow_soft_placement: true"}


BUILD = "step = tf.train.AdamOptimizer(0.1).minimize(tf.square((weight := tf.Variable(0.0)) - 1))"
TRAIN = "session.run(tf.global_variables_initializer()); session.run(step); result = session.run(weight)"
MISPLACED = {
    "never-entered": f"tf.device('/gpu:1')\n{BUILD}\nwith tf.Session() as session:\n    {TRAIN}\n",
    "around-the-session": f"{BUILD}\nwith tf.device('/gpu:1'):\n    session = tf.Session()\n{TRAIN}\n",
    "outside-the-graph": (
        "with tf.device('/gpu:1'), tf.Graph().as_default():\n"
        f"    {BUILD}\n    session = tf.Session()\n    {TRAIN}\n"
    ),
}


@pytest.mark.parametrize("name", MISPLACED)
def test_a_moved_scope_places_the_ops(name):
    faulty = HEAD + MISPLACED[name]
    mended = fix(faulty, unsafe=True, select=RULES)
    assert codes(mended, select=RULES) == []
    before, after = run_on_stand_in(faulty), run_on_stand_in(mended)
    assert (before.error, after.error) == (None, None)
    assert STAND_IN not in devices_used(before)
    assert STAND_IN in devices_used(after)
    first, second = (run("tf-graph", each, values=["result"])["result"] for each in (faulty, mended))
    assert first == second != 0

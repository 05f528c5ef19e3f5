"""The fixes of TL101, TL102, TL103, TL105 and TL202 where moving or sharing code could break a program."""

from textwrap import dedent

import pytest
import rebuilding_twists as twists
from fix_outcomes import fixed

pytestmark = pytest.mark.slow

RULES = "TL101,TL102,TL103,TL105,TL202"

SETS_A_RATE = """\
import tensorflow as tf

rate = tf.Variable(0.0)
train = tf.train.GradientDescentOptimizer(rate).minimize(loss)
sess = tf.Session()
{extra}
for step in range(99):
    sess.run(tf.assign(rate, 0.1 / (step + 1)))
    sess.run(train)
"""
SCALES_A_LOSS = """\
import tensorflow as tf

def fit(sess, x, loss):
    total = tf.reduce_sum(loss)
    for step in range(99):
        sess.run(total * step, feed_dict={x: step})
"""
DRAWS = """\
import tensorflow as tf

def fit(sess, x, train, source):
    for step in range(99):
        {step}
"""


def programs(*tables):
    """Each table comes with the start that its programs share."""
    return pytest.mark.parametrize(
        "program",
        [
            pytest.param(start + dedent(rest), id=name)
            for start, table in tables
            for name, rest in table.items()
        ],
    )


@programs(
    (twists.GRAPH, twists.OPS_WITHOUT_FIX),
    (twists.TRIALS, twists.TRIALS_WITHOUT_FIX),
    (twists.TORCH, twists.TORCH_WITHOUT_FIX),
    (twists.KERAS, twists.KERAS_WITHOUT_FIX),
)
def test_the_finding_has_no_fix(program, project, run):
    outcome = fixed(project, run, program, RULES)
    assert set(outcome.safety) == {None}
    assert outcome.after == outcome.before


@programs((twists.GRAPH, twists.OPS_THAT_MOVE))
def test_the_op_moves_safely(program, project, run):
    outcome = fixed(project, run, program, RULES)
    assert (outcome.safety, outcome.left) == (["safe"], [])


@programs((twists.GRAPH, twists.OPS_THAT_STAY))
def test_it_is_built_on_first_use(program, project, run):
    outcome = fixed(project, run, program, RULES)
    assert (outcome.safety, outcome.left) == (["unsafe"], [])
    assert " not in " in outcome.after or "not hasattr(" in outcome.after


@programs((twists.GRAPH, twists.OPS_THAT_ARE_FED))
def test_the_number_is_fed(program, project, run):
    outcome = fixed(project, run, program, RULES)
    assert (outcome.safety, outcome.left) == (["unsafe"], [])
    assert "_input = tf.placeholder(" in outcome.after


@programs((twists.TRIALS, twists.TRIALS_THAT_ARE_CLEARED))
def test_the_graph_is_cleared(program, project, run):
    assert "    tf.keras.backend.clear_session()\n" in fixed(project, run, program, RULES).after


@pytest.mark.parametrize(
    ("extra", "requirement", "is_loaded"),
    [
        ("", "tensorflow==1.4.0", True),
        ("", "tensorflow==0.12.1", False),
        ("writer = tf.train.SummaryWriter('logs')", "", False),
        ("both = tf.concat(0, [loss, loss])", "", False),
        ("both = tf.concat([loss, loss], 0)", "", True),
    ],
)
def test_load_needs_tensorflow_1(extra, requirement, is_loaded, project, run):
    outcome = fixed(project, run, SETS_A_RATE.format(extra=extra), RULES, {"requirements.txt": requirement})
    assert ("rate.load(" in outcome.after) == is_loaded
    assert outcome.safety == ["safe" if is_loaded else "unsafe"]


@pytest.mark.parametrize(
    ("requirement", "module"),
    [("tensorflow==1.8.0", "tf"), ("tensorflow==2.9.0", "tf.compat.v1"), ("", "tf.compat.v1")],
)
def test_a_placeholder_is_spelt_for_the_version(requirement, module, project, run):
    outcome = fixed(project, run, SCALES_A_LOSS, RULES, {"requirements.txt": requirement})
    assert f"step_input = {module}.placeholder(" in outcome.after


@pytest.mark.parametrize(
    ("step", "safety"),
    [
        ("sess.run(train, feed_dict={x: source.get_next()})", []),
        ("sess.run(train, feed_dict={x: table[source.get_next(8)]})", []),
        ("sess.run(train, feed_dict={x: sess.run(source.get_next())})", [None]),
    ],
)
def test_an_unknown_get_next_is_an_op_only_if_it_is_fetched(step, safety, project, run):
    assert fixed(project, run, DRAWS.format(step=step), RULES).safety == safety


@pytest.mark.parametrize(("later", "safety"), [("", "safe"), ("noise = tf.random_normal([2])\n", "unsafe")])
def test_a_seeded_graph_seeds_later_ops_by_its_size(later, safety, project, run):
    loop = "tf.set_random_seed(1)\nfor r in rows:\n    sess.run([train, tf.sqrt(loss)], {x: r})\n"
    assert fixed(project, run, twists.GRAPH + loop + later, RULES).safety == [safety]

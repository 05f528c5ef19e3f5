"""The text that the fixes of TL401 and TL402 write, and where they hold back."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced

RULES = "TL401,TL402"
IMPORT = "import tensorflow as tf\n\n"
PINNED = """\
with tf.device("/gpu:0"):
    weight = tf.Variable(1.0)
    saver = tf.train.Saver()
"""
SOFT = "ConfigProto(allow_soft_placement=True)"


@pytest.mark.parametrize(
    ("session", "changes"),
    [
        ("tf.Session()", {"Session()": f"Session(config=tf.{SOFT})"}),
        ("tf.Session('', None, None)", {"None)": f"tf.{SOFT})"}),
        ("tf.compat.v1.Session()", {"Session()": f"Session(config=tf.compat.v1.{SOFT})"}),
        ("v1 = tf.compat.v1\nv1.Session()", {"Session()": f"Session(config=v1.{SOFT})"}),
        ("from tensorflow import Session\nSession()", {"Session()": f"Session(config=tf.{SOFT})"}),
        (
            "from tensorflow.python.client import session\nsession.Session()",
            {"Session()": f"Session(config=tf.compat.v1.{SOFT})"},
        ),
        ("tf.train.MonitoredTrainingSession()", {"Session()": f"Session(config=tf.{SOFT})"}),
        ("tf.Session()\ntf.Session()", {"Session()": f"Session(config=tf.{SOFT})"}),
        (
            "tf.InteractiveSession()",
            {"Session()": f"Session(config=tf.{SOFT[:-1]}, gpu_options=tf.GPUOptions(allow_growth=True)))"},
        ),
        (
            "config = tf.ConfigProto(log_device_placement=True)\ntf.Session(config=config)",
            {"=True": "=True, allow_soft_placement=True"},
        ),
        ("tf.Session(config=tf.ConfigProto(allow_soft_placement=False))", {"False": "True"}),
        (
            "config = tf.ConfigProto()\nconfig.allow_soft_placement = False\ntf.Session(config=config)",
            {"False": "True", "ConfigProto()": SOFT},
        ),
        (
            "def start(config=None):\n    return tf.Session(config=config)\nstart()",
            {"=config)": f"=config or tf.{SOFT})"},
        ),
    ],
)
def test_soft_placement_joins_the_config(project, run, session, changes):
    outcome = fixed(project, run, f"{IMPORT}{PINNED}{session}\n", RULES)
    assert outcome.after == replaced(outcome.before, changes)
    assert (outcome.safety, outcome.left) == (["safe"], [])


def test_the_message_warns_of_a_missing_gpu(project, run):
    project({"train.py": f"{IMPORT}{PINNED}tf.Session()\n"})
    (finding,) = run("check", "--select", RULES, "--output-format", "json").json
    assert "hides a missing GPU" in finding["fix"]["message"]


def test_a_config_in_another_file_is_mended_there(project, run):
    settings = f"{IMPORT}CONFIG = tf.ConfigProto()\n"
    program = f"from settings import CONFIG\n{IMPORT}{PINNED}tf.Session(config=CONFIG)\n"
    outcome = fixed(project, run, program, RULES, {"settings.py": settings})
    assert (outcome.after, outcome.left) == (outcome.before, [])
    assert (project({}) / "settings.py").read_text() == replaced(settings, {"ConfigProto()": SOFT})


MOVED = {
    "never-entered": (
        """
        # The second card.
        tf.device("/gpu:1")
        weight = tf.Variable(1.0)

        loss = tf.square(weight)  # small
        sess = tf.Session()
        sess.run(tf.global_variables_initializer())
        """,
        f"""
        # The second card.
        with tf.device("/gpu:1"):
            weight = tf.Variable(1.0)

            loss = tf.square(weight)  # small
        sess = tf.Session(config=tf.{SOFT})
        sess.run(tf.global_variables_initializer())
        """,
    ),
    "never-entered-twice": (
        """
        tf.device("/cpu:0")
        table = tf.ones([9, 9])
        tf.device("/cpu:1")
        product = tf.matmul(table, table)
        """,
        """
        with tf.device("/cpu:0"):
            table = tf.ones([9, 9])
        with tf.device("/cpu:1"):
            product = tf.matmul(table, table)
        """,
    ),
    "around-the-runs": (
        """
        def main(device):
            total = tf.reduce_sum(tf.ones([9]))
            sess = tf.Session()
            with tf.device(device):  # the quick one
                print(sess.run(total))

                # Once more.
                print(sess.run(total), '''
            as it is''')
        """,
        f"""
        def main(device):
            with tf.device(device):
                total = tf.reduce_sum(tf.ones([9]))
            sess = tf.Session(config=tf.{SOFT})
            # the quick one
            print(sess.run(total))

            # Once more.
            print(sess.run(total), '''
            as it is''')
        """,
    ),
    "built-by-the-caller": (
        """
        def show(total):
            with tf.device("/cpu:1"), tf.Session() as sess:
                print(sess.run(total))

        total = tf.reduce_sum(tf.ones([9]))
        show(total)
        """,
        f"""
        def show(total):
            with tf.Session(config=tf.{SOFT}) as sess:
                print(sess.run(total))

        with tf.device("/cpu:1"):
            total = tf.reduce_sum(tf.ones([9]))
        show(total)
        """,
    ),
    "outside-the-graph": (
        """
        with tf.device("/cpu:1"):
            with tf.Graph().as_default() as graph:
                total = tf.reduce_sum(tf.ones([9]))
        """,
        """
        with tf.Graph().as_default() as graph:
            with tf.device("/cpu:1"):
                total = tf.reduce_sum(tf.ones([9]))
        """,
    ),
}

DECLINED = {
    "the-config-is-out-of-sight": """
        tf.device("/gpu:1")
        weight = tf.Variable(1.0)
        tf.Session(config=load_config())
        """,
    "the-name-is-no-device": """
        tf.device("gpu0")
        weight = tf.Variable(1.0)
        tf.Session()
        """,
    "nothing-is-built-after-it": """
        def choose():
            tf.device("/gpu:1")
        choose()
        weight = tf.Variable(1.0)
        """,
    "it-is-conditional": """
        if input():
            tf.device("/cpu:0")
        weight = tf.Variable(1.0)
        """,
    "the-device-is-named-later": """
        total = tf.reduce_sum(tf.ones([9]))
        device = input()
        with tf.device(device):
            tf.Session().run(total)
        """,
    "the-device-is-a-parameter": """
        def show(device):
            with tf.device(device):
                tf.Session().run(total)
        total = tf.reduce_sum(tf.ones([9]))
        show("/gpu:0")
        """,
    "there-are-two-devices": """
        total = tf.reduce_sum(tf.ones([9]))
        sess = tf.Session()
        with tf.device("/cpu:0"):
            sess.run(total)
        with tf.device("/gpu:0"):
            sess.run(total)
        """,
    "the-ops-are-out-of-sight": """
        def show(total):
            with tf.device("/gpu:0"):
                tf.Session().run(total)
        """,
}


def program(text):
    return IMPORT + textwrap.dedent(text).lstrip("\n")


@pytest.mark.parametrize("name", MOVED)
def test_a_scope_moves_to_the_ops(project, run, name):
    faulty, mended = map(program, MOVED[name])
    outcome = fixed(project, run, faulty, RULES)
    assert outcome.after == mended
    assert (set(outcome.safety), outcome.left) == ({"unsafe"}, [])


@pytest.mark.parametrize("name", DECLINED)
def test_a_scope_stays(project, run, name):
    outcome = fixed(project, run, program(DECLINED[name]), RULES)
    assert (outcome.after, set(outcome.safety)) == (outcome.before, {None})


def test_each_of_two_scopes_takes_the_ops_of_its_own_experiment(project, run):
    experiment = """\
product = tf.matmul(tf.ones([2, 2]), tf.ones([2, 2]))
with tf.Session() as sess, tf.device("/cpu:0"):
    print(sess.run(product))
"""
    outcome = fixed(project, run, IMPORT + experiment * 2, RULES)
    mended = replaced(
        experiment, {', tf.device("/cpu:0")': "", "product =": 'with tf.device("/cpu:0"):\n    product ='}
    )
    assert (outcome.safety, outcome.after) == (["unsafe", "unsafe"], IMPORT + mended * 2)


@pytest.mark.slow
def test_many_scopes_do_not_each_edit_every_session(project, run):
    experiment = """\
product = tf.matmul(tf.ones([2, 2]), tf.ones([2, 2]))
with tf.Session() as sess, tf.device("/gpu:0"):
    print(sess.run(product))
"""
    outcome = fixed(project, run, IMPORT + experiment * 12, RULES)
    assert outcome.safety == ["unsafe"] * 8 + [None] * 4
    assert (outcome.left, outcome.after.count(SOFT)) == ([], 12)


def test_soft_placement_is_unsafe_where_the_failure_is_caught(project, run):
    probe = (
        "try:\n    tf.Session().run(weight)\nexcept tf.errors.InvalidArgumentError:\n    has_gpu = False\n"
    )
    assert fixed(project, run, IMPORT + PINNED + probe, RULES).safety == ["unsafe"]

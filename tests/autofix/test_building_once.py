"""The fixes for what a loop builds again and again: the new text, and where they decline."""

from pathlib import Path
from textwrap import dedent

import pytest
from fix_outcomes import fixed

RULES = ("--no-cache", "--select", "TL101,TL102,TL103,TL202")
FIXTURES = Path(__file__).parents[1] / "fixtures"

GRAPH = """\
import numpy as np
import tensorflow as tf

x = tf.placeholder(tf.float32, [None, 2])
w = tf.Variable([[1.0], [2.0]])
loss = tf.reduce_mean(tf.square(tf.matmul(x, w)))
sgd = tf.train.GradientDescentOptimizer(0.1)
train = sgd.minimize(loss)
slope = tf.gradients(loss, w)[0]
sess = tf.Session()
"""
TORCH = """\
import torch

model = torch.nn.Linear(4, 1)

def learn(optimizer, x):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
"""

# The common start, the safety, and the rest before and after.
REWRITES = {
    "statements-move-with-comments-and-what-they-need": (
        GRAPH,
        "safe",
        """
        for rows in batches:
            scale = 2
            # The error, in metres
            error = tf.sqrt(  # never negative
                loss * scale
            )
            print(sess.run([train, error], {x: rows}))
        """,
        """
        scale = 2
        # The error, in metres
        error = tf.sqrt(  # never negative
            loss * scale
        )
        for rows in batches:
            print(sess.run([train, error], {x: rows}))
        """,
    ),
    "blank-lines-stay-blank": (
        GRAPH,
        "safe",
        """
        def fit(batches):
            for rows in batches:
                clips = []
                for v in tf.trainable_variables():
                    clipped = tf.tanh(v)

                    clips.append(v.assign(clipped))
                sess.run([train, clips], {x: rows})
        """,
        """
        def fit(batches):
            clips = []
            for v in tf.trainable_variables():
                clipped = tf.tanh(v)

                clips.append(v.assign(clipped))
            for rows in batches:
                sess.run([train, clips], {x: rows})
        """,
    ),
    "out-of-both-loops-under-a-name-that-is-free": (
        GRAPH,
        "safe",
        """
        train_op = None
        for epoch in range(9):
            for rows in batches:
                sess.run(sgd.minimize(loss), {x: rows})
        """,
        """
        train_op = None
        train_op_2 = sgd.minimize(loss)
        for epoch in range(9):
            for rows in batches:
                sess.run(train_op_2, {x: rows})
        """,
    ),
    "a-name-with-another-meaning-is-still-set-in-place": (
        GRAPH,
        "safe",
        """
        shown = loss
        for step in range(99):
            if step > 50:
                shown = tf.sqrt(loss)
            print(sess.run([train, shown], {x: batches[step]}))
        """,
        """
        shown = loss
        sqrt_op = tf.sqrt(loss)
        for step in range(99):
            if step > 50:
                shown = sqrt_op
            print(sess.run([train, shown], {x: batches[step]}))
        """,
    ),
    "slots-go-before-the-initializer": (
        GRAPH,
        "unsafe",
        """
        sess.run(tf.global_variables_initializer())
        for rows in batches:
            sess.run(tf.train.AdamOptimizer().minimize(loss), {x: rows})
        """,
        """
        train_op = tf.train.AdamOptimizer().minimize(loss)
        sess.run(tf.global_variables_initializer())
        for rows in batches:
            sess.run(train_op, {x: rows})
        """,
    ),
    "a-rate-is-fed-as-it-was-when-built": (
        GRAPH,
        "unsafe",
        """
        rate = 0.1
        for rows in batches:
            update = tf.train.GradientDescentOptimizer(rate).minimize(loss)
            rate *= 0.9
            sess.run(update, {x: (rows)})
        """,
        """
        rate = 0.1
        rate_input = tf.placeholder(tf.float32)
        update = tf.train.GradientDescentOptimizer(rate_input).minimize(loss)
        for rows in batches:
            rate_value = rate
            rate *= 0.9
            sess.run(update, {x: (rows), rate_input: rate_value})
        """,
    ),
    "a-number-is-loaded": (
        GRAPH,
        "safe",
        """
        for rows in batches:
            sess.run(w.assign(np.ones((2, 1))))  # start over
            sess.run(train, {x: rows})
        """,
        """
        for rows in batches:
            w.load(np.ones((2, 1)), sess)  # start over
            sess.run(train, {x: rows})
        """,
    ),
    "a-named-assignment-is-loaded": (
        GRAPH,
        "safe",
        """
        for rows in batches:
            reset = tf.assign(w, [[0.0], [1.0]])  # start over
            sess.run(reset)
            sess.run(train, {x: rows})
        """,
        """
        for rows in batches:
            # start over
            w.load([[0.0], [1.0]], sess)
            sess.run(train, {x: rows})
        """,
    ),
    "a-saver-deletes-nothing": (
        GRAPH,
        "safe",
        """
        for step in range(99):
            sess.run(train, {x: batches[step]})
            saver = tf.train.Saver([w])
            saver.save(sess, "model", step)
        """,
        """
        saver = tf.train.Saver([w], max_to_keep=None)
        for step in range(99):
            sess.run(train, {x: batches[step]})
            saver.save(sess, "model", step)
        """,
    ),
    "a-random-op-has-state": (
        GRAPH,
        "unsafe",
        """
        for step in range(99):
            noise = tf.random_normal([4, 2], seed=1)
            sess.run(train, {x: sess.run(noise)})
        """,
        """
        noise = tf.random_normal([4, 2], seed=1)
        for step in range(99):
            sess.run(train, {x: sess.run(noise)})
        """,
    ),
    "a-setting-may-protect-the-op": (
        GRAPH,
        "unsafe",
        """
        for rows in batches:
            sess.run(train, {x: rows})
            if extra:
                print(sess.run(tf.sqrt(extra)))
        """,
        """
        built_ops = {}
        for rows in batches:
            sess.run(train, {x: rows})
            if extra:
                if "sqrt_op" not in built_ops:
                    built_ops["sqrt_op"] = tf.sqrt(extra)
                print(sess.run(built_ops["sqrt_op"]))
        """,
    ),
    "a-method-builds-on-first-use": (
        GRAPH,
        "unsafe",
        """
        class Critic:
        \tdef __init__(self):
        \t\tself.w = w
        \tdef clip(self):
        \t\tsess.run(self.w.assign(tf.tanh(self.w)))
        critic = Critic()
        for rows in batches:
        \tsess.run(train, {x: rows})
        \tcritic.clip()
        """,
        """
        class Critic:
        \tdef __init__(self):
        \t\tself.w = w
        \tdef clip(self):
        \t\tif not hasattr(self, "_clip_ops"):
        \t\t\tself._clip_ops = self.w.assign(tf.tanh(self.w))
        \t\tsess.run(self._clip_ops)
        critic = Critic()
        for rows in batches:
        \tsess.run(train, {x: rows})
        \tcritic.clip()
        """,
    ),
    "an-optimizer-gets-each-rate": (
        TORCH,
        "unsafe",
        """
        for step in range(99):
            optimizer = torch.optim.Adam(model.parameters(), lr=0.9**step, eps=1e-4)
            learn(optimizer, batches[step])
        """,
        """
        optimizer = torch.optim.Adam(model.parameters(), eps=1e-4)
        for step in range(99):
            for group in optimizer.param_groups:
                group["lr"] = 0.9**step
            learn(optimizer, batches[step])
        """,
    ),
    "momentum-moves-into-slots-and-comments-stay": (
        "import tensorflow as tf\n\nx = tf.placeholder(tf.float32)\n",
        "unsafe",
        """
        last = []
        def descend(sgd, loss, first):
            pairs = []
            for k, (g, v) in enumerate(sgd.compute_gradients(loss)):
                if first:  # no history
                    step = g
                    last.append(step)
                else:
                    step = g + 0.9 * last[k]  # heavy ball
                    last[k] = step
                pairs.append((step, v))
            return sgd.apply_gradients(pairs)
        """,
        """
        last = []
        _last_slots = {}


        _descend_ops = {}


        def descend(sgd, loss, first):
            key = tf.get_default_graph(), repr([sgd, loss])
            if key in _descend_ops:
                return _descend_ops[key]
            pairs = []
            for k, (g, v) in enumerate(sgd.compute_gradients(loss)):
                # no history
                if v not in _last_slots:
                    _last_slots[v] = tf.Variable(tf.zeros(v.shape, v.dtype.base_dtype), trainable=False, \
collections=[], name="slot")
                slot = _last_slots[v]
                last_value = tf.cond(tf.is_variable_initialized(slot), slot.read_value, \
lambda: slot.initial_value)
                step = slot.assign(g + 0.9 * last_value)  # heavy ball
                pairs.append((step, v))
            _descend_ops[key] = sgd.apply_gradients(pairs)
            return _descend_ops[key]
        """,
    ),
}

DECLINED_IN_A_GRAPH = {
    "array-changed-in-place": """
        mask = np.ones((2, 1))
        for step in range(99):
            mask[0] = step
            sess.run([train, tf.matmul(x, mask)], {x: batches[step]})
        """,
    "array-handed-to-unknown-code": """
        mask = np.ones((2, 1))
        for rows in batches:
            refresh(mask)
            sess.run([train, tf.matmul(x, mask)], {x: rows})
        """,
    "global-set-by-a-callee": """
        axis = 0
        def turn():
            global axis
            axis = 1 - axis
        for rows in batches:
            turn()
            sess.run([train, tf.argmax(w, axis)], {x: rows})
        """,
    "attribute-set-by-another-method": """
        class Probe:
            def __init__(self):
                self.tensor = w
            def watch(self, tensor):
                self.tensor = tensor
            def read(self):
                return sess.run(tf.norm(self.tensor))
        probe = Probe()
        for rows in batches:
            print(sess.run(train, {x: rows}), probe.read())
        probe.watch(slope)
        """,
    "drawn-in-python": """
        for rows in batches:
            sess.run([train, tf.argmax(w, np.random.randint(2))], {x: rows})
        """,
    "index-of-the-step": """
        for step in range(99):
            sess.run([train, w[step % 2]], {x: batches[step]})
        """,
    "iterator-that-is-used-up": """
        data = tf.data.Dataset.from_tensor_slices(batches)
        for epoch in range(99):
            rows = data.make_one_shot_iterator().get_next()
            sess.run(train, {x: sess.run(rows)})
        """,
    "new-weights-each-time": """
        for rows in batches:
            sess.run([train, tf.layers.dense(x, 2)], {x: rows})
        """,
    "fed-op-also-runs-after-the-loop": """
        for step in range(99):
            update = tf.train.GradientDescentOptimizer(0.9**step).minimize(loss)
            sess.run(update, {x: batches[step]})
        sess.run(update, {x: batches[0]})
        """,
    "fed-op-goes-to-unknown-code": """
        for step in range(99):
            update = tf.train.GradientDescentOptimizer(0.9**step).minimize(loss)
            sess.run(update, {x: batches[step]})
            profile(sess, update)
        """,
    "helper-that-decides-by-the-step": """
        def update(step):
            return sgd.minimize(loss if step % 2 else -loss)
        for step in range(99):
            sess.run(update(step), {x: batches[step]})
        """,
    "graph-that-is-final": """
        with tf.train.MonitoredTrainingSession() as watched:
            for rows in batches:
                watched.run([train, tf.sqrt(loss)], {x: rows})
        """,
    "state-that-does-not-start-at-zero": """
        velocity = [1.0]
        for rows in batches:
            velocity[0] = 0.9 * velocity[0] + slope
            sess.run(w.assign_sub(velocity[0]), {x: rows})
        """,
    "initializer-for-what-unknown-code-builds": """
        for rows in batches:
            add_head(x)
            sess.run(tf.global_variables_initializer())
            sess.run(train, {x: rows})
        """,
    "session-hook": """
        class Norm(tf.train.SessionRunHook):
            def before_run(self, context):
                return tf.train.SessionRunArgs(tf.norm(w))
        """,
    "state-that-is-started-over": """
        velocity = [0.0]
        for step in range(99):
            velocity[0] = 0.9 * velocity[0] + slope
            sess.run(w.assign_sub(velocity[0]), {x: batches[step]})
            if step % 10 == 0:
                velocity[0] = 0.0
        """,
    "state-that-is-only-sometimes-run": """
        total = [0.0]
        for step in range(99):
            total[0] = total[0] + slope
            sess.run(train, {x: batches[step]})
            if step % 4 == 0:
                sess.run(w.assign_sub(total[0]), {x: batches[step]})
        """,
    "state-that-updates-no-weight": """
        mean = [0.0]
        for rows in batches:
            mean[0] = 0.9 * mean[0] + loss
            sess.run([train, mean[0]], {x: rows})
        """,
    "first-step-that-differs-from-the-formula": """
        last = []
        def descend(first):
            pairs = []
            for k, (g, v) in enumerate(sgd.compute_gradients(loss)):
                if first:
                    step = g
                    last.append(step)
                else:
                    step = 0.1 * g + 0.9 * last[k]
                    last[k] = step
                pairs.append((step, v))
            return sgd.apply_gradients(pairs)
        """,
}

DECLINED_OPTIMIZERS = {
    "scheduler": """
        for rows in batches:
            optimizer = torch.optim.Adam(model.parameters())
            schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
            learn(optimizer, rows)
            schedule.step()
        """,
    "thawing": """
        for step in range(99):
            model.bias.requires_grad = step > 50
            learn(torch.optim.Adam([p for p in model.parameters() if p.requires_grad]), batches[step])
        """,
    "rate-for-each-group": """
        for step in range(99):
            groups = [{"params": model.parameters(), "lr": 0.5}]
            learn(torch.optim.Adam(groups, lr=0.9**step), batches[step])
        """,
    "another-setting-changes": """
        for step in range(99):
            learn(torch.optim.Adam(model.parameters(), weight_decay=0.9**step), batches[step])
        """,
}
DECLINED = {name: GRAPH + dedent(rest) for name, rest in DECLINED_IN_A_GRAPH.items()} | {
    name: TORCH + dedent(rest) for name, rest in DECLINED_OPTIMIZERS.items()
}


@pytest.mark.parametrize("name", REWRITES)
def test_the_rewritten_text(name, project, run):
    start, safety, before, after = REWRITES[name]
    script = project({"train.py": start + dedent(before)}) / "train.py"
    [finding] = run("check", "--output-format", "json", *RULES).json
    assert finding["fix"]["applicability"] == safety
    for _ in range(2):
        assert run("fix", "--apply", "--unsafe-fixes", *RULES).code == 0
        assert script.read_text() == start + dedent(after)


@pytest.mark.parametrize("name", DECLINED)
def test_there_is_no_fix_without_its_preconditions(name, project, run):
    project({"train.py": DECLINED[name]})
    findings = run("check", "--output-format", "json", *RULES).json
    assert findings
    assert [each["fix"] for each in findings] == [None] * len(findings)


def test_the_files_own_way_to_the_old_api_is_used(project, run):
    start = GRAPH.replace("tf.placeholder", "tf.compat.v1.placeholder")
    loop = "for step in range(99):\n    sess.run([train, loss * step], {x: batches[step]})\n"
    script = project({"train.py": start + loop}) / "train.py"
    run("fix", "--apply", "--unsafe-fixes", *RULES)
    assert "step_input = tf.compat.v1.placeholder(loss.dtype.base_dtype)\n" in script.read_text()


@pytest.mark.parametrize(
    "fixture",
    [
        "optimizer-in-loop/faulty/factory-in-package",
        "train-op-in-loop/faulty/founding-train-op-per-step",
        "graph-op-in-loop/faulty/ddpg-soft-update-assign",
    ],
)
def test_a_fault_across_files_is_mended_in_one_run(fixture, project, run):
    folder = FIXTURES / fixture
    project({str(file.relative_to(folder)): file.read_bytes() for file in folder.rglob("*.py")})
    assert run("check", *RULES).code == 1
    assert run("fix", "--apply", "--unsafe-fixes", *RULES).code == 0
    again = run("fix", "--unsafe-fixes", *RULES)
    assert (again.code, again.out) == (0, "")


def test_a_changing_rate_is_left_out_when_it_is_the_first_argument(project, run):
    program = """
        import keras
        import tensorflow as tf

        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        weights = model.trainable_variables
        for step, (x, y) in enumerate(batches):
            optimizer = keras.optimizers.SGD(learning_rate=0.01 * step, momentum=0.9)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(x) - y))
            optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))
        """
    assert (
        "optimizer = keras.optimizers.SGD(momentum=0.9)\n"
        "for step, (x, y) in enumerate(batches):\n"
        "    optimizer.learning_rate = 0.01 * step\n"
    ) in fixed(project, run, program, "optimizer-in-loop").after

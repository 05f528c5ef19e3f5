"""The fixes of TL301, TL302 and TL303 account for all other code that reads the index, bounds or count."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced

pytestmark = pytest.mark.slow

RULES = "TL301,TL302,TL303"
HEAD = """\
import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from tqdm import tqdm


def fit(model, x, y, size, args):
"""

OVERLAPPING = """
for i in range(len(x) // size):
    loss = model.train_on_batch(x[i:i + size], y[i:i + size])
"""
STEPS_BY_ONE = """
order = np.random.permutation(len(x))
total, losses = 0, []
for i in range(len(x)):
    loss = model.train_on_batch(x[order[i:i + size]])
"""
ONE_TOO_MANY = """
count = len(x) // size + 1
for i in range(count):
    loss = model.train_on_batch(x[i * size:(i + 1) * size])
"""
ROUNDED_UP = """
outputs = []
for i in range(math.ceil(len(x) / size)):
    batch = x[i:i + size]
    model.train_on_batch(batch)
"""

# What follows the loop's last line, and the safety of the fix.
ENDINGS = [
    (OVERLAPPING, "    print(i, f'{i / 10}', 'step %d' % i)", "safe"),
    (OVERLAPPING, "    if (i + 1) % 4 == 0:\n        model.save('m')", "safe"),
    (OVERLAPPING, "    args.writer.add_scalar('loss', loss, args.epoch * 100 + i)", "safe"),
    (OVERLAPPING, "    args.run.log({'step': i, 'loss': loss})", "safe"),
    (OVERLAPPING, "    args.losses[i] = loss", "safe"),
    (OVERLAPPING, "    args.rate = 1 - i / 1000", "safe"),
    (OVERLAPPING, "for i in range(3):\n    args.show(y[i])", "safe"),
    (OVERLAPPING, "    args.check(y.loc[i:i + size - 1])", None),
    (OVERLAPPING, "    args.check(x[i + 1:i + size + 1])", None),
    (OVERLAPPING, "    args.check(y[np.arange(size) + i])", None),
    (OVERLAPPING, "    args.check(y.narrow(0, i, size))", None),
    (OVERLAPPING, "    args.check(y[i])", None),
    (OVERLAPPING, "    args.check([y[i + k] for k in range(size)])", None),
    (OVERLAPPING, "    args.check(y[(args.ids >= i) & (args.ids < i + size)])", None),
    (OVERLAPPING, "    args.check([v for k, v in enumerate(y) if i <= k < i + size])", None),
    (OVERLAPPING, "    args.later = lambda: y[i:i + size]", None),
    (OVERLAPPING, "    args.read_labels(first=i)", None),
    (OVERLAPPING, "    yield i", None),
    (OVERLAPPING, "    args.check(x[1:][i:i + size])", None),
    (STEPS_BY_ONE, "    if i % 100 == 0:\n        print(i, loss)", "safe"),
    (STEPS_BY_ONE, "    losses.append(loss)\nprint(np.mean(losses), sum(losses) / len(losses))", "safe"),
    (STEPS_BY_ONE, "    losses.append(loss)\nplt.plot(range(len(losses)), losses)", "safe"),
    (STEPS_BY_ONE, "    total += loss\nprint(total / len(x))", "unsafe"),
    (STEPS_BY_ONE, "    total += loss\nprint(total / (i + 1))", "unsafe"),
    (STEPS_BY_ONE, "    if (i + 1) % 4 == 0:\n        args.optimizer.step()", None),
    (STEPS_BY_ONE, "    if i == 1001:\n        break", None),
    (STEPS_BY_ONE, "    args.losses[i] = loss", None),
    (STEPS_BY_ONE, "    losses.append(loss)\nplt.plot(range(len(x)), losses)", None),
    (STEPS_BY_ONE, "    losses.append(loss)\nprint(np.array(losses) - y)", None),
    (ONE_TOO_MANY, "    print(f'{i + 1}/{count}')\nprint(loss / count)", "safe"),
    (ONE_TOO_MANY, "    if i == count - 1:\n        print(loss)", "safe"),
    (ONE_TOO_MANY, "count = 3\nargs.check(count - 1)", "safe"),
    (ONE_TOO_MANY, "args.losses = np.zeros(count)", "unsafe"),
    (ONE_TOO_MANY, "return count", "unsafe"),
    (ONE_TOO_MANY, "for k in range(count - 1):\n    print(k)", None),
    (ONE_TOO_MANY, "args.check(x[(count - 1) * size:])", None),
    (ONE_TOO_MANY, "print(loss / (count - 1))", None),
    (ONE_TOO_MANY, "assert count * size > len(x)", None),
    (ONE_TOO_MANY, "def whole():\n    return x[:(count - 1) * size]", None),
    (ONE_TOO_MANY, "if False:\n    args.check(count)", None),
    (STEPS_BY_ONE, "    losses.append(loss)\nprint(losses[100])", None),
    (ONE_TOO_MANY, "args.check(x[:i * size])", None),
    (ONE_TOO_MANY, "    if i == len(x) // size:\n        args.last = loss", None),
    (ROUNDED_UP, "    outputs.append(batch)\nprint(np.concatenate(outputs))", "safe"),
    (ROUNDED_UP, "    outputs.append(batch)\nprint(np.stack(outputs))", None),
    (ROUNDED_UP, "    print(batch.reshape(size, -1))", None),
    (ROUNDED_UP, "    print(batch + torch.ones((size, 1)))", None),
]

DECLINED = {
    "a-second-counter-picks-the-labels": """
        first = 0
        for i in range(len(x) // size):
            model.train_on_batch(x[i:i + size], y.take(range(first, first + size)))
            first += 1
        """,
    "another-loop-collects-the-labels": """
        outputs, labels = [], []
        for i in range(len(x) // size):
            outputs.append(model.predict_on_batch(x[i:i + size]))
        for i in range(len(x) // size):
            labels.append(y.loc[i:i + size - 1])
        print(np.concatenate(outputs) == np.concatenate(labels))
        """,
    "the-generator-is-drawn-from-by-the-old-count": """
        def batches():
            for i in range(len(x) // size + 1):
                yield x[i * size:(i + 1) * size]

        stream = batches()
        for _ in range(len(x) // size + 1):
            model.train_on_batch(next(stream))
        """,
    "the-list-is-read-by-the-old-count": """
        batches = [x[i * size:(i + 1) * size] for i in range(len(x) // size + 1)]
        for k in range(len(x) // size + 1):
            model.train_on_batch(batches[k])
        """,
    "the-count-spans-several-epochs": """
        for i in range(args.epochs * len(x) // size):
            model.train_on_batch(x[i:i + size])
        """,
    "there-are-fewer-windows-than-rows": """
        windows = np.array([x[k:k + 10] for k in range(len(x) - 10)])
        for i in range(len(x) // size):
            model.train_on_batch(windows[i:i + size])
        """,
    "a-mask-leaves-fewer-rows": """
        kept = x[y > 0]
        for i in range(len(x) // size):
            model.train_on_batch(kept[i:i + size])
        """,
    "the-schedule-has-no-further-step": """
        schedule = torch.optim.lr_scheduler.OneCycleLR(args.optimizer, 0.1, len(x) // size - 1)
        for i in range(1, len(x) // size):
            model.train_on_batch(x[i * size:(i + 1) * size])
            schedule.step()
        """,
    "an-alias-would-be-scaled-twice": """
        def labels(first):
            return y[first:first + size]

        for i in range(len(x) // size):
            start = i
            model.train_on_batch(x[start:start + size], labels(start))
        """,
    "the-other-part-of-a-split-is-shorter": """
        train, held_out = x[:800], x[800:]
        for i in range(len(train) // size):
            model.train_on_batch(train[i:i + size])
            model.test_on_batch(held_out[i:i + size])
        """,
    "the-count-is-of-a-longer-array": """
        inputs = x[:-args.horizon]
        for i in range(len(x) // size):
            model.train_on_batch(inputs[i:i + size])
        """,
    "the-consumer-cuts-the-labels": """
        def batches():
            for i in range(len(x) // size):
                yield x[i:i + size]

        for k, batch in enumerate(batches()):
            model.train_on_batch(batch, y.loc[k:k + size - 1])
        """,
    "the-labels-are-cut-by-other-code": """
        inputs = [x[i:i + size] for i in range(len(x) // size)]
        for batch, labels in zip(inputs, args.windows(y)):
            model.train_on_batch(batch, labels)
        """,
    "a-named-quotient-marks-the-rest": """
        whole = len(x) // size
        for i in range(whole + 1):
            model.train_on_batch(x[i * size:(i + 1) * size])
        args.check(y[:whole * size])
        """,
}

MENDED = {
    "one-helper-cuts-both": (
        """
        def cut(rows, i):
            return rows[i:i + size]

        for i in range(len(x) // size):
            model.train_on_batch(cut(x, i), cut(y, i))
        """,
        {"[i:i + size]": "[i * size:i * size + size]"},
    ),
    "the-outputs-keep-their-rows": (
        """
        outputs = []
        for i in range(len(x) // size + 1):
            outputs.extend(model.predict_on_batch(x[i * size:(i + 1) * size]))
        print(np.array(outputs) == y)
        """,
        {"len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "a-float-count-stays-an-integer": (
        """
        for i in range(int(args.rows / size) + 1):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        {"int(args.rows / size) + 1": "int((args.rows + size - 1) // size)"},
    ),
    "a-cap-on-the-count-stays": (
        """
        for i in range(min(len(x) // size + 1, 500)):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        {"len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "two-loops-share-the-count": (
        """
        count = len(x) // size + 1
        for i in range(count):
            model.train_on_batch(x[i * size:(i + 1) * size])
        for i in range(count):
            model.test_on_batch(x[i * size:(i + 1) * size])
        """,
        {"len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "a-progress-bar-holds-the-indices": (
        """
        count = len(x) // size + 1
        bar = tqdm(range(count), total=count)
        for i in bar:
            bar.set_postfix(loss=model.train_on_batch(x[i * size:(i + 1) * size]))
        """,
        {"len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "inputs-and-targets-lose-a-row-each": (
        """
        inputs, targets = x[:-1], x[1:]
        for i in range(len(inputs) // size):
            model.train_on_batch(inputs[i:i + size], targets[i:i + size])
        """,
        {"[i:i + size]": "[i * size:i * size + size]"},
    ),
    "one-generator-cuts-both": (
        """
        def batches(rows):
            for i in range(len(rows) // size):
                yield rows[i:(i + 1) * size]

        for batch, labels in zip(batches(x), batches(y)):
            model.train_on_batch(batch, labels)
        """,
        {"[i:": "[i * size:"},
    ),
}


def program(body):
    return HEAD + textwrap.indent(textwrap.dedent(body).strip("\n"), "    ") + "\n"


@pytest.mark.parametrize(("loop", "ending", "safety"), ENDINGS, ids=[each[1] for each in ENDINGS])
def test_other_readers_decide_the_safety(project, run, loop, ending, safety):
    outcome = fixed(project, run, program(loop + ending), RULES)
    assert set(outcome.safety) == {safety}
    assert (outcome.after == outcome.before) == (safety is None)


@pytest.mark.parametrize("name", DECLINED)
def test_declined(project, run, name):
    outcome = fixed(project, run, program(DECLINED[name]), RULES)
    assert (outcome.after, set(outcome.safety)) == (outcome.before, {None})


@pytest.mark.parametrize("name", MENDED)
def test_mended(project, run, name):
    body, changes = MENDED[name]
    outcome = fixed(project, run, program(body), RULES)
    assert outcome.after == replaced(outcome.before, changes)
    assert (set(outcome.safety), outcome.left) == ({"safe"}, [])


@pytest.mark.parametrize(
    ("result", "safety"), [("f'{self.count} batches'", "unsafe"), ("self.rows[:(self.count - 1) * 32]", None)]
)
def test_another_method_reads_the_count(project, run, result, safety):
    faulty = f"""
        class Batches:
            def __init__(self, rows):
                self.rows = rows
                self.count = len(rows) // 32 + 1

            def __iter__(self):
                for i in range(self.count):
                    yield self.rows[i * 32:(i + 1) * 32]

            def other(self):
                return {result}

        class Unrelated:
            def last(self):
                return self.items[self.count - 1]
        """
    assert fixed(project, run, faulty, RULES).safety == [safety]


@pytest.mark.parametrize(
    ("use", "safety"),
    [
        ("model.fit(batches, steps_per_epoch=len(batches))", "safe"),
        ("print(batches[len(batches) - 2])", None),
    ],
)
def test_the_length_of_a_sequence_has_other_readers(project, run, use, safety):
    faulty = f"""
        import keras

        class Batches(keras.utils.Sequence):
            def __init__(self, rows):
                self.rows = rows

            def __len__(self):
                return len(self.rows) // 32 + 1

            def __getitem__(self, i):
                return self.rows[i * 32:(i + 1) * 32]

        model, batches = keras.models.load_model("net.keras"), Batches(table)
        {use}
        """
    assert fixed(project, run, faulty, RULES).safety == [safety]

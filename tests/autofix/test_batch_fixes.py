"""The text that the fixes of TL301, TL302 and TL303 write, and where they hold back."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced

RULES = "TL301,TL302,TL303"
HEAD = """\
import math

import numpy as np


def fit(model, x, y, size, count, args):
"""

# The body of `fit`, the safety of its fix, and the changes.
MENDED = {
    "siblings-and-the-store": (
        """
        out = np.zeros(len(x))
        for i in range(len(x) // size):
            model.train_on_batch(x[i:(i + 1) * size], y[i : i * size + size])
            out[i:(i + 1) * size] = 1
        """,
        "safe",
        {"[i:": "[i * size:", "[i :": "[i * size :"},
    ),
    "the-assignment-serves-all-slices": (
        """
        for i in range(len(x) // size):
            start = i
            stop = start + size
            model.train_on_batch(x[start:stop], y[start:stop])
        """,
        "safe",
        {"start = i": "start = i * size"},
    ),
    "start-and-count-together": (
        """
        for i in range(len(x) // size + 1):
            model.train_on_batch(x[i:(i + 1) * size])
        """,
        "safe",
        {"[i:": "[i * size:", "len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "start-and-wrap-test-together": (
        """
        i = 0
        while True:
            yield x[i:(i + 1) * size]
            i += 1
            if i > len(x) / size:
                i = 0
        """,
        "safe",
        {"[i:": "[i * size:", "i > len": "i >= len"},
    ),
    "a-wrap-test-keeps-the-short-last-batch": (
        """
        i = 0
        while True:
            yield x[i * size:(i + 1) * size]
            i += 1
            if i > len(x) // size:
                i = 0
        """,
        "safe",
        {"len(x) //": "(len(x) - 1) //"},
    ),
    "each-sibling-has-its-own-clamp": (
        """
        for i in range(math.ceil(len(x) / size)):
            a = x[i * size:min((i + 1) * size, len(x) - 1)]
            b = y[i * size:min((i + 1) * size, len(y) - 1)]
            model.train_on_batch(a, b)
        """,
        "safe",
        {") - 1)": "))"},
    ),
    "a-float-divisor-is-not-copied": (
        """
        for i in range(int(len(x) / float(args.batch_size)) + 1):
            model.train_on_batch(x[i * args.batch_size:(i + 1) * args.batch_size])
        """,
        "safe",
        {"int(len(x) / float(args.batch_size)) + 1": "(len(x) + args.batch_size - 1) // args.batch_size"},
    ),
    "a-comment-inside-the-count-stays": (
        """
        for i in range(len(x) // size  # whole batches
                       + 1):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        "safe",
        {"len(x) //": "(len(x) - 1) //"},
    ),
    "a-named-count-is-rounded-up": (
        """
        batches = len(x) // size + 1
        for i in range(batches):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        "safe",
        {"len(x) // size + 1": "(len(x) + size - 1) // size"},
    ),
    "the-range-counts-rows": (
        """
        for i in range(len(x)):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        "safe",
        {"range(len(x))": "range((len(x) + size - 1) // size)"},
    ),
    "the-range-goes-a-batch-too-far": (
        """
        for i in range(0, len(x) + size, size):
            model.train_on_batch(x[i:i + size])
        """,
        "safe",
        {"len(x) + size": "len(x)"},
    ),
    "a-progress-bar-keeps-its-settings": (
        """
        from tqdm import trange
        for i in trange(len(x), desc="fit"):
            model.train_on_batch(x[i:i + size])
        """,
        "unsafe",
        {"(len(x),": "(0, len(x), size,"},
    ),
    "constants": (
        """
        rows, width = 6400, 64
        data = np.random.randn(rows, 3)
        batches = rows // width
        for i in range(batches):
            model.train_on_batch(data[i:i + width])
        """,
        "safe",
        {"[i:i + width]": "[i * width:i * width + width]"},
    ),
    "a-counter-that-moves-by-rows": (
        """
        start, stop = 0, 32
        while stop <= len(x):
            model.train_on_batch(x[start:stop])
            start += 1
            stop += 32
        """,
        "safe",
        {"start += 1": "start += 32"},
    ),
    "a-row-scaled-twice": (
        """
        for i in range(0, len(x), size):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        "unsafe",
        {"[i * size:(i + 1) * size]": "[i:i + size]"},
    ),
    "an-offset-that-wraps-in-rows": (
        """
        for step in range(3000):
            offset = step % (len(x) - size)
            model.train_on_batch(x[offset:offset + size])
        """,
        "unsafe",
        {"step %": "step * size %"},
    ),
    "shuffled-rows-make-no-window": (
        """
        order = np.random.permutation(len(x))
        for i in range(len(x)):
            model.train_on_batch(x[order[i:i + size]])
        """,
        "safe",
        {"range(len(x))": "range(0, len(x), size)"},
    ),
    "a-window-may-be-meant": (
        """
        for i in range(0, len(x), 1):
            model.train_on_batch(x[i:i + size])
        """,
        "unsafe",
        {"len(x), 1)": "len(x), size)"},
    ),
    "either-number-may-be-stale": (
        """
        for i in range(0, len(x), 128):
            model.train_on_batch(x[i:i + 32])
        """,
        "unsafe",
        {"128": "32"},
    ),
    "the-first-rows-may-be-set-aside": (
        """
        for i in range(1, len(x) // size):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
        "unsafe",
        {"range(1,": "range(0,"},
    ),
}

DECLINED = {
    "a-named-quotient-keeps-its-meaning": """
        whole = len(x) // size
        for i in range(whole + 1):
            model.train_on_batch(x[i * size:(i + 1) * size])
        """,
    "a-count-out-of-sight-may-pass-the-end": """
        for i in range(count):
            model.train_on_batch(x[i:(i + 1) * size])
        """,
    "the-count-may-be-of-rows-or-of-batches": """
        for i in range(count):
            model.train_on_batch(x[i:i + size])
        """,
    "it-would-run-past-the-end": """
        data = np.random.randn(640, 3)
        for i in range(100):
            model.train_on_batch(data[i:(i + 1) * 32])
        """,
    "a-sibling-is-in-an-f-string": """
        for i in range(len(x) // size):
            model.train_on_batch(x[i:(i + 1) * size])
            print(f"{y[i:(i + 1) * size]}")
        """,
}


def program(body):
    return HEAD + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    ")


@pytest.mark.parametrize("name", MENDED)
def test_mended(project, run, name):
    body, safety, changes = MENDED[name]
    outcome = fixed(project, run, program(body), RULES)
    assert outcome.after == replaced(outcome.before, changes)
    assert (outcome.safety, outcome.left) == ([safety], [])


@pytest.mark.parametrize("name", DECLINED)
def test_declined(project, run, name):
    outcome = fixed(project, run, program(DECLINED[name]), RULES)
    assert (outcome.after, outcome.safety) == (outcome.before, [None])


def test_the_growing_batches(project, run, founding_batches):
    outcome = fixed(project, run, founding_batches, RULES)
    changes = {"table[n:": "table[n * rows_per_batch:", "if n > total": "if n >= total"}
    assert (outcome.after, outcome.safety) == (replaced(outcome.before, changes), ["safe"])


def test_a_sequence_whose_length_counts_rows(project, run):
    faulty = """
        import keras

        class Batches(keras.utils.Sequence):
            def __init__(self, table, size):
                self.table, self.size = table, size

            def __len__(self):
                return len(self.table)

            def __getitem__(self, index):
                return self.table[index * self.size:(index + 1) * self.size]
        """
    outcome = fixed(project, run, faulty, RULES)
    assert outcome.after == replaced(
        outcome.before, {"len(self.table)": "(len(self.table) + self.size - 1) // self.size"}
    )


def test_a_generator_with_two_callers_is_mended_once(project, run):
    faulty = """
        def batches(rows, size):
            for i in range(len(rows) // size):
                yield rows[i:(i + 1) * size]

        def fit(model, train, held_out):
            for batch in batches(train, 32):
                model.train_on_batch(batch)
            for batch in batches(held_out, 256):
                model.test_on_batch(batch)
        """
    outcome = fixed(project, run, faulty, RULES)
    assert (outcome.after, outcome.left) == (replaced(outcome.before, {"[i:": "[i * size:"}), [])

"""Generators that the fixes of TL301, TL302 and TL303 have mended yield each row once a pass."""

import random

import pytest
from harness import codes, fix, run
from rule_examples import documented

RULES = "TL301,TL302,TL303"

# Each `stream` takes the row numbers and a batch size. These use every row.
COMPLETE = {
    "growing": """
        import numpy as np

        def stream(rows, size):
            total, n = len(rows), 0
            while n <= np.ceil(total / size):
                chunk = rows[n:min((n + 1) * size, total)]
                n += 1
                yield chunk
                if n > total / size:
                    n = 0
        """,
    "growing-with-a-batch-too-many": """
        def stream(rows, size):
            while True:
                for i in range(len(rows) // size + 1):
                    yield rows[i:(i + 1) * size]
        """,
    "row-scaled-again": """
        def stream(rows, size):
            while True:
                for first in range(0, len(rows), size):
                    yield rows[first:(first + 1) * size]
        """,
    "steps-by-one": """
        import numpy as np

        def stream(rows, size):
            while True:
                order = np.random.default_rng(0).permutation(len(rows))
                for first in range(len(rows)):
                    yield rows[order[first:first + size]]
        """,
    "clamped-to-the-last-index": """
        import math

        def stream(rows, size):
            while True:
                for k in range(math.ceil(len(rows) / size)):
                    low = k * size
                    yield rows[low:min(low + size, len(rows) - 1)]
        """,
    "skips-a-row": """
        def stream(rows, size):
            while True:
                start = 0
                while start < len(rows):
                    stop = start + size
                    yield rows[start:stop]
                    start = stop + 1
        """,
    "count-plus-one": """
        def stream(rows, size):
            count = int(len(rows) / size) + 1
            while True:
                for k in range(count):
                    yield rows[k * size:(k + 1) * size]
        """,
    "wraps-after-the-floor": """
        def stream(rows, size):
            k = 0
            while True:
                yield rows[k * size:(k + 1) * size]
                k += 1
                if k > len(rows) // size:
                    k = 0
        """,
    "cursor-wraps-too-late": """
        def stream(rows, size):
            cursor = 0
            while True:
                if cursor > len(rows):
                    cursor = 0
                yield rows[cursor:cursor + size]
                cursor += size
        """,
}

# These count whole batches, and go on dropping a short last one.
WHOLE_BATCHES = {
    "growing-by-count": """
        def stream(rows, size):
            while True:
                for i in range(len(rows) // size):
                    yield rows[i:(i + 1) * size]
        """,
    "stops-at-the-batch-count": """
        def stream(rows, size):
            while True:
                for first in range(0, len(rows) // size, size):
                    yield rows[first:first + size]
        """,
}

TWO_PASSES = """
    from itertools import islice

    import numpy as np

    taken = [list(islice(stream(np.arange(rows), size), 2 * count)) for rows, size, count in cases]
"""


def drawn_cases(keeps_the_rest):
    """Rows, batch size and batches per pass, with the rows below, at and above a multiple of the size."""
    draw = random.Random(0)
    for _ in range(25):
        size, batches = draw.randint(2, 40), draw.randint(2, 9)
        for rows in (size * batches + extra for extra in (-1, 0, 1, draw.randrange(size))):
            yield rows, size, -(-rows // size) if keeps_the_rest else rows // size


def failures(program, cases):
    taken = run("numpy", program, before=f"cases = {cases}", after=TWO_PASSES, values=["taken"])["taken"]

    def is_right(batches, rows, size, count):
        used = list(range(min(rows, size * count)))
        passes = batches[:count], batches[count:]
        is_sized = all(0 < len(batch) <= size for batch in batches)
        return is_sized and all(sorted(row for batch in each for row in batch) == used for each in passes)

    return [case for case, batches in zip(cases, taken, strict=True) if not is_right(batches, *case)]


@pytest.mark.parametrize("name", [*COMPLETE, *WHOLE_BATCHES])
def test_each_row_comes_once_a_pass(name):
    faulty, cases = (COMPLETE | WHOLE_BATCHES)[name], list(drawn_cases(name in COMPLETE))
    mended = fix(faulty, unsafe=True, select=RULES)
    assert codes(mended, select=RULES) == []
    assert failures(faulty, cases)
    assert failures(mended, cases) == []


def test_mended_batches_keep_batch_normalization_finite():
    program = (
        COMPLETE["growing"]
        + """
        import keras

        table = np.random.default_rng(0).normal(size=(64, 3)).astype("float32")
        layers = [keras.Input((2,)), keras.layers.BatchNormalization(), keras.layers.Dense(1)]
        model = keras.Sequential(layers)
        model.compile("sgd", "mse", run_eagerly=True)
        lengths = []
        for _, batch in zip(range(6), stream(table, 16)):
            lengths.append(len(batch))
            model.train_on_batch(batch[:, :2], batch[:, 2])
        """
    )
    only_the_start = program.replace("rows[n:", "rows[n * size:")
    values = {
        "lengths": "lengths",
        "finite": "all(bool(np.isfinite(each).all()) for each in model.get_weights())",
    }
    half_mended = run("tensorflow", only_the_start, values=values)
    mended = run("tensorflow", fix(program, select=RULES), values=values)
    assert (half_mended["lengths"][4], half_mended["finite"]) == (0, False)
    assert (mended["lengths"], mended["finite"]) == ([16] * 6, True)


@pytest.mark.parametrize("code", RULES.split(","))
def test_the_documented_example_gets_the_batches_of_its_twin(code):
    recorder = """
        import sys, types

        fed = []
        model = types.SimpleNamespace(train_on_batch=lambda *batch: fed.append(batch))
        sys.modules["keras"] = types.SimpleNamespace(models=types.SimpleNamespace(load_model=lambda _: model))
        x, y = list(range(96)), list(range(100, 196))
    """
    faulty, twin = documented(code)
    before, after, wanted = (
        run("numpy", each, before=recorder, values=["fed"])["fed"] for each in (faulty, fix(faulty), twin)
    )
    assert before != after == wanted

"""TL301, TL302, TL303 and TL304: the rows that a faulty slice feeds to Keras."""

import pytest
from harness import run
from rule_examples import documented

BATCH_SIZE = 32

# Each row holds its own number, and the model notes the rows that it is trained on.
DATA = """
    import keras
    import numpy as np

    x = y = np.arange({rows}, dtype="float32").reshape(-1, 1)
    saved = keras.Sequential([keras.Input([1]), keras.layers.BatchNormalization(), keras.layers.Dense(1)])
    saved.compile(keras.optimizers.SGD(1e-4), "mse", run_eagerly=True)
    saved.save("model.keras")

    seen = []
    plain_train = keras.Model.train_on_batch

    def noting_train(model, inputs, targets):
        seen.append(inputs[:, 0])
        return plain_train(model, inputs, targets)

    keras.Model.train_on_batch = noting_train
"""


def train(program, rows=4 * BATCH_SIZE):
    values = {"batches": "seen", "finite": "all(np.isfinite(weight).all() for weight in model.get_weights())"}
    return run("tensorflow", program, before=DATA.format(rows=rows), values=values)


def spans(*bounds):
    return [list(range(start, stop)) for start, stop in bounds]


@pytest.mark.parametrize(
    ("code", "batches"),
    [
        ("TL301", spans((0, 32), (1, 64), (2, 96), (3, 128))),
        ("TL302", spans((0, 32), (1, 33), (2, 34), (3, 35))),
        ("TL303", spans((0, 32), (32, 64), (64, 96), (96, 128), (128, 128))),
        ("TL304", spans((0, 32), (0, 32), (0, 32), (0, 32))),
    ],
    ids=["growing", "overlapping", "empty", "unchanging"],
)
def test_the_batches_are_wrong(code, batches):
    faulty, mended = map(train, documented(code))
    assert faulty["batches"] == batches
    assert mended["batches"] == spans((0, 32), (32, 64), (64, 96), (96, 128))


def test_an_empty_batch_raises_nothing_and_ruins_the_weights():
    faulty, mended = map(train, documented("TL303"))
    assert (faulty["finite"], mended["finite"]) == (False, True)


def test_the_mended_count_keeps_a_short_last_batch():
    _, mended = documented("TL303")
    assert train(mended, rows=70)["batches"] == spans((0, 32), (32, 64), (64, 70))

"""Where the fixes of TL308 and TL309 hold back."""

import pytest
from fix_outcomes import fixed

HEAD = """\
import tensorflow as tf


def noisy(row):
    return row + tf.random.normal([])


rows = tf.data.Dataset.range(9)
model = tf.keras.models.load_model("net.keras")
"""
CUT = "model.fit(mixed.skip(2), validation_data=mixed.take(2), epochs=2)\n"


@pytest.mark.parametrize(
    "code",
    [
        "mixed = rows.map(noisy).shuffle(9).cache()\n" + CUT,
        "kept = rows.map(noisy).cache()\npairs = tf.data.Dataset.zip((kept, kept.map(abs)))\n",
        "kept = rows.shuffle(9).cache()\nmodel.fit(kept)\nprint(model.predict(kept), list(kept))\n",
        "kept = rows.shuffle(9).cache()\nmodel.fit(kept)\nx, y = [[r[k] for r in kept] for k in (0, 1)]\n",
    ],
    ids=["split", "zipped", "predictions in order", "one pass for each column"],
)
def test_a_cache_stays_where_two_passes_must_agree(project, run, code):
    assert fixed(project, run, HEAD + code, "TL308").safety == [None]


@pytest.mark.parametrize(
    ("source", "safety"),
    [
        ("source = rows.batch(2)", "unsafe"),
        ("import tensorflow_datasets as tfds\nsource = tfds.load('mnist')['train']", "unsafe"),
        ("from streams import open_stream\nsource = open_stream('c4').map(abs)", None),
    ],
)
def test_only_a_shuffle_of_tf_data_gets_the_keyword(project, run, source, safety):
    code = f"{source}\nmixed = source.shuffle(seed=1, buffer_size=9)\n{CUT}"
    assert fixed(project, run, HEAD + code, "TL309").safety == [safety]


def test_no_seed_is_set_for_each_trial(project, run):
    code = """
        import mindspore.dataset as ds

        for trial in range(10):
            fitting, held_out = ds.MnistDataset(".").split([0.5, 0.5])
        """
    assert fixed(project, run, code, "TL309").safety == [None]

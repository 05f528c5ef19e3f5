"""The text that the fixes of TL308, TL309 and TL310 write, and where they hold back."""

import textwrap

import pytest
from fix_outcomes import fixed

PIPELINE = """\
import tensorflow as tf


def noisy(row):
    return row + tf.random.normal([])


rows = tf.data.Dataset.range(9)
"""
SAMPLER = """\
import torch
from torch.utils.data import DataLoader, DistributedSampler

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.Adam(model.parameters())
loader = DataLoader(data, sampler=DistributedSampler(data))


def step(x):
    model(x).backward()
    optimizer.step()


"""


@pytest.fixture
def mend(project, run):
    """Gives the fixed text of a program with one finding, or None if that has no fix."""

    def apply(program, code):
        outcome = fixed(project, run, program, code)
        assert len(outcome.safety) == 1
        assert outcome.left == ([] if outcome.safety[0] else [code])
        return outcome.after if outcome.safety[0] else None

    return apply


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("rows = rows.map(noisy).batch(2).cache()\n", "rows = rows.cache().map(noisy).batch(2)\n"),
        ("rows = rows.shuffle(9).map(noisy).cache()\n", "rows = rows.cache().shuffle(9).map(noisy)\n"),
        ("rows = rows.map(noisy)\nrows = rows.cache()\n", "rows = rows.cache().map(noisy)\n"),
        (
            "mixed = rows.shuffle(9)\nbatches = (mixed).cache().batch(2)\n",
            "mixed = rows.cache().shuffle(9)\nbatches = (mixed).batch(2)\n",
        ),
        (
            "rows = (\n    rows  # all\n    .map(noisy)\n    .cache()\n    .batch(2)\n)\n",
            "rows = (\n    rows  # all\n    .cache()\n    .map(noisy)\n    .batch(2)\n)\n",
        ),
        (
            "rows = rows \\\n    .map(noisy) \\\n    .cache()\n",
            "rows = rows \\\n    .cache() \\\n    .map(noisy)\n",
        ),
    ],
    ids=["chain", "two random stages", "own statement", "two statements", "a call a line", "backslashes"],
)
def test_the_cache_moves_before_the_first_random_stage(mend, before, after):
    assert mend(PIPELINE + before, "TL308") == PIPELINE + after


@pytest.mark.parametrize(
    "code",
    [
        "rows = rows.map(noisy).cache('file')\n",
        "rows = rows.map(noisy).take(3).cache()\n",
        "if augment:\n    rows = rows.map(noisy)\nrows = rows.cache()\n",
        "rows = (\n    rows.map(noisy)  # why\n    .cache()\n)\n",
    ],
    ids=["in a file", "of a part", "stage on a branch", "comment in the way"],
)
def test_the_cache_stays(mend, code):
    assert mend(PIPELINE + code, "TL308") is None


def test_a_shuffle_is_pinned_and_a_source_is_left(mend):
    cut = "model.fit(rows.skip(2), validation_data=rows.take(2), epochs=2)\n"
    shuffled = PIPELINE + "rows = rows.shuffle(9, 1, {})\n" + cut
    assert mend(shuffled.format(True), "TL309") == shuffled.format(False)
    assert mend(PIPELINE + "rows = tf.data.Dataset.list_files('*')\n" + cut, "TL309") is None


def test_the_seed_is_set_in_the_files_own_spelling(mend):
    head, split = "import mindspore.dataset as ds\n\n", "a, b = ds.MnistDataset('.').split([0.5, 0.5])\n"
    assert mend(head + split, "TL309") == head + "ds.config.set_seed(0)\n" + split


@pytest.mark.parametrize(
    "code",
    [
        """
        for epoch in range(9):
            loader.sampler.set_epoch(epoch)
            for count, x in enumerate(loader):
                step(x)
        """,
        """
        def train(batches):
            for x in batches:
                step(x)

        for turn in range(9):
            loader.sampler.set_epoch(turn)
            train(batches=loader)
        """,
        """
        def train(number):
            loader.sampler.set_epoch(number)
            for x in loader:
                step(x)

        for epoch in range(9):
            train(epoch)
        """,
        """
        some = DataLoader(rows, sampler=DistributedSampler(rows) if several else None)
        for epoch in range(9):
            if hasattr(some.sampler, "set_epoch"):
                some.sampler.set_epoch(epoch)
            for x in some:
                step(x)
        """,
    ],
    ids=["one function", "loader passed", "epoch passed", "sampler on a branch"],
)
def test_the_epoch_is_set_where_both_names_are_known(mend, code):
    mended = SAMPLER + textwrap.dedent(code)
    faulty = "".join(line for line in mended.splitlines(keepends=True) if "set_epoch" not in line)
    assert mend(faulty, "TL310") == mended


@pytest.mark.parametrize(
    "code",
    [
        "while True:\n    for x in loader:\n        step(x)\n",
        "for epoch in range(9):\n    epoch = f'{epoch}/9'\n    for x in loader:\n        step(x)\n",
        "def train():\n    for x in loader:\n        step(x)\n\nfor epoch in range(9):\n    train()\n",
    ],
    ids=["no count", "name reused", "names apart"],
)
def test_the_epoch_is_not_guessed(mend, code):
    assert mend(SAMPLER + code, "TL310") is None

"""TL511 and TL521: what a seed repeats, and the tables behind that."""

import pytest
from harness import run
from rule_examples import documented

RECORDING = """
    import torch

    batches, plain_randn = [], torch.randn

    def randn(*shape, **keywords):
        drawn = plain_randn(*shape, **keywords)
        if not keywords:
            batches.append(str(drawn.tolist()))
        return drawn

    torch.randn = randn
"""


def test_a_preview_that_seeds_the_global_generator_repeats_the_training_noise():
    faulty, mended = (
        run("torch", each, before=RECORDING, values=["batches"])["batches"] for each in documented("TL511")
    )
    assert (len(faulty), len(set(faulty[1:]))) == (4, 1)
    assert len(set(mended)) == 4


def test_only_a_seeded_run_can_be_repeated():
    def weights(program):  # `seed` draws from the operating system, as a new process does
        return run("torch", program, before="import torch; torch.seed()", values=["model.weight"]).values

    faulty, mended = documented("TL521")
    assert weights(faulty) != weights(faulty)
    assert weights(mended) == weights(mended)


@pytest.mark.parametrize(
    ("flavour", "seeding", "drawing"),
    [
        ("mindspore", "import mindspore; mindspore.set_seed(1)", "numpy.random.rand()"),
        (
            "tensorflow",
            "import keras; keras.utils.set_random_seed(1)",
            "numpy.random.rand(), random.random()",
        ),
        ("tensorflow", "import tensorflow as tf; tf.random.set_seed(1)", "float(tf.random.normal([]))"),
    ],
)
def test_a_seed_resets_the_generators_that_its_row_names(flavour, seeding, drawing):
    program = f"import numpy, random\n{seeding}\nfirst = {drawing}\n{seeding}\nsecond = {drawing}\n"
    result = run(flavour, program, values=["first", "second"])
    assert result["first"] == result["second"]

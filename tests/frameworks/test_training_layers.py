"""TL505, TL506 and TL508: how layers are called, stacked and held."""

import pytest
from harness import fix, run
from preludes import CLASSES
from rule_examples import documented

SHIFTED = """
import numpy as np
batches = [(np.full((4, 2), 5, "float32"), np.ones((4, 1), "float32"))] * 2
"""


def test_batch_norm_learns_no_statistics_without_the_flag():
    faulty, mended = documented("TL505")
    mean = {"mean": "float(model.layers[0].moving_mean[0])"}
    programs = (faulty, mended, fix(faulty, unsafe=True))
    without, documented_mean, fixed = (
        run("tensorflow", each, before=SHIFTED, values=mean)["mean"] for each in programs
    )
    assert without == 0
    assert documented_mean == fixed > 0


def test_the_loss_of_a_double_softmax_has_a_floor():
    faulty, mended = (
        run("torch", each, before=CLASSES, values=["loss"])["loss"] for each in documented("TL506")
    )
    assert faulty > 0.55  # log(1 + 2 / e) is the least for three classes
    assert mended < 0.01


def test_keras_finds_only_its_own_logits():
    program = """
        import keras
        import tensorflow as tf

        scores, labels = tf.constant([[5.0, 0.0]]), tf.constant([1])
        loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        right, own, foreign = (
            float(loss(labels, each))
            for each in (scores, keras.layers.Activation("softmax")(scores), tf.nn.softmax(scores))
        )
    """
    result = run("tensorflow", program, values=["right", "own", "foreign"])
    assert result["own"] == pytest.approx(result["right"])
    assert result["foreign"] < result["right"] / 2


def test_layers_in_a_plain_list_are_not_among_the_weights():
    faulty, mended = documented("TL508")
    values = {"weights": "len(Network().state_dict())", "shape": "Network()(torch.ones(4)).shape"}
    results = [run("torch", each, values=values) for each in (faulty, mended, fix(faulty, unsafe=True))]
    assert [each["weights"] for each in results] == [2, 8, 8]
    assert results[2]["shape"] == [1]


def test_mindspore_misses_cells_in_a_plain_list_too():
    faulty = """
        from mindspore import nn

        class Stack(nn.Cell):
            def __init__(self):
                super().__init__()
                self.stages = [nn.Dense(2, 2), nn.Dense(2, 2)]
    """
    values = {"weights": "len(Stack().trainable_params())"}
    programs = (faulty, fix(faulty, unsafe=True))
    assert [run("mindspore", each, values=values)["weights"] for each in programs] == [0, 4]


def test_a_mindspore_cell_starts_in_inference_mode():
    program = """
        import mindspore

        dropout, ones = mindspore.nn.Dropout(p=0.5), mindspore.ops.ones(100)
        at_first = float(dropout(ones).min())
        switched = float(dropout.set_train()(ones).min())
    """
    assert run("mindspore", program, values=["at_first", "switched"]).values == {"at_first": 1, "switched": 0}

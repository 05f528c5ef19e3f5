"""TL105 and TL107: models and layers that are made again and again."""

from harness import fix, run
from rule_examples import documented

FOLDS = """
import numpy as np
widths = [2, 3, 4]
inputs, targets = np.ones((4, 2), "float32"), np.ones((4, 1), "float32")
"""


def test_every_model_stays_in_the_graph():
    faulty, mended = documented("TL105")
    count = {"kernels": "sum('kernel' in each.name for each in tf.global_variables())"}
    programs = (faulty, mended, fix(faulty, unsafe=True))
    assert [run("tf-graph", each, before=FOLDS, values=count)["kernels"] for each in programs] == [6, 2, 2]


def test_a_layer_made_in_forward_is_new_each_time():
    after = "network, x = Network(), torch.ones(4)"
    values = {"weights": "len(list(network.parameters()))", "repeats": "bool(network(x) == network(x))"}
    faulty, mended = (run("torch", each, after=after, values=values).values for each in documented("TL107"))
    assert faulty == {"weights": 2, "repeats": False}
    assert mended == {"weights": 4, "repeats": True}

"""TL601, TL602, TL603, TL604 and TL605: repeated work, which is counted and not timed."""

import pytest
from harness import fix, run, run_documented
from preludes import COUNT_LOSS_RUNS, TORCH_MODEL
from rule_examples import documented

PAIRS = COUNT_LOSS_RUNS + "batches = [(each, each.sum(1)) for each in rows]"
COUNT_FETCHES = """
import jax

fetches, _get = [], jax.device_get
jax.device_get = lambda value: fetches.append(1) or _get(value)
"""

MINDSPORE_STEP = """
import mindspore as ms
import numpy as np

ms.set_seed(0)
network = ms.nn.Dense(4, 1, weight_init="ones", bias_init="zeros")
optimizer = ms.nn.SGD(network.trainable_params(), 0.05)

def forward(x):
    return (network(x) ** 2).mean()

differentiate = ms.value_and_grad(forward, None, optimizer.parameters)

def train_step(x):
    loss, gradients = differentiate(x)
    optimizer(gradients)
    return loss

for x in batches:
    train_step(x)
"""
COUNT_PYTHON_RUNS = """
import sys

import mindspore
import numpy as np

rows = np.random.default_rng(0).normal(size=(4, 8, 4)).astype("float32")
batches, runs = [mindspore.Tensor(each) for each in rows], []

def count(frame, event, _):
    if event == "call" and frame.f_code.co_name == "train_step":
        runs.append(1)

sys.setprofile(count)
"""


def test_an_uncompiled_jax_step_runs_python_on_every_step():
    faulty, mended = documented("TL601")
    results = [
        run("jax", program, before=PAIRS, values=["len(runs)", "weights"])
        for program in (faulty, mended, fix(faulty, unsafe=True))
    ]
    assert [each["len(runs)"] for each in results] == [6, 1, 1]
    assert results[2]["weights"] == pytest.approx(results[0]["weights"], abs=1e-5)


def test_a_compiled_mindspore_step_trains_alike_without_python():
    values = {"runs": "len(runs)", "weights": "network.weight.asnumpy()[0]"}
    plain, fixed = (
        run("mindspore", program, before=COUNT_PYTHON_RUNS, after="sys.setprofile(None)", values=values)
        for program in (MINDSPORE_STEP, fix(MINDSPORE_STEP, unsafe=True, select="TL601"))
    )
    assert (plain["runs"], fixed["runs"]) == (4, 0)
    assert fixed["weights"] == pytest.approx(plain["weights"], abs=1e-5)
    assert plain["weights"] != [1, 1, 1, 1]


def test_fetching_each_loss_copies_to_the_host_inside_the_loop():
    faulty, mended = run_documented(
        "jax",
        "TL602",
        before=COUNT_FETCHES + COUNT_LOSS_RUNS + "batches = list(rows)",
        values=["len(fetches)", "losses"],
    )
    assert (faulty["len(fetches)"], mended["len(fetches)"]) == (6, 1)
    assert faulty["losses"] == mended["losses"]


def test_each_row_costs_a_step():
    faulty, mended = run_documented("torch", "TL603", before=TORCH_MODEL, values=["len(seen)"])
    assert (faulty["len(seen)"], mended["len(seen)"]) == (64, 2)


def test_the_training_process_reads_the_files_itself():
    before = """
        import numpy as np
        import torch

        paths = [f"{number}.npy" for number in range(16)]
        for path in paths:
            np.save(path, np.ones(4, "float32"))
        model = torch.nn.Linear(4, 1)
        read_here = []
        plain_load = np.load
        np.load = lambda path: read_here.append(path) or plain_load(path)
    """
    values = {"reads": "len(read_here)", "batch": "len(clips)"}
    faulty, mended = run_documented("torch", "TL605", before=before, values=values)
    assert (faulty.values, mended.values) == ({"reads": 16, "batch": 8}, {"reads": 0, "batch": 8})


def test_predict_sets_up_a_pipeline_for_each_sample():
    before = """
        import keras
        import numpy as np
        import tensorflow as tf

        keras.utils.set_random_seed(0)
        samples = np.arange(12, dtype="float32").reshape(3, 4)
        pipelines, _iterate = [], tf.data.Dataset.__iter__
        tf.data.Dataset.__iter__ = lambda self: pipelines.append(self) or _iterate(self)
    """
    faulty, mended = documented("TL604")
    assert fix(faulty) == mended
    values = ["len(pipelines)", "scores", "type(scores[0]).__name__"]
    slow, quick = (run("tensorflow", each, before=before, values=values) for each in (faulty, mended))
    assert slow["len(pipelines)"] >= 3
    assert quick["len(pipelines)"] == 0
    assert slow["scores"] == quick["scores"]
    assert quick["type(scores[0]).__name__"] == "ndarray"

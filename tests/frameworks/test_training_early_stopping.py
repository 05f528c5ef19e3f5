"""TL514 and TL515: patience, and the best weights."""

import pytest
from harness import codes, fix, run
from rule_examples import documented

SEEDED = "import torch; torch.manual_seed(0)"
DELIVERED = {"best": "best", "delivered": "(model(x) - 3).square().mean().item()"}

# Training pulls the weight from 0 to 9, and validation is best at 3.
SAVED_LATE = """
    import mindspore as ms
    from mindspore import nn, ops

    net = nn.Dense(1, 1, weight_init="zeros", has_bias=False)
    x = ops.ones((8, 1))
    descend = nn.SGD(net.trainable_params(), 0.05)
    slope = ms.grad(lambda: (net(x) - 9).square().mean(), None, descend.parameters)
    best, stale = float("inf"), 0
    for epoch in range(40):
        descend(slope())
        error = float((net(x) - 3).square().mean())
        if error < best:
            best = error
            stale = 0
        else:
            stale += 1
        if stale > 3:
            ms.save_checkpoint(net, "net.ckpt")
            break
"""


def test_patience_that_is_never_reset_stops_a_run_that_still_improves():
    faulty, mended = documented("TL514")
    early, full, fixed = (
        run("torch", each, before=SEEDED, values=["epoch", "best"]).values
        for each in (faulty, mended, fix(faulty, unsafe=True, select="TL514"))
    )
    assert (early["epoch"], full["epoch"]) == (11, 39)
    assert full["best"] < early["best"] / 10
    assert fixed == full


def test_a_state_dict_follows_training_until_it_is_copied():
    faulty, mended = documented("TL515")
    live, copied, fixed = (
        run("torch", each, before=SEEDED, values=DELIVERED).values
        for each in (faulty, mended, fix(faulty, select="TL515"))
    )
    assert live["delivered"] > live["best"] + 10
    assert copied["delivered"] == pytest.approx(copied["best"])
    assert fixed == copied


def test_a_save_that_is_moved_to_the_improvement_holds_the_best_weights():
    saved = {"best": "best", "saved": "(float(ms.load_checkpoint('net.ckpt')['weight'].sum()) - 3) ** 2"}
    assert codes(SAVED_LATE, select="TL514,TL515") == ["TL515"]
    late = run("mindspore", SAVED_LATE, values=saved)
    moved = run("mindspore", fix(SAVED_LATE, unsafe=True, select="TL515"), values=saved)
    assert late["saved"] > late["best"] + 1
    assert moved["saved"] == pytest.approx(moved["best"], abs=1e-5)


@pytest.mark.parametrize(
    ("flavour", "program"),
    [
        (
            "mindspore",
            """
            from mindspore import nn, ops

            net = nn.Dense(1, 1, weight_init="zeros", has_bias=False)
            views = [net.parameters_dict()["weight"], net.trainable_params()[0]]
            nn.SGD(net.trainable_params(), 1.0)((-ops.ones((1, 1)),))
            """,
        ),
        (
            "tensorflow",
            """
            import keras

            model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1, None, False, "zeros")])
            views = [model.weights[0], model.trainable_variables[0]]
            model.set_weights([keras.ops.ones((1, 1))])
            """,
        ),
    ],
    ids=["mindspore", "keras"],
)
def test_other_frameworks_hand_out_their_live_weights_too(flavour, program):
    assert run(flavour, program, values={"seen": "[float(each[0, 0]) for each in views]"})["seen"] == [1, 1]

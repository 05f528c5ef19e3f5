"""TL507 and TL519: statements that change nothing."""

from harness import codes, fix, run
from preludes import CLASSES
from rule_examples import documented


def test_a_dropped_result_changes_nothing():
    faulty, mended = documented("TL507")
    programs = (faulty, mended, fix(faulty, unsafe=True))
    unclipped, *clipped = (
        run("torch", each, before=CLASSES, values=["largest"])["largest"] for each in programs
    )
    assert unclipped > 1
    assert clipped == [0.5, 0.5]


def test_an_assignment_that_is_not_run_changes_nothing():
    program = """
        import tensorflow.compat.v1 as tf

        tf.disable_eager_execution()
        rate = tf.Variable(1.0)
        with tf.Session() as session:
            session.run(rate.initializer)
            rate.assign(2.0)
            seen = session.run(rate)
    """
    assert codes(program) == ["TL507"]
    assert run("tf-graph", program, values=["seen"])["seen"] == 1


def test_a_misspelt_flag_freezes_nothing():
    faulty, mended = documented("TL519")
    values = {"trains": "backbone(torch.ones(4)).requires_grad"}
    programs = (faulty, mended, fix(faulty, unsafe=True))
    assert [run("torch", each, values=values)["trains"] for each in programs] == [True, False, False]


def test_real_names_on_the_wrong_object_do_nothing():
    faulty = """
        import torch

        backbone = torch.nn.Linear(4, 4)
        backbone.requires_grad = False
        optimizer = torch.optim.SGD(backbone.parameters(), 0.5)
        optimizer.lr = 0.25
    """
    assert codes(faulty, select="TL519") == ["TL519", "TL519"]
    values = {"trains": "backbone.weight.requires_grad", "rate": "optimizer.param_groups[0]['lr']"}
    assert run("torch", faulty, values=values).values == {"trains": True, "rate": 0.5}
    assert run("torch", fix(faulty, unsafe=True, select="TL519"), values=values)["trains"] is False


def test_cudnn_accepts_a_misspelt_setting():
    faulty = "import torch\n\ntorch.backends.cudnn.determinstic = True\n"
    values = {"is_set": "torch.backends.cudnn.deterministic"}
    programs = (faulty, fix(faulty, unsafe=True))
    assert [run("torch", each, values=values)["is_set"] for each in programs] == [False, True]

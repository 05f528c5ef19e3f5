"""TL501, TL502, TL503, TL504, TL509 and TL520: gradients, steps and modes."""

import pytest
from harness import codes, fix, run
from preludes import AT_EACH_STEP, BATCHES, STEPS
from rule_examples import documented

MOVED = "(model.weight - weights[0]).abs().max().item()"


def observe(program, expression, extra=""):
    return run("torch", program, before=BATCHES + AT_EACH_STEP + extra, values=[expression])[expression]


def observe_both(code, expression, extra=""):
    return [observe(each, expression, extra) for each in documented(code)]


def test_uncleared_gradients_add_up():
    own = """
    def own_gradient(index):
        weight, (inputs, targets) = weights[index].requires_grad_(), batches[index]
        loss = torch.nn.functional.mse_loss(inputs @ weight.T + biases[index], targets)
        return torch.autograd.grad(loss, weight)[0]

    biases = []
    register_optimizer_step_pre_hook(lambda *_: biases.append(model.bias.detach().clone()))
    """
    faulty, mended = documented("TL501")
    total = f"sum(map(own_gradient, range({STEPS})))"
    assert observe(faulty, f"torch.allclose(gradients[-1], {total}, atol=1e-5)", own)
    assert observe(mended, f"torch.allclose(gradients[-1], own_gradient({STEPS - 1}), atol=1e-5)", own)


def test_the_fix_clears_gradients_as_documented():
    faulty, mended = documented("TL501")
    assert observe(fix(faulty), "model.weight") == observe(mended, "model.weight")
    assert observe(faulty, "model.weight") != observe(mended, "model.weight")


def test_the_fix_keeps_accumulation():
    _, accumulating = documented("TL520")
    faulty = accumulating.replace("        optimizer.zero_grad()\n", "")
    assert codes(faulty) == ["TL501"]
    assert observe(fix(faulty), "model.weight") == observe(accumulating, "model.weight")


def test_a_step_after_clearing_changes_nothing():
    faulty, mended = observe_both("TL502", MOVED)
    assert faulty == 0 < mended


def test_an_idle_scheduler_leaves_the_rate():
    rates = observe_both("TL503", "optimizer.param_groups[0]['lr']")
    assert rates == [0.1, pytest.approx(0.1 * 0.5**STEPS)]


def test_training_goes_on_without_dropout():
    modes = """
    modes = []

    def note_mode(module, inputs, output):
        if isinstance(module, torch.nn.Dropout) and torch.is_grad_enabled():
            modes.append(not torch.equal(inputs[0], output))

    torch.nn.modules.module.register_module_forward_hook(note_mode)
    """
    faulty, mended = observe_both("TL504", "modes", modes)
    assert faulty == [True] + [False] * (STEPS - 1)
    assert mended == [True] * STEPS


def test_a_copied_loss_trains_nothing():
    faulty, mended = observe_both("TL509", MOVED)
    assert faulty == 0 < mended


def test_numpy_under_a_tape_gives_no_gradient():
    program = """
        import tensorflow as tf

        model = tf.keras.layers.Dense(1)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(tf.ones((2, 4))){copy}))
        gradients = tape.gradient(loss, model.trainable_variables)
    """
    for copy, is_cut in ((".numpy()", True), ("", False)):
        text = program.format(copy=copy)
        assert codes(text) == ["TL509"] * is_cut
        assert run("tensorflow", text, values={"cut": "gradients[0] is None"})["cut"] is is_cut


def test_numpy_in_a_mindspore_loss_gives_no_gradient():
    program = """
        import mindspore as ms

        net = ms.nn.Dense(4, 1)

        def error(inputs):
            return {outputs}.sum()

        _, gradients = ms.value_and_grad(error, None, net.trainable_params())(ms.ops.ones((2, 4)))
    """
    for outputs, is_cut in (("ms.Tensor(net(inputs).asnumpy())", True), ("net(inputs)", False)):
        text = program.format(outputs=outputs)
        assert codes(text) == ["TL509"] * is_cut
        assert run("mindspore", text, values={"cut": "not gradients[0].asnumpy().any()"})["cut"] is is_cut


def test_item_in_a_jax_loss_gives_a_zero_gradient():
    program = """
        import jax

        def penalty(weight):
            return (weight * 3){copy} + 1.0

        slope = jax.grad(penalty)(jax.numpy.ones(()))
    """
    for copy, slope in ((".item()", 0), ("", 3)):
        text = program.format(copy=copy)
        assert codes(text) == ([] if slope else ["TL509"])
        assert run("jax", text, values=["slope"])["slope"] == slope


def test_undivided_losses_triple_the_step():
    faulty, mended = observe_both("TL520", "gradients[0].flatten()")
    assert faulty == pytest.approx([3 * each for each in mended], abs=1e-5)

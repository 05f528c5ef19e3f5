"""TL510, TL516 and TL517: the keys, outputs and state that functional code must pass along."""

import pytest
from harness import fix, run, run_documented
from rule_examples import documented

from trainlint.frameworks.catalogue import BUILT_IN
from trainlint.frameworks.library import Library

DRAWS = [table for table in Library(BUILT_IN / "jax.toml").file.functions if "Key.DRAWS" in table.roles]
SAMPLERS = " ".join(table.names for table in DRAWS)


def test_one_key_makes_the_noise_a_copy_of_the_signal():
    values = {"correlation": "jax.numpy.corrcoef(signal, noisy - signal)[0, 1]"}
    faulty, mended = run_documented("jax", "TL510", values=values)
    assert faulty["correlation"] > 0.999
    assert abs(mended["correlation"]) < 0.15


def test_every_listed_sampler_takes_a_key_first():
    program = f"""
        import inspect
        import jax

        samplers = [getattr(jax.random, name) for name in {SAMPLERS.split()}]
        first = [next(iter(inspect.signature(each).parameters)) for each in samplers]
    """
    assert set(run("jax", program, values=["first"])["first"]) == {"key"}


def test_mindspore_adds_the_gradient_of_the_predictions():
    faulty, mended = documented("TL516")
    data = "import mindspore\ninputs, targets = mindspore.ops.ones((2, 4)), mindspore.ops.zeros((2, 1))"
    # The loss alone gives the bias a gradient of twice the mean error; each prediction adds one.
    values = {"excess": "float(gradients[1][0] - 2 * predictions.mean())"}
    excess = [
        run("mindspore", program, before=data, values=values)["excess"]
        for program in (faulty, mended, fix(faulty, unsafe=True))
    ]
    assert excess == pytest.approx([2, 0, 0], abs=1e-4)


@pytest.mark.parametrize(
    "line", ["(loss, error), slope = jax.value_and_grad(f)(3.0)", "slope, error = jax.grad(f)(3.0)"]
)
def test_jax_refuses_further_outputs_until_fixed(line):
    program = f"import jax\n\ndef f(x):\n    return (x - 1) ** 2, x - 1\n\n{line}\n"
    assert run("jax", program, may_fail=True).error.type == "TypeError"
    assert run("jax", fix(program, unsafe=True), values=["slope", "error"]).values == {"slope": 4, "error": 2}


def test_a_dropped_optimizer_state_never_counts_a_step():
    faulty, mended = run_documented(
        "jax", "TL517", values={"steps": "state[0].count", "momentum": "state[0].mu"}
    )
    assert (faulty["steps"], mended["steps"]) == (0, 100)
    assert not any(faulty["momentum"])
    assert all(mended["momentum"])

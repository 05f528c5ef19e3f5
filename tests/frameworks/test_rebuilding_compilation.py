"""TL104 and TL106: functions that are traced or compiled again and again."""

import pytest
from harness import codes, run, run_documented
from preludes import COUNT_LOSS_RUNS


def test_jit_of_a_new_gradient_function_traces_on_every_step():
    faulty, mended = run_documented(
        "jax", "TL104", before=COUNT_LOSS_RUNS + "batches = list(rows)", values=["len(runs)", "weights"]
    )
    assert (faulty["len(runs)"], mended["len(runs)"]) == (6, 1)
    assert faulty["weights"] == mended["weights"]


@pytest.mark.parametrize(
    ("flavour", "imports", "wrapper", "traces"),
    [
        ("jax", "import jax", "jax.jit(double)", 1),
        ("jax", "import jax", "jax.jit(lambda x: double(x))", 6),
        ("jax", "import jax", "jax.jit(jax.vmap(double))", 6),
        ("jax", "import jax", "jax.jit(doubler.run)", 6),
        ("jax", "import jax, functools", "jax.jit(functools.partial(double))", 6),
        ("jax", "from flax import nnx", "nnx.jit(double)", 6),
        ("tensorflow", "import tensorflow as tf", "tf.function(double)", 6),
    ],
)
def test_just_the_wrappers_that_trace_again_are_reported(flavour, imports, wrapper, traces):
    program = f"""
        {imports}
        import numpy as np

        def double(x):
            runs.append(1)
            return 2 * x

        class Doubler:
            def run(self, x):
                return double(x)

        doubler = Doubler()
        for _ in range(6):
            {wrapper}(np.ones(2, "float32"))
    """
    assert run(flavour, program, before="runs = []", values=["len(runs)"])["len(runs)"] == traces
    assert codes(program, select="TL104") == ["TL104"] * (traces > 1)


@pytest.mark.parametrize(("expression", "compilations"), [("pt.sum(weight)", 6), ("total", 1)])
def test_only_a_new_theano_expression_is_compiled_again(expression, compilations):
    program = f"""
        import pytensor
        import pytensor.tensor as pt

        weight = pytensor.shared(1.0)
        total = pt.sum(weight)
        for _ in range(6):
            {expression}.eval()
    """
    count = """
        from pytensor.compile import Function

        made, _start = [], Function.__init__
        Function.__init__ = lambda *given, **named: made.append(1) or _start(*given, **named)
    """
    assert run("pytensor", program, before=count, values=["len(made)"])["len(made)"] == compilations
    assert codes(program, select="TL104") == ["TL104"] * (compilations > 1)


def test_a_changing_python_number_is_traced_for_each_value():
    values = {"traces": "train_step.experimental_get_tracing_count()", "weight": "weight.numpy()"}
    faulty, mended = run_documented("tensorflow", "TL106", values=values)
    assert (faulty["traces"], mended["traces"]) == (20, 1)
    assert faulty["weight"] == pytest.approx(mended["weight"])

"""The text that the fixes of TL516 and TL601 write, and where they hold back."""

import pytest
from fix_outcomes import fixed, replaced

STEP = """\
import jax
import numpy as np
from zoo import batches, initial

rate, history = 0.1, []


def loss(params, batch):
    return ((batch @ params) ** 2).mean()


def update(params, batch):
    slope = jax.grad(loss)(params, batch)
    return params - rate * slope


params = initial()
for index, batch in enumerate(batches()):
    params = update(params, batch)
"""
SLOPE = "    slope = jax.grad(loss)(params, batch)\n"
CALL = "    params = update(params, batch)\n"
EXTRA = {"def update(params, batch)": "def update(params, batch, extra)"}


@pytest.mark.parametrize(
    ("changes", "decorator"),
    [
        ({}, "@jax.jit"),
        ({"import jax\n": "from jax import grad, jit\n", "jax.grad": "grad"}, "@jit"),
        ({SLOPE: SLOPE + "    if batch.shape[0] > 1:\n        slope = slope / 2\n"}, "@jax.jit"),
        ({**EXTRA, CALL: "    params = update(params, batch, 0.5)\n"}, "@jax.jit"),
    ],
)
def test_the_step_is_decorated(project, run, changes, decorator):
    outcome = fixed(project, run, replaced(STEP, changes), "TL601")
    assert outcome.after == replaced(outcome.before, {"def update": f"{decorator}\ndef update"})
    assert (outcome.safety, outcome.left) == (["unsafe"], [])


def test_a_step_that_is_defined_once_an_epoch_is_decorated(project, run):
    program = """
        import mindspore as ms
        from zoo import batches, optimizer

        def forward(x):
            return ms.ops.square(x)

        def run_epoch():
            differentiate = ms.value_and_grad(forward, None, optimizer.parameters)

            def step(x):
                loss, grads = differentiate(x)
                optimizer(grads)

            for x in batches():
                step(x)

        for epoch in range(30):
            run_epoch()
    """
    outcome = fixed(project, run, program, "TL601,TL104")
    assert outcome.after == replaced(outcome.before, {"    def step": "    @ms.jit\n    def step"})
    assert outcome.left == []


def test_the_function_around_the_loop_body_is_left_if_it_logs(project, run):
    logging = "def logged(params, batch):\n    print(batch)\n    return update(params, batch)\n\n\n"
    program = replaced(STEP, {"params = initial()": logging + "params = initial()", "= update(": "= logged("})
    assert fixed(project, run, program, "TL601").after == replaced(
        program, {"def update": "@jax.jit\ndef update"}
    )


@pytest.mark.parametrize(
    "changes",
    [
        pytest.param({SLOPE: SLOPE + "    slope += np.random.normal()\n"}, id="draws"),
        pytest.param({SLOPE: SLOPE + "    print(slope)\n"}, id="prints"),
        pytest.param({SLOPE: SLOPE + "    history.append(slope)\n"}, id="appends"),
        pytest.param({SLOPE: SLOPE + "    slope *= float(slope[0])\n"}, id="fetches"),
        pytest.param({SLOPE: SLOPE + "    if batch[0] > 1:\n        slope = slope / 2\n"}, id="branches"),
        pytest.param({SLOPE: "    global rate\n    rate *= 0.9\n" + SLOPE}, id="sets a global"),
        pytest.param({CALL: CALL + "    rate *= 0.9\n"}, id="reads a decaying global"),
        pytest.param({CALL: "    rate = 1 / (index + 1)\n" + CALL}, id="reads a scheduled global"),
        pytest.param({**EXTRA, CALL: "    params = update(params, batch, index)\n"}, id="takes a count"),
        pytest.param({**EXTRA, CALL: "    params = update(params, batch, 'mean')\n"}, id="takes text"),
        pytest.param({**EXTRA, CALL: "    params = update(params, batch, loss)\n"}, id="takes a function"),
        pytest.param({CALL: CALL + "update(params, 'all')\n"}, id="has another caller"),
        pytest.param({CALL: "    params -= jax.grad(loss)(params, batch)\n"}, id="is no function"),
    ],
)
def test_a_step_that_tracing_would_change_is_left(project, run, changes):
    outcome = fixed(project, run, replaced(STEP, changes), "TL601")
    assert outcome.after == outcome.before
    assert outcome.safety == [None]


LOSS = """\
import jax
import mindspore as ms
from zoo import network, x


def forward(x):
    scores = network(x)
    return scores.mean(), scores


"""


@pytest.mark.parametrize(
    ("line", "changes", "safety"),
    [
        (
            "(loss, scores), grads = jax.value_and_grad(forward)(x)",
            {"(forward)": "(forward, has_aux=True)"},
            "safe",
        ),
        ("grads, scores = jax.grad(forward, 0, False)(x)", {"False": "True"}, "unsafe"),
        ("grads, scores = jax.grad(forward, has_aux=False)(x)", {"False": "True"}, "unsafe"),
        ("outputs, grads = ms.value_and_grad(forward, 0)(x)", {", 0)": ", 0, has_aux=True)"}, "unsafe"),
    ],
)
def test_has_aux_is_set(project, run, line, changes, safety):
    outcome = fixed(project, run, f"{LOSS}{line}\n", "TL516")
    assert outcome.after == f"{LOSS}{replaced(line, changes)}\n"
    assert (outcome.safety, outcome.left) == ([safety], [])


@pytest.mark.parametrize(
    "code",
    [
        "loss, grads = jax.value_and_grad(forward)(x)",
        "grads = jax.grad(forward)(x)",
        "first, second = jax.grad(forward)((x, x))",
        "grads = ms.grad(forward)(x)",
        "def slope(f):\n    return ms.value_and_grad(f)(x)\nslope(forward), slope(lambda x: x.sum())",
    ],
)
def test_has_aux_is_not_set_where_the_result_would_not_fit(project, run, code):
    outcome = fixed(project, run, f"{LOSS}{code}\n", "TL516")
    assert outcome.after == outcome.before
    assert outcome.safety == [None]


def test_has_aux_is_not_set_where_the_first_output_stops_the_gradient(project, run):
    program = """
        import jax
        import jax.numpy as jnp

        def forward(weights, inputs):
            loss = jnp.mean((inputs @ weights) ** 2)
            return jax.lax.stop_gradient(loss), loss

        (shown, loss), slope = jax.value_and_grad(forward)(jnp.ones(4), jnp.ones((3, 4)))
    """
    outcome = fixed(project, run, program, "TL516")
    assert (outcome.after, len(outcome.left)) == (outcome.before, 1)

"""What the rules claim of Flax NNX, of global keys, and of Keras on JAX."""

from harness import run

MODEL = """
import jax
import jax.numpy as jnp
import optax
from flax import nnx

model = nnx.Linear(2, 1, rngs=nnx.Rngs(0))
optimizer = nnx.Optimizer(model, optax.adam(0.1), wrt=nnx.Param)

def step(model, optimizer):
    optimizer.update(model, nnx.grad(lambda net: net(jnp.ones(2)).sum())(model))
"""


def test_only_the_jit_of_nnx_carries_an_update_out():
    program = """
        jax.jit(step)(model, optimizer)
        plain = int(optimizer.step[...])
        graph, state = nnx.split((model, optimizer))
        jax.jit(lambda state: step(*nnx.merge(graph, state)))(state)
        merged = int(optimizer.step[...])
        nnx.jit(step)(model, optimizer)
        lifted = int(optimizer.step[...])
    """
    seen = run("jax", program, before=MODEL, values=["plain", "merged", "lifted"]).values
    assert seen == {"plain": 0, "merged": 0, "lifted": 1}


def test_an_update_of_an_object_from_a_closure_raises():
    program = "jax.jit(lambda: step(model, optimizer))()"
    assert run("jax", program, before=MODEL, may_fail=True).error.type in ("TraceContextError", "ValueError")


def test_streams_from_one_seed_give_one_mask_and_a_flag_beats_the_mode():
    program = """
        drop, x = nnx.Dropout(0.5), jnp.ones(64)
        alike = bool((drop(x, rngs=nnx.Rngs(0)) == drop(x, rngs=nnx.Rngs(0))).all())
        drop.eval()
        dropped = bool((drop(x, deterministic=False, rngs=nnx.Rngs(0)) == 0).any())
    """
    seen = run("jax", program, before=MODEL, values=["alike", "dropped"]).values
    assert seen == {"alike": True, "dropped": True}


def test_a_compiled_function_keeps_the_global_key_of_its_first_call():
    program = """
        import jax

        draw = jax.jit(lambda: jax.random.normal(key))
        draws = []
        for seed in range(2):
            key = jax.random.key(seed)
            draws.append(float(draw()))
    """
    first, second = run("jax", program, values=["draws"])["draws"]
    assert first == second


def test_keras_on_jax_squashes_a_softmax_twice():
    program = """
        import os

        os.environ["KERAS_BACKEND"] = "jax"
        import keras

        scores = keras.activations.softmax(keras.ops.array([[30.0, 0.0]]))
        criterion = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
        loss = float(criterion(keras.ops.array([0]), scores))
    """
    assert run("jax", program, values=["loss"])["loss"] > 0.3

"""Code that the tests of several files run before a program, to give it data or to watch it."""

STEPS = 6

BATCHES = f"""
    import torch

    torch.manual_seed(0)
    batches = [(torch.randn(8, 4), torch.randn(8, 1)) for _ in range({STEPS})]
"""

# Notes the first layer's weights and gradient as each step begins.
AT_EACH_STEP = """
    from torch.optim.optimizer import register_optimizer_step_pre_hook

    weights, gradients = [], []

    def note(optimizer, *_):
        first = optimizer.param_groups[0]["params"][0]
        weights.append(first.detach().clone())
        gradients.append(None if first.grad is None else first.grad.clone())

    register_optimizer_step_pre_hook(note)
"""

TORCH_MODEL = """
    import torch

    rows = torch.arange(64.0).reshape(-1, 1) / 64
    dataset = torch.utils.data.TensorDataset(rows, rows)
    model = torch.nn.Linear(1, 1)
    seen = []
    model.register_forward_pre_hook(lambda _, given: seen.append(given[0].flatten().tolist()))
"""

# The process plays one of two ranks. The other only has to exist in the sampler's arithmetic.
ONE_OF_TWO_RANKS = """
    import torch.utils.data.distributed
    from types import SimpleNamespace

    torch.utils.data.distributed.dist = SimpleNamespace(
        is_available=lambda: True, get_world_size=lambda: 2, get_rank=lambda: {rank}
    )
"""

# Each example's loss calls `jnp.mean` once, so `runs` counts how often Python runs the loss.
COUNT_LOSS_RUNS = """
import jax.numpy as jnp
import numpy as np

rows = np.random.default_rng(0).normal(size=(6, 8, 4)).astype("float32")
runs, _mean = [], jnp.mean
jnp.mean = lambda values: runs.append(1) or _mean(values)
"""

# Batches of three classes that a linear layer can tell apart.
CLASSES = """
import torch
torch.manual_seed(0)
_labels = torch.arange(12) % 3
batches = [(torch.eye(4)[_labels] * 3, _labels)] * 100
"""

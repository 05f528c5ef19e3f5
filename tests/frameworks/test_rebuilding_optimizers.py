"""TL101: a rebuilt optimizer forgets its state."""

import pytest
from harness import run_documented
from preludes import BATCHES, STEPS

# Notes how far each weight moves in each update.
MOVES = """
    from torch.optim.optimizer import register_optimizer_step_post_hook, register_optimizer_step_pre_hook

    seen = []
    for register in (register_optimizer_step_pre_hook, register_optimizer_step_post_hook):
        register(lambda *_: seen.append(model.weight.detach().clone()))
"""


def test_a_rebuilt_optimizer_forgets_its_averages():
    values = {
        "remembered": "optimizer.state[model.weight]['step']",
        "moves": "(torch.cat(seen[1::2]) - torch.cat(seen[::2])).abs().flatten() / optimizer.defaults['lr']",
    }
    faulty, mended = run_documented("torch", "TL101", before=BATCHES + MOVES, values=values)
    assert (faulty["remembered"], mended["remembered"]) == (1, STEPS)
    # With no history, Adam moves every weight by the whole learning rate, whatever its gradient.
    assert faulty["moves"] == pytest.approx([1] * 4 * STEPS, abs=0.01)
    assert min(mended["moves"]) < 0.5

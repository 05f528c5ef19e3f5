"""A bare `.detach()` is written only for what is one tensor under every setting."""

import pytest
from fix_outcomes import fixed

PROGRAM = """\
import sys
import torch
import torch.nn.functional as F
from torch import nn

flag = len(sys.argv) > 1
model, attention = nn.Linear(4, 4), nn.MultiheadAttention(4, 1)
layer = {layer}
kept = []
for x in torch.utils.data.DataLoader(torch.load("rows.pt")):
    h = model(x)
    {step}
    h.sum().backward()
    kept.append(w)
"""
GUARDED = "w.detach() if torch.is_tensor(w) else w"
# The layer, the step, and what is stored after the fix.
CASES = {
    "weights": ("None", "o, w = attention(h, h, h)", "w.detach()"),
    "output": ("None", "w, _ = attention(h, h, h, need_weights=flag)", "w.detach()"),
    "optional-weights": ("None", "o, w = attention(h, h, h, need_weights=flag)", GUARDED),
    "by-position": ("None", "o, w = attention(h, h, h, None, flag)", GUARDED),
    "used-if-on": ("None", "o, w = attention(h, h, h, None, flag)\n    if flag: print(w.shape)", GUARDED),
    "get": ("None", "r = {}\n    if flag: r['w'] = h * 2\n    w = r.get('w')", GUARDED),
    "next": ("None", "def parts():\n        if flag: yield h * 2\n    w = next(parts(), None)", GUARDED),
    "pool": ("nn.MaxPool1d(2)", "w = layer(h)", "w.detach()"),
    "pool-indices": ("nn.MaxPool1d(2, return_indices=flag)", "w = layer(h)", "w"),
    "last-layer": ("nn.Sequential(nn.AdaptiveMaxPool1d(2, flag))", "w = layer(h)", "w"),
    "added-layer": ("nn.Sequential(nn.ReLU()); layer.append(nn.GRU(4, 4))", "w = layer(h)", "w"),
    "pool-function": ("None", "w = F.max_pool1d(h, 2, return_indices=flag)", "w"),
    "factors": ("None", "w = torch.linalg.lu_factor(h)", "w"),
    "state-from-the-end": ("nn.LSTM(4, 4)", "w = layer(h)[-1]", "w"),
}


@pytest.mark.parametrize(("layer", "step", "stored"), CASES.values(), ids=CASES)
def test_the_fix_suits_every_form_of_the_result(project, run, layer, step, stored):
    outcome = fixed(project, run, PROGRAM.format(layer=layer, step=step), "TL201,TL203")
    assert outcome.safety
    assert outcome.after == outcome.before.replace("append(w)", f"append({stored})")

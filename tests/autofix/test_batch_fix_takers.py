"""Batch fixes hold back where code needs the pass that goes, or cannot take the short batch that comes."""

import textwrap

import pytest
from fix_outcomes import fixed, replaced

pytestmark = pytest.mark.slow

RULES = "TL301,TL302,TL303"
HEAD = """\
import math

import matplotlib.pyplot as plt
import numpy as np
import torch
from scipy.stats import pearsonr

x, y = torch.load("x.pt"), torch.load("y.pt")
model = torch.nn.Sequential(torch.nn.Linear(2, 1))
criterion = torch.nn.MSELoss()
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
size, total, steps, kept, state = 8, 0, 0, [], None
"""
STEP = """\
    optimizer.zero_grad()
    out = model(a.to("cpu"))
    loss = criterion(out, b)
    loss.backward()
    optimizer.step()
"""
ONE_TOO_MANY = f"""\
for i in range(len(x) // size + 1):
    a, b = x[i * size:(i + 1) * size], y[i * size:(i + 1) * size]
{STEP}"""
GENERATED = f"""\
def batches():
    for i in range(len(x) // size + 1):
        yield x[i * size:(i + 1) * size], y[i * size:(i + 1) * size]
for k, (a, b) in enumerate(batches()):
{STEP}"""
OVERLAPPING = f"""\
for i in range(math.ceil(len(x) / size)):
    a, b = x[i:i + size], y[i:i + size]
{STEP}"""

ENDINGS = [
    (ONE_TOO_MANY, "    total += loss.item()\nprint(total / (i + 1))", "safe"),
    (ONE_TOO_MANY, "    total += loss.item()\n    steps += 1\nprint(total / steps)", "safe"),
    (ONE_TOO_MANY, "    print(f'{i + 1}/{len(x) // size + 1}')", "safe"),
    (ONE_TOO_MANY, "    if i % 10 == 0:\n        now = loss.item()\n        print(now)", "safe"),
    (
        ONE_TOO_MANY,
        "    steps += 1\n    if steps % 9 == 0:\n        torch.save(model, f'{steps}.pt')",
        None,
    ),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nplt.plot(kept)\nprint(np.mean(kept[-5:]))", "safe"),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(sum(kept) / len(kept))", "safe"),
    (ONE_TOO_MANY, "    kept.append(out)\nprint(torch.cat(kept))", "safe"),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(sum(kept) / (len(kept) - 1))", None),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(min(kept[1:]))", None),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(np.column_stack([range(5), kept]))", None),
    (ONE_TOO_MANY, "    print(model(torch.load('u.pt')[i * size:(i + 1) * size]))", None),
    (ONE_TOO_MANY, "    print(torch.cat([a, torch.load('u.pt')[i * size:(i + 1) * size]]))", None),
    (OVERLAPPING, "    print(a + torch.load('u.pt')[i:i + size])", None),
    ("x, y = x[800:], y[800:]\n" + ONE_TOO_MANY, "print(loss)", None),
    ("x, y = x[:800], y[:800]\n" + ONE_TOO_MANY, "print(loss)", "safe"),
    (
        "count = len(x) // size + 1\n" + ONE_TOO_MANY.replace("len(x) // size + 1", "count"),
        "    if i % (count // 5) == 0:\n        print(loss)",
        None,
    ),
    (ONE_TOO_MANY, "    total += loss.item()\nprint(total / i)", None),
    (ONE_TOO_MANY, "    total += loss.item()\ntotal /= i", None),
    (ONE_TOO_MANY, "    if (i + 1) % 3 == 0:\n        optimizer.step()", None),
    (ONE_TOO_MANY, "    if (i + 1) * size > len(x):\n        kept.append(loss.item())", None),
    (ONE_TOO_MANY, "    steps += 1\n    if steps == 9:\n        best = loss\nprint(best)", None),
    (ONE_TOO_MANY, "    kept.append(out)\nprint(torch.stack(kept[:-1]))", None),
    (ONE_TOO_MANY, "    kept.append(out)\nkept.pop()", None),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(np.array(kept)[:-1])", None),
    (ONE_TOO_MANY, "    kept.append(loss.item())\nprint(np.array(kept).reshape(3, 3))", None),
    (ONE_TOO_MANY, "losses = np.zeros(1 + int(len(x) / size))\nprint(losses.mean())", None),
    (ONE_TOO_MANY, "whole = len(x) // size\nlosses = np.zeros(whole + 1)\nprint(losses.mean())", None),
    (ONE_TOO_MANY, "losses = np.zeros((len(x) + size) // size)\nprint(losses.mean())", None),
    (ONE_TOO_MANY, "    if i * size >= len(x):\n        best = loss\n        break", None),
    (ONE_TOO_MANY, "    kept.append(loss.item())\n    if len(kept) == 9:\n        best = loss", None),
    (GENERATED, "    if k % 10 == 0:\n        print(k, loss.item())", "safe"),
    (GENERATED, "    if k == 8:\n        best = loss", None),
    (OVERLAPPING, "    total += loss.item() * len(a)\n    print(f'{loss.item():.3f}')", "safe"),
    (OVERLAPPING, "    total += loss", "safe"),
    (OVERLAPPING, "    total += (out.argmax(1) == b).sum().item()", "safe"),
    (OVERLAPPING, "    kept.append(loss.item())\nplt.plot(kept)\nprint(np.mean(kept))", "safe"),
    (OVERLAPPING, "    kept.append(out.detach())\nprint(torch.cat(kept))", "safe"),
    (OVERLAPPING, "    kept.extend(out.squeeze(1).tolist())", "safe"),
    (OVERLAPPING, "    kept.extend(out.squeeze().tolist())", None),
    (OVERLAPPING, "    kept.append(out.detach().numpy())\nprint(np.mean(kept))", None),
    (OVERLAPPING, "    print(pearsonr(out[:, 0], b[:, 0]))", None),
    (OVERLAPPING, "    print(out.topk(3, dim=0))", None),
    (OVERLAPPING, "    total = total + (out - b).abs()", None),
    (OVERLAPPING, "    _, state = torch.nn.GRU(2, 2)(a[None], state)", None),
    (OVERLAPPING, "    print(a.view(a.size(0), -1), a.reshape(-1, 2))", "safe"),
    (OVERLAPPING, "    print(out.view(4, -1))", None),
    (OVERLAPPING, "    print((out[1:] - out[:-1]).max())", None),
    (OVERLAPPING, "    print(loss / (len(a) - 1))", None),
    (OVERLAPPING, "    first, second, *_ = a", None),
    (OVERLAPPING, "noise = torch.zeros((8, 2))", None),
    (OVERLAPPING, "print(out[3])", None),
    (OVERLAPPING, "    print(model(torch.load('other.pt')[i:i + size]))", None),
]


@pytest.mark.parametrize(("loop", "ending", "safety"), ENDINGS, ids=[each[1] for each in ENDINGS])
def test_the_code_around_decides_the_safety(project, run, loop, ending, safety):
    outcome = fixed(project, run, f"{HEAD}{loop}{ending}\n", RULES)
    assert set(outcome.safety) == {safety}


@pytest.mark.parametrize(
    ("rows", "safety"),
    [("x", "safe"), ("x[int(0.8 * len(x)):]", "safe"), ("x[y > 0]", None), ("x[:n]", None)],
)
def test_a_selection_may_be_empty(project, run, rows, safety):
    body = f"""
        n = int(input())
        rows = {rows}
        for i in range(len(rows) // size + 1):
            kept.append(model(rows[i * size:(i + 1) * size]))
        print(torch.cat(kept))
        """
    assert fixed(project, run, HEAD + textwrap.dedent(body), RULES).safety == [safety]


def test_a_fraction_of_the_rows_is_not_rounded_as_a_whole_number(project, run):
    loop = ONE_TOO_MANY.replace("len(x) // size", "int(n / size)")
    outcome = fixed(project, run, f"{HEAD}n = 0.8 * len(x)\nx = x[:math.ceil(n)]\n{loop}", RULES)
    assert outcome.safety == [None]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("i:i+size", "i*size:i*size+size"),
        ("i:(i+1)*size", "i*size:(i+1)*size"),
        ("i:i*size + size", "i*size:i*size + size"),
        ("i : i + size", "i * size : i * size + size"),
    ],
)
def test_the_spacing_follows_the_line(project, run, before, after):
    loop = f"for i in range(len(x) // size):\n    model(x[{before}].to('a/b'))\n"
    outcome = fixed(project, run, HEAD + loop, RULES)
    assert outcome.after == replaced(outcome.before, {f"[{before}]": f"[{after}]"})


KERAS = """\
import keras
import numpy as np
import tensorflow as tf

model = keras.Sequential([keras.layers.Dense(1), keras.layers.Dropout(0.1{mask})])
"""


@pytest.mark.parametrize(
    ("stage", "use", "safety"),
    [
        ("batch(8)", "model.evaluate(data)", "unsafe"),
        ("batch(8)", "first = [a for a, b in data]", "unsafe"),
        ("filter(keep)", "", None),
        ("batch(8)", "first = [a for a, b in data]\nsecond = [b for a, b in data]", None),
        ("batch(8)", "first = list(data)\nsecond = list(data)", None),
    ],
)
def test_passes_over_a_cache_must_agree(project, run, stage, use, safety):
    pipeline = f"data = tf.data.Dataset.from_tensor_slices((x, y)).shuffle(99).{stage}.cache()\n"
    program = f"{KERAS.format(mask='')}{pipeline}model.fit(data, epochs=3)\n{use}\n"
    assert fixed(project, run, program, "TL308").safety == [safety]


@pytest.mark.parametrize(
    ("mask", "safety"),
    [(", noise_shape=(None, 1)", "unsafe"), (", noise_shape=(16, 4)", None), (", (16, 4)", None)],
)
def test_a_fixed_mask_may_not_fit_in_training(project, run, mask, safety):
    loop = """
        optimizer = keras.optimizers.SGD()
        for x, y in data:
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean((model(x) - y) ** 2)
            optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
        """
    assert fixed(project, run, KERAS.format(mask=mask) + textwrap.dedent(loop), "TL505").safety == [safety]

"""Programs that read their index or count elsewhere still work after the fixes of TL302, TL303 and TL308."""

import textwrap

import pytest
from harness import codes, fix, run

RULES = "TL301,TL302,TL303"
HEAD = """
import math

import torch

torch.manual_seed(0)
x = torch.tensor(list(range(count)), dtype=torch.float32)[:, None]
y = x + 1
model = torch.nn.Linear(1, 1)
size, right = 8, []
"""

# A loop beside each program, which is right only once it is mended.
PLAIN = """
for k in range(len(x) // size):
    plain = x[k:k + size]
    model(plain)
right.append(plain[0].item() == 24)
"""

# Each has a finding, and fills `right` with what must stay true.
PROGRAMS = {
    "labels-by-narrow": """
        for i in range(len(x) // size):
            batch = x[i:i + size]
            model(batch)
            right.append(torch.equal(batch + 1, y.narrow(0, i, size)))
        """,
    "next-tokens": """
        for i in range(len(x) // size):
            batch = x[i:i + size]
            model(batch)
            right.append(torch.equal(batch + 1, x[i + 1:i + size + 1]))
        """,
    "count-used-twice": """
        whole = x[:32]
        batches = len(whole) // size + 1
        for i in range(batches):
            model(whole[i * size:(i + 1) * size])
        right.append((batches - 1) * size == 32)
        """,
    "rows-as-a-float": """
        for i in range(int(share / size) + 1):
            right.append(len(model(x[i * size:(i + 1) * size])) == size)
        """,
    "the-last-result-is-dropped": """
        outputs, whole = [], x[:32]
        for i in range(len(whole) // size + 1):
            outputs.append(model(whole[i * size:(i + 1) * size]))
        right.append(len(torch.cat(outputs[:-1])) == 32)
        """,
    "a-single-row-is-squeezed": """
        odd = x[:33]
        for i in range(math.ceil(len(odd) / size)):
            right.append(len(model(odd[i:i + size]).squeeze()) == size)
        """,
    "a-fixed-shape": """
        for i in range(math.ceil(len(x) / size)):
            right.append(model(x[i:i + size]).view(size, 1).shape[0] == size)
        """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_program_still_works(name):
    program = HEAD + textwrap.dedent(PROGRAMS[name])
    assert codes(program, select=RULES)
    mended = fix(program + PLAIN, unsafe=True, select=RULES)
    right = run("torch", mended, before="count, share = 37, 24.0", values=["right"])["right"]
    assert len(right) > 1
    assert all(right)


def test_a_split_after_the_cache_stays_apart():
    program = """
        import tensorflow as tf

        def noisy(row):
            return row, tf.random.normal([])

        rows = tf.data.Dataset.range(40).map(noisy).shuffle(40).cache()
        first_pass = list(rows)
        held_out, fitting = rows.take(20), rows.skip(20)
        seen = sorted(int(row) for part in (held_out, fitting) for row, _ in part)
        plain = tf.data.Dataset.range(4).map(noisy).cache()
        first_draws = [float(noise) for _, noise in plain]
        """
    assert codes(program, select="TL308") == ["TL308", "TL308"]
    mended = fix(program, unsafe=True, select="TL308")
    result = run(
        "tensorflow",
        mended,
        after="draws = [first_draws, [float(noise) for _, noise in plain]]",
        values=["seen", "draws"],
    )
    assert result["seen"] == list(range(40))
    assert result["draws"][0] != result["draws"][1]

"""The text that the fixes of TL512, TL514 and TL515 write, and where they hold back."""

import pytest
from fix_outcomes import fixed, replaced

STOPPING = """\
import torch


def fit(model, optimizer, validate):
    best, stale, kept = float("inf"), 0, None
    for epoch in range(90):
        optimizer.zero_grad()
        optimizer.step()
        error = validate(model)
        if error < best:
            best = error
        else:
            stale += 1
        if stale > 3:
            break
    return kept
"""
KEEPING = replaced(STOPPING, {"best = error\n": "best = error\n            kept = model.state_dict()\n"})
SAVE = '            torch.save(model.state_dict(), "net.pt")\n'
SAVING = replaced(STOPPING, {"            break": f"{SAVE}            break"})
NORMALIZING = """\
import tensorflow as tf

x, phase = tf.placeholder(tf.float32), tf.placeholder(tf.bool)
loss = tf.layers.batch_normalization(x, training=phase)
step = tf.train.AdamOptimizer().minimize(loss)
tf.Session().run(step, {x: rows, phase: True})
"""
DEPENDING = "with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):\n    step ="


@pytest.mark.parametrize(
    ("code", "program", "safety", "changes"),
    [
        ("TL514", STOPPING, "unsafe", {"best = error\n": "best = error\n            stale = 0\n"}),
        (
            "TL515",
            KEEPING,
            "unsafe",
            {"torch\n": "torch\nimport copy\n", "model.state_dict()": "copy.deepcopy(model.state_dict())"},
        ),
        ("TL515", SAVING, "unsafe", {SAVE: "", "best = error\n": f"best = error\n{SAVE}"}),
        ("TL512", NORMALIZING, "unsafe", {"step =": DEPENDING}),
    ],
    ids=["reset", "copy", "move", "depend"],
)
def test_the_fix_writes_only_its_change(project, run, code, program, safety, changes):
    outcome = fixed(project, run, program, code)
    assert (outcome.after, outcome.safety, outcome.left) == (replaced(program, changes), [safety], [])


DECLINED = {
    "countdown": ("TL514", STOPPING, {", 0, None": ", 9, None", "+= 1": "-= 1", "stale > 3": "stale < 1"}),
    "no branch notes the best": (
        "TL514",
        STOPPING,
        {
            "if error < best:\n            best = error\n        else:": "if error > best:",
            "        if stale": "        best = min(best, error)\n        if stale",
        },
    ),
    "a generator of weights": ("TL515", KEEPING, {"state_dict": "parameters"}),
    "path made at the stop": (
        "TL515",
        SAVING,
        {SAVE: '            path = "net.pt"\n' + SAVE.replace('"net.pt"', "path")},
    ),
    "folder made at the stop": ("TL515", SAVING, {SAVE: f"            model.make_folder()\n{SAVE}"}),
    "a file for each epoch": ("TL515", SAVING, {'"net.pt"': 'f"{epoch}.pt"'}),
    "two train ops": (
        "TL512",
        NORMALIZING,
        {"step =": "other = tf.train.AdamOptimizer().minimize(x)\nstep ="},
    ),
    "a layer with other inputs": (
        "TL512",
        NORMALIZING,
        {"step =": "tf.layers.batch_normalization(tf.placeholder(tf.float32), training=phase)\nstep ="},
    ),
}


@pytest.mark.parametrize(("code", "program", "changes"), DECLINED.values(), ids=DECLINED)
def test_the_fix_is_declined(project, run, code, program, changes):
    outcome = fixed(project, run, replaced(program, changes), code)
    assert (outcome.after, outcome.safety, outcome.left) == (outcome.before, [None], [code])

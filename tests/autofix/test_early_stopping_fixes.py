"""TL514 and TL515: what is reset, copied or moved works at its new place."""

import textwrap

import pytest
from fix_outcomes import replaced
from marked_programs import assert_fix

SET_UP = """\
import copy
import os
import torch

model = torch.nn.Linear(1, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
best, stale = float("inf"), 0
"""
LOOP = """
for epoch in range(30):
    loss = (model(torch.ones(1)) - 9).square().sum()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    error = (model(torch.ones(1)) - 3).abs().item()
    if error < best:
        best = error
        IMPROVED
    else:
        stale += 1
    if stale > 3:
        STOPPED
        break
"""
SAVE = 'torch.save(model.state_dict(), "net.pt")'
LOAD = 'model.load_state_dict(torch.load("net.pt"))\n'


def loop(improved="stale = 0", stopped="print(epoch)"):
    parts = {"IMPROVED": improved, "STOPPED": stopped}
    return replaced(LOOP, {name: textwrap.indent(code, " " * 8).lstrip() for name, code in parts.items()})


def moving(save):
    return loop(f"{save}  # new\nstale = 0", f"{save}  # old")


def helper(*lines):
    return "def store():\n" + "".join(f"    {line}\n" for line in lines)


MOVED = {
    "read back": moving(SAVE) + LOAD,
    "a helper that reports": helper('print("saving")', SAVE) + moving("store()"),
    "a joined path": moving('torch.save(model.state_dict(), os.path.join(".", "net.pt"))'),
    "a first score to beat": "best = 9.0" + moving(SAVE),
}
STAYS = {
    "only if there is a path": 'path = os.environ.get("OUT")'
    + loop(stopped="if path:\n    torch.save(model.state_dict(), path)"),
    "behind a constant": "KEEP = True" + loop(stopped=f"if KEEP:\n    {SAVE}"),
    "inside a try": loop(stopped=f"try:\n    {SAVE}\nexcept OSError:\n    pass"),
    "inside a with": loop(stopped=f"with torch.no_grad():\n    {SAVE}"),
    "a folder is made first": loop(
        stopped='if not os.path.isdir("a"):\n    os.mkdir("a")\ntorch.save(model.state_dict(), "a/net.pt")'
    ),
    "imported at the stop": loop(stopped='from torch import save\nsave(model.state_dict(), "net.pt")'),
    "the model is converted": loop(stopped='torch.save(model.half().state_dict(), "net.pt")'),
    "a helper makes the folder": helper('os.mkdir("out")', SAVE) + loop(stopped="store()"),
    "a helper switches modes": helper("model.eval()", SAVE) + loop(stopped="store()"),
    "a helper reads a later name": helper("torch.save(model.state_dict(), name)")
    + loop(stopped='name = "net.pt"\nstore()'),
    "no epoch may improve": "best = 0.001" + loop(stopped=SAVE) + LOAD,
}


@pytest.mark.parametrize("body", MOVED.values(), ids=MOVED)
def test_a_save_moves_to_the_improvement(project, run, body):
    assert_fix(project, run, "TL515", SET_UP, body, "unsafe")


@pytest.mark.parametrize("body", STAYS.values(), ids=STAYS)
def test_a_save_stays_with_what_it_needs(project, run, body):
    assert_fix(project, run, "TL515", SET_UP, body, None)


UNCOPIED = {
    "attached tensors": "kept = model.state_dict(keep_vars=True)",
    "changed by a method": "kept = model.state_dict()\nfor each in kept.values():\n    each.clamp_(-9, 9)",
    "changed by an operator": "kept = model.state_dict()\nfor each in kept.values():\n    each *= 0.99",
}


@pytest.mark.parametrize("kept", UNCOPIED.values(), ids=UNCOPIED)
def test_a_copy_would_not_do_what_the_view_does(project, run, kept):
    body = "kept = None" + loop(kept) + "model.load_state_dict(kept)\n"
    assert_fix(project, run, "TL515", SET_UP, body, None)


def counted_by(counter, *, first=""):
    return 'waits = {"net": 0}' + replaced(
        loop("print(best)"), {"stale += 1": f"{first}{counter} += 1", "stale > 3": 'waits["net"] > 3'}
    )


def test_a_counter_in_a_dict_is_reset(project, run):
    reset = {"        print(best)": '        waits["net"] = 0  # new\n        print(best)'}
    assert_fix(project, run, "TL514", SET_UP, replaced(counted_by('waits["net"]'), reset), "unsafe")


def test_a_counter_that_only_its_own_branch_can_name_is_not_reset(project, run):
    body = counted_by("waits[key]", first='key = "net"\n        ')
    assert_fix(project, run, "TL514", SET_UP, body, None)


def test_a_counter_is_not_set_above_its_declaration(project, run):
    code = replaced(loop("print(best)"), {"stale += 1": "global stale\n        stale += 1"})
    body = "def fit():\n    best = 9.0" + textwrap.indent(code, "    ") + "fit()\n"
    assert_fix(project, run, "TL514", SET_UP, body, None)


def test_extra_state_is_not_copied(project, run):
    model = """
    class Net(torch.nn.Linear):
        def get_extra_state(self):
            return self.weight * 2

    model, kept = Net(1, 1), None"""
    body = textwrap.dedent(model) + loop("kept = model.state_dict()") + "model.load_state_dict(kept)\n"
    assert_fix(project, run, "TL515", SET_UP, body, None)


NEEDS_THE_STOP = {
    "a name set at the stop": loop("pass", "last = epoch") + "print(last)\n",
    "a name that is None until the stop": "last = None" + loop("pass", "last = epoch") + "print(last + 1)\n",
    "a list filled at the stop": "ends = []" + loop("pass", "ends.append(epoch)") + "print(ends[0])\n",
    "a file written at the stop": loop("pass", SAVE) + LOAD,
    "no other way out": replaced(loop("pass", "pass"), {"for epoch in range(30)": "while True"}),
    "the end is an error": loop("pass") + "else:\n    raise RuntimeError\n",
    "a result only at the stop": "def fit(best, stale):"
    + textwrap.indent(replaced(loop("pass"), {"break": "return best, epoch"}), "    ")
    + "score, last = fit(9.0, 0)\n",
}


@pytest.mark.parametrize("body", NEEDS_THE_STOP.values(), ids=NEEDS_THE_STOP)
def test_a_counter_is_not_reset_if_the_stop_has_to_come(project, run, body):
    assert_fix(project, run, "TL514", SET_UP, body, None)


@pytest.mark.parametrize(
    "stopped",
    ["last = epoch", "import wandb\nwandb.log({})", SAVE, "model.load_state_dict(torch.load(PATH))"],
)
def test_a_counter_is_reset_if_the_loop_may_run_to_its_end(project, run, stopped):
    body = 'last, PATH = 30, "net.pt"' + loop("stale = 0  # new\nprint(best)", stopped) + "print(last)\n"
    assert_fix(project, run, "TL514", SET_UP, body, "unsafe")


def test_weights_are_not_copied_if_scoring_can_be_switched_off(project, run):
    code = replaced(loop("kept = model.state_dict()"), {".item()": '.item() if os.getenv("SCORE") else 0.0'})
    assert_fix(project, run, "TL515", SET_UP, code + "model.load_state_dict(kept)\n", None)

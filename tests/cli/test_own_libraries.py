"""The settings `models` and `harmless-calls`, with the example of docs/own-libraries.md."""

import re
from pathlib import Path

import pytest

PAGE = (Path(__file__).parents[2] / "docs/own-libraries.md").read_text(encoding="utf-8")
(SCRIPT,) = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
SETTINGS, MODEL = re.findall(r"```toml\n(.*?)```", PAGE, re.DOTALL)
TAUGHT = {"train.py": SCRIPT, "pyproject.toml": SETTINGS, "acme.toml": MODEL}

HOOKED = """\
import torch
from acme import hooks as journal

def train(model, loader, tracker):
    optimizer = torch.optim.Adam(model.parameters())
    run = journal.Run()
    for inputs in loader:
        model(inputs).sum().backward()
        optimizer.step()
        {call}(optimizer)
"""


def codes(found):
    return [code for _, _, code in found()]


def test_the_page_teaches_an_in_house_trainer(project, run, found):
    project({"train.py": SCRIPT})
    assert "no training loop" in run("check").err
    assert codes(found) == []
    explained = run("explain").out
    assert "TL206" in explained
    assert "`acme.Trainer.backpropagate` is unknown code" in explained
    project(TAUGHT)
    assert codes(found) == ["TL501"]
    assert "Acme trainer" in run("explain").out


def test_an_edited_model_file_is_noticed_despite_the_cache(project, found):
    project(TAUGHT)
    assert codes(found) == ["TL501"]
    project({"acme.toml": MODEL.replace('"Training.UPDATE"', '"Training.UPDATE", "Gradients.CLEARS"')})
    assert codes(found) == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_model_file_as_windows_saves_it(project, found, encoding):
    project(TAUGHT | {"acme.toml": MODEL.replace("\n", "\r\n").encode(encoding)})
    assert codes(found) == ["TL501"]


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("Training.UPDATE", "Training.UPDAT", "$.methods[1]"),
        ('returns = "acme.Trainer"', 'returns = "acme.Coach"', "$.functions[0].returns"),
        ('signature = "loss"', 'signatur = "loss"', "$.methods[0]"),
        ("format = 1", "format = 2", "$.format"),
        ('names = "Trainer"', 'names = "Trainer,Coach"', "$.functions[0]"),
        ('names = "update"', 'names = "[up*("', "$.methods[1]"),
        ('in = "acme"', 'in = "acme/core"', "$.functions[0]"),
        ('signature = "model optimizer"', 'signature = "model, optimizer"', "$.functions[0]"),
        (
            "format = 1",
            'format = 1\naliases = {"acme.A" = "acme.B", "acme.B" = "acme.A"}',
            "$.aliases.acme.A",
        ),
        (
            "format = 1",
            'format = 1\naliases = {"acme.A" = "acme.C", "acme.B" = "acme.C"}',
            "$.aliases.acme.A",
        ),
        ('names = "update"', "names = update", "line 24"),
    ],
)
@pytest.mark.parametrize("command", ["check", "fix", "explain"])
def test_a_wrong_model_file_exits_with_2_and_names_the_row(project, run, command, old, new, complaint):
    project(TAUGHT | {"acme.toml": MODEL.replace(old, new)})
    done = run(command)
    assert (done.code, done.out) == (2, "")
    assert "acme.toml" in done.err
    assert complaint in done.err
    assert "Traceback" not in done.err


def test_a_missing_model_file_exits_with_2(project, run):
    project({"train.py": SCRIPT, "pyproject.toml": SETTINGS})
    done = run("check")
    assert done.code == 2
    assert "acme.toml: Cannot read the file" in done.err


@pytest.mark.parametrize(
    ("call", "pattern", "expected"),
    [
        ("journal.after_step", "acme.hooks.after_step", ["TL501"]),
        ("journal.after_step", "acme.*", ["TL501"]),
        ("journal.after_step", "acme.hook.*", []),
        ("run.finish", "acme.hooks.Run.finish", ["TL501"]),
        ("run.finish", "acme.hooks.Run.other", []),
        ("run.finish", "*.finish", ["TL501"]),
        ("tracker.finish", "*.finish", ["TL501"]),
        ("tracker.finish", "acme.*", []),
    ],
)
def test_harmless_calls(project, found, call, pattern, expected):
    project({"train.py": HOOKED.format(call=call)})
    assert codes(found) == []
    project({"pyproject.toml": f'[tool.trainlint]\nharmless-calls = ["{pattern}"]'})
    assert codes(found) == expected


def test_a_pattern_that_is_no_name_exits_with_2(project, run):
    project({"train.py": "", "pyproject.toml": '[tool.trainlint]\nharmless-calls = ["acme.log()"]'})
    done = run("check")
    assert done.code == 2
    assert "`acme.log()` in `harmless-calls`" in done.err


UNSEEN = """\
import torch, acme
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
{setup}
for inputs, targets in torch.utils.data.DataLoader(rows, batch_size=32, shuffle=True):
    outputs = model(inputs)
    loss = torch.nn.functional.mse_loss(outputs, targets)
    {last}
"""


@pytest.mark.parametrize(
    ("setup", "last", "expected"),
    [
        ("", "acme.learn(loss)", []),
        ("", "acme.learn({'loss': loss / 2})", []),
        ("", "acme.learn((outputs - targets).pow(2).mean())", []),
        ("criterion = torch.nn.MSELoss()", "acme.learn(criterion(outputs, targets))", []),
        ("engine = acme.Engine()", "engine.learn(loss)", []),
        ("engine = acme.Engine(optimizer)", "engine.learn(outputs, targets)", []),
        ("engine = acme.Engine(optimizer); model.eval()", "engine.learn(loss)", []),
        ("model.eval()", "acme.learn(loss)", ["TL206"]),
        ("", "acme.learn(loss.item())", ["TL206"]),
        ("", "acme.log(loss)", ["TL206"]),
        ("", "print(acme.accuracy(outputs, targets))", ["TL206"]),
    ],
)
def test_unknown_code_may_back_propagate_a_loss(project, found, setup, last, expected):
    project({"train.py": UNSEEN.format(setup=setup, last=last)})
    assert codes(found) == expected


@pytest.mark.parametrize(
    ("setup", "last", "expected"),
    [
        ("acme.STATE.optimizer = optimizer", "acme.tick()", []),
        ("acme.OPTIMIZERS['main'] = optimizer", "acme.clock.tick()", []),
        ("acme.state().optimizer = optimizer", "acme.tick()", []),
        ("runner = acme.Runner(); runner.optimizer = optimizer", "runner.tick()", []),
        ("", "acme.tick()", ["TL501"]),
        ("acme.describe(optimizer)", "acme.tick()", ["TL501"]),
        ("acme.STATE.optimizer = optimizer", "acme.log()", ["TL501"]),
        ("import other; other.STATE.optimizer = optimizer", "acme.tick()", ["TL501"]),
    ],
)
def test_a_library_may_clear_an_optimizer_that_is_stored_in_it(project, found, setup, last, expected):
    project({"train.py": UNSEEN.format(setup=setup, last=f"loss.backward(); optimizer.step(); {last}")})
    assert codes(found) == expected

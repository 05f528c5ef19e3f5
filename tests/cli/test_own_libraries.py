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

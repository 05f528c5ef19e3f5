"""`trainlint explain`, and the last line of `check`."""

import pytest

from trainlint.engine import pool
from trainlint.engine.explaining import what_if

LOOP = """\
import torch
import acme.tools
from torch.utils.data import DataLoader

model = torch.nn.Linear(4, 1)
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 1)
loader = DataLoader(torch.load("rows.pt"), shuffle=True)
for epoch in range(10):
    for inputs, targets in loader:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()
        {last}
    schedule.step()
"""
DECIDED = LOOP.format(last="optimizer.zero_grad()")
HIDDEN = LOOP.format(last="acme.tools.after_step(optimizer)")
HELPER = """\
import torch

def run_epoch(model, optimizer, loader):
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
"""
CALLER = """\
import torch
from engine import run_epoch

net = torch.nn.Linear(4, 1)
adam = torch.optim.Adam(net.parameters())
for epoch in range(10):
    run_epoch(net, adam, torch.utils.data.DataLoader(torch.load("rows.pt"), shuffle=True))
"""


@pytest.fixture
def explained(run):
    def explain(*arguments):
        done = run("explain", "--output-format", "json", *arguments)
        assert done.code == 0, done.err
        return done.json

    return explain


def causes(explanation):
    return [(each["code"], each["location"]["row"]) for each in explanation["undecided"]]


def test_a_loop_is_listed_with_its_parts(project, explained):
    project({"train.py": DECIDED, "notes.py": "", "requirements.txt": "torch"})
    assert explained() == {
        "files": 2,
        "training_loops": [
            {
                "filename": "train.py",
                "cell": None,
                "location": {"row": 10, "column": 5},
                "driver": "hand-written loop",
                "models": ["`model` (torch.nn.Linear)"],
                "optimizers": ["`optimizer` (torch.optim.Adam)"],
                "schedulers": ["`schedule` (torch.optim.lr_scheduler.StepLR)"],
                "data": ["`loader` (DataLoader)"],
            }
        ],
        "undecided": [],
    }


@pytest.mark.parametrize(
    ("script", "last_line"),
    [
        ("print(1)", "Checked 1 file and found no training loop."),
        (DECIDED, "Checked 1 file and found 1 training loop."),
        (
            HIDDEN,
            "Checked 1 file and found 1 training loop. "
            "Not every check was decided; `trainlint explain` says why.",
        ),
    ],
)
def test_check_ends_with_what_it_saw(project, run, script, last_line):
    project({"train.py": script})
    done = run("check")
    assert (done.code, done.err.splitlines()) == (0, ["All checks passed.", last_line])


LOGGED = DECIDED + "acme.tools.say('done')\n"


@pytest.mark.parametrize(
    ("last", "is_open"),
    [(HIDDEN, True), (LOGGED, False), ("# trainlint: ignore-file[TL501]\n" + HIDDEN, False)],
)
def test_check_searches_every_file_until_a_check_is_undecided(project, run, last, is_open):
    project({**{f"plain_{number}.py": LOGGED for number in range(4)}, "train.py": last})
    for options in (["--no-cache"], [], []):
        assert ("trainlint explain" in run("check", *options).err) == is_open


@pytest.mark.parametrize(("options", "searches"), [([], 1), (["--output-format", "json"], 0)])
def test_check_searches_no_more_files_than_its_last_line_needs(project, run, monkeypatch, options, searches):
    explained = []
    check_files = pool.check_files

    def spy(request, paths):
        explained.extend(paths if request.explains else [])
        return check_files(request, paths)

    monkeypatch.setattr(pool, "check_files", spy)
    project({f"train_{number}.py": HIDDEN for number in range(3)})
    run("check", *options)
    run("check", *options)
    assert len(explained) == searches


def test_the_call_that_silences_a_check_is_named_among_others(project, run, explained):
    others = "".join(f"acme.tools.other_{number}(epoch)\n        " for number in range(9))
    project({"train.py": LOOP.format(last=others + "acme.tools.after_step(optimizer)")})
    run("check")  # its cached result has not searched for the call
    (check,) = explained()["undecided"]
    assert (check["code"], check["location"]["row"]) == ("TL501", 23)
    assert "`acme.tools.after_step`" in check["message"]
    assert "`optimizer`" in check["message"]
    assert 'add "acme.tools.after_step" to `harmless-calls`' in check["help"]


def test_a_search_that_is_cut_short_blames_no_call(project, explained, monkeypatch):
    monkeypatch.setattr(what_if, "_EVENTS_TRIED", 0)
    monkeypatch.setattr(what_if, "_FEWEST_TRIALS", 1)
    calls = "; ".join(f"acme.tools.step_{number}(optimizer)" for number in range(4))
    project({"train.py": LOOP.format(last=calls)})
    (check,) = explained()["undecided"]
    assert (check["code"], "cut short" in check["message"]) == ("TL501", True)


def test_explain_lists_the_same_after_a_check_that_stopped_at_its_first_doubt(project, run, explained):
    doubted = HIDDEN + "ranks = torch.nn.parallel.DistributedDataParallel(model)\n"
    doubted += "for rows in acme.tools.stream():\n    ranks(rows).sum().backward()\n"
    project({"train.py": doubted + "    optimizer.step()\n    optimizer.zero_grad()\n"})
    fresh = explained("--no-cache")
    assert {"TL501", "TL518"} <= {code for code, _ in causes(fresh)}
    assert "trainlint explain" in run("check").err
    assert explained() == fresh


def test_the_advised_settings_settle_the_check(project, explained, found):
    project(
        {"train.py": LOOP.format(last="acme.tools.after_step(optimizer); acme.Hooks().finish(optimizer)")}
    )
    names = [check["help"].split('"')[1] for check in explained()["undecided"]]
    assert sorted(names) == ["acme.Hooks.finish", "acme.tools.after_step"]
    assert found() == []
    project({"pyproject.toml": f"[tool.trainlint]\nharmless-calls = {names}"})
    assert [code for _, _, code in found()] == ["TL501"]
    assert explained()["undecided"] == []


def test_a_finding_is_not_also_undecided(project, run, explained):
    project({"train.py": LOOP.format(last="acme.tools.tick()")})
    assert run("check").code == 1
    assert explained()["undecided"] == []


def test_a_loop_without_a_caller_is_undecided_until_one_is_found(project, explained):
    project({"engine.py": HELPER})
    alone = explained()
    assert ("TL101", 3) in causes(alone)
    assert all("No caller of `run_epoch`" in check["message"] for check in alone["undecided"])
    project({"train.py": CALLER})
    for paths in ((), ("engine.py",), ("train.py",)):
        together = explained(*paths)
        assert together["undecided"] == []
        assert [loop["models"] for loop in together["training_loops"]] == [["`net` (torch.nn.Linear)"]]


def test_a_model_from_unknown_code_names_that_code(project, explained):
    project({"train.py": DECIDED.replace("torch.nn.Linear(4, 1)", "acme.tools.build()")})
    explanation = explained()
    assert ("TL506", 5) in causes(explanation)
    assert {check["message"] for check in explanation["undecided"]} == {
        "What `acme.tools.build` returns is not known."
    }


@pytest.mark.parametrize(
    ("files", "options"),
    [
        ({}, ["--ignore", "TL501"]),
        ({"pyproject.toml": '[tool.trainlint.per-file-ignores]\n"train.py" = ["TL5"]'}, []),
        ({"train.py": "# trainlint: ignore-file[TL501]\n" + HIDDEN}, []),
    ],
)
def test_a_silenced_rule_is_not_undecided(project, explained, files, options):
    project({"train.py": HIDDEN} | files)
    assert explained(*options)["undecided"] == []


def test_a_sampler_is_no_training_loop(project, explained):
    sampler = "import torch\ndef sample(net, x):\n    for t in range(50):\n        x = x + 0.02 * net(x, t)\n"
    descent = "import numpy\nw = numpy.ones(3)\nfor t in range(50):\n    w = w - 0.02 * (2 * w)\n"
    project({"sample.py": sampler, "descend.py": descent})
    assert [loop["filename"] for loop in explained()["training_loops"]] == ["descend.py"]


def test_a_large_project_is_grouped_by_cause_and_cut_short(project, run):
    project({f"train_{number:02}.py": HIDDEN for number in range(15)})
    text = run("explain").out
    assert (text.count("Training loop "), text.count("Undecided:")) == (12, 1)
    assert "3 more training loops" in text
    assert "and 12 more" in text
    assert text.endswith("Checked 15 files and found 15 training loops. 15 checks left undecided.\n")
    whole = run("explain", "--all").out
    assert (whole.count("Training loop "), "more" in whole.replace("more and more", "")) == (15, False)


def test_the_users_text_stays_text(project, run):
    project({"train.py": DECIDED.replace("in loader", 'in acme.tools.rows["\x1b[2J"]')})
    text = run("explain").out
    assert "\x1b" not in text
    assert "\\x1b[2J" in text


SQUASHED = """\
import torch

import acme


class Kernel(torch.autograd.Function):
    pass


def loss(model, x, y, squashes):
    scores = model(x)
    {}
"""


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("return acme.matching_loss(scores.softmax(-1), y)", "`acme.matching_loss` returns"),
        (
            "return torch.nn.functional.cross_entropy(acme.gather(scores.softmax(-1)), y)",
            "`acme.gather` returns",
        ),
        (
            "return torch.nn.functional.cross_entropy(scores.softmax(-1) if squashes else scores, y)",
            "`squashes` holds",
        ),
    ],
)
def test_probabilities_that_may_reach_a_loss_for_logits_are_undecided(project, explained, code, cause):
    project({"losses.py": SQUASHED.format(code)})
    [check] = explained("--select", "TL506")["undecided"]
    assert cause in check["message"]


def test_a_kernel_named_as_a_softmax_cross_entropy_is_decided(project, run):
    source = SQUASHED.format("return Kernel.apply(scores.softmax(-1), y)")
    project({"losses.py": source.replace("Kernel", "SoftmaxCrossEntropy")})
    assert "TL506" in run("check").out


def test_a_class_that_a_lightning_module_looks_up_is_named(project, explained):
    source = """\
import lightning
import torch


class Task(lightning.LightningModule):
    def __init__(self, zoo, name):
        super().__init__()
        self.net = getattr(zoo, name)()

    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
"""
    project({"task.py": source})
    [check] = explained("--select", "TL506")["undecided"]
    assert check["message"] == "The name that `getattr` looks up is not known."

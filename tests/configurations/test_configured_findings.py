"""Findings that need a configuration file, through the command line."""

import json

import pytest
from click.testing import CliRunner
from pygls.workspace import PositionCodec

from trainlint.cli.app import app
from trainlint.engine.configured import checking
from trainlint.server.buffers import Buffer, Document
from trainlint.server.snapshot import Snapshot

NETS = """
from torch import nn

class Scores(nn.Module):
    def __init__(self, squash=False):
        super().__init__()
        self.layer, self.squash = nn.Linear(4, 3), squash

    def forward(self, x):
        return self.layer(x).softmax(1) if self.squash else self.layer(x)

class Probabilities(nn.Module):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(4, 3), nn.Softmax(1))

    def forward(self, x):
        return self.layers(x)

class Logarithms(Scores):
    def forward(self, x):
        return self.layer(x).log_softmax(1)
"""
LOOP = """
def fit(model, criterion):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in torch.utils.data.DataLoader(torch.load("d.pt"), shuffle=True):
        optimizer.zero_grad()
        criterion(model(x), y).backward()
        optimizer.step()
"""
HYDRA = {
    "parts/nets.py": NETS,
    "train.py": f"""
import hydra, torch
from hydra.utils import instantiate
{LOOP}
@hydra.main(config_path="conf", config_name="main")
def main(cfg):
    fit(instantiate(cfg.model), instantiate(cfg["loss"]))

main()
""",
    "conf/main.yaml": "defaults:\n  - model: scores\n  - loss: entropy\n",
    "conf/model/scores.yaml": "_target_: parts.nets.Scores\n",
    "conf/loss/entropy.yaml": "_target_: torch.nn.CrossEntropyLoss\n",
}
FAULTY_OPTION = {"conf/model/soft.yaml": "# Soft.\n_target_: parts.nets.Probabilities\n"}
SOFT = "net: Probabilities\nloss: CrossEntropyLoss\n"


def script(load, net='cfg["net"]', loss='cfg["loss"]'):
    return f"""
import argparse, importlib, json, os, tomllib, torch, yaml
from pathlib import Path
from easydict import EasyDict
from omegaconf import OmegaConf
from parts import nets
{LOOP}
parser = argparse.ArgumentParser()
parser.add_argument("--config")
parser.add_argument("--usual", default="conf/a.yaml")
parser.add_argument("--absent", default="yours.yaml")
args = parser.parse_args()
cfg = {load}
fit(getattr(nets, {net})(), getattr(torch.nn, {loss})())
"""


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Write some files, run `check`, and give the findings."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".git").mkdir()

    def run(files, *arguments):
        for path, text in files.items():
            (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / path).write_text(text)
        result = CliRunner().invoke(app, ["check", "--output-format", "json", *arguments])
        assert result.exit_code in (0, 1), result.output
        return json.loads(result.stdout or "[]")

    return run


def codes(findings):
    return [finding["code"] for finding in findings]


def test_an_option_of_a_group_is_named_in_the_witness(check):
    assert check(HYDRA) == []
    [finding] = check(FAULTY_OPTION)
    [step] = [step for step in finding["related"] if step["filename"].endswith("soft.yaml")]
    assert (finding["code"], step["location"]["row"], finding["fix"]) == ("TL506", 2, None)


def test_choices_that_no_file_pairs_are_not_paired(check):
    paired = {
        "conf/model/logs.yaml": "_target_: parts.nets.Logarithms",
        "conf/loss/nll.yaml": "_target_: torch.nn.NLLLoss",
    }
    experiment = "# @package _global_\ndefaults: [override /model: logs, override /loss: nll]"
    assert check(HYDRA | paired | {"conf/experiment/logs.yaml": experiment}) == []
    assert codes(check({"conf/experiment/logs.yaml": experiment.replace("logs", "scores")})) == ["TL506"]


def test_a_flag_that_is_off_makes_no_fault(check):
    files = {
        "conf/main.yaml": HYDRA["conf/main.yaml"]
        + "decay: false\nlr: {_target_: torch.optim.lr_scheduler.StepLR}",
        "train.py": HYDRA["train.py"]
        .replace("fit(model, criterion)", "fit(model, criterion, cfg)")
        .replace('cfg["loss"])', 'cfg["loss"]), cfg')
        .replace("    for x, y", "    schedule = instantiate(cfg.lr, optimizer)\n    for x, y")
        .replace("optimizer.step()", "optimizer.step()\n        if cfg.decay:\n            schedule.step()"),
        "conf/model/scores.yaml": "_target_: parts.nets.Scores\nsquash: false",
    }
    assert check(HYDRA | files) == []
    assert codes(check({"train.py": files["train.py"].replace("schedule.step()", "pass")})) == ["TL503"]


def test_what_the_code_sets_replaces_what_the_file_says(check):
    line = '    cfg.model._target_ = "parts.nets.Scores"\n    fit(inst'
    assert check(HYDRA | FAULTY_OPTION | {"train.py": HYDRA["train.py"].replace("    fit(inst", line)}) == []


def test_without_recursion_the_class_gets_the_settings(check):
    wrapper = """
import hydra
def build(inner):
    return hydra.utils.instantiate(inner)
"""
    text = "_target_: parts.wrap.build\n_recursive_: false\ninner: {_target_: '${soft}'}"
    main = HYDRA["conf/main.yaml"] + "soft: parts.nets.Probabilities"
    files = {"parts/wrap.py": wrapper, "conf/model/scores.yaml": text, "conf/main.yaml": main}
    assert codes(check(HYDRA | files)) == ["TL506"]


def test_a_configuration_that_is_named_after_its_script(check):
    text = (
        HYDRA["train.py"]
        .replace('"main"', "pathlib.Path(__file__).stem")
        .replace("hydra, ", "hydra, pathlib, ")
    )
    other = {"conf/main.yaml": "model: {_target_: parts.nets.Probabilities}\ndefaults: [loss: entropy]"}
    assert check(HYDRA | other | {"train.py": text}) == []
    assert codes(check({"conf/train.yaml": other["conf/main.yaml"]})) == ["TL506"]


def test_compose(check):
    text = HYDRA["train.py"].replace('@hydra.main(config_path="conf", config_name="main")', "")
    call = 'with hydra.initialize(config_path="conf"):\n    main(hydra.compose("main", ["model=soft"]))'
    assert codes(check(HYDRA | FAULTY_OPTION | {"train.py": text.replace("main()", call)})) == ["TL506"]
    assert check({"train.py": text.replace("main()", call.replace("soft", "scores"))}) == []


@pytest.mark.parametrize(
    "arguments",
    [
        ['yaml.safe_load(open("conf/a.yaml"))'],
        ['yaml.safe_load((Path(__file__).parent / "conf" / "a.yaml").read_text())'],
        ['yaml.load(open(os.path.join(os.path.dirname(__file__), "./conf", "a.yaml")), yaml.Loader)'],
        ["yaml.safe_load(open(args.usual))"],
        ["yaml.safe_load(open(args.absent))"],
        ["dict(yaml.safe_load(open(args.config)), seed=1)"],
        ['yaml.safe_load(open(f"conf/{args.config}.yaml"))'],
        ["json.load(open(args.config))"],
        ['tomllib.load(open("conf/a.toml", "rb"))'],
        ["EasyDict(yaml.safe_load(open(args.config)))", "cfg.net", "cfg.loss"],
        ["argparse.Namespace(**yaml.safe_load(open(args.config)))", "cfg.net", "cfg.loss"],
        ["OmegaConf.merge(OmegaConf.load(args.config), OmegaConf.from_cli())", "cfg.net", "cfg.loss"],
        ["OmegaConf.to_container(OmegaConf.load(args.usual))"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_ways_to_load_a_file(check, arguments):
    files = {
        "conf/a.yaml": SOFT,
        "conf/a.json": '{"net": "Probabilities", "loss": "CrossEntropyLoss"}',
        "conf/a.toml": 'net = "Probabilities"\nloss = "CrossEntropyLoss"',
    }
    assert codes(check({"parts/nets.py": NETS, "train.py": script(*arguments), **files})) == ["TL506"]
    assert check({path: text.replace("Probabilities", "Scores") for path, text in files.items()}) == []


def test_a_name_that_picks_a_branch_of_a_helper_for_two_formats(check):
    helper = """
def load(path):
    if path.endswith(".json"):
        return json.load(open(path))
    return yaml.safe_load(open(path))

cfg = load(args.config)
if cfg["net"] == "soft":
    model = nets.Probabilities()
else:
    model = nets.Scores()
fit(model, getattr(torch.nn, cfg["loss"])())
"""
    files = {"parts/nets.py": NETS, "train.py": script("None").rpartition("fit(")[0] + helper}
    assert check(files | {"a.yaml": SOFT.replace("Probabilities", "plain")}) == []
    assert codes(check({"b.yaml": SOFT.replace("Probabilities", "soft")})) == ["TL506"]


def test_the_project_s_own_helper_resolves_a_target(check):
    helper = """
def build(section):
    module, name = section["target"].rsplit(".", 1)
    return getattr(importlib.import_module(module), name)(**section.get("params", {}))
fit(build(cfg.net), build(cfg.loss))
"""
    text = script("OmegaConf.load(args.config)").rpartition("fit(")[0] + helper
    settings = "net: {target: parts.nets.Probabilities}\nloss: {target: torch.nn.CrossEntropyLoss}"
    assert codes(check({"parts/nets.py": NETS, "train.py": text, "a.yaml": settings})) == ["TL506"]


@pytest.mark.parametrize(
    ("load", "others"),
    [
        ('OmegaConf.load("b.yaml")', {"b.yaml": SOFT.replace("Probabilities", "Scores")}),
        ('OmegaConf.load("a.yaml")', {}),  # it is in another folder
        ('OmegaConf.merge(OmegaConf.load("conf/a.yaml"), download())', {}),
        ("OmegaConf.load(args.config)", {"conf/a.yaml": "net: Probabilities"}),
        ("OmegaConf.load(args.config)", {"conf/a.yaml": SOFT + "size: {{ size }}"}),
        ("OmegaConf.load(args.config)", {"conf/a.yaml": SOFT + "size: ["}),
    ],
)
def test_files_that_are_not_what_the_code_gets(check, load, others):
    assert check({"parts/nets.py": NETS, "train.py": script(load), "conf/a.yaml": SOFT} | others) == []


def test_lightning_cli_with_a_module_in_another_file(check):
    files = {
        "parts/nets.py": NETS,
        "parts/task.py": """
import lightning, torch
class Task(lightning.LightningModule):
    def __init__(self, net, schedule):
        super().__init__()
        self.net = net
    def training_step(self, batch, index):
        return torch.nn.functional.cross_entropy(self.net(batch[0]), batch[1])
""",
        "main.py": "from lightning.pytorch.cli import LightningCLI\nclass Own(LightningCLI): ...\nOwn()",
        "a.yaml": """
fit:
  model:
    class_path: parts.task.Task
    init_args:
      net: {class_path: parts.nets.Probabilities}
      schedule: {class_path: torch.optim.lr_scheduler.StepLR}
""",
    }
    assert codes(check(files)) == ["TL506"]
    assert check({"a.yaml": files["a.yaml"].replace("Probabilities", "Scores")}) == []


def test_a_fault_that_needs_no_configuration_keeps_its_fix(check):
    text = script('OmegaConf.load("a.yaml")').replace("        optimizer.zero_grad()\n", "")
    [plain] = check({"parts/nets.py": NETS, "train.py": text})
    assert plain["fix"]
    assert check({"a.yaml": SOFT.replace("Probabilities", "Scores")}) == [plain]


@pytest.mark.parametrize("given", ["conf/model/soft.yaml", "parts/nets.py", "train.py"])
def test_a_run_on_any_file_of_the_chain_finds_it(check, given):
    assert codes(check(HYDRA | FAULTY_OPTION, given)) == ["TL506"]


def test_the_cache_follows_edited_new_and_deleted_files(check, tmp_path):
    assert check(HYDRA) == []
    assert codes(check(FAULTY_OPTION)) == ["TL506"]
    assert check({"conf/model/soft.yaml": "_target_: parts.nets.Scores"}) == []
    assert codes(check(FAULTY_OPTION)) == ["TL506"]
    (tmp_path / "conf/model/soft.yaml").unlink()
    assert check({}) == []


def test_a_folder_of_very_many_json_files_is_data(check):
    files = {"parts/nets.py": NETS, "train.py": script("json.load(open(args.config))")}
    files["data/a.json"] = '{"net": "Probabilities", "loss": "CrossEntropyLoss"}'
    assert codes(check(files)) == ["TL506"]
    assert check({f"data/{number}.json": "{}" for number in range(100)}) == []


def test_the_editor_sees_an_unsaved_configuration(check, tmp_path):
    check(HYDRA)
    file = tmp_path / "conf/model/scores.yaml"
    buffer = Buffer(b"_target_: parts.nets.Probabilities", {None: Document(file.as_uri(), 1)})
    shown = Snapshot({file: buffer}, PositionCodec()).diagnostics()
    [diagnostic] = shown[(tmp_path / "parts/nets.py").as_uri()]
    assert file.as_uri() in [step.location.uri for step in diagnostic.related_information]


def test_a_broken_file_given_by_name_is_no_finding(check):
    assert check(HYDRA | {"conf/main.yaml": "a: [", "b.json": "{"}, "conf/main.yaml", "b.json") == []


def test_a_comment_in_the_configuration_suppresses_it(check):
    text = "_target_: parts.nets.Probabilities  # trainlint: ignore[TL506]"
    assert check(HYDRA | {"conf/model/soft.yaml": text}) == []


def test_a_baseline_accepts_it(check):
    check(HYDRA | FAULTY_OPTION, "--write-baseline", "accepted.json")
    assert check({}, "--baseline", "accepted.json") == []


@pytest.mark.parametrize("output", ["full", "concise", "github", "sarif"])
def test_each_format_shows_it(check, output):
    check(HYDRA | FAULTY_OPTION)
    result = CliRunner().invoke(app, ["check", "--output-format", output])
    assert (result.exit_code, "TL506" in result.stdout) == (1, True)


def test_only_configurations_that_choose_other_code_are_followed(check, monkeypatch):
    followed = []
    follow = checking.program_of
    monkeypatch.setattr(checking, "program_of", lambda *a, **k: followed.append(a) or follow(*a, **k))
    monkeypatch.setattr("trainlint.engine.pool._Pool.run", lambda *_: iter(()))
    sweep = {f"conf/model/a{n}.yaml": f"_target_: parts.nets.Scores\nwidth: {n}" for n in range(100)}
    assert codes(check(HYDRA | sweep | FAULTY_OPTION)) == ["TL506"]
    assert len(followed) == 3  # the default, the faulty option, and that again with its flags unknown


def test_a_large_program_is_followed_again_for_a_model_but_not_for_a_dataset(check, monkeypatch):
    followed = []
    follow = checking.program_of
    monkeypatch.setattr(checking, "program_of", lambda *a, **k: followed.append(a) or follow(*a, **k))
    monkeypatch.setattr(checking, "_MAX_EVENTS_FOR_SIDE_PARTS", 0)
    monkeypatch.setattr("trainlint.engine.pool._Pool.run", lambda *_: iter(()))
    files = {
        "train.py": HYDRA["train.py"].replace("    fit(inst", "    instantiate(cfg.data)\n    fit(inst"),
        "parts/rows.py": "import torch\nclass A(torch.utils.data.Dataset): ...\nclass B(A): ...",
        "conf/main.yaml": HYDRA["conf/main.yaml"] + "  - data: a",
        "conf/data/a.yaml": "_target_: parts.rows.A",
        "conf/data/b.yaml": "_target_: parts.rows.B",
    }
    assert codes(check(HYDRA | files | FAULTY_OPTION)) == ["TL506"]
    assert len(followed) == 3


def test_a_name_that_picks_a_branch_of_a_configured_class(check):
    loss = """
from torch import nn
class Loss(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind = kind
        if self.kind == "entropy":
            self.inner = nn.CrossEntropyLoss()
        elif self.kind == "squares":
            self.inner = nn.MSELoss()
        else:
            self.inner = lookup(kind)
    def forward(self, x, y):
        return self.inner(x, y)
"""
    files = HYDRA | FAULTY_OPTION | {"parts/loss.py": loss}
    assert check(files | {"conf/loss/entropy.yaml": "{_target_: parts.loss.Loss, kind: squares}"}) == []
    assert codes(check({"conf/loss/entropy.yaml": "{_target_: parts.loss.Loss, kind: entropy}"})) == ["TL506"]


def test_a_head_that_is_added_by_name(check):
    text = script("None").rpartition("fit(")[0].replace("model(x)", "model.head(x)")
    text += 'net = nets.Scores()\nnet.add_module("head", nets.Probabilities())\n'
    files = {"parts/nets.py": NETS, "train.py": text + "fit(net, torch.nn.CrossEntropyLoss())"}
    assert codes(check(files)) == ["TL506"]

"""What may override a configuration: other files of a composition, the code, and a CLI's arguments."""

import pytest

from tests.configurations.test_configured_findings import FAULTY_OPTION, HYDRA, NETS

SQUARES = "torch.nn.MSELoss"
TO_SQUARES = f"# @package _global_\nloss: {{_target_: {SQUARES}}}"
LAYER = f'{{"loss": {{"_target_": "{SQUARES}"}}}}'
SOFT = HYDRA | FAULTY_OPTION | {"conf/main.yaml": "defaults:\n  - model: soft\n  - loss: entropy\n"}


@pytest.fixture
def codes(project, run):
    def found(files):
        project(files)
        done = run("check", "--output-format", "json", "--jobs", "1", "--no-cache")
        assert done.code in (0, 1), done.err
        return [finding["code"] for finding in done.json]

    return found


@pytest.mark.parametrize(
    ("entry", "is_faulty"),
    [
        ("pair: ${model}_${loss}", False),
        ("optional pair: ${defaults.0.model}_${defaults.1.loss}", False),
        ("pair: ${oc.env:PAIR}", False),
        ("pair: ???", False),
        ("site: registered", False),
        ("optional site: elsewhere\nhydra: {searchpath: [pkg://acme]}", False),
        ("optional site: absent", True),
        ("optional pair: ${loss}_${model}", True),
        ("data: ???", True),
        ("data: absent", True),
        ("hydra/job_logging: colorlog", True),
    ],
)
def test_a_later_default_that_may_replace_the_loss(codes, entry, is_faulty):
    files = {"conf/pair/soft_entropy.yaml": TO_SQUARES, "conf/data/a.yaml": "size: 1"}
    main = {"conf/main.yaml": f"{SOFT['conf/main.yaml']}  - {entry}"}
    assert codes(SOFT | files | main) == ["TL506"] * is_faulty


def test_an_open_choice_of_presets_leaves_their_groups_open(codes):
    files = {
        "conf/main.yaml": SOFT["conf/main.yaml"] + "  - task: ???",
        "conf/task/a.yaml": "defaults: [override /model: scores]",
    }
    assert codes(SOFT | files) == []


@pytest.mark.parametrize(("loss", "expected"), [("squares", []), ("entropy", ["TL506"])])
def test_a_preset_in_a_folder_of_any_name(codes, loss, expected):
    files = {
        "conf/loss/squares.yaml": f"_target_: {SQUARES}",
        "conf/zoo/a.yaml": f"# @package _global_\ndefaults: [override /model: soft, override /loss: {loss}]",
    }
    assert codes(HYDRA | FAULTY_OPTION | files) == expected


def with_line(line):
    text = SOFT["train.py"].replace("    fit(inst", f"    {line}\n    fit(inst")
    return {"train.py": f"import acme, sys, wandb\nfrom omegaconf import OmegaConf{text}"}


@pytest.mark.parametrize(
    "line",
    [
        f'OmegaConf.update(cfg, "loss._target_", "{SQUARES}")',
        "OmegaConf.update(cfg, acme.key, acme.value)",
        f'cfg = OmegaConf.merge(cfg, OmegaConf.from_dotlist(["loss._target_={SQUARES}"]))',
        'cfg.merge_with_dotlist([f"loss._target_={acme.name}"])',
        f"OmegaConf.unsafe_merge(cfg, {LAYER})",
        f"cfg.merge_with({LAYER})",
        "cfg.merge_with(acme.download())",
        "cfg.update(acme.download())",
        "acme.apply_overrides(cfg)",
        "acme.Patcher().patch(cfg.loss)",
    ],
)
def test_code_that_may_replace_the_loss(codes, line):
    assert codes(SOFT | with_line(line)) == []


def test_code_that_leaves_the_loss(codes):
    lines = """OmegaConf.update(cfg, "data.size", acme.size); cfg.merge_with({"loss": {"reduction": "sum"}})
    cfg.merge_with_dotlist(sys.argv); cfg.merge_with(OmegaConf.from_cli()); OmegaConf.resolve(cfg)
    print(cfg); wandb.config.update(cfg); acme.logger().info(cfg); acme.log_config(cfg)
    n = acme.count(cfg)"""
    assert codes(SOFT | with_line(lines)) == ["TL506"]


def test_code_that_brings_the_fault(codes):
    line = 'OmegaConf.update(cfg, "model._target_", "parts.nets.Probabilities")'
    assert codes(HYDRA | with_line(line)) == ["TL506"]


CLI = """
import lightning, torch
from lightning.pytorch.cli import LightningCLI

class Linking(LightningCLI):
    def add_arguments_to_parser(self, parser):
        parser.link_arguments("data.loss", "model.loss")

class Task(lightning.LightningModule):
    def __init__(self, net: torch.nn.Module, loss: torch.nn.Module = torch.nn.CrossEntropyLoss()):
        super().__init__()
        self.net, self.loss = net, loss
    def training_step(self, batch, index):
        return self.loss(self.net(batch[0]), batch[1])

"""


@pytest.mark.parametrize(
    ("call", "loss", "is_faulty"),
    [
        ("LightningCLI(Task)", "", True),
        ("Linking(Task)", "", False),
        ("Linking(Task)", "loss: torch.nn.CrossEntropyLoss", True),
        ("LightningCLI(Task)", f"loss: {SQUARES}", False),
        ('LightningCLI(Task, args=["fit", "--config=a.yaml", "--trainer.max_epochs", "1"])', "", True),
        (f'LightningCLI(Task, args=["fit", "-c", "a.yaml", "--model.loss", "{SQUARES}"])', "", False),
        ('LightningCLI(Task, args=["fit", "-c", "a.yaml", f"--model.loss={input()}"])', "", False),
        (f'LightningCLI(Task, args={{"model": {{"loss": "{SQUARES}"}}}})', "", False),
    ],
)
def test_where_a_cli_takes_the_loss_from(codes, call, loss, is_faulty):
    settings = f"model:\n  net: {{class_path: parts.nets.Probabilities}}\n  {loss}"
    assert codes({"parts/nets.py": NETS, "main.py": CLI + call, "a.yaml": settings}) == ["TL506"] * is_faulty

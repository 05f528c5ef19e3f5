"""What `trainlint explain` says of a project that ships configurations."""

import pytest

from trainlint.engine.configured import checking

NETS = """
from torch import nn

class Wide(nn.Linear): ...
class Narrow(nn.Linear): ...
"""
LOOP = """
import torch

def fit(model):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x, y in torch.utils.data.DataLoader(torch.load("d.pt"), shuffle=True):
        optimizer.zero_grad()
        torch.nn.functional.cross_entropy(model(x), y).backward()
        optimizer.step()
"""
SCRIPT = """
import hydra
from loop import fit

@hydra.main(config_path="conf", config_name="main")
def main(cfg):
    fit(hydra.utils.instantiate(cfg.model))

main()
"""
CODE = {"nets.py": NETS, "loop.py": LOOP, "train.py": SCRIPT}
FILES = CODE | {
    "conf/main.yaml": "defaults: [model: wide]",
    "conf/model/wide.yaml": "_target_: nets.Wide",
    "conf/model/narrow.yaml": "_target_: nets.Narrow",
}


@pytest.fixture
def explain(project, run):
    def explained(files):
        project(files)
        done = run("explain", "--output-format", "json", "--jobs", "1")
        assert done.code == 0, done.err
        causes = {(each["filename"].rpartition("/")[2], each["message"]) for each in done.json["undecided"]}
        return [loop["models"] for loop in done.json["training_loops"]], causes

    return explained


def test_parts_are_shown_as_the_configurations_choose_them(explain):
    assert explain(FILES) == ([["`model` (Wide)", "`model` (Narrow)"]], set())


def test_a_configuration_supplies_the_caller(explain):
    script = SCRIPT.replace("from loop import fit", "").replace(
        "fit(hydra.utils.instantiate", "(hydra.utils.call"
    )
    main = "model: {_target_: loop.fit, model: {_target_: nets.Wide}}"
    assert explain(CODE | {"train.py": script, "conf/main.yaml": main}) == ([["`model` (Wide)"]], set())


def test_a_model_that_one_configuration_leaves_unknown(explain):
    _, [(_, message)] = explain(
        FILES | {"conf/model/narrow.yaml": "_target_: nets.acme", "nets.py": NETS + "from zoo import acme"}
    )
    assert "zoo.acme" in message


def test_a_file_that_was_not_found(explain):
    _, [(name, message)] = explain(CODE)
    assert (name, "No configuration file" in message) == ("train.py", True)


@pytest.mark.parametrize("path", ["conf/main.yaml", "conf/model/narrow.yaml"])
@pytest.mark.parametrize("text", ["a: [", "{% if wide %}"])
def test_a_file_that_cannot_be_read(explain, path, text):
    _, [(name, message)] = explain(FILES | {path: text})
    assert path.endswith(name)
    assert "broken, a template" in message


def test_configurations_past_the_limit(explain, monkeypatch):
    monkeypatch.setattr(checking, "_MAX_TRACES", 1)
    monkeypatch.setattr("trainlint.engine.pool._Pool.run", lambda *_: iter(()))
    _, [(_, message)] = explain(FILES)
    assert "conf/model/narrow.yaml" in message


def test_a_library_s_class_is_shown_in_place_of_its_builder(explain):
    models, _ = explain(CODE | {"conf/main.yaml": "model: {_target_: torch.nn.Linear}"})
    assert models == [["`model` (torch.nn.Linear)"]]


@pytest.mark.parametrize(
    ("main", "cause"),
    [("defaults: [main]", "form a cycle"), ("defaults:\n- model: ${oc.env:M}", "leaves it open")],
)
def test_a_composition_that_chooses_no_model(explain, main, cause):
    _, [(_, message)] = explain(FILES | {"conf/main.yaml": main})
    assert cause in message


def test_a_name_that_is_not_known(explain):
    _, [(_, message)] = explain(CODE | {"train.py": "import loop, nets\nloop.fit(getattr(nets, input())())"})
    assert "looks up is not known" in message


def test_a_configuration_file_stands_for_the_scripts_that_read_it(project, run):
    project(FILES | {"other.yaml": "a: 1"})
    assert (
        len(run("explain", "--output-format", "json", "conf/model/narrow.yaml").json["training_loops"]) == 1
    )
    assert run("explain", "--output-format", "json", "other.yaml").json["training_loops"] == []
    done = run("check", "conf/model/narrow.yaml")
    assert "Checked 1 file and found 1 training loop" in done.out + done.err


@pytest.mark.parametrize(
    "made",
    [
        "getattr(nets, input())()",
        "nets.__dict__[input()]()",
        "{'a': nets.Wide, 'b': nets.Narrow, 'c': nets.Tall, 'd': nets.Flat}[input()]()",
        "{'a': other.Net, 'b': nets.Narrow, 'c': nets.Tall, 'd': nets.Flat}[args.net]()",
    ],
)
def test_a_file_that_an_unfollowed_model_may_come_from_says_so(project, run, made):
    script = (
        "import argparse, loop, nets, other\nparser = argparse.ArgumentParser()\n"
        f"parser.add_argument('--net', default='a')\nargs = parser.parse_args()\nloop.fit({made})"
    )
    nets = NETS + "class Tall(nn.Linear): ...\nclass Flat(nn.Linear): ...\n"
    other = "import torch\nclass Net(torch.nn.Linear): ...\n"
    project(CODE | {"nets.py": nets, "other.py": other, "train.py": script})

    def open_codes(path):
        listed = run("explain", "--output-format", "json", "--jobs", "1", path).json["undecided"]
        return [each["code"] for each in listed if "not every choice was followed" in each["message"]]

    assert "TL506" in open_codes("nets.py")
    assert open_codes("other.py") == []

"""A fix is offered only if all that reaches the edited code asks for it, on both sides of each switch."""

import json

import pytest

HELPER = """\
import torch


def step(model, optimizer, x, update=True):
    model(x).sum().backward()
    if update:
        optimizer.step()
"""
SET_UP = """\
import torch
model = torch.nn.Linear(4, 1)
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
"""
FAULTY = "for x in torch.randn(9, 8, 4):\n    step(model, optimizer, x)\n"
ACCUMULATING = """\
for i, x in enumerate(torch.randn(9, 8, 4)):
    step(model, optimizer, x, update=i % 4 == 3)
    if i % 4 == 3:
        optimizer.zero_grad()
"""
IMPORT = "from engine import step\n"
PLAIN_HELPER = HELPER.replace("    if update:\n    ", "")
TOTAL = (
    SET_UP
    + """\
total = 0
for x in torch.randn(9, 8, 4):
    loss = model(x).sum()
    optimizer.zero_grad()
    loss.backward(retain_graph=True)
    optimizer.step()
    total += loss
"""
)


@pytest.fixture
def fixes(project, run):
    """For each finding of a rule in these files, whether it has a fix."""

    def check(files, code, *arguments):
        project(files)
        done = run("check", "--output-format", "json", *arguments)
        assert done.code == 1, done.err
        return [each["fix"] is not None for each in done.json if each["code"] == code]

    return check


def test_callers_that_agree_get_the_fix(fixes):
    script = IMPORT + SET_UP + FAULTY
    assert fixes({"engine.py": PLAIN_HELPER, "a.py": script, "b.py": script + FAULTY}, "TL501") == [True]


@pytest.mark.parametrize("given", [(), ("a.py",), ("a.py", "engine.py"), ("engine.py",)])
@pytest.mark.parametrize(
    "other",
    [
        {"b.py": IMPORT + SET_UP + ACCUMULATING},
        {"b.py": IMPORT + SET_UP + "step(model, None, torch.ones(4), update=False)\n"},
        {"b.py": IMPORT + "def warm_up(model, x):\n    step(model, None, x, False)\n"},
        {"b.py": IMPORT + SET_UP + "PROBE = False\nif PROBE:\n    step(model, None, x, False)\n"},
        {"b.py": IMPORT + "import acme\nacme.Runner(step).run()\n"},
        {"b.py": IMPORT + "print 'old'\nstep(model, None, x, False)\n"},
        {"test_engine.py": IMPORT + "def test_step(model, x):\n    step(model, None, x, False)\n"},
    ],
    ids=["accumulates", "probes", "uncalled", "switched-off", "hands-it-over", "unreadable", "unit-test"],
)
def test_another_user_of_a_helper_rules_its_fix_out(fixes, other, given):
    files = {"engine.py": PLAIN_HELPER, "a.py": IMPORT + SET_UP + FAULTY}
    assert fixes(files, "TL501", *given) == [True]
    assert fixes(other, "TL501", *given) == [False]


def test_a_second_caller_in_the_same_file_rules_it_out(fixes):
    assert fixes({"a.py": HELPER + SET_UP + FAULTY + ACCUMULATING}, "TL501") == [False]


@pytest.mark.parametrize(
    "other",
    [
        {"old.py": "print 'step'\nstep()\n"},
        {"test_other.py": "from other import step\ndef test_step():\n    step()\n", "other.py": ""},
        {"b.py": "import engine\nimport acme\nacme.make().step()\n"},
    ],
)
def test_something_else_of_the_same_name_has_no_say(fixes, other):
    assert fixes({"engine.py": PLAIN_HELPER, "a.py": IMPORT + SET_UP + FAULTY, **other}, "TL501") == [True]


@pytest.mark.parametrize(
    "switch",
    [
        "WHOLE = False\nif WHOLE:\n    {}\n",
        "config = {{'mode': 'batches'}}\nif config['mode'] == 'whole':\n    {}\n",
        "A = B = 0\nif A > 1:\n    INNER = False\n    if INNER:\n        {}\n",
        "def finish(whole=False):\n    if whole:\n        {}\nfinish()\n",
        "WHOLE = True\nif WHOLE:\n    pass\nelse:\n    {}\n",
        "if False:\n    {}\n",
    ],
)
def test_a_branch_that_is_switched_off_counts_as_a_reader(fixes, switch):
    assert fixes({"a.py": TOTAL + switch.format("print(total)")}, "TL203") == [True]
    assert fixes({"a.py": TOTAL + switch.format("total.backward()")}, "TL203") == [False]


def test_the_fix_takes_the_form_that_a_switched_off_branch_needs(project, run):
    root = project({"a.py": TOTAL + "SAVE = False\nif SAVE:\n    print(total.cpu())\n"})
    run("fix", "--apply")
    assert "total += loss.detach()" in (root / "a.py").read_text()


@pytest.mark.parametrize(("broken", "is_fixed"), [("total.backward(", False), ("see the notes below", True)])
def test_a_cell_that_does_not_parse_may_read_the_variables_that_it_names(fixes, broken, is_fixed):
    cells = [{"cell_type": "code", "source": each} for each in (TOTAL, broken)]
    assert fixes({"a.ipynb": json.dumps({"nbformat": 4, "cells": cells})}, "TL203") == [is_fixed]


def notebook(*cells):
    return json.dumps({"nbformat": 4, "cells": [{"cell_type": "code", "source": each} for each in cells]})


@pytest.mark.parametrize("given", [(), ("lib/fit.py",)])
@pytest.mark.parametrize(
    "loader",
    [
        {"a.ipynb": notebook("%run lib/fit.py --epochs 3")},
        {"a.py": "get_ipython().run_line_magic('run', './lib/fit.py')\n"},
        {"a.py": "import importlib\nprint(importlib.import_module('lib.fit').total.item())\n"},
        {"a.py": "import runpy\nprint(runpy.run_path('lib/fit.py')['total'].item())\n"},
        {"a.py": "import runpy\nfor script in ['lib/fit.py']:\n    runpy.run_path(script)\n"},
        {"a.py": "from lib import fit\nprint(getattr(fit, name).item())\n"},
        {"a.py": "from lib import fit\nprint(vars(fit)[name].item())\n"},
        {"a.py": "import config\nconfig.rate = schedule\nimport lib.fit\nprint()\n", "config.py": ""},
        {"a.py": "exec(open('lib/fit.py').read())\n"},
    ],
)
def test_a_file_that_is_run_without_an_import_may_have_any_reader(fixes, loader, given):
    unrelated = {name: text.replace("fit", "other") for name, text in loader.items()}
    assert fixes({"lib/fit.py": TOTAL, **unrelated}, "TL203", *given) == [True]
    assert fixes(loader, "TL203", *given) == [False]


@pytest.mark.parametrize(("magic", "is_fixed"), [("%run -i report.py", False), ("%run report.py", True)])
def test_a_script_that_is_run_in_a_notebook_s_namespace_may_read_it(fixes, magic, is_fixed):
    assert fixes({"a.ipynb": notebook(TOTAL, magic), "report.py": ""}, "TL203") == [is_fixed]


def test_a_subclass_that_nothing_instantiates_is_a_caller_that_was_not_followed(fixes):
    base = "class Base:\n    def step(self, model, optimizer, x):\n"
    base += "        model(x).sum().backward()\n        optimizer.step()\n"
    script = "from engine import Base\n" + SET_UP + "step = Base().step\n" + FAULTY
    subclass = "from engine import Base\nclass Other(Base):\n    def log(self):\n        print()\n"
    assert fixes({"engine.py": base, "a.py": script}, "TL501") == [True]
    assert fixes({"other.py": subclass}, "TL501") == [False]
    assert fixes({"b.py": script.replace("engine", "other").replace("Base", "Other")}, "TL501") == [True]


BEST = (
    SET_UP
    + """\
best = 9.0
for x in torch.randn(9, 8, 4):
    optimizer.zero_grad()
    model(x).sum().backward()
    optimizer.step()
    score = model(x).sum().item()
    if score < best:
        best = score
        kept = model.state_dict()
model.load_state_dict(kept)
"""
)


@pytest.mark.parametrize(("own", "is_fixed"), [("from copy import copy", False), ("import copy", True)])
def test_a_new_import_must_not_replace_a_name_of_a_star_importer(fixes, own, is_fixed):
    assert fixes({"fit.py": BEST, "a.py": f"{own}\nfrom fit import *\n"}, "TL515") == [is_fixed]


@pytest.mark.parametrize(("read", "is_fixed"), [("weight.grad.norm()", False), ("weight.norm()", True)])
def test_an_importer_may_read_the_gradients_that_the_last_step_leaves(fixes, read, is_fixed):
    loop = "for i, x in enumerate(torch.randn(9, 8, 4)):\n    model(x).sum().backward()\n"
    script = f"{SET_UP}{loop}    if i % 4 == 3:\n        optimizer.step()\n"
    assert fixes({"fit.py": script, "a.py": f"from fit import model\nmodel.{read}\n"}, "TL501") == [is_fixed]


@pytest.mark.parametrize("given", [(), ("fit.py",)])
@pytest.mark.parametrize(("name", "is_fixed"), [("total", False), ("other", True)])
def test_a_module_whose_name_is_in_a_configuration_file_may_be_this_one(fixes, name, is_fixed, given):
    reader = f"import importlib\nprint(importlib.import_module(config.module).{name}.item())\n"
    assert fixes({"fit.py": TOTAL, "a.py": reader}, "TL203", *given) == [is_fixed]


def test_any_file_may_read_a_checkpoint_whose_layout_a_fix_changes(fixes):
    model = (
        "from torch import nn\nclass Net(nn.Module):\n    def __init__(self):\n        super().__init__()\n"
    )
    model += "        self.layers = [nn.Linear(4, 4), nn.Linear(4, 4)]\n"
    assert fixes({"net.py": model}, "TL508") == [True]
    assert fixes({"report.py": "import torch\nw, b = torch.load('m.pt').values()\n"}, "TL508") == [False]

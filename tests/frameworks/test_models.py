"""Every built-in model file against the source of its library, which is read and never run."""

import gc
import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

import pytest
import tomli
from harness import CHECKOUT, HERE, MINDSPORE_PYTHON, PYTHON
from model_audit import Audit, Claim

from trainlint.frameworks.catalogue import BUILT_IN
from trainlint.frameworks.library import Library
from trainlint.frameworks.library_source.definitions import LibrarySource

SOURCES = Path(os.environ.get("TRAINLINT_TEST_SOURCES", CHECKOUT / ".venv-sources"))
HINTS = tomli.loads((HERE / "model_sources.toml").read_text("utf-8"))


def site_packages(python):
    command = [python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))"]
    return Path(subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip())


def installed(folder):
    assert (SOURCES / folder).is_dir(), f"{SOURCES / folder} does not exist; scripts/test sets it up"
    return SOURCES / folder


@pytest.fixture
def current():
    # Much of Python's own library is compiled, so it is read from the stubs that mypy ships.
    python = Path(find_spec("mypy").origin).with_name("typeshed") / "stdlib"
    tools = Path(pytest.__file__).parents[1]
    frameworks = map(site_packages, (PYTHON, MINDSPORE_PYTHON))
    gc.disable()  # the trees are large, and none of them is garbage until the test ends
    yield LibrarySource([python, *frameworks, installed("current"), tools])
    gc.enable()


def test_the_built_in_models_agree_with_their_libraries(current):
    models = [Library(path) for path in sorted(BUILT_IN.glob("*.toml"))]
    audit = Audit(models, [current, LibrarySource([installed("old")])], HINTS)
    problems = {
        claim: f"{model.path.name}: {claim.about}: {claim.name} {problem}"
        for model in models
        for claim, problem in audit.verdicts(model).items()
        if problem
    }
    unverifiable = {
        Claim(about, name)
        for table in HINTS["unverifiable"]
        for about in table.keys() - {"because"}
        for name in table[about].split()
    }
    wrong = [message for claim, message in problems.items() if claim not in unverifiable]
    assert not wrong, "\n".join(wrong)
    assert not unverifiable - problems.keys(), "these are declared unverifiable, but hold or are not claimed"


MODEL = """
format = 1

[aliases]
"torch.optim" = "torch.optim.adam"
"torch.utils.data.DataLoader" = "torch.utils.data.dataloader.DataLoader"

[kinds."torch.Optimizer"]
title = "optimizer"

[[functions]]
in = "torch.optim"
names = "Adam"
returns = "torch.Optimizer"
signature = "params lr * fused"

[[methods]]
of = "torch.Optimizer"
names = "step"
signature = "closure"
"""


MISTAKES = {
    ('"Adam"', '"Adma"'): ("names", "torch.optim.Adma", "does not exist"),
    ("params lr", "lr params"): ("signatures", "torch.optim.Adam", "begins with (params lr)"),
    ("fused", "fuse"): ("signatures", "torch.optim.Adam", "has no parameter fuse"),
    ("optim.adam", "optim.adma"): ("aliases", "torch.optim.adma", "does not exist"),
    ("optim.adam", "optim.swa_utils"): ("aliases", "torch.optim.swa_utils", "shares no definition"),
    ("dataloader.DataLoader", "Subset"): ("aliases", "torch.utils.data.Subset", "shares no definition"),
    ('"Adam"', '"Adma*"'): ("names", "torch.optim.Adma*", "does not exist"),
    ('"step"', '"steps"'): ("methods", "torch.Optimizer.steps", "is in none of the kind's classes"),
    ("closure", "loss"): ("method-signatures", "torch.Optimizer.step", "begins with (closure)"),
}


def test_each_kind_of_mistake_is_found(current, tmp_path):
    def verdicts(text):
        (tmp_path / "torch.toml").write_text(text)
        model = Library(tmp_path / "torch.toml")
        return Audit([model], [current], {}).verdicts(model)

    assert set(verdicts(MODEL).values()) == {None}
    for (right, wrong), (about, name, problem) in MISTAKES.items():
        assert (verdicts(MODEL.replace(right, wrong))[Claim(about, name)] or "").startswith(problem), wrong

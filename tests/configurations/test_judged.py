"""The rules see a configured trace only if it has code or choices that are new to them."""

import pytest

from trainlint.engine.configured.checking import ConfiguredCheck
from trainlint.engine.programs import program_of
from trainlint.engine.request import Request
from trainlint.engine.verdicts import Verdicts
from trainlint.engine.workspace import Workspace

SCRIPT = """
import torch, yaml
settings = yaml.safe_load(open("run.yaml"))
model = torch.nn.Linear(4, 1)
optimizer = {optimizer}(model.parameters(), lr=settings["rate"])
"""


@pytest.mark.parametrize(
    ("optimizer", "traces"), [("torch.optim.SGD", 0), ("getattr(torch.optim, settings['method'])", 1)]
)
def test_a_configuration_that_only_sets_numbers_is_not_judged(tmp_path, optimizer, traces):
    files = {
        "train.py": SCRIPT.format(optimizer=optimizer).encode(),
        "run.yaml": b"rate: 0.1\nmethod: Adam\n",
    }
    workspace = Workspace(
        Request(
            tmp_path, ("train.py",), frozenset(), frozenset(), overlays=files, configurations=("run.yaml",)
        )
    )
    check = ConfiguredCheck(workspace, Verdicts(program_of(workspace, "train.py"), [], False))
    assert (len(list(check.traces())), check.files) == (traces, {"run.yaml"})

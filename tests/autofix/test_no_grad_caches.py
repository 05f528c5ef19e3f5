"""TL206 has no fix where training could reuse what the loop computed, or attention would differ."""

import pytest
from fix_outcomes import fixed

from trainlint.facts.written_code import searching

PROGRAM = """\
import functools
import torch
from torch import nn
from torch.nn.utils import parametrize
from torch.utils.data import DataLoader

TABLES = {{}}
class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.scale = nn.Parameter(torch.ones(4))
        {set_up}
    {decorator}
    def table(self):
        {body}
        return self.scale + 1
    def forward(self, x):
        return x * self.{use}
model = nn.Sequential(Layer(), nn.Linear(4, 1))
loader = DataLoader(torch.load("rows.pt"))
def evaluate():
    model.eval()
    for x in loader:
        print(model(x).item())
{call}
"""
PLAIN = {"set_up": "", "decorator": "", "body": "", "use": "table()", "call": "evaluate()"}
HARMLESS = {
    "plain": {},
    "property": {"decorator": "@property", "use": "table"},
    "local-list": {"body": "parts = []; parts.append(self.scale)"},
    "counter": {"body": "self.calls += 1"},
    "cache-elsewhere": {"call": "@functools.cache\ndef load(): return 1\nload()\nevaluate()"},
    "autocast-elsewhere": {"call": "evaluate()\nwith torch.autocast('cpu'):\n    print(1)"},
}
HARMFUL = {
    "lru-cache": {"decorator": "@functools.lru_cache(None)"},
    "cached-property": {"decorator": "@functools.cached_property", "use": "table"},
    "cache-by-call": {"set_up": "self.table = functools.cache(self.table)"},
    "attribute": {"body": "self.kept = self.scale * 2"},
    "global-dictionary": {"body": "TABLES.setdefault(4, self.scale * 2)"},
    "global-variable": {"body": "global kept; kept = self.scale * 2"},
    "buffer": {"body": "self.register_buffer('kept', self.scale * 2)"},
    "asking-property": {"decorator": "@property", "body": "assert torch.is_grad_enabled()", "use": "table"},
    "parametrize": {"body": "with parametrize.cached(): pass"},
    "autocast": {"call": "scope = torch.autocast('cpu')\nwith scope:\n    evaluate()"},
    "attention": {
        "set_up": "self.attend = nn.MultiheadAttention(4, 2, batch_first=True)",
        "use": "attend(x, x, x, x[..., 0] == 0)[0]",
    },
}


@pytest.mark.parametrize("name", [*HARMLESS, *HARMFUL])
def test_the_loop_is_wrapped_only_if_nothing_is_kept(project, run, name):
    program = PROGRAM.format(**{**PLAIN, **{**HARMLESS, **HARMFUL}[name]})
    assert fixed(project, run, program, "TL206").safety == ["safe" if name in HARMLESS else None]


def test_nested_lambdas_are_not_each_searched_anew(project, run, monkeypatch):
    searched = []
    walk = searching.walk
    monkeypatch.setattr(searching, "walk", lambda code: searched.append(code) or walk(code))

    def searches(depth):
        searched.clear()
        code = (
            "import torch\nmodel = torch.nn.Linear(4, 1)\nmodel.eval()\nfor inputs in batches:\n"
            f"    print(model(inputs).item())\n    deep = {'lambda: ' * depth}0\n"
        )
        project({"a.py": code})
        [finding] = run("check", "--no-cache", "--output-format", "json", "a.py").json
        assert finding["fix"]
        return len(searched)

    assert 0 < searches(1) == searches(50)

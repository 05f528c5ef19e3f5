"""marimo runs only what is in a cell, and lets only one cell define a name that has no underscore."""

import textwrap

import pytest
from edited_scripts import Script

from trainlint.autofix.errors import Unfixable
from trainlint.autofix.nodes.templates import expression_from, lines_from

TRAINING = """\
@app.cell
def _(torch):
    model_N = torch.nn.Linear(1, 1)
    optimizer_N = torch.optim.SGD(model_N.parameters(), lr=0.02)
    best_N, kept_N = float("inf"), None
    for _epoch in range(40):
        optimizer_N.zero_grad()
        (model_N(torch.ones(8, 1)) - 9).square().mean().backward()
        optimizer_N.step()
        _error = (model_N(torch.ones(8, 1)) - 3).square().mean().item()
        if _error < best_N:
            best_N = _error
            kept_N = model_N.state_dict()
    model_N.load_state_dict(kept_N)
    return
"""


def notebook(*cells):
    imports = "@app.cell\ndef _():\n    import numpy as np\n    import torch\n    return np, torch\n"
    parts = ["import marimo\n\napp = marimo.App()\n", imports, *map(textwrap.dedent, cells)]
    return "\n\n".join([*parts, 'if __name__ == "__main__":\n    app.run()\n'])


def edited(text, edit):
    """`edit` is given the file's draft and the statement `here()`."""
    script = Script(text)
    edit(script.file, script.statement("here()"))
    return script.edited()


def call_of(name):
    return lambda file, here: file.replace(here.value.func, expression_from(file.spell(name, at=here)))


def test_each_cell_imports_under_a_private_name(project, run):
    root = project({"nb.py": notebook(TRAINING.replace("_N", "_a"), TRAINING.replace("_N", "_b"))})
    assert run("fix", "--apply", "--unsafe-fixes", "--select", "best-weights-lost").code == 0
    cells = (root / "nb.py").read_text().split("@app.cell\n")
    assert cells[0] == "import marimo\n\napp = marimo.App()\n\n\n"
    for cell in cells[2:]:
        alias = cell.split("\n")[1].removeprefix("    import copy as ")
        assert alias.startswith("_")
        assert f"= {alias}.deepcopy(model_" in cell


@pytest.mark.parametrize(
    ("head", "indent"),
    [
        ("@app.cell(hide_code=True)\nasync def _():\n", 4),
        ('@app.cell\ndef _():\n    """Text."""\n    import os\n', 4),
        ("@app.function\ndef train():\n", 4),
        ("@app.class_definition\nclass Keeper:\n    def keep(self):\n", 8),
        ("with app.setup:\n", 4),
    ],
)
def test_an_import_goes_where_marimo_runs_it(head, indent):
    space = " " * indent
    assert edited(notebook(f"{head}{space}here()\n"), call_of("copy.deepcopy")) == notebook(
        f"{head}{space}import copy as _copy\n{space}_copy.deepcopy()\n"
    )


@pytest.mark.parametrize(
    ("parameter", "name", "code"),
    [
        ("np", "numpy.zeros", "np.zeros()"),
        ("torch", "torch.no_grad", "torch.no_grad()"),
        ("model", "torch.no_grad", "import torch as _torch\n    _torch.no_grad()"),
        ("model", "torch.nn.ModuleList", "from torch import nn as _nn\n    _nn.ModuleList()"),
    ],
)
def test_what_a_cell_takes_from_another_is_not_imported_again(parameter, name, code):
    cell = f"@app.cell\ndef _({parameter}):\n    here()\n    return\n"
    assert edited(notebook(cell), call_of(name)) == notebook(cell.replace("here()", code))


def test_a_new_variable_is_private():
    def edit(file, here):
        file.insert(lines_from(f"{file.fresh_name('group')} = 1"), here)

    assert "    _group = 1\n" in edited(notebook("@app.cell\ndef _():\n    here()\n"), edit)


@pytest.mark.parametrize(
    ("cell", "edit"),
    [
        (
            "@app.function\ndef f():\n    here()\n",
            lambda file, here: file.insert(lines_from("a = {}"), file.outline.function(here)),
        ),
        ("@app.cell\ndef _():\n    here()\n", lambda file, here: file.insert(lines_from("np = 1"), here)),
        ("@app.class_definition\nclass A:\n    here()\n", call_of("copy.deepcopy")),
    ],
    ids=["outside the cells", "defined twice", "no place for an import"],
)
def test_what_marimo_would_refuse_is_no_fix(cell, edit):
    with pytest.raises(Unfixable):
        edited(notebook(cell), edit)


def test_a_script_that_only_uses_marimo_imports_at_its_top():
    assert (
        edited("import marimo\nhere()\n", call_of("copy.copy")) == "import marimo\nimport copy\ncopy.copy()\n"
    )

"""Many findings in one file take as few rounds as a few do, and give the text that single steps give."""

from types import SimpleNamespace

import pytest

from trainlint.autofix import settling
from trainlint.engine import analyse
from trainlint.engine.request import Request

TORCH = "import torch\n"
MODEL = "model = torch.nn.Linear(4, 1)\noptimizer = torch.optim.SGD(model.parameters(), lr=0.1)\n"
GRAPH = "import tensorflow as tf\nx = tf.placeholder(tf.float32)\nsession = tf.Session()\n"

# What heads the file, and the faulty part that is repeated.
PROGRAMS = {
    "inserts and replaces": (
        TORCH,
        MODEL + "total = 0.0\nfor x in batches:\n    loss = model(x).sum()\n"
        "    loss.backward()\n    optimizer.step()\n    total += loss\n",
    ),
    "wraps and imports": (
        "from torch import nn\n",
        "import os\nmodel = nn.Linear(4, 1)\nmodel.eval()\noutputs = []\nfor x in batches:\n"
        "    outputs.append(model(x))\nprint(outputs)\n",
    ),
    "hoists under a new name": (GRAPH, "for step in range(9):\n    session.run(tf.square(x), {x: step})\n"),
    "caches under the same key": (
        GRAPH,
        "session = tf.Session()\nfor file in files:\n    out = session.graph.get_tensor_by_name('out:0')\n"
        "    print(session.run(tf.nn.softmax(out), {'x:0': file}))\n",
    ),
    "hoists twice from each loop": (
        GRAPH,
        "for step in range(9):\n    session.run(tf.square(x), {x: 1})\n"
        "    session.run(tf.square(-x), {x: 2})\n",
    ),
}


def fix(root, text):
    """The fixed text, and how many analyses that took."""
    analyses = []

    def check(edited):
        analyses.append(edited)
        codes = frozenset({"TL103", "TL201", "TL202", "TL203", "TL501"})
        request = Request(
            root, ("a.py",), frozenset({"a.py"}), codes, overlays={"a.py": text.encode(), **edited}
        )
        return SimpleNamespace(findings=[ways[0] for ways in analyse(request).faults])

    result = settling.settle(check, lambda _: text.encode(), {"a.py"}, unsafe=True)
    assert not result.analysis.findings
    return result.after["a.py"].decode(), len(analyses)


@pytest.mark.parametrize(("head", "part"), PROGRAMS.values(), ids=PROGRAMS)
@pytest.mark.slow
def test_ten_times_the_findings_take_no_more_rounds(tmp_path, head, part):
    assert fix(tmp_path, head + part * 60)[1] <= fix(tmp_path, head + part * 6)[1]


@pytest.mark.parametrize(("head", "part"), PROGRAMS.values(), ids=PROGRAMS)
def test_rounds_give_the_same_text_as_one_fix_at_a_time(tmp_path, monkeypatch, head, part):
    together, _ = fix(tmp_path, head + part * 5)
    pick = settling.independent_fixes
    monkeypatch.setattr(settling, "independent_fixes", lambda findings, *rest: pick(findings[:1], *rest))
    assert together == fix(tmp_path, head + part * 5)[0]

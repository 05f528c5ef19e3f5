import json
import re
import signal
from dataclasses import dataclass
from pathlib import Path

import pytest
from click.testing import CliRunner

from trainlint.cli.app import app

FIXTURES = Path(__file__).parent / "fixtures"

# A loop with a plain count, whose fix is quick to work out: many tests check this script again and again.
GROWING_BATCHES = """\
import keras
import numpy as np


def stream(table, rows_per_batch):
    total = len(table)
    steps = total // rows_per_batch
    for n in range(steps):
        chunk = table[n:min((n + 1) * rows_per_batch, total)]
        yield chunk[:, :-1], chunk[:, -1]


model = keras.models.load_model("model.keras")
model.fit(stream(np.load("table.npy"), 64))
"""

# A shell ignores Ctrl-C for a background job, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def plain_terminal(monkeypatch):
    for name in ("FORCE_COLOR", "NO_COLOR", "TERM"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Makes an empty git root the working folder. Call it with text or bytes by path to write files."""
    root = tmp_path.resolve() / "project"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)

    def write(files):
        for name, content in files.items():
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return root

    return write


@pytest.fixture
def run():
    """Runs the command line in this process."""

    def invoke(*arguments, stdin=None, charset="utf-8"):
        runner = CliRunner(charset=charset)
        result = runner.invoke(app, list(map(str, arguments)), input=stdin, catch_exceptions=False)
        return Run(result.exit_code, result.stdout, result.stderr)

    return invoke


@pytest.fixture
def found(run):
    """Runs `check`, and gives the file, row and code of each finding."""

    def check(*arguments, **options):
        done = run("check", "--output-format", "json", *arguments, **options)
        assert done.code in (0, 1), done.err
        assert done.code == bool(done.json)
        return [(each["filename"], each["location"]["row"], each["code"]) for each in done.json]

    return check


@pytest.fixture(scope="session")
def growing_batches():
    """A script whose one finding is TL301, on row 9."""
    return GROWING_BATCHES


@pytest.fixture(scope="session")
def founding_batches():
    """The same finding in a `while` loop that wraps around, whose fix takes a long search."""
    return _unmarked(FIXTURES / "batch-size-drifts/faulty/founding-growing-batches.py")


@pytest.fixture(scope="session")
def train_op_per_step():
    """Two files with one finding, TL102: the loop in `train.py` calls `rules.py` on row 17."""
    folder = FIXTURES / "train-op-in-loop/faulty/founding-train-op-per-step"
    return {name: _unmarked(folder / name) for name in ("train.py", "rules.py")}


def _unmarked(file):
    """A fixture without its docstring and marks."""
    return re.sub(r'\A""".*"""\s*|\s*# expect:.*', "", file.read_text(encoding="utf-8"))

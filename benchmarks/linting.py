"""Run trainlint on outside code, and tell which findings count for a known fault."""

import json
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from trainlint.registry import all_rules

CHECKOUT = Path(__file__).resolve().parents[1]

# `-I` keeps the linted package, which is the working directory, off the import path.
_MAIN = "import sys; sys.path.insert(0, sys.argv.pop(1)); from trainlint.cli import main; main()"


@contextmanager
def project_copy(package: Path) -> Iterator[Path]:
    """A scratch copy that is a project of its own, wherever the corpus is kept."""
    with TemporaryDirectory() as scratch:
        project = Path(shutil.copytree(package, Path(scratch, package.name)))
        (project / "pyproject.toml").touch()
        yield project


def check(project: Path, *arguments: str, checkout: Path = CHECKOUT) -> list[dict[str, Any]]:
    """The JSON findings of `trainlint check`, as the code in `checkout` gives them."""
    return list(_run(project, checkout, "check", *arguments, "--exit-zero"))


def explain(project: Path, *arguments: str) -> dict[str, Any]:
    """The JSON of `trainlint explain`."""
    return dict(_run(project, CHECKOUT, "explain", *arguments))


def _run(project: Path, checkout: Path, *arguments: str) -> Any:
    command = [sys.executable, "-I", "-c", _MAIN, str(checkout), *arguments, "--output-format", "json"]
    done = subprocess.run(command, cwd=project, capture_output=True, check=False)
    if done.returncode:  # an internal error leaves the other files' findings, so the run can go on
        print(f"trainlint failed on {project.name}:\n{done.stderr.decode(errors='replace')}", file=sys.stderr)
    if not done.stdout:
        sys.exit(2)
    return json.loads(done.stdout)


def accepted_codes(code: str) -> set[str]:
    """The rule, and those that speak instead of it, since one cause gives one finding."""
    return {code, *all_rules()[code].yields_to}

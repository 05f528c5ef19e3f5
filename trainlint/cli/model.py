"""`trainlint model`."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

import click

from trainlint.cli import console
from trainlint.frameworks.catalogue import Catalogue
from trainlint.workflow.errors import UserError

_SITE_PACKAGES = ("lib/python*/site-packages", "Lib/site-packages")


@click.command(short_help="Draft a model file from a package's source.")
@click.argument("package")
@click.option(
    "--search-path",
    "search_paths",
    multiple=True,
    metavar="DIR",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="A folder that holds the package, such as a site-packages. May be repeated.",
)
def model(package: str, search_paths: tuple[Path, ...]) -> None:
    """Print a model file for PACKAGE, as `import` names it. Its source is read, and never imported."""
    if not all(map(str.isidentifier, package.split("."))):
        raise UserError(
            f"`{package}` is not the name of a package. Give the name that is imported, as in `acme.optim`."
        )
    from trainlint.frameworks.drafting import draft  # or `--help` would wait for astroid

    lines = draft(package, [*search_paths, *_usual_places()], Catalogue())
    if lines is None:
        raise UserError(
            f"Found no source of the package `{package}`. Name the folder that holds it with --search-path."
        )
    console.emit(lines)


def _usual_places() -> Iterator[Path]:
    """The working folder, the project's environment, and the one that trainlint is installed in."""
    yield from (Path(), Path("src"))
    for environment in filter(None, (os.environ.get("VIRTUAL_ENV"), os.environ.get("CONDA_PREFIX"), ".venv")):
        for pattern in _SITE_PACKAGES:
            yield from sorted(Path(environment).glob(pattern))
    yield from map(Path, sys.path)

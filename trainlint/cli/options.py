"""The arguments that `check`, `fix` and `explain` share."""

import functools
import os
import re
import sys
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from trainlint.cli.session import Session
from trainlint.workflow.errors import UserError
from trainlint.workflow.project import absolute
from trainlint.workflow.selection import Selection, Selector, parse_selector, selector_words
from trainlint.workflow.settings import Overrides

_STDIN = Path("-")
FILE = click.Path(dir_okay=False, path_type=Path)


def complete_rules(_context: click.Context, _parameter: click.Parameter, typed: str) -> list[str]:
    """Shell completions for the last rule in the comma-separated list `typed`."""
    earlier, comma, last = typed.rpartition(",")
    return [earlier + comma + word for word in selector_words() if word.lower().startswith(last.lower())]


def _rules_option(name: str, purpose: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, multiple=True, metavar="RULES", help=purpose, shell_complete=complete_rules)


_OPTIONS = (
    click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False, path_type=Path)),
    _rules_option("--select", "Run only these rules: codes, prefixes, names or ALL, with commas between."),
    _rules_option("--extend-select", "Run these rules too."),
    _rules_option("--ignore", "Do not run these rules."),
    click.option(
        "--exclude", multiple=True, metavar="PATTERNS", help="Leave out these files and folders too."
    ),
    click.option("--force-exclude", is_flag=True, help="Apply exclusions even to the paths given."),
    click.option("--baseline", type=FILE, help="Hide the findings that this baseline records."),
    click.option("--config", type=FILE, help="Take the settings from this TOML file."),
    click.option("--isolated", is_flag=True, help="Ignore all settings files."),
    click.option("--stdin-filename", type=FILE, help="Read standard input as the contents of this file."),
    click.option("-n", "--no-cache", is_flag=True, help="Neither read nor write the cache."),
    click.option(
        "-j",
        "--jobs",
        type=click.IntRange(min=1),
        metavar="N",
        help="Processes to use; by default one a core.",
    ),
)


def shared_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the shared arguments to a command, which receives them as a `Session` before its own."""

    @functools.wraps(command)
    def run(
        *,
        paths: tuple[Path, ...],
        select: tuple[str, ...],
        extend_select: tuple[str, ...],
        ignore: tuple[str, ...],
        exclude: tuple[str, ...],
        force_exclude: bool,
        baseline: Path | None,
        config: Path | None,
        isolated: bool,
        stdin_filename: Path | None,
        no_cache: bool,
        jobs: int | None,
        **own: Any,
    ) -> None:
        if config and isolated:
            raise UserError("--config and --isolated cannot be used together.")
        overrides = Overrides(
            Selection(_selectors(select) if select else None, _selectors(extend_select), _selectors(ignore)),
            _split(exclude),
            absolute(baseline) if baseline else None,
            absolute(config) if config else None,
            isolated,
        )
        stdin = None
        if stdin_filename or _STDIN in paths:
            if set(paths) - {_STDIN, stdin_filename}:
                raise UserError("Standard input cannot be checked together with paths.")
            paths, stdin = (stdin_filename or _STDIN,), sys.stdin.buffer.read()
        elif missing := [path for path in paths if not os.path.exists(path)]:
            raise UserError(f"No such file or folder: {', '.join(map(str, missing))}")
        session = Session(
            paths or (Path(),),
            overrides,
            stdin,
            force_exclude=force_exclude,
            cache=not no_cache,
            jobs=jobs or _usable_cores(),
        )
        command(session, **own)

    decorated: Callable[..., None] = run
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated


def _split(values: Iterable[str]) -> tuple[str, ...]:
    """Split at the commas that are not inside a pattern's braces."""
    words = (word.strip() for value in values for word in re.split(r",(?![^{]*\})", value))
    return tuple(word for word in words if word)


def _selectors(values: Iterable[str]) -> tuple[Selector, ...]:
    return tuple(map(parse_selector, _split(values)))


def _usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1

"""Findings go to standard output, everything else to standard error."""

import sys
from collections.abc import Iterable

import click

from trainlint.report.terminal import Style, Terminal

CLEAN, FINDINGS, FAILURE = 0, 1, 2


def emit(lines: Iterable[str]) -> None:
    """Print `lines`, which `Terminal.text` has already escaped, to standard output."""
    click.echo("".join(f"{line}\n" for line in lines), sys.stdout, nl=False, color=True)


def note(message: str) -> None:
    """Print `message` to standard error."""
    click.echo(Terminal.of(sys.stderr).text(message), sys.stderr)


def warn(message: str) -> None:
    _labelled("warning:", Style.WARNING, message)


def error(message: str) -> None:
    _labelled("error:", Style.FAULT, message)


def _labelled(label: str, style: Style, message: str) -> None:
    terminal = Terminal.of(sys.stderr)
    lines = "\n  ".join(map(terminal.text, message.rstrip().split("\n")))
    click.echo(f"{terminal.text(label, style)} {lines}", sys.stderr, color=True)

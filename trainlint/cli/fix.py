"""`trainlint fix`."""

import hashlib
import sys
from collections.abc import Sequence
from contextlib import suppress
from functools import partial

import click

from trainlint.autofix.diff import diff
from trainlint.autofix.settling import Settled, is_allowed, paths_of, settle
from trainlint.autofix.writing import changed_since_read, replace_files
from trainlint.cli import console
from trainlint.cli.options import shared_options
from trainlint.cli.session import Session, diagnostics_of, report_errors
from trainlint.report.diagnostics import shown_name
from trainlint.report.terminal import Style, Terminal
from trainlint.report.text import concise, counted
from trainlint.sources import read_bytes
from trainlint.workflow.project import Project
from trainlint.workflow.review import Review

_DIFF_STYLES = {
    "---": Style.STRONG,
    "+++": Style.STRONG,
    "@@": Style.FRAME,
    "-": Style.FAULT,
    "+": Style.HELP,
}


@click.command(short_help="Show or apply the fixes for files and folders.")
@shared_options
@click.option("--apply", is_flag=True, help="Write the fixes instead of printing a diff.")
@click.option(
    "--unsafe-fixes", is_flag=True, help="Include the fixes that can change what a program computes."
)
def fix(session: Session, apply: bool, unsafe_fixes: bool) -> None:
    """Print the fixes for PATHS as a diff, or write them with --apply. Only those files are edited.

    With standard input, --apply prints the fixed file. Exits with 0 when nothing is left to do, 1 when a
    diff is pending or findings remain, and 2 on an error.
    """
    results = []
    failed = False
    for project in session.projects:
        result = _settle(session, project, unsafe_fixes)
        if not apply:
            _print_diff(project, result)
        elif session.stdin is None:
            failed |= not _write(session, result)
        results.append(result)
    if apply and session.stdin is not None:
        # An editor replaces its buffer with this, so the input comes back even when it is excluded.
        fixed = (contents for result in results for contents in result.after.values())
        click.echo(next(fixed, session.stdin), nl=False)
    reviews = [result.analysis for result in results]
    remaining = diagnostics_of(reviews)
    # Standard output is kept for the diff or the fixed file, where there is one.
    stream = sys.stdout if apply and session.stdin is None else sys.stderr
    for line in concise(remaining, Terminal.of(stream)):
        click.echo(line, stream, color=True)
    if remaining or session.checks_anything:
        _summarise(results, apply, unsafe_fixes)
    if report_errors(reviews) or failed:
        sys.exit(console.FAILURE)
    pending = not apply and any(result.after for result in results)
    sys.exit(console.FINDINGS if pending or remaining else console.CLEAN)


def _settle(session: Session, project: Project, unsafe: bool) -> Settled[Review]:
    """Apply the fixes for `project` in memory, until none is left."""
    piped = session.piped(project)
    # Taken before the analysis, so that its edits are never applied to contents that it did not see.
    digests = {}
    for path in project.targets:
        with suppress(OSError):  # the analysis reports it
            digests[path] = hashlib.sha256(read_bytes(project.root, path, piped)).digest()

    def load(path: str) -> bytes:
        data = read_bytes(project.root, path, piped)
        if hashlib.sha256(data).digest() != digests.get(path):
            raise changed_since_read(project.root / path)
        return data

    return settle(partial(session.review, project), load, project.targets, unsafe=unsafe)


def _print_diff(project: Project, settled: Settled[Review]) -> None:
    terminal = Terminal.of(sys.stdout)
    for path in sorted(settled.after):
        for line, end in diff(shown_name(project.root / path), settled.before[path], settled.after[path]):
            style = next((style for mark, style in _DIFF_STYLES.items() if line.startswith(mark)), None)
            shown = "\t".join(terminal.text(piece, style) for piece in line.split("\t"))
            click.echo((shown + end).encode(terminal.encoding), nl=False)


def _write(session: Session, settled: Settled[Review]) -> bool:
    """Write the fixed files, and return whether all were written."""
    project = settled.analysis.project
    written = True
    for group in settled.groups():
        try:
            replace_files(
                {project.root / path: (settled.before[path], settled.after[path]) for path in sorted(group)}
            )
        except OSError as error:
            written = False
            settled.fixed = [finding for finding in settled.fixed if group.isdisjoint(paths_of(finding))]
            names = ", ".join(shown_name(project.root / path) for path in sorted(group))
            console.error(f"Cannot write {error.filename}: {error.strerror}. Left unchanged: {names}.")
    if not written:
        settled.analysis = session.review(project)
    return written


def _summarise(results: Sequence[Settled[Review]], applied: bool, unsafe_included: bool) -> None:
    fixed = files = left = unsafe = elsewhere = 0
    for settled in results:
        project = settled.analysis.project
        fixed += len(settled.fixed)
        files += len({path for finding in settled.fixed for path in paths_of(finding)})
        left += len(settled.analysis.findings)
        for finding in settled.analysis.findings:
            if reason := settled.declined.get(finding):
                name = shown_name(project.root / finding.place.path)
                console.warn(f"The fix for {finding.code} in {name} was left out: {reason}.")
            elif finding.fix and not is_allowed(finding.fix, project.targets, unsafe=True):
                elsewhere += 1
            elif finding.fix and not finding.fix.safe and not unsafe_included:
                unsafe += 1
    what = f"{counted(fixed, 'finding')} in {counted(files, 'file')}"
    if not fixed:
        console.note("Nothing was fixed." if left else "Nothing to fix.")
    else:
        console.note(f"Fixed {what}." if applied else f"Would fix {what}; add --apply to write this.")
    if left:
        console.note(f"{counted(left, 'finding')} left.")
    if unsafe:
        console.note(f"--unsafe-fixes would fix {unsafe} more.")
    if elsewhere:
        console.note(f"{elsewhere} more can be fixed by editing files that were not given.")

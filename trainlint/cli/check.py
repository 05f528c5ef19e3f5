"""`trainlint check`."""

import sys
from pathlib import Path

import click

from trainlint.cli import console
from trainlint.cli.options import FILE, shared_options
from trainlint.cli.session import Session, diagnostics_of, report_errors
from trainlint.report.formats import FOR_PEOPLE, FORMATS, STATISTICS
from trainlint.report.terminal import Terminal
from trainlint.report.text import closing, counted, summary
from trainlint.workflow.errors import UserError
from trainlint.workflow.project import absolute
from trainlint.workflow.review import record_baseline


@click.command(short_help="Report the faults in files and folders.")
@shared_options
@click.option(
    "--output-format",
    type=click.Choice(list(FORMATS)),
    default="full",
    help="How to print findings; by default full.",
)
@click.option("--statistics", is_flag=True, help="Print how many findings each rule has.")
@click.option("-e", "--exit-zero", is_flag=True, help="Exit with 0 even when there are findings.")
@click.option("--write-baseline", type=FILE, help="Record the findings in this file, and print none.")
def check(
    session: Session, output_format: str, statistics: bool, exit_zero: bool, write_baseline: Path | None
) -> None:
    """Report the faults in PATHS: files, folders, or - for standard input. The default is the working folder.

    Exits with 0 when there are no findings, 1 when there are, and 2 on an error.
    """
    if write_baseline:
        sys.exit(_write_baseline(session, write_baseline))
    if statistics and output_format not in STATISTICS:
        raise UserError(f"--statistics works with these output formats: {', '.join(STATISTICS)}.")
    is_for_people = output_format in FOR_PEOPLE
    reviews = [session.review(project, asks_if_decided=is_for_people) for project in session.projects]
    diagnostics = diagnostics_of(reviews)
    render = (STATISTICS if statistics else FORMATS)[output_format]
    console.emit(render(diagnostics, Terminal.of(sys.stdout)))
    if report_errors(reviews):
        sys.exit(console.FAILURE)
    if (diagnostics or session.checks_anything) and is_for_people:
        for line in summary(diagnostics, sum(review.baselined for review in reviews)):
            console.note(line)
        files = sum(reviewed.files for reviewed in reviews)
        loops = sum(len(reviewed.loops) for reviewed in reviews)
        console.note(closing(files, loops, has_undecided=any(reviewed.undecided for reviewed in reviews)))
    sys.exit(console.FINDINGS if diagnostics and not exit_zero else console.CLEAN)


def _write_baseline(session: Session, file: Path) -> int:
    reviews = [session.review(project, use_baselines=False) for project in session.projects]
    if report_errors(reviews):
        console.error("The baseline was not written, because the check is incomplete.")
        return console.FAILURE
    record_baseline(absolute(file), reviews)
    console.note(f"Recorded {counted(sum(len(review.findings) for review in reviews), 'finding')} in {file}.")
    return console.CLEAN

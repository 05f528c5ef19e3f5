"""`trainlint explain`."""

import sys

import click

from trainlint.cli import console
from trainlint.cli.options import shared_options
from trainlint.cli.session import Session, report_errors, understanding_of
from trainlint.report.terminal import Terminal
from trainlint.report.understanding import as_json, as_text


@click.command(short_help="Show what was understood, and what was not.")
@shared_options
@click.option(
    "--output-format",
    type=click.Choice(["full", "json"]),
    default="full",
    help="How to print it; by default full.",
)
@click.option("--all", "in_full", is_flag=True, help="List every loop and place, however many there are.")
def explain(session: Session, output_format: str, in_full: bool) -> None:
    """List the training loops in PATHS, and the checks that were left undecided, with the cause of each.

    Exits with 0, or with 2 on an error.
    """
    reviews = [session.review(project, use_baselines=False, explains=True) for project in session.projects]
    understanding = understanding_of(reviews)
    if output_format == "json":
        console.emit([as_json(understanding)])
    else:
        console.emit(as_text(understanding, Terminal.of(sys.stdout), in_full=in_full))
    sys.exit(console.FAILURE if report_errors(reviews) else console.CLEAN)

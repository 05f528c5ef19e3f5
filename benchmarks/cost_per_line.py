"""Compare what a line of each project costs to check, cold, with what a line of the first one costs."""

import argparse
import os
from pathlib import Path

from benchmarks.linting import check, project_copy
from trainlint.sources import read_source


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.cost_per_line", description=__doc__)
    parser.add_argument("projects", type=Path, nargs="+", help="folders; the first is the yardstick")
    parser.add_argument("--runs", type=int, default=3, help="the quickest of these counts")
    options = parser.parse_args()
    if options.runs < 1 or not all(map(lines_of, options.projects)):
        parser.error("nothing to measure")
    print("| Project | Lines | Processor time | Cost per line |\n| --- | --- | --- | --- |")
    yardstick = None
    for folder in options.projects:
        with project_copy(folder.resolve()) as project:
            seconds = min(cold_seconds(project) for _ in range(options.runs))
        lines = lines_of(folder)
        yardstick = yardstick or seconds / lines
        print(
            f"| {folder.name} | {lines:,} | {seconds:.1f} s | {seconds / lines / yardstick:.1f} x |",
            flush=True,
        )


def lines_of(folder: Path) -> int:
    """Those of scripts, and of the code cells of notebooks."""
    files = (each for each in folder.rglob("*") if each.suffix in (".py", ".ipynb") and each.is_file())
    return sum(read_source(each.name, each.read_bytes()).text.count("\n") for each in files)


def cold_seconds(project: Path) -> float:
    """The processor time of the command and of its workers."""
    before = os.times()
    check(project, "--no-cache")
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system


if __name__ == "__main__":
    main()

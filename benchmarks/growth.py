"""Repeat each fixture in one file, as a notebook repeats experiments, and list those that grow too fast."""

import argparse
import statistics
import time
from pathlib import Path

from benchmarks.linting import CHECKOUT
from trainlint.engine import analyse
from trainlint.engine.request import Request
from trainlint.rules.registry import all_rules

FIXTURES = CHECKOUT / "tests/fixtures"
FACTOR = 10
SHOWN = 10
_NAME = "train.py"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--copies", type=int, default=10, help=f"in the file that is {FACTOR} times shorter")
    parser.add_argument("--match", default="/correct/", help="only fixtures whose path contains this")
    options = parser.parse_args()
    files = [each for each in sorted(FIXTURES.glob("*/*/*.py")) if options.match in each.as_posix()]
    if not files or options.copies < 1:
        parser.error("nothing to measure")
    ratios = {file: growth(file, options.copies) for file in files}
    median = statistics.median(ratios.values())
    print(f"{len(files)} fixtures; {FACTOR} x the copies take a median of {median:.1f} x the time\n")
    for file in sorted(files, key=ratios.__getitem__, reverse=True)[:SHOWN]:
        print(f"{ratios[file]:5.1f} x  {file.relative_to(FIXTURES).as_posix()}")


def growth(file: Path, copies: int) -> float:
    lines = [line for line in file.read_bytes().splitlines() if b"__future__" not in line]  # must come first
    code = b"\n".join(lines) + b"\n"
    # The quicker of two runs is free of first imports, and of collecting what other fixtures have left.
    short, long = (min(seconds(code * count) for _ in range(2)) for count in (copies, copies * FACTOR))
    return long / short


def seconds(code: bytes) -> float:
    codes = frozenset(rule.code for rule in all_rules().values() if not rule.opt_in)
    start = time.process_time()
    outcome = analyse(Request(FIXTURES, (_NAME,), frozenset([_NAME]), codes, overlays={_NAME: code}))
    if outcome.errors:
        raise SystemExit(outcome.errors[0])
    return time.process_time() - start


if __name__ == "__main__":
    main()

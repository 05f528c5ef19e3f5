"""Repeat each fixture in one file, as a notebook repeats experiments, and list those that grow too fast."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import NamedTuple

from benchmarks.linting import CHECKOUT
from trainlint.autofix.settling import settle
from trainlint.engine import analyse
from trainlint.engine.request import Request
from trainlint.findings import Finding
from trainlint.registry import all_rules

FIXTURES = CHECKOUT / "tests/fixtures"
FACTOR = 10
SHOWN = 10
_NAME = "train.py"


class _Analysis(NamedTuple):
    findings: list[Finding]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.growth", description=__doc__)
    parser.add_argument("--copies", type=int, default=10, help=f"in the file that is {FACTOR} times shorter")
    parser.add_argument("--match", help="only fixtures whose path contains this; by default /correct/")
    parser.add_argument("--fix", action="store_true", help="time `fix --unsafe-fixes` on all that have a fix")
    options = parser.parse_args()
    match = options.match or ("/faulty/" if options.fix else "/correct/")
    files = [each for each in sorted(FIXTURES.glob("*/*/*.py")) if match in each.as_posix()]
    if options.fix:
        files = [file for file in files if any(each.fix for each in check(code_of(file)).findings)]
    if not files or options.copies < 1:
        parser.error("nothing to measure")
    ratios = {file: growth(fix if options.fix else check, code_of(file), options.copies) for file in files}
    median = statistics.median(ratios.values())
    print(f"{len(files)} fixtures; {FACTOR} x the copies take a median of {median:.1f} x the time\n")
    for file in sorted(files, key=ratios.__getitem__, reverse=True)[:SHOWN]:
        print(f"{ratios[file]:5.1f} x  {file.relative_to(FIXTURES).as_posix()}")


def code_of(file: Path) -> bytes:
    lines = [line for line in file.read_bytes().splitlines() if b"__future__" not in line]  # must come first
    return b"\n".join(lines) + b"\n"


def growth(work: Callable[[bytes], object], code: bytes, copies: int) -> float:
    # The quicker of two runs is free of first imports, and of collecting what other fixtures have left.
    short, long = (min(seconds(work, code * count) for _ in range(2)) for count in (copies, copies * FACTOR))
    return long / short


def seconds(work: Callable[[bytes], object], code: bytes) -> float:
    start = time.process_time()
    work(code)
    return time.process_time() - start


def check(code: bytes) -> _Analysis:
    codes = frozenset(rule.code for rule in all_rules().values() if not rule.opt_in)
    outcome = analyse(Request(FIXTURES, (_NAME,), frozenset([_NAME]), codes, overlays={_NAME: code}))
    if outcome.errors:
        raise SystemExit(outcome.errors[0])
    return _Analysis([ways[0] for ways in outcome.faults])


def fix(code: bytes) -> None:
    def check_edited(edited: Mapping[str, bytes]) -> _Analysis:
        return check(edited.get(_NAME, code))

    settle(check_edited, lambda _: code, {_NAME}, unsafe=True)


if __name__ == "__main__":
    main()

"""Check that trainlint reports the parent of each commit that fixed a real fault, and not the commit.

The commits are in data/real_fixes.csv. CLONES holds a git clone of each repository, named owner+name.
Clone with `--mirror`, since some commits belong to a pull request only. Nothing in them is run.
"""

import argparse
import ast
import csv
import difflib
import json
import sys
from collections import Counter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

from benchmarks.linting import accepted_codes, check
from benchmarks.trees import export
from trainlint.dependencies.formats import is_dependency_file

LABELS = Path(__file__).with_name("data") / "real_fixes.csv"
NEARBY_LINES = 5
FAR = sys.maxsize  # neither nearby, nor in the fault's function or cell


class Place(NamedTuple):
    cell: int | None
    line: int


class Fix(NamedTuple):
    number: int
    repository: str
    commit: str
    parent: str
    path: str
    place: Place
    rule: str


class Match(NamedTuple):
    """A finding, and how close its chain comes to a fault. `identity` survives moved lines."""

    distance: int
    identity: tuple[str, str, str]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_fixes", description=__doc__)
    parser.add_argument("clones", type=Path, metavar="CLONES", help="the folder of clones")
    parser.add_argument("--trees", type=Path, help="keep the exported trees here, and reuse them")
    parser.add_argument("--only", nargs="+", default=[], help="commit numbers or rule codes")
    options = parser.parse_args()
    fixes = [fix for fix in read_fixes() if not options.only or {str(fix.number), fix.rule} & {*options.only}]
    if not fixes:
        parser.error("no commit has that number or rule")

    verdicts: Counter[str] = Counter()
    with TemporaryDirectory() as scratch:
        for fix in fixes:
            clone = options.clones / fix.repository.replace("/", "+")
            trees = (options.trees or Path(scratch)) / f"{fix.number:02}-{fix.rule}"
            try:
                export_versions(clone, fix, trees)
                verdict = judge(fix, trees / "parent", trees / "fixed")
            except RuntimeError as error:
                verdict = "failed"
                print(error, file=sys.stderr)
            verdicts[verdict] += 1
            cell, line = fix.place
            place = f"{fix.path}:cell {cell}:{line}" if cell else f"{fix.path}:{line}"
            print(f"{fix.number:2} {fix.rule} {verdict:19} {fix.repository} {place}", flush=True)

    reported = verdicts["reported, gone"] + verdicts["reported, remains"]
    print(f"\nParents reported: {reported} of {len(fixes)}")
    print(f"Of those, gone in the fix: {verdicts['reported, gone']}")
    if verdicts["failed"]:
        print(f"Could not be exported or linted: {verdicts['failed']}")
    return 2 if verdicts["failed"] else 0


def read_fixes() -> list[Fix]:
    with LABELS.open(encoding="utf-8", newline="") as file:
        return [
            Fix(
                number,
                row["repository"],
                row["commit"],
                row["parent"],
                row["path"],
                Place(int(row["cell"]) if row["cell"] else None, int(row["line"])),
                row["rule"],
            )
            for number, row in enumerate(csv.DictReader(file), 1)
        ]


def export_versions(clone: Path, fix: Fix, trees: Path) -> None:
    """Write the labelled file, the modules it could import and the dependency files, before and after."""

    def is_wanted(name: str) -> bool:
        return name == fix.path or name.endswith(".py") or is_dependency_file(name)

    export(clone, fix.parent, trees / "parent", is_wanted)
    export(clone, fix.commit, trees / "fixed", is_wanted)


def judge(fix: Fix, parent: Path, fixed: Path) -> str:
    before = matches(fix, parent, fix.place)
    nearest = min((match.distance for match in before), default=FAR)
    if nearest == FAR:
        return "missed"
    # Findings further off are other faults, which this commit need not have mended.
    others = [match for match in before if match.distance > nearest]
    after = matches(fix, fixed, moved(fix.place, parent / fix.path, fixed / fix.path))
    remains = tally(after) - tally(others)
    return "reported, remains" if remains else "reported, gone"


def tally(found: list[Match]) -> Counter[tuple[bool, tuple[str, str, str]]]:
    return Counter((match.distance == FAR, match.identity) for match in found)


def matches(fix: Fix, tree: Path, fault: Place) -> list[Match]:
    """The findings of the fault's rule whose chain touches its file."""
    cell, line = fault
    function = range(0) if cell else function_around(tree / fix.path, line)

    def distance(step: dict[str, Any]) -> int:
        if step["filename"] != fix.path or step["cell"] != cell:
            return FAR
        row: int = step["location"]["row"]
        return abs(row - line) if cell or row in function or abs(row - line) <= NEARBY_LINES else FAR

    return [
        Match(min(map(distance, [each, *each["related"]])), (each["code"], each["filename"], each["message"]))
        for each in check(tree, fix.path, "--isolated", "--no-cache")
        if each["code"] in accepted_codes(fix.rule)
    ]


def function_around(file: Path, line: int) -> range:
    """The lines of the innermost function that holds the line, if there is one."""
    functions = [
        range(node.lineno, (node.end_lineno or node.lineno) + 1)
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)
    ]
    return min((lines for lines in functions if line in lines), key=len, default=range(0))


def moved(place: Place, old: Path, new: Path) -> Place:
    """Where a line of the old file, or the text that replaced it, is in the new one."""
    before, after = code_lines(old), code_lines(new)
    index = list(before).index(place)
    blocks = difflib.SequenceMatcher(None, [*before.values()], [*after.values()], autojunk=False)
    return next(
        list(after)[min(new_start + index - old_start, new_end - 1)]
        for _, old_start, old_end, new_start, new_end in blocks.get_opcodes()
        if old_start <= index < old_end
    )


def code_lines(file: Path) -> dict[Place, str]:
    text = file.read_text(encoding="utf-8", errors="replace")
    sources: dict[int | None, str] = {None: text}
    if file.suffix == ".ipynb":
        cells = enumerate(json.loads(text)["cells"], 1)
        sources = {number: "".join(cell["source"]) for number, cell in cells if cell["cell_type"] == "code"}
    return {
        Place(cell, number): line.strip()
        for cell, source in sources.items()
        for number, line in enumerate(source.split("\n"), 1)
    }


if __name__ == "__main__":
    sys.exit(main())

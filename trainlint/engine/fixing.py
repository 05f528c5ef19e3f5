"""Turn the codemods of one file's reports into fixes that hold on both sides of its switches."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from trainlint.engine.agreement import common_fix
from trainlint.engine.programs import program_of
from trainlint.engine.reach import Runs
from trainlint.engine.results import Reach
from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.facts.written_code.searching import bound_names
from trainlint.findings import Edit, Fix, Place
from trainlint.interpreter.contexts import Node, Site
from trainlint.interpreter.switches import switches
from trainlint.registry import Report

# Opening a branch may show further switches, and each round follows the whole file again. Past this many
# rounds, the file's findings are reported without fixes.
_MAX_SWITCH_ROUNDS = 4


@dataclass(frozen=True)
class Offer:
    """The fix for all the reports of one rule at one place."""

    fix: Fix
    reach: Reach
    alters: frozenset[str]
    file_readers: frozenset[str]


def with_switches_open(workspace: Workspace, program: Program) -> Program | None:
    """`program` followed again with its switches, such as `DEBUG = False`, unknown.

    Returns `program` itself if it has no switch, and None if they nest too deeply.
    """
    opened: frozenset[Site] = frozenset()
    for _ in range(_MAX_SWITCH_ROUNDS + 1):
        more = switches(program.trace.decisions) - opened
        if not more:
            return program
        opened |= more
        program = program_of(workspace, program.path, opened)
    return None


def is_used_by_broken_cell(workspace: Workspace, path: str) -> bool:
    """Whether a cell that does not parse names a variable of the other cells, and so may depend on a fix."""
    summary = workspace.summary(path)
    if not summary.problems:
        return False
    rows = [problem.span[0] for problem in summary.problems]
    cells = workspace.read(path).cells
    broken = (cell for cell in cells if any(cell.first_row <= row <= cell.end_row for row in rows))
    words = {word for cell in broken for line in cell.lines for word in re.findall(r"\w+", line)}
    return not words.isdisjoint(bound_names(summary.body))


def offers(workspace: Workspace, runs: Runs, reports: Sequence[Report]) -> dict[Place, Offer]:
    """The fixes for `reports`, which are all of one rule, by the place at which each is shown."""
    codemods = {report.fix for report in reports if report.fix}  # one fix may mend many findings
    fixes = {codemod: codemod.plan(workspace.read) for codemod in codemods}
    at_place: dict[Place, list[Fix | None]] = defaultdict(list)
    asking: dict[tuple[Edit, ...], list[Report]] = defaultdict(list)
    for report in reports:
        fix = fixes[report.fix] if report.fix else None
        at_place[report.shown_at].append(fix)
        if fix:
            asking[fix.edits].append(report)
    distinct = {fix.edits: fix for fix in fixes.values() if fix}
    shared = {edits: _offer(runs, fix, asking[edits]) for edits, fix in distinct.items()}
    return {
        place: replace(offer, fix=fix)
        for place, planned in at_place.items()
        if (fix := common_fix(planned)) and (offer := shared[fix.edits])
    }


def _offer(runs: Runs, fix: Fix, asking: list[Report]) -> Offer | None:
    codemods = [report.fix for report in asking if report.fix]
    faults = [report.at for report in asking if isinstance(report.at, Node)]
    suits_all = all(codemod.suits_every_run for codemod in codemods)
    # A report on a place, and not on an event, holds whoever runs the code.
    reach = runs.reach(fix, faults, suits_every_run=suits_all) if faults else Reach()
    alters = frozenset(name for codemod in codemods for name in codemod.alters)
    readers = frozenset(codemod.file_reader for codemod in codemods if codemod.file_reader)
    return Offer(fix, reach, alters, readers) if reach else None

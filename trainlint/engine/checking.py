"""Check one file: follow it, and ask each selected rule."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from pathlib import Path

from msgspec.structs import replace

from trainlint.dependencies import is_dependency_file
from trainlint.engine.configured.checking import configured_reports
from trainlint.engine.explaining.loops import listed_loops, summary_of
from trainlint.engine.explaining.undecided import doubted, lacking_parts, silenced_by_unknown_code
from trainlint.engine.fixing import Offer, is_used_by_broken_cell, offers, with_switches_open
from trainlint.engine.programs import program_of
from trainlint.engine.reach import Runs, entry_key, usage_of
from trainlint.engine.results import Candidate, FileResult, FunctionKey
from trainlint.engine.workspace import Workspace
from trainlint.facts.call_stack import frames_between
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.facts.training.updates import updates
from trainlint.facts.witnesses import call_into_other_file
from trainlint.findings import Finding, LoopSummary, Place, Undecided
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Entry, Node
from trainlint.interpreter.events import Trace
from trainlint.interpreter.layout import is_test_file
from trainlint.registry import Doubt, Report, Rule, all_rules

_UNREADABLE = "TL001"


def check_file(
    workspace: Workspace, path: str, codes: frozenset[str], *, explains: bool = False
) -> FileResult:
    """Run the rules `codes` on the file at `path`.

    An internal error is recorded in the result, and loses the findings of one rule or at most of this file.
    An error in a fix loses only the fixes of that rule.
    """
    candidates: list[Candidate] = []
    try:
        if _UNREADABLE in codes:
            candidates += _problems(workspace, path)
        program = program_of(workspace, path)
    except Exception as error:
        return FileResult(path, tuple(candidates), errors=(f"{path}: {_describe(error)}",))
    errors: list[str] = []
    is_partial = bool(workspace.summary(path).problems)  # a cell that does not parse may hold anything
    opened = cache(partial(with_switches_open, workspace, program))
    runs = cache(Runs)
    may_fix = not is_used_by_broken_cell(workspace, path)
    reported: dict[Rule, list[Report]] = {}
    undecided: list[tuple[Undecided, FunctionKey | None]] = []
    for rule in all_rules().values():
        if rule.check and rule.code in codes:
            with _recording(errors, f"{path}: {rule.code}"):
                reports, doubts = _verdicts(rule, program, is_partial)
                reported[rule] = reports
                undecided += doubted(program, rule, doubts)
                offered: dict[Place, Offer] = {}
                with _recording(errors, f"{path}: {rule.code}"):
                    if may_fix and any(report.fix for report in reports) and (whole := opened()):
                        again = reports if whole is program else _reports(rule, whole, is_partial)
                        offered = offers(workspace, runs(whole), again)
                candidates += [
                    _candidate(path, rule, report, offered.get(report.shown_at)) for report in reports
                ]
    with _recording(errors, f"{path}: under a configuration"):
        candidates += _configured(workspace, program, codes, candidates)
    usage = usage_of((opened() if any(candidate.reach for candidate in candidates) else None) or program)
    loops: list[tuple[LoopSummary, FunctionKey | None]] = []
    with _recording(errors, path):
        if found := [loop for loop in listed_loops(program) if not _is_test(program.trace, loop.at.entry)]:
            loops += [(summary_of(loop), entry_key(loop.at.entry)) for loop in found]
            ask = partial(_reports, is_partial=is_partial)
            undecided += silenced_by_unknown_code(program, reported, ask, explains=explains)
            undecided += lacking_parts(program, found, list(reported))
    trace = program.trace
    reached = {
        (key, entry_key(entry))
        for key, entries in trace.reached.items()
        for entry in entries
        if not _is_test(trace, entry)  # a test overrules no finding
    }
    imported = tuple(sorted(trace.imported))
    trace.dismantle()
    return FileResult(
        path,
        tuple(candidates),
        tuple(reached),
        imported,
        tuple(errors),
        usage,
        is_partial,
        tuple(loops),
        tuple(dict.fromkeys(undecided)),
    )


def _configured(
    workspace: Workspace, program: Program, codes: frozenset[str], found: list[Candidate]
) -> list[Candidate]:
    """The findings, besides those `found`, that need one of the project's configurations."""
    is_partial = bool(workspace.summary(program.path).problems)
    rules = [rule for rule in all_rules().values() if rule.code in codes]

    def ask(configured: Program) -> list[tuple[Rule, Report]]:
        return [(rule, report) for rule in rules for report in _reports(rule, configured, is_partial)]

    known = {(candidate.finding.code, candidate.finding.place) for candidate in found}
    return [
        replace(_candidate(program.path, rule, report, None), is_configured=True)
        for rule, report in configured_reports(workspace, program, ask, known)
    ]


def _reports(rule: Rule, program: Program, is_partial: bool) -> list[Report]:
    return _verdicts(rule, program, is_partial)[0]


def _verdicts(rule: Rule, program: Program, is_partial: bool) -> tuple[list[Report], list[Doubt]]:
    verdicts = [
        found
        for found in (rule.check(program) if rule.check else ())
        if _should_keep(found, is_partial) and not _is_up_to_a_test(program, rule, found)
    ]
    reports = [found for found in verdicts if isinstance(found, Report)]
    return reports, [found for found in verdicts if isinstance(found, Doubt)]


def _is_up_to_a_test(program: Program, rule: Rule, report: Report | Doubt) -> bool:
    """Whether `report` comes from a unit test that supplies more than a loop around other code's training."""
    at = report.at
    if not (isinstance(at, Node) and _is_test(program.trace, at.entry)):
        return False
    if isinstance(report, Doubt):
        return True
    called = [frame for frame in frames_between(None, at) if frame.path != program.path]
    is_elsewhere = called and report.shown_at.path != program.path and not is_test_file(report.shown_at.path)
    return not (rule.takes_loops_from_tests and is_elsewhere and updates(program, called[0]))


def _is_test(trace: Trace, entry: Entry) -> bool:
    return trace.holds_tests and entry.kind == "function"


def _problems(workspace: Workspace, path: str) -> Iterator[Candidate]:
    problems = workspace.summary(path).problems
    if is_dependency_file(path) and not problems:
        problems = tuple(workspace.declarations().problems(path))
    for problem in problems:
        advice = (
            "Nothing is checked here until this is mended; exclude the file if it is not meant to be read."
        )
        yield Candidate(Finding(_UNREADABLE, Place(path, problem.span), problem.message, advice), None)


def _should_keep(report: Report | Doubt, is_partial: bool) -> bool:
    """Whether to keep `report`.

    An imported module's top level is reported when that module is checked, and tests may misuse an API on
    purpose.
    """
    at = report.at
    if isinstance(report, Report) and report.unless_imported and is_partial:
        return False
    return not isinstance(at, Node) or (at.entry.kind != "import" and not scopes(at, Python.EXPECTS_FAILURE))


def _candidate(path: str, rule: Rule, report: Report, offer: Offer | None) -> Candidate:
    offer = offer if report.fix else None
    fix = offer.fix if offer else None
    witness = tuple(dict.fromkeys(report.witness))
    if isinstance(report.at, Node):  # a script that runs a faulty helper belongs to the chain
        shown = {step.place for step in witness}
        witness = (
            *(step for step in call_into_other_file(path, report.at) if step.place not in shown),
            *witness,
        )
    return Candidate(
        Finding(rule.code, report.shown_at, report.message, report.help, witness, fix),
        entry_key(report.at.entry) if isinstance(report.at, Node) else None,
        tuple(dict.fromkeys([report.own_place, *(covered.place for covered in report.covers)])),
        rule.yields_to,
        report.unless_imported,
        offer.reach if offer else None,
        offer.alters if offer else frozenset(),
        offer.file_readers if offer else frozenset(),
    )


@contextmanager
def _recording(errors: list[str], label: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        errors.append(f"{label}: {_describe(error)}")


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "ran out of memory; free some, or use fewer --jobs, and run again"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"

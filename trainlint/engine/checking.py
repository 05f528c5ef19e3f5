"""Check one file: follow it, and ask each selected rule."""

import traceback
from collections.abc import Callable, Iterator
from functools import cache, partial
from pathlib import Path

from trainlint import autofix
from trainlint.dependencies import is_dependency_file
from trainlint.engine.results import Candidate, FileResult, FunctionKey
from trainlint.engine.workspace import Workspace
from trainlint.facts import Program, Report
from trainlint.facts.guards import scopes
from trainlint.findings import Finding, Fix, Place
from trainlint.frameworks.roles.core import Python
from trainlint.link.contexts import Entry, Node
from trainlint.link.entries.following import follow
from trainlint.remedies import Remedy
from trainlint.rules.registry import Rule, all_rules

_UNREADABLE = "TL001"


def check_file(workspace: Workspace, path: str, codes: frozenset[str]) -> FileResult:
    """An internal error costs the findings of one rule, or at most those of this file."""
    candidates: list[Candidate] = []
    try:
        if _UNREADABLE in codes:
            candidates += _problems(workspace, path)
        trace, kinds = follow(workspace, path)
        program = Program(trace, kinds, workspace.read, workspace.declarations)
    except Exception as error:
        return FileResult(path, tuple(candidates), errors=(f"{path}: {_describe(error)}",))
    errors = []
    plan = cache(partial(autofix.plan, read=workspace.read))  # one fix may mend many findings
    is_partial = bool(workspace.summary(path).problems)  # a cell that does not parse may hold anything
    for rule in all_rules().values():
        if rule.check and rule.code in codes:
            try:
                candidates += [
                    _candidate(rule, each, plan) for each in rule.check(program) if _counts(each, is_partial)
                ]
            except Exception as error:
                errors.append(f"{path}: {rule.code}: {_describe(error)}")
    reached = {(function, _key(entry)) for function, entries in trace.reached.items() for entry in entries}
    result = FileResult(path, tuple(candidates), tuple(reached), tuple(sorted(trace.imported)), tuple(errors))
    trace.dismantle()
    return result


def _problems(workspace: Workspace, path: str) -> Iterator[Candidate]:
    problems = workspace.summary(path).problems
    if is_dependency_file(path) and not problems:
        problems = tuple(workspace.declarations().problems(path))
    for problem in problems:
        advice = (
            "Nothing is checked here until this is mended; exclude the file if it is not meant to be read."
        )
        yield Candidate(Finding(_UNREADABLE, Place(path, problem.span), problem.message, advice), None)


def _counts(report: Report, is_partial: bool) -> bool:
    """An imported module is judged when it is checked itself, and tests may misuse an API on purpose."""
    at = report.at
    if report.unless_imported and is_partial:
        return False
    return not isinstance(at, Node) or (at.entry.sort != "import" and not scopes(at, Python.EXPECTS_FAILURE))


def _candidate(rule: Rule, report: Report, plan: Callable[[Remedy], Fix | None]) -> Candidate:
    at = report.at
    own = at.place if isinstance(at, Node) else at
    place = report.place or own
    fix = plan(report.remedy) if report.remedy else None
    witness = tuple(dict.fromkeys(report.witness))
    return Candidate(
        Finding(rule.code, place, report.message, report.help, witness, fix),
        _key(at.entry) if isinstance(at, Node) else None,
        tuple(dict.fromkeys([own, *(each.place for each in report.covers)])),
        rule.yields_to,
        report.unless_imported,
    )


def _key(entry: Entry) -> FunctionKey | None:
    return entry.function.key if entry.function else None


def _describe(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "ran out of memory; free some, or use fewer --jobs, and run again"
    frame = traceback.extract_tb(error.__traceback__)[-1]
    return f"{type(error).__name__}: {error} ({Path(frame.filename).name}, line {frame.lineno})"

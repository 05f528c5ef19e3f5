"""Make one list of findings from the results of all files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from trainlint.engine.agreement import Agreement, common_fix
from trainlint.engine.request import Selects
from trainlint.engine.results import Candidate, FileResult
from trainlint.findings import Fault, Finding, Place


def merge(
    results: Sequence[FileResult], targets: frozenset[str], agreement: Agreement, selects: Selects | None
) -> list[Fault]:
    """The faults that touch `targets`, each listed once, and without those that another rule explains.

    A function that has a caller is judged by that call. Only files connected to a finding affect it, so a run
    on one file agrees with a run on all.
    """
    confirmed = list(_confirmed(sorted(results, key=lambda result: result.path)))
    covering: dict[tuple[str, Place], list[tuple[str, set[str]]]] = defaultdict(list)
    for path, candidate in confirmed:
        if selects is None or selects(candidate.finding.code, candidate.finding.place.path):
            for place in candidate.covers:
                covering[candidate.finding.code, place].append((path, candidate.finding.paths))
    found: dict[tuple[Place, str], list[Finding]] = defaultdict(list)
    for path, candidate in confirmed:
        finding, touched = candidate.finding, candidate.finding.paths
        is_explained = any(
            other == path or touched <= also_touched
            for code in candidate.yields_to
            for place in candidate.covers
            for other, also_touched in covering.get((code, place), ())
        )
        if not is_explained and not touched.isdisjoint(targets):
            origin = path if path in touched and path != finding.place.path else ""
            merged = replace(finding, fix=agreement.fix_of(path, candidate), origin=origin)
            found[finding.place, finding.code].append(merged)
    return [_with_one_fix(found[key]) for key in sorted(found)]


def _confirmed(results: list[FileResult]) -> Iterator[tuple[str, Candidate]]:
    """Each candidate with its file's path, unless a real caller or an importer overrules it."""
    calls = {pair for result in results for pair in result.reached}
    users: dict[str, list[FileResult]] = defaultdict(list)
    for result in results:
        for path in result.imported:
            users[path].append(result)
    for result in results:
        if not result.candidates:
            continue
        entries = {candidate.entry for candidate in result.candidates}
        called = {
            callee
            for user in (result, *users[result.path])
            for callee, entry in user.reached
            if callee in entries and entry != callee and (entry, callee) not in calls
        }
        for candidate in result.candidates:
            if candidate.entry not in called and not (candidate.unless_imported and users[result.path]):
                yield result.path, candidate


def _with_one_fix(findings: list[Finding]) -> Fault:
    """`findings`, all for one fault, without duplicates and with the fix that they agree on."""
    fix = common_fix(finding.fix for finding in findings)
    distinct = {finding.places: finding for finding in reversed(findings)}
    return tuple(
        replace(distinct[chain], fix=fix) for chain in dict.fromkeys(finding.places for finding in findings)
    )

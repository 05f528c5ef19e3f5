"""Make one list of findings from the results of all files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from trainlint.engine.agreement import Agreement, common_fix
from trainlint.engine.request import Selects
from trainlint.engine.results import Candidate, FileResult
from trainlint.findings import Finding, Place, Ways


def merge(
    results: Sequence[FileResult], targets: frozenset[str], agreement: Agreement, selects: Selects | None
) -> list[Ways]:
    """A function with a caller is judged there, one cause gives one finding, and each is listed once.

    Only files that are connected to a finding have a say in it, so a run on one file agrees with one on all.
    """
    standing = list(_standing(sorted(results, key=lambda result: result.path)))
    covering: dict[tuple[str, Place], list[tuple[str, set[str]]]] = defaultdict(list)
    for path, each in standing:
        if selects is None or selects(each.finding.code, each.finding.place.path):
            for place in each.covers:
                covering[each.finding.code, place].append((path, each.finding.paths))
    found: dict[tuple[Place, str], list[Finding]] = defaultdict(list)
    for path, each in standing:
        finding, touched = each.finding, each.finding.paths
        is_explained = any(
            other == path or touched <= also_touched
            for code in each.yields_to
            for place in each.covers
            for other, also_touched in covering.get((code, place), ())
        )
        if not is_explained and not touched.isdisjoint(targets):
            origin = path if path in touched and path != finding.place.path else ""
            way = replace(finding, fix=agreement.fix_of(path, each), origin=origin)
            found[finding.place, finding.code].append(way)
    return [_with_one_fix(found[key]) for key in sorted(found)]


def _standing(results: list[FileResult]) -> Iterator[tuple[str, Candidate]]:
    """The candidates that neither their own file nor its importers overrule, each after that file."""
    calls = {pair for result in results for pair in result.reached}
    users: dict[str, list[FileResult]] = defaultdict(list)
    for result in results:
        for path in result.imported:
            users[path].append(result)
    for result in results:
        if not result.candidates:
            continue
        entries = {each.entry for each in result.candidates}
        called = {
            callee
            for user in (result, *users[result.path])
            for callee, entry in user.reached
            if callee in entries and entry != callee and (entry, callee) not in calls
        }
        for each in result.candidates:
            if each.entry not in called and not (each.unless_imported and users[result.path]):
                yield result.path, each


def _with_one_fix(ways: list[Finding]) -> Ways:
    fix = common_fix(each.fix for each in ways)
    distinct = {each.places: each for each in reversed(ways)}
    return tuple(replace(distinct[chain], fix=fix) for chain in dict.fromkeys(each.places for each in ways))

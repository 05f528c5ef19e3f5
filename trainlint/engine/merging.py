"""Make one list of findings from the results of all files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from trainlint.engine.agreement import Agreement, common_fix
from trainlint.engine.request import Selects
from trainlint.engine.results import Candidate, FileResult, FunctionKey
from trainlint.findings import Fault, Finding, Place


class Callers:
    """Which of the functions that were followed without a caller have one in some trace."""

    def __init__(self, results: Sequence[FileResult]) -> None:
        self._results = {result.path: result for result in results}
        self._calls = {pair for result in results for pair in result.reached}
        self._users: dict[str, list[FileResult]] = defaultdict(list)
        self._called: dict[str, set[FunctionKey]] = {}
        for result in results:
            for path in result.imported:
                self._users[path].append(result)

    def is_imported(self, path: str) -> bool:
        return bool(self._users[path])

    def has_caller(self, path: str, entry: FunctionKey | None) -> bool:
        """Whether the trace of `path`, or of a file that imports it, has followed `entry` from elsewhere."""
        if entry is not None and path not in self._called:
            self._called[path] = {
                callee
                for user in (self._results[path], *self._users[path])
                for callee, caller in user.reached
                if caller != callee and (caller, callee) not in self._calls
            }
        return entry in self._called.get(path, ())


def merge(
    results: Sequence[FileResult],
    targets: frozenset[str],
    agreement: Agreement,
    selects: Selects | None,
    callers: Callers,
) -> list[Fault]:
    """The faults that touch `targets`, each listed once, and without those that another rule explains.

    A function that has a caller is judged by that call. Only files connected to a finding affect it, so a run
    on one file agrees with a run on all.
    """
    confirmed = _without_needless_configurations(list(_confirmed(results, callers)))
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


def _confirmed(results: Sequence[FileResult], callers: Callers) -> Iterator[tuple[str, Candidate]]:
    """Each candidate with its file's path, unless a real caller or an importer overrules it."""
    for result in results:
        for candidate in result.candidates:
            is_supplied = candidate.unless_imported and callers.is_imported(result.path)
            if not is_supplied and not callers.has_caller(result.path, candidate.entry):
                yield result.path, candidate


def _without_needless_configurations(confirmed: list[tuple[str, Candidate]]) -> list[tuple[str, Candidate]]:
    """A fault that some file shows without a configuration is reported that way, and keeps its fix."""
    plain = {(one.finding.code, one.finding.place) for _, one in confirmed if not one.is_configured}
    return [
        (path, one)
        for path, one in confirmed
        if not one.is_configured or (one.finding.code, one.finding.place) not in plain
    ]


def _with_one_fix(findings: list[Finding]) -> Fault:
    """`findings`, all for one fault, without duplicates and with the fix that they agree on."""
    fix = common_fix(finding.fix for finding in findings)
    distinct = {finding.places: finding for finding in reversed(findings)}
    return tuple(
        replace(distinct[chain], fix=fix) for chain in dict.fromkeys(finding.places for finding in findings)
    )

"""Apply fixes in memory, round after round, until none is left."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, Protocol, TypeVar

from trainlint.findings import Edit, Finding, Fix
from trainlint.sources import parse, read_source
from trainlint.sources.rewriting import RewriteError, rewrite

# A fix can uncover another finding, but no honest chain of them is longer than this.
_ROUNDS_PER_FINDING = 10


class _Analysis(Protocol):
    @property
    def findings(self) -> Sequence[Finding]: ...


_A = TypeVar("_A", bound=_Analysis)


@dataclass
class Settled(Generic[_A]):
    analysis: _A  # of the files as the fixes leave them
    before: dict[str, bytes] = field(default_factory=dict)
    after: dict[str, bytes] = field(default_factory=dict)
    fixed: list[Finding] = field(default_factory=list)
    declined: dict[Finding, str] = field(default_factory=dict)  # with the reason

    def groups(self) -> list[frozenset[str]]:
        """The changed files, with those that a fix ties together in one group."""
        group_of = {path: frozenset([path]) for path in self.after}
        for finding in self.fixed:
            group = frozenset().union(*(group_of[path] for path in paths_of(finding)))
            group_of.update(dict.fromkeys(group, group))
        return sorted(set(group_of.values()), key=min)


def paths_of(finding: Finding) -> set[str]:
    """The files that a finding's fix edits."""
    return {edit.place.path for edit in _edits(finding)}


def is_allowed(fix: Fix | None, targets: Collection[str], *, unsafe: bool) -> bool:
    return fix is not None and (fix.safe or unsafe) and all(edit.place.path in targets for edit in fix.edits)


def settle(
    analyse: Callable[[Mapping[str, bytes]], _A],
    load: Callable[[str], bytes],
    targets: Collection[str],
    *,
    unsafe: bool,
) -> Settled[_A]:
    """`analyse` looks at the project with these contents in it; `load` reads a file as it was."""
    state = Settled(analyse({}))
    one_by_one: set[Finding] = set()  # from a batch that failed, to find the fix that is to blame
    for _ in range(_ROUNDS_PER_FINDING * len(state.analysis.findings) + 1):
        pending = [
            each
            for each in state.analysis.findings
            if is_allowed(each.fix, targets, unsafe=unsafe) and each not in state.declined
        ]
        if not pending:
            return state
        batch = [each for each in pending if each in one_by_one][:1] or _compatible(pending)
        for path in sorted({path for each in batch for path in paths_of(each)} - state.before.keys()):
            state.before[path] = load(path)
        try:
            after = state.after | _rewritten(batch, state.before | state.after)
            analysis = analyse(after)
            _require_gone(batch, state.analysis.findings, analysis.findings)
        except RewriteError as error:
            if len(batch) > 1:
                one_by_one.update(batch)
            else:
                state.declined[batch[0]] = str(error)
        else:
            state.analysis, state.after = analysis, after
            state.fixed += batch
    raise RuntimeError("Fixes keep causing new findings")


def _edits(finding: Finding) -> tuple[Edit, ...]:
    return finding.fix.edits if finding.fix else ()


def _compatible(findings: Iterable[Finding]) -> list[Finding]:
    """Fixes that cannot affect each other. The others are planned anew after this round.

    One that adds, moves or removes lines has its files to itself, since it may bring in a name or rely
    on the order of statements. The rest only need to be on different lines.
    """
    batch = []
    rows: dict[str, set[int]] = {}
    closed: set[str] = set()
    for finding in findings:
        edits, paths = _edits(finding), paths_of(finding)
        if not closed.isdisjoint(paths):
            continue
        if any("\n" in edit.text or edit.place.span[0] != edit.place.span[2] for edit in edits):
            if not paths.isdisjoint(rows):
                continue
            closed |= paths
        elif any(edit.place.span[0] in rows.get(edit.place.path, ()) for edit in edits):
            continue
        for edit in edits:
            rows.setdefault(edit.place.path, set()).add(edit.place.span[0])
        batch.append(finding)
    return batch


def _rewritten(batch: Iterable[Finding], contents: Mapping[str, bytes]) -> dict[str, bytes]:
    edits: dict[str, list[Edit]] = {}
    for finding in batch:
        for edit in _edits(finding):
            edits.setdefault(edit.place.path, []).append(edit)
    result = {}
    for path, own in edits.items():
        source = read_source(path, contents[path])
        result[path] = rewrite(source, contents[path], own)
        problems = parse(read_source(path, result[path])).problems
        if problems and len(problems) > len(parse(source).problems):
            raise RewriteError("the result would not parse")
    return result


def _require_gone(batch: Sequence[Finding], before: Sequence[Finding], after: Sequence[Finding]) -> None:
    """A fix that leaves its finding in place would be applied again by every run."""
    fixed, old, new = (Counter(map(_identity, findings)) for findings in (batch, before, after))
    if any(new[key] > old[key] - count for key, count in fixed.items()):
        raise RewriteError("the finding would remain")


def _identity(finding: Finding) -> tuple[str, str, str]:
    """What stays the same when lines move."""
    return finding.code, finding.place.path, re.sub(r"\blines? \d+", "", finding.message)

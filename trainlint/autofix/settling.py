"""Apply fixes in memory, round after round, until none is left."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import Generic, Protocol, TypeVar

from trainlint.autofix.batching import Batch, Rearrangement, edits_by_file, independent_fixes, rearrangements
from trainlint.autofix.effects import remaining, rules_that_mended_more
from trainlint.findings import Finding, Fix
from trainlint.sources import parse, python_version, read_source
from trainlint.sources.rewriting import RewriteError, rewrite

# A fix can uncover another finding, but a longer chain of them than this is a cycle.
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
    return {edit.place.path for edit in finding.fix.edits} if finding.fix else set()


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
    self_contained: set[Rearrangement] = set()  # those that have been seen to mend no other finding
    most: int | None = None  # after a batch has failed, while the fix that is to blame is looked for

    def contents(path: str) -> bytes:
        if path not in state.before:
            state.before[path] = load(path)
        return state.after.get(path, state.before[path])

    for _ in range(_ROUNDS_PER_FINDING * len(state.analysis.findings) + 1):
        pending = [
            finding
            for finding in state.analysis.findings
            if is_allowed(finding.fix, targets, unsafe=unsafe) and finding not in state.declined
        ]
        if not pending:
            return state
        batch = independent_fixes(pending, self_contained, contents)
        batch = dict(islice(batch.items(), most))
        try:
            after = state.after | _rewritten(batch, contents)
            analysis = analyse(after)
        except RewriteError as error:
            blamed, reason = set(batch) if len(batch) == 1 else set(), str(error)
        else:
            old, new = state.analysis.findings, analysis.findings
            far_reaching = rules_that_mended_more(batch, old, new)
            tried = self_contained.union(*map(rearrangements, batch))
            self_contained = {(code, path) for code, path in tried if code not in far_reaching}
            if (found := remaining(batch, old, new)) is None:
                state.analysis, state.after = analysis, after
                state.fixed += batch
                most = most and most * 2
                continue
            blamed, reason = found, "the finding would remain"
        state.declined.update(dict.fromkeys(blamed, reason))
        most = None if blamed else len(batch) // 2
    raise RuntimeError("Fixes keep causing new findings")


def _rewritten(batch: Batch, contents: Callable[[str], bytes]) -> dict[str, bytes]:
    result = {}
    for path, edits in edits_by_file(batch).items():
        source = read_source(path, contents(path))
        result[path] = rewrite(source, contents(path), edits)
        # Python's own parser, not LibCST: the question is whether Python still accepts the fixed file.
        fixed = read_source(path, result[path])
        problems = parse(fixed).problems
        if problems and len(problems) > len(parse(source).problems):
            raise RewriteError("the result would not parse")
        if python_version(source) == 2 and python_version(fixed) == 3:
            raise RewriteError("the result would not be Python 2")
    return result

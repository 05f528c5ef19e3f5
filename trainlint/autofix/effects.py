"""Compare the findings before and after a round of fixes."""

import re
from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import accumulate

from trainlint.autofix.batching import Batch, edits_by_file
from trainlint.findings import Edit, Finding

_Identity = tuple[str, str, str]


def rules_that_mended_more(batch: Batch, before: Sequence[Finding], after: Sequence[Finding]) -> set[str]:
    """The codes of the rules that lost more findings than `batch` set out to fix."""
    applied = {finding.fix.edits for finding in batch if finding.fix}
    expected = Counter(old.code for old in before if not (old.fix and old.fix.edits in applied))
    return set(expected - Counter(new.code for new in after))


def remaining(batch: Batch, before: Sequence[Finding], after: Sequence[Finding]) -> set[Finding] | None:
    """The findings of `batch` that are known to have survived their fixes. None if all have gone.

    Such a fix would be applied again by every run.
    """
    fixed, old, new = (Counter(map(_identity, findings)) for findings in (batch, before, after))
    excess = {key: left for key, count in fixed.items() if (left := new[key] - old[key] + count) > 0}
    if not excess:
        return None
    rows: dict[_Identity, list[int]] = defaultdict(list)
    for finding in sorted(after, key=lambda finding: finding.place):
        rows[_identity(finding)].append(finding.place.span[0])
    moves = {path: _Moves(edits) for path, edits in edits_by_file(batch).items()}
    blamed: set[Finding] = set()
    suspects: dict[_Identity, list[Finding]] = defaultdict(list)
    for finding, edits in batch.items():
        key, path = _identity(finding), finding.place.path
        if excess.get(key, 0) >= fixed[key]:
            blamed.add(finding)
        elif key in excess:
            spans = [finding.place.span, *(edit.place.span for edit in edits if edit.place.path == path)]
            first, last = moves.get(path, _Moves([])).of(min(spans)[0], max(span[2] for span in spans))
            if bisect_left(rows[key], first) < bisect_right(rows[key], last):
                suspects[key].append(finding)
    return blamed.union(*(found for key, found in suspects.items() if len(found) == excess[key]))


class _Moves:
    """Where the rows of a file are after its edits, which come in order."""

    def __init__(self, edits: Sequence[Edit]) -> None:
        self._rows = [edit.place.span[0] for edit in edits]
        added = (edit.text.count("\n") - (edit.place.span[2] - edit.place.span[0]) for edit in edits)
        self._added = list(accumulate(added, initial=0))

    def of(self, first: int, last: int) -> tuple[int, int]:
        """The new rows for `first` to `last`, which hold each edit wholly or not at all."""
        rows, added = self._rows, self._added
        return first + added[bisect_left(rows, first)], last + added[bisect_right(rows, last)]


def _identity(finding: Finding) -> _Identity:
    """What stays the same when lines move."""
    return finding.code, finding.place.path, re.sub(r"\blines? \d+", "", finding.message)

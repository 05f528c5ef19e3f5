"""Simulate a loop as it would be after some changes, and judge its batches."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from trainlint.interpreter.values import Slice
from trainlint.rules.batches.shared.changes import Change
from trainlint.rules.batches.shared.slicing.batching import MANY_ROWS, MOST_PASSES
from trainlint.rules.batches.shared.slicing.simulation import FIRST_PASSES, Model, Run, simulate
from trainlint.rules.batches.shared.terms import holding

_BATCHES = 6


@dataclass(frozen=True)
class Trials:
    model: Model
    sizes: list[int | None]
    real_rows: int | None  # given only where nothing in the loop would follow another number

    def first_batches(self, changes: Sequence[Change], cut: Slice | None = None) -> list[Run]:
        """For each size, how a large array begins; nothing if that cannot be worked out."""
        return self._runs(changes, cut, [(size, MANY_ROWS, FIRST_PASSES) for size in self.sizes])

    def passes(self, changes: Sequence[Change], widths: list[int], cut: Slice | None = None) -> list[Run]:
        """Runs past the end of the data, for numbers of rows at and around a multiple of the width."""
        cases = [
            (size, rows, min(2 * rows // width + FIRST_PASSES, MOST_PASSES))
            for size, width in zip(self.sizes, widths, strict=True)
            for rows in self._row_counts(width)
        ]
        return self._runs(changes, cut, cases)

    def reaches_the_end(self, width: int, stride: int) -> bool:
        """Whether the loop as it stands gets to the end of the data."""
        rows = self.real_rows or _BATCHES * max(width, stride)
        runs = self._runs((), None, [(self.sizes[0], rows, min(rows + 1, MOST_PASSES))])
        return any(len(run.batches) == MOST_PASSES or reach(run) >= rows - stride for run in runs)

    def _row_counts(self, width: int) -> list[int]:
        if self.real_rows:
            return [self.real_rows]
        return [_BATCHES * width + extra for extra in (0, 1, width // 2, width - 1)]

    def _runs(
        self, changes: Sequence[Change], cut: Slice | None, cases: list[tuple[int | None, int, int]]
    ) -> list[Run]:
        model = replace(self.model, bounds=cut) if cut else self.model
        with holding(content for each in changes for content in each.contents):
            found = [simulate(model, *case) for case in cases]
        usable = [run for run in found if run and run.batches]
        return usable if len(usable) == len(found) else []


def tiled_width(run: Run) -> int:
    """The width of batches that follow one another exactly, or else zero."""
    widths = {stop - start for start, stop in run.batches}
    follows = all(earlier[1] == later[0] for earlier, later in pairwise(run.batches))
    return widths.pop() if follows and len(widths) == 1 and len(run.batches) > 1 else 0


def reach(run: Run) -> int:
    return max(stop for _, stop in run.taken)


def is_sound(run: Run, width: int) -> bool:
    """No batch is empty, and the first pass takes each row once, but for a last batch that it may drop."""
    taken, rows = run.taken, run.rows or 0
    if any(stop <= start for start, stop in taken):
        return False
    end = 0
    for start, stop in taken:
        if start < end:  # the next pass
            break
        if start > end or stop != min(start + width, rows):
            return False
        end = stop
    return rows - end <= width

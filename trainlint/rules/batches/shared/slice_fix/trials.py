"""Simulate a loop as it would be after some changes, and compare its batches with the old ones."""

from dataclasses import dataclass, replace

from trainlint.api.trace import Slice
from trainlint.rules.batches.shared.slice_fix.changes import Plan
from trainlint.rules.batches.shared.slice_fix.terms import patched
from trainlint.rules.batches.shared.slicing.batching import all_or_none
from trainlint.rules.batches.shared.slicing.simulation import (
    FIRST_ITERATIONS,
    MANY_ROWS,
    MOST_ITERATIONS,
    Run,
    Slicing,
)

_SAMPLE_BATCHES = 6  # few, since hundreds of plans may be tried


@dataclass(frozen=True)
class Trials:
    """Each method gives no runs if one cannot be computed. `cut` picks another slice of the loop."""

    slicing: Slicing
    sizes: list[int | None]
    real_rows: int | None  # if given, no other number of rows is tried

    def starts(self, plan: Plan, cut: Slice | None = None) -> list[Run]:
        """For each size, the first batches of a large array."""
        return self._runs(plan, cut, [(size, MANY_ROWS, FIRST_ITERATIONS) for size in self.sizes])

    def epochs(self, plan: Plan, widths: list[int], cut: Slice | None = None) -> list[Run]:
        """Runs past the end of the data, for numbers of rows at and around a multiple of each width."""
        cases = [
            (size, rows, min(2 * rows // width + FIRST_ITERATIONS, MOST_ITERATIONS))
            for size, width in zip(self.sizes, widths, strict=True)
            for rows in self._row_counts(width)
        ]
        return self._runs(plan, cut, cases)

    def reaches_the_end(self, width: int, stride: int) -> bool:
        """Whether the unchanged loop gets to the end of the data."""
        rows = self.real_rows or _SAMPLE_BATCHES * max(width, stride)
        runs = self._runs((), None, [(self.sizes[0], rows, min(rows + 1, MOST_ITERATIONS))])
        return any(len(run.batches) == MOST_ITERATIONS or reach(run) >= rows - stride for run in runs)

    def compare(self, plan: Plan, widths: list[int]) -> "Comparison":
        starts = zip(self.starts(()), self.starts(plan), strict=False)
        return Comparison([*starts, *zip(self.epochs((), widths), self.epochs(plan, widths), strict=False)])

    def _row_counts(self, width: int) -> list[int]:
        if self.real_rows:
            return [self.real_rows]
        return [_SAMPLE_BATCHES * width + extra for extra in (0, 1, width // 2, width - 1)]

    def _runs(self, plan: Plan, cut: Slice | None, cases: list[tuple[int | None, int, int]]) -> list[Run]:
        slicing = replace(self.slicing, bounds=cut) if cut else self.slicing
        with patched(content for change in plan for content in change.contents):
            return all_or_none((slicing.simulate(*case) for case in cases), least_batches=1)


class Comparison:
    """What a plan does to the batches. Each pair of `runs` is over the same data, before and after."""

    def __init__(self, runs: list[tuple[Run, Run]]) -> None:
        batches = [pair for old, new in runs for pair in zip(old.taken, new.taken, strict=False)]
        self.moves_rows = any(old != new for old, new in batches)
        self.goes_further = any(reach(new) > reach(old) for old, new in runs)
        self.keeps_reach = all(reach(new) == reach(old) for old, new in runs)
        self.keeps_total_rows = all(_total_rows(new) == _total_rows(old) for old, new in runs)
        self.adds_batches = any(len(new.batches) > len(old.batches) for old, new in runs)
        self.drops_batches = any(len(new.batches) < len(old.batches) for old, new in runs)
        self.keeps_batch_count = not (self.adds_batches or self.drops_batches)

        widths = [(_widths(old), _widths(new)) for old, new in runs]
        narrowest = min((width for old, _ in widths for width in old if width > 0), default=0)
        self.old_widths, self.new_widths = widths[0]  # of the first batches
        self.drops_empty_batch = any(min(old) <= 0 < min(new) for old, new in widths)
        self.adds_single_row = any(1 in new - old for old, new in widths)
        self.adds_short_batch = any(0 < width < narrowest for _, new in widths for width in new)
        self.resizes_a_batch = any(old[1] - old[0] != new[1] - new[0] for old, new in batches)
        was_uniform = all(len(old) == 1 for old, _ in widths)
        self.ends_uniform_width = was_uniform and any(new - old for old, new in widths)


def reach(run: Run) -> int:
    """The row after the last one that `run` takes."""
    return max(stop for _, stop in run.taken)


def is_sound(run: Run, width: int) -> bool:
    """Whether no batch is empty, and the first epoch takes each row once. It may drop a last batch."""
    if any(stop <= start for start, stop in run.taken):
        return False
    end = 0
    for start, stop in run.taken:
        if start < end:  # the next epoch
            break
        if start > end or stop != min(start + width, run.rows):
            return False
        end = stop
    return run.rows - end <= width


def _widths(run: Run) -> set[int]:
    return {stop - start for start, stop in run.taken}


def _total_rows(run: Run) -> int:
    return sum(max(stop - start, 0) for start, stop in run.taken)

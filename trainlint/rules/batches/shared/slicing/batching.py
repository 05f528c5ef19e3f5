"""The batches of one loop: their simulated rows, and the signs that tell them from sliding windows."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

from trainlint.api import Program, Report, Step, route, step
from trainlint.api.flow import COMPARISONS, is_alias, is_loop_variable, is_operation, number
from trainlint.api.order import are_exclusive, iterated
from trainlint.api.trace import Call, Constant, Item, Loop, Operation, Value
from trainlint.rules.batches.shared.slicing.cuts import cut_of, limits_of
from trainlint.rules.batches.shared.slicing.purposes import Use
from trainlint.rules.batches.shared.slicing.rows import row_count, shuffles
from trainlint.rules.batches.shared.slicing.simulation import (
    FIRST_ITERATIONS,
    MANY_ROWS,
    MOST_ITERATIONS,
    Run,
    Slicing,
)
from trainlint.rules.batches.shared.slicing.symbols import (
    arithmetic,
    as_symbol,
    divisors,
    has_no_counter,
    index_range,
    key_numbers,
)

# Samples, which messages show. Any would do; a second size tells the batch size from an equal constant.
SAMPLE_SIZE = 32
_TO_SECOND_SIZE = 16
SAMPLE_BATCHES = 20

_USE_NOTES = {
    "training": "each batch feeds an update",
    "evaluation": "each batch is run through a model",
    "handing on": "each batch is handed on",
}


@dataclass
class Batching:
    """Slices of one loop that take the same rows, such as those of features and of labels."""

    program: Program
    slices: list[Item]
    slicing: Slicing  # of the first slice
    use: Use

    @property
    def first(self) -> Item:
        return self.slices[0]

    @property
    def loop(self) -> Loop:
        return self.slicing.loop

    @cached_property
    def sizes(self) -> list[int | None]:
        """The batch sizes to simulate, the program's default first. `None` leaves a constant size alone."""
        if not self.slicing.symbols.sizes:
            return [None]
        default = number(self.program, next(iter(self.slicing.symbols.sizes)), or_default=True)
        size = default if isinstance(default, int) and default > 1 else SAMPLE_SIZE
        return [size, size + _TO_SECOND_SIZE]

    @cached_property
    def known_rows(self) -> int | None:
        return row_count(self.program, self.first.base) if self.slicing.axis == 0 else None

    @cached_property
    def starts(self) -> list[Run]:
        """The first batches of a large array, for each of `sizes`. Empty if they cannot be computed."""
        runs = all_or_none(map(self.slicing.simulate, self.sizes), least_batches=2)
        # If the width grows with the data, the loop splits it into a fixed number of parts, such as folds.
        longer = self.slicing.simulate(self.sizes[0], 2 * MANY_ROWS)
        return runs if runs and longer and longer.batches[:2] == runs[0].batches[:2] else []

    @cached_property
    def epochs(self) -> list[Run]:
        """Whole runs over the real data, or over one length that the batch size divides and one not."""
        slicing = replace(self.slicing, outlasts_data=self.slicing.wraps)
        runs = all_or_none(slicing.simulate(self.sizes[0], rows, MOST_ITERATIONS) for rows in self.lengths)
        return runs if all(run.has_ended and run.is_certain for run in runs) else []

    @cached_property
    def wrapping_runs(self) -> list[tuple[Run, int]]:
        """Like `epochs`, but on past the point where the slice goes back, each with its `first_wrap`."""
        if not (self.tile_width and self.slicing.wraps):
            return []
        slicing = replace(self.slicing, outlasts_data=True, stops_at_repeat=False)
        runs = (
            slicing.simulate(
                self.sizes[0], rows, min(rows // self.tile_width + FIRST_ITERATIONS, MOST_ITERATIONS)
            )
            for rows in self.lengths
        )
        return [(run, wrap) for run in runs if run and run.is_certain and (wrap := run.first_wrap)]

    @cached_property
    def lengths(self) -> list[int]:
        """The numbers of rows to simulate."""
        if not self.starts or self.slicing.symbols.counts_a_share:
            return []
        if self.known_rows and self.sizes == [None]:
            return [self.known_rows]
        width = max(self.starts[0].widths[0], 1)
        whole = width * SAMPLE_BATCHES
        return [whole, whole + width // 2] if self.slicing.symbols.rows else []

    @property
    def tile_width(self) -> int:
        """The width of batches of several rows that follow one another exactly, or else zero."""
        width = self.starts[0].tile_width if self.starts else 0
        return width if width > 1 else 0

    @cached_property
    def is_counted(self) -> bool:
        return bool(self.starts) and counts_batches(self.slicing, self.starts[0])

    @cached_property
    def is_shuffled(self) -> bool:
        return any(any(shuffles(self.program, item.base)) for item in self.slices)

    @cached_property
    def has_window_target(self) -> bool:
        """Whether the loop reads other rows by its index too, as `y[i + size]` beside `x[i : i + size]`."""
        if self.is_counted and self.slicing.axis == 0 and self.starts[0].batches[1][0] == 1:
            return False  # windows that move by one row are not counted as `len(x) // size`
        own_code = {item.syntax for item in self.slices}
        return any(
            item.syntax not in own_code
            and not is_alias(item)
            and any(is_loop_variable(number, self.loop) for number in key_numbers(item.key))
            and not are_exclusive(self.program, item, self.first)  # the last batch, taken in another way
            and not self._takes_the_batch(item)
            for item in self.program.events(Item, self.loop)
        )

    def _takes_the_batch(self, item: Item) -> bool:
        cut = cut_of(item)
        run = replace(self.slicing, bounds=cut.bounds).simulate(self.sizes[0]) if cut else None
        return run is not None and bool(self.starts) and run.batches == self.starts[0].batches

    def starts_like(self, other: "Batching") -> bool:
        return [run.batches for run in self.starts] == [run.batches for run in other.starts]

    def report(self, run: Run, message: str, advice: str) -> Report:
        """A report on the batches of `run`, with no fix."""
        return Report(self.first, message, advice, self.witness(run), covers=self.slices)

    def witness(self, run: Run) -> list[Step]:
        loop = None if self.loop.kind == "callers" else self.loop
        assumed = f", with a batch size of {run.size}" if run.size else ""
        steps = route(loop, self.first, "this loop counts the batches")
        steps.append(step(self.first, f"this takes the rows{assumed}"))
        if self.use.at is not self.first:
            steps.append(step(self.use.at, _USE_NOTES[self.use.purpose]))
        return steps


def all_or_none(runs: Iterable[Run | None], least_batches: int = 0) -> list[Run]:
    """`runs`, or an empty list if one of them failed or has too few batches."""
    usable = []
    for run in runs:
        if run is None or len(run.batches) < least_batches:
            return []
        usable.append(run)
    return usable


def counts_batches(slicing: Slicing, run: Run) -> bool:
    """Whether the loop counts to `rows // width`, which shows its slices to be batches and not windows."""
    if not run.batches:
        return False
    counts, width = _counts(slicing), run.widths[0]
    divides_by_width = any(
        slicing.symbols.is_size(divisor) or (isinstance(divisor, Constant) and divisor.value == width > 1)
        for divisor in divisors(counts)
    )
    in_size = map(as_symbol, divisors(slicing.symbols.sizes))  # as in `size = rows // count`
    return divides_by_width or not set(map(as_symbol, counts)).isdisjoint(in_size)


def _counts(slicing: Slicing) -> list[Value]:
    """What the index counts up to: the loop's length, or else what it is compared with or wraps at."""
    loop = slicing.loop
    if loop.length:
        return [loop.length]
    if bounds := index_range(iterated(loop)):
        return [] if bounds[2] else [bounds[1]]
    tests = filter(None, (loop.test, *(guard.test for guard in slicing.exit_guards)))
    numbers = arithmetic([*limits_of(slicing.bounds), *tests])
    return [
        count
        for index, count in (test.operands for test in numbers if is_operation(test, "%", *COMPARISONS))
        if isinstance(count, (Operation, Call)) and slicing.moves(index) and has_no_counter(count)
    ]

"""Choose the changes that mend a slice, the loop's other slices and its count together."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations

from trainlint.api import Report
from trainlint.api.code import syntax
from trainlint.api.fixes import Codemod, Combined, ReplaceExpression
from trainlint.api.flow import is_loop_variable, is_operation, number
from trainlint.api.objects import unpacked
from trainlint.api.order import iteration_count, running_function
from trainlint.api.trace import Choice, Item, Slice, Value, Write
from trainlint.rules.batches.shared.slice_fix.audit import Audit
from trainlint.rules.batches.shared.slice_fix.changes import Change, Changes, Plan
from trainlint.rules.batches.shared.slice_fix.readers import Effect
from trainlint.rules.batches.shared.slice_fix.spacing import spaced_like_its_line
from trainlint.rules.batches.shared.slice_fix.terms import Terms
from trainlint.rules.batches.shared.slice_fix.trials import Trials, is_sound, reach
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.cuts import limits_of
from trainlint.rules.batches.shared.slicing.rows import counted_array, same_rows, share_rows
from trainlint.rules.batches.shared.slicing.simulation import Run, Slicing
from trainlint.rules.batches.shared.slicing.symbols import Symbols, arithmetic, as_symbol, operands_of

# Beyond these, trying every pair of changes takes too long.
_MOST_CHANGES_FOR_PAIRS = 40
_MOST_ROWS_FOR_PAIRS = 5000


@dataclass(frozen=True)
class _Solution:
    shape: Plan  # mends the width and the stride
    widths: list[int]  # of the mended batches, for each size that is tried
    ends: Plan = ()  # mends where an epoch begins and ends
    is_certain: bool = False  # the simulation got to the end of the data


def report_with_fix(batching: Batching, run: Run, message: str, advice: str) -> Report:
    """The report on the batches of `run`, with the fewest edits that mend them and harm no other code."""
    is_written_as_slice = isinstance(batching.slicing.bounds.syntax, syntax.Slice)
    witness = batching.witness(run)
    with ExitStack() as undo:
        fix = _Search(batching, undo).fix() if is_written_as_slice else None
    return Report(batching.first, message, advice, witness, covers=batching.slices, fix=fix)


class _Search:
    def __init__(self, batching: Batching, undo: ExitStack) -> None:
        self.program, self.batching = batching.program, batching
        symbols = batching.slicing.symbols
        self.slicing = slicing = replace(batching.slicing, symbols=Symbols(symbols.sizes, set(symbols.rows)))
        is_fixed = slicing.loop.kind == "callers" or iteration_count(self.program, slicing.loop) is not None
        self.count_ignores_data = is_fixed  # asked before `Terms` unfolds the constants
        self.other_cuts = _other_cuts(slicing)
        self.terms = Terms(slicing, self.other_cuts, batching.known_rows, undo)
        slicing.symbols.rows.update(self._row_counts())
        self.changes = Changes(self.terms)
        self.trials = Trials(slicing, batching.sizes, None if slicing.symbols.rows else batching.known_rows)
        self.old_starts = self.trials.starts(())

    def fix(self) -> Codemod | None:
        solutions = sorted(self._solutions(), key=self._cost)
        plan = self._for_all_cuts(solutions[0]) if solutions else None
        if not plan:
            return None
        best = solutions[0]
        comparison = self.trials.compare(plan, best.widths)
        audit = Audit(self.batching, self.terms, self.other_cuts, plan, best.shape, comparison)
        if (effect := audit.effect()) is Effect.MAY_BREAK:
            return None
        rivals = [other for other in solutions if self._cost(other)[:2] == self._cost(best)[:2]]
        is_safe = (
            best.is_certain
            and effect is Effect.NONE
            and all(rival.widths == best.widths for rival in rivals)
            and all(self._is_local(change) and not change.needs_judgement for change in plan)
            and not self._may_be_meant()
        )
        edits = (
            ReplaceExpression(
                place=change.term.place,
                template=spaced_like_its_line(self.program, change.term.place, change.template),
                parts=tuple(part.place for part in change.parts),
            )
            for change in plan
        )
        return Combined(
            codemods=tuple(edits),
            safe=is_safe,
            message="Make each batch start where the last one stopped, and end with the data",
            alters=frozenset(audit.readers.altered),
            suits_every_run=all(map(audit.covers_every_run, plan)),
        )

    def _row_counts(self) -> list[Value]:
        """The terms that count the rows of any array that the loop cuts, or that one was made with."""
        program, arrays = self.program, [self.batching.first.base, *self.other_cuts.values()]
        made_with = {as_symbol(related) for array in arrays for related in same_rows(program, array)}
        made_with -= self.slicing.symbols.sizes

        def counts_rows(value: Value) -> bool:
            counted = counted_array(value, self.slicing.axis)
            is_length = counted is not None and any(share_rows(program, counted, array) for array in arrays)
            return is_length or (as_symbol(value) in made_with and operands_of(value) is None)

        return [as_symbol(term.value) for term in self.terms if counts_rows(term.value)]

    def _solutions(self) -> list[_Solution]:
        """Those that hold for any number of rows, or else for the real one, or else for the first batches."""
        shapes = list(self._shapes()) if self.old_starts else []
        row_counts: list[int | None] = [None] if self.slicing.symbols.rows else []
        row_counts += filter(None, [self.batching.known_rows])
        for rows in row_counts:
            trials = replace(self.trials, real_rows=rows)
            if verified := [solution for shape in shapes if (solution := self._with_ends(shape, trials))]:
                self.trials = trials
                return verified
        return [] if self.batching.known_rows else list(filter(self._goes_no_further, shapes))

    def _shapes(self) -> Iterator[_Solution]:
        """The smallest plans that make batches of one batch size follow one another."""
        constant_sizes = {number(self.program, size.value) for size in self.changes.sizes}
        found: list[Plan] = []
        for plan in _plans(self.changes.of_shape(self.slicing.bounds)):
            if any(set(smaller) <= set(plan) for smaller in found):
                continue
            runs = self.trials.starts(plan)
            if runs and all(run.tile_width in ({run.size} if run.size else constant_sizes) for run in runs):
                found.append(plan)
                yield _Solution(plan, [run.tile_width for run in runs])
                if not plan:
                    return

    def _with_ends(self, shaped: _Solution, trials: Trials) -> _Solution | None:
        """`shaped` with the first changes after which whole epochs are sound, and reach no fewer rows."""
        shape, widths = shaped.shape, shaped.widths
        width_for = dict(zip(trials.sizes, widths, strict=True))
        reached = [reach(run) for run in trials.epochs(shape, widths)]
        in_pairs = (trials.real_rows or 0) < _MOST_ROWS_FOR_PAIRS
        for ends in _plans(self.changes.of_ends(self.slicing.bounds), shape, in_pairs):
            runs = trials.epochs(shape + ends, widths) if shape or ends else []
            if (
                runs
                and all(is_sound(run, width_for[run.size]) for run in runs)
                and all(reach(run) >= least for run, least in zip(runs, reached, strict=False))
            ):
                return _Solution(shape, widths, ends, all(run.is_certain for run in runs))
        return None

    def _goes_no_further(self, shaped: _Solution) -> bool:
        """Whether the end of the loop is unknown, and `shaped` leaves one bound as it was."""
        slicing = self.slicing
        follows_data = slicing.symbols.rows and not self.count_ignores_data
        if follows_data and all(run.is_certain for run in self.trials.epochs(shaped.shape, shaped.widths)):
            return False  # the end is known, and `_with_ends` found it to be wrong
        numbers = arithmetic(limits_of(slicing.bounds))
        wraps = any(isinstance(part, Choice) or is_operation(part, "%") for part in numbers)
        is_checked = wraps or any(slicing.moves(guard.test) for guard in slicing.exit_guards)
        pairs = list(
            zip(self.old_starts[0].batches, self.trials.starts(shaped.shape)[0].batches, strict=False)
        )
        sides = (0, 1) if is_checked else (0,)  # a start that moves on unchecked may pass the end of the data
        return bool(shaped.shape) and any(all(old[side] == new[side] for old, new in pairs) for side in sides)

    def _cost(self, solution: _Solution) -> tuple[int, int, bool]:
        """Of equally small solutions, prefer the old width, unless that falls one short of the stride."""
        width, stride = self.old_starts[0].first_width_and_stride
        meant = stride if stride == width + 1 else width
        return len(solution.ends), len(solution.shape), solution.widths[0] != meant

    def _for_all_cuts(self, solution: _Solution) -> Plan | None:
        """Extend `solution` so that all slices of the loop take the same rows, as they must have before."""

        def rows(plan: Plan, cut: Slice | None = None) -> list[list[tuple[int, int]]]:
            runs = self.trials.starts(plan, cut) + self.trials.epochs(plan, solution.widths, cut)
            return [run.taken for run in runs]

        plan = solution.shape + solution.ends
        faulty, mended = rows(()), rows(plan)
        if any(rows((), cut) != faulty for cut in self.other_cuts):
            return None  # a shifted slice may run off the end
        for cut in self.other_cuts:
            extras = _plans([*self.changes.of_shape(cut), *self.changes.of_ends(cut)], plan)
            plan += next((extra for extra in extras if rows(plan + extra, cut) == mended), ())
        return plan if all(rows(plan, cut) == mended for cut in (None, *self.other_cuts)) else None

    def _is_local(self, change: Change) -> bool:
        """Whether `change` is in the code around the slice, not in a helper that may have other callers."""
        is_around = running_function(change.term.at) in self.batching.first.chain()
        return is_around or self.slicing.loop.length is not None

    def _may_be_meant(self) -> bool:
        """Whether the slices may be windows or samples that span the data. Shuffled rows make no window."""
        width, stride = self.old_starts[0].first_width_and_stride
        is_steady = len(set(self.old_starts[0].widths)) == 1
        if not is_steady or abs(width - stride) <= 1 or (stride == 1 and self.batching.is_shuffled):
            return False
        return self.trials.reaches_the_end(width, stride)


def _plans(changes: list[Change], given: Plan = (), in_pairs: bool = True) -> Iterator[Plan]:
    """No change, then each one, then each two, as far as they fit together and with `given`."""
    yield ()
    usable = [change for change in changes if not any(map(change.clashes_with, given))]
    yield from ((change,) for change in usable)
    if in_pairs and len(usable) <= _MOST_CHANGES_FOR_PAIRS:
        yield from ((one, other) for one, other in combinations(usable, 2) if not one.clashes_with(other))


def _other_cuts(slicing: Slicing) -> dict[Slice, Value]:
    """The other slices that the loop reads or writes by its index, each with its array."""
    subscripts = [(item.key, item.base) for item in slicing.events(Item)]
    subscripts += [(write.key, write.owner) for write in slicing.events(Write) if write.key and write.owner]
    return {
        cut: array
        for key, array in subscripts
        for cut in unpacked(key)
        if isinstance(cut, Slice) and cut is not slicing.bounds
        if any(is_loop_variable(number, slicing.loop) for number in arithmetic(limits_of(cut)))
    }

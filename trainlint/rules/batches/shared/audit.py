"""Account for all that a set of changes disturbs besides the slices that it mends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.constants import truth
from trainlint.facts.expressions import operand_code
from trainlint.facts.flow.dataflow import changes_with, is_pass_value
from trainlint.facts.frames import running_function
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated, unpacked
from trainlint.facts.program import grouped, remembered
from trainlint.facts.source_code import code_at, place_of
from trainlint.findings import Place
from trainlint.interpreter.contexts import Context, Loop, Unrolled
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Choice, Item, Operation, Slice, Value
from trainlint.rules.batches.shared import passes, results, streams, takers
from trainlint.rules.batches.shared.changes import Change
from trainlint.rules.batches.shared.leftovers import keeps_an_old_bound
from trainlint.rules.batches.shared.lengths import (
    COMPARISONS,
    counts_rows_of,
    is_a_part,
    may_be_empty,
    may_differ_in_length,
)
from trainlint.rules.batches.shared.readers import Effect, Number, Readers, Sort, Verified, frames_by_function
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.rows import counted_array, share_rows
from trainlint.rules.batches.shared.slicing.simulation import Run
from trainlint.rules.batches.shared.slicing.slices import batchings
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol
from trainlint.rules.batches.shared.terms import Terms
from trainlint.rules.batches.shared.trials import reach
from trainlint.rules.batches.shared.variables import span_of, variables_in

_Runs = list[tuple[Run, Run]]  # over the same data, before and after the changes


@dataclass(frozen=True)
class Audit:
    program: Program
    batching: Batching
    terms: Terms
    cuts: dict[Slice, Value]  # the other slices of the loop, each with its array

    def of(
        self, plan: Sequence[Change], shape: Sequence[Change], runs: _Runs
    ) -> tuple[Effect, frozenset[str]]:
        """The worst effect, and the top-level variables that change."""
        if keeps_an_old_bound(self.program, self.terms, shape):
            return Effect.MAY_BREAK, frozenset()
        verified = self._verified(with_twins=not shape)
        readers = Readers(self.program, verified, (each.path for each in verified.expressions))
        for change in plan:
            self._follow(readers, change, is_shape=change in shape)
        moves = any(a != b for old, new in runs for a, b in zip(old.taken, new.taken, strict=False))
        for place in self._counters():
            readers.of_variable(place, Number(Sort.POSITION), only_after_loop=not moves)
        loses_empty_batch = any(min(_widths(old)) <= 0 < min(_widths(new)) for old, new in runs)
        if loses_empty_batch and self._needs_last_pass(readers, plan):
            return Effect.MAY_BREAK, frozenset()
        keeps_passes = all(len(old.batches) == len(new.batches) for old, new in runs)
        if (
            (moves and self._breaks_a_pairing(runs))
            or self._may_cut_unequal_arrays(runs)
            or self._breaks_a_shape(runs)
            or self._breaks_a_count(plan, runs, keeps_passes)
        ):
            return Effect.MAY_BREAK, frozenset()
        is_mean_off = not keeps_passes and self._divides_by_old_count(plan)
        needs_judgement = is_mean_off or (moves and self._is_gathered_in_step())
        effect = max(
            readers.effect,
            self._risk_of_overrun(runs),
            Effect.NEEDS_JUDGEMENT if needs_judgement else Effect.NONE,
        )
        return effect, frozenset(readers.altered)

    def covers_every_run(self, change: Change) -> bool:
        """Whether the trials saw each call of the edited function. For `__len__`, `of` follows them all."""
        frame = change.at.frame
        if frame is None or any(isinstance(each, Unrolled) for each in change.at.chain()):
            return False
        tried = {slot.holder.frame for slot, _ in change.contents}
        gives_count = self.batching.loop.length is not None and frame.function.definition.name == "__len__"
        return gives_count or tried.issuperset(frames_by_function(self.program)[frame.function.key])

    def _follow(self, readers: Readers, change: Change, is_shape: bool) -> None:
        loop = self.batching.loop
        moves = any(isinstance(each, Value) and changes_with(each, loop) for _, each in change.contents)
        bounds = range_bounds(change.at) if isinstance(change.at, Value) else None
        is_first = bool(bounds and bounds[0]) and any(slot.position == 0 for slot, _ in change.contents)
        sort = Sort.INDEX if is_shape or moves or is_first else Sort.COUNT
        number = Number(sort, is_offset=change.needs_judgement)
        if isinstance(change.at, Write):
            slots = {slot for slot, _ in change.contents}
            changed = {each.place for each in self.terms if slots.issuperset(each.slots)}
            readers.of_alias(change.place, number, changed)
        else:
            readers.of_expression(change.place, number)

    def _verified(self, with_twins: bool) -> Verified:
        loop = self.batching.loop
        slices = [each.place for each in (self.batching.model.bounds, *self.cuts)]
        tests = [each.place for each in self.terms if self._tests_for_the_end(each.value)]
        loops = [loop, *(self._twins() if with_twins else ())]
        sources = [place for each in loops for place in _iterated_places(each)]
        return Verified(frozenset(slices + tests), frozenset(sources), loop.length is not None)

    def _tests_for_the_end(self, test: Value) -> bool:
        if not (isinstance(test, Operation) and test.symbol in COMPARISONS):
            return False
        compared = arithmetic([test], lambda each: is_pass_value(each, self.batching.loop))
        return any(as_symbol(each) in self.terms.model.symbols.rows for each in compared)

    def _twins(self) -> Iterator[Loop]:
        """Other loops that take the same batches of the same rows by the same count."""
        mine = self.batching
        for other in _by_count(self.program).get(_count(mine.loop), ()):
            is_alike = [run.batches for run in other.starts] == [run.batches for run in mine.starts]
            if is_alike and share_rows(other.first.base, mine.first.base):
                yield other.loop

    def _counters(self) -> Iterator[Place]:
        """Mentions of the variables that the moving bounds are worked out from."""
        loop = self.batching.loop
        moving = [each for each in self.terms if changes_with(each.value, loop)]
        numbers = {each.value for each in moving}
        yield from (each.place for each in moving if isinstance(each.code, (syntax.Name, syntax.Attribute)))
        for write in passes.events_of(self.program, Write, loop):
            if write.value in numbers or (
                is_pass_value(write.value, loop) and write.statement is loop.syntax
            ):
                yield write.place

    def _needs_last_pass(self, readers: Readers, plan: Sequence[Change]) -> bool:
        """Whether other code may rely on the pass that takes an empty batch."""
        program, loop = self.program, self.batching.loop
        if self._ends_by_an_untouched_test(plan):
            return True
        for place in self._counters():
            readers.of_variable(place, Number(Sort.PASS), only_after_loop=False)
        for write in results.tallies(program, loop):
            is_from_one = isinstance(write.value, Operation)
            readers.of_variable(write.place, Number(Sort.PASS, is_offset=is_from_one), only_after_loop=False)
        return (
            self._needs_one_pass() or results.needs_last_entry(program, loop) or self._repeats_old_count(plan)
        )

    def _needs_one_pass(self) -> bool:
        """Whether the data may be empty, so that the loop no longer runs, and later code would miss that."""
        array, loop = self.batching.first.base, self.batching.loop
        if self.batching.use.purpose != "training":
            return may_be_empty(array, trusts_head=False)
        return may_be_empty(array, trusts_head=True) and results.leaves_anything(self.program, loop)

    def _ends_by_an_untouched_test(self, plan: Sequence[Change]) -> bool:
        """Whether a counted loop does work on a way out that the smaller count may never take."""
        loop = self.batching.loop
        if not range_bounds(iterated(loop)):
            return False
        tested = (guard for way in self.terms.model.exits for guard in way if guard.sort == "branch")
        return any(
            self._tests_for_the_end(guard.test)
            and all(each.at.statement is not guard.test.statement for each in plan)
            and (self.program.events(Write, guard) or self.program.events(Call, guard))
            for guard in tested
        )

    def _repeats_old_count(self, plan: Sequence[Change]) -> bool:
        """Whether a `rows // size + 1` that the rewrite leaves does more than count a loop of its own."""
        own = {each.place for each in self.terms}
        paths = {self.program.path, *(each.place.path for each in plan)}
        return any(_padded_counts_in_use(self.program, path) - own for path in paths)

    def _batches(self) -> list[Item]:
        cuts = {self.batching.model.bounds, *self.cuts}
        items = passes.events_of(self.program, Item, self.batching.loop)
        return [each for each in items if not cuts.isdisjoint(unpacked(each.key))]

    def _breaks_a_pairing(self, runs: _Runs) -> bool:
        program, loop = self.program, self.batching.loop
        partners = results.partners_of_results(program, loop, keeps_all_rows=False)
        return (
            results.is_matched_later(program, loop)
            or any(map(results.is_collected_elsewhere, partners))
            or passes.picks_rows_by_a_counter(program, loop, self._sizes(runs))
        )

    def _may_cut_unequal_arrays(self, runs: _Runs) -> bool:
        """Whether the loop gets another end, while its arrays may not all end together."""
        model = self.terms.model
        counted = filter(None, (counted_array(each, model.axis) for each in model.symbols.rows))
        arrays = [self.batching.first.base, *self.cuts.values(), *counted]
        goes_further = any(reach(new) > reach(old) for old, new in runs)
        if goes_further and model.symbols.counts_a_share:
            return True
        return (goes_further or any(len(new.batches) < len(old.batches) for old, new in runs)) and (
            not streams.are_one_data_set(self.program, self._batches())
            or may_differ_in_length(self.program, arrays, model.axis)
        )

    def _is_gathered_in_step(self) -> bool:
        """Whether it fills a list while another loop gathers the same rows, and may be left as it is."""
        mine = self.batching
        if all(each.sort != "append" for each in passes.events_of(self.program, Write, mine.loop)):
            return False
        return any(
            other.loop is not mine.loop
            and [run.batches for run in other.starts] == [run.batches for run in mine.starts]
            for other in _gathering(self.program)
        )

    def _risk_of_overrun(self, runs: _Runs) -> Effect:
        """A loop that goes further than before must be bounded by the length of an array that it cuts."""
        program, axis = self.program, self.terms.model.axis
        if all(reach(new) <= reach(old) for old, new in runs):
            return Effect.NONE
        arrays = [self.batching.first.base, *self.cuts.values()]
        counts = {*self.terms.model.symbols.rows, *self.terms.constant_rows()}
        if any(counts_rows_of(program, count, array, axis) for count in counts for array in arrays):
            return Effect.NONE
        is_cut_down = any(is_a_part(program, each, axis) for each in arrays)
        return Effect.MAY_BREAK if is_cut_down else Effect.NEEDS_JUDGEMENT

    def _breaks_a_shape(self, runs: _Runs) -> bool:
        """Whether a batch gets another width, which other code cannot take."""
        program, loop = self.program, self.batching.loop
        gains_single_row = any(1 in _widths(new) - _widths(old) for old, new in runs)
        if gains_single_row and passes.may_refuse_one_row(program):
            return True
        narrowest = min((width for old, _ in runs for width in _widths(old) if width > 0), default=0)
        gains_short_batch = any(0 < width < narrowest for _, new in runs for width in _widths(new))
        is_resized = any(
            a[1] - a[0] != b[1] - b[0]
            for old, new in runs
            for a, b in zip(old.taken, new.taken, strict=False)
        )
        if (gains_short_batch or is_resized) and not takers.take_any_width(program, self._batches()):
            return True
        if any(len(_widths(old)) > 1 for old, _ in runs) or all(_widths(b) <= _widths(a) for a, b in runs):
            return False
        width = min(_widths(runs[0][0]))
        is_shape = passes.is_width_in_a_shape(program, self._sizes(runs), width, loop)
        return is_shape or results.are_results_stacked(program, loop)

    def _breaks_a_count(self, plan: Sequence[Change], runs: _Runs, keeps_passes: bool) -> bool:
        program, loop = self.program, self.batching.loop
        keeps_rows = all(_total(old) == _total(new) for old, new in runs)
        keeps_extent = keeps_rows and all(reach(old) == reach(new) for old, new in runs)
        if passes.fills_a_fitted_buffer(program, loop, keeps_extent, keeps_passes):
            return True
        if not (keeps_passes and keeps_rows) and results.partners_of_results(program, loop, keeps_rows):
            return True
        if not (keeps_passes or self._never_ends() or results.is_taken_whole(program, loop)):
            return True
        if any(len(new.batches) > len(old.batches) for old, new in runs):
            return passes.has_room_for_few_passes(program, loop) or self._awaits_old_last_pass(plan)
        return not keeps_passes and (
            results.are_entries_counted_elsewhere(program, loop) or self._awaits_old_last_pass(plan)
        )

    def _never_ends(self) -> bool:
        """An endless stream has no last batch for its takers to count on."""
        loop = self.batching.loop
        starts_over = any(isinstance(each.following, Choice) for each in loop.carried)
        is_open = starts_over or loop.test is None or truth(self.program, loop.test) is True
        return loop.sort == "while" and is_open and not self.terms.model.exits

    def _awaits_old_last_pass(self, plan: Sequence[Change]) -> bool:
        """As in `if i == len(x) // size`, where the rewrite changes the count and leaves this copy of it."""
        loop = self.batching.loop
        rows = self.terms.model.symbols.rows
        simulated = {each.value for each in self.terms}
        changed = {slot.get() for each in plan for slot, _ in each.contents if slot.position is not None}
        for test in passes.events_of(self.program, Operation, loop):
            if test.symbol != "==" or test in simulated:
                continue
            compared = arithmetic([test], lambda each: is_pass_value(each, loop))
            if (
                changed.isdisjoint(compared)
                and any(is_pass_value(each, loop) for each in compared)
                and any(counted_array(each) or as_symbol(each) in rows for each in compared)
            ):
                return True
        return False

    def _sizes(self, runs: _Runs) -> list[Value]:
        symbols, widths = self.terms.model.symbols.sizes, _widths(runs[0][0]) | _widths(runs[0][1])
        values = (each.value for each in self.terms)
        return [
            each for each in values if as_symbol(each) in symbols or getattr(each, "value", None) in widths
        ]

    def _divides_by_old_count(self, plan: Sequence[Change]) -> bool:
        """As in `total / len(x)` after `for i in range(len(x))`, where the rewrite leaves the divisor."""
        source = iterated(self.batching.loop)
        if not (source and range_bounds(source) and isinstance(source.syntax, syntax.Call)):
            return False
        if all(
            each.place.path != source.place.path or each.at.statement is not source.statement for each in plan
        ):
            return False
        divisors = _written_divisors(self.program).get(running_function(source), set())
        return any(
            code_at(self.program, place_of(each, source)) in divisors for each in source.syntax.arguments[:2]
        )


def _widths(run: Run) -> set[int]:
    return {stop - start for start, stop in run.taken}


def _total(run: Run) -> int:
    return sum(max(stop - start, 0) for start, stop in run.taken)


def _iterated_places(loop: Loop) -> list[Place]:
    match loop.syntax:
        case syntax.Repeat(source=source) | syntax.Clause(source=source):
            return [place_of(source, loop)]
        case syntax.Comprehension(clauses=[only]):
            return [place_of(only.source, loop)]
    return []


@remembered
def _padded_counts_in_use(program: Program, path: str) -> set[Place]:
    """Each `a // b + 1` in a file that is not only logged, or the count of a loop over batches."""
    loops = frozenset(place for each in batchings(program) for place in _iterated_places(each.loop))
    found = set()
    for node in variables_in(program, path).padded_counts():
        place = Place(path, span_of(node))
        readers = Readers(program, Verified(frozenset(), loops, has_length=False), [path])
        readers.of_expression(place, Number(Sort.COUNT, is_stored=True, is_offset=True))
        if readers.effect is not Effect.NONE:
            found.add(place)
    return found


@remembered
def _gathering(program: Program) -> list[Batching]:
    return [each for each in batchings(program) if results.keeps_batches(program, each.first, each.loop)]


def _count(loop: Loop) -> Value | None:
    bounds = range_bounds(iterated(loop))
    return bounds[1] if bounds else None


@remembered
def _by_count(program: Program) -> dict[Value | None, list[Batching]]:
    return grouped((count, each) for each in batchings(program) if (count := _count(each.loop)))


@remembered
def _written_divisors(program: Program) -> dict[Context, set[str]]:
    """For each function, the code of all that it divides by."""
    found: dict[Context, set[str]] = {}
    for each in program.events(Operation):
        if each.symbol == "/" and (code := operand_code(each)[-1]):
            found.setdefault(running_function(each), set()).add(code_at(program, place_of(code, each)))
    return found

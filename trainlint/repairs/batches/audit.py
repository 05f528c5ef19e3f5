"""Account for all that a set of changes disturbs besides the slices that it mends."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.batches import Batching, Run, batchings
from trainlint.facts.batches.rows import counted_array, share_rows
from trainlint.facts.batches.symbols import arithmetic, as_symbol
from trainlint.facts.dataflow import changes_with, is_pass_value
from trainlint.facts.frames import running_function
from trainlint.facts.loops import iterated, range_bounds
from trainlint.facts.program import grouped, remembered
from trainlint.facts.source_code import code_at, place_of
from trainlint.findings import Place
from trainlint.link.contexts import Context, Loop
from trainlint.link.events import Write
from trainlint.link.values import Operation, Slice, Value
from trainlint.repairs.batches.changes import Change
from trainlint.repairs.batches.extents import (
    are_results_paired,
    is_matched_later,
    is_width_relied_on,
    may_differ_in_length,
)
from trainlint.repairs.batches.readers import Effect, Number, Readers, Sort, Verified
from trainlint.repairs.batches.terms import Terms
from trainlint.repairs.batches.trials import reach
from trainlint.repairs.expressions import operand_code

_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(frozen=True)
class Audit:
    program: Program
    batching: Batching
    terms: Terms
    cuts: dict[Slice, Value]  # the other slices of the loop, each with its array

    def of(
        self, plan: Sequence[Change], shape: Sequence[Change], runs: list[tuple[Run, Run]]
    ) -> tuple[Effect, frozenset[str]]:
        """The worst effect, and the top-level variables that change. `runs` are before and after."""
        verified = self._verified(with_twins=not shape)
        readers = Readers(self.program, verified, (each.path for each in verified.expressions))
        for change in plan:
            self._follow(readers, change, is_shape=change in shape)
        if any(old != new for one, other in runs for old, new in zip(one.taken, other.taken, strict=False)):
            if is_matched_later(self.program, self.batching.loop):
                return Effect.MAY_BREAK, frozenset()
            for place in self._counters():
                readers.of_variable(place, Number(Sort.POSITION))
        return max(readers.effect, self._effect_of_extents(plan, runs)), frozenset(readers.altered)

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
        if not (isinstance(test, Operation) and test.symbol in _COMPARISONS):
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
        for write in self.program.events(Write, loop.entry if loop.sort == "callers" else loop):
            if write.value in numbers or (
                is_pass_value(write.value, loop) and write.statement is loop.syntax
            ):
                yield write.place

    def _effect_of_extents(self, plan: Sequence[Change], runs: list[tuple[Run, Run]]) -> Effect:
        program, loop, model = self.program, self.batching.loop, self.terms.model
        counted = filter(None, (counted_array(each, model.axis) for each in model.symbols.rows))
        arrays = [self.batching.first.base, *self.cuts.values(), *counted]
        if any(reach(new) > reach(old) for old, new in runs) and may_differ_in_length(
            program, arrays, model.axis
        ):
            return Effect.MAY_BREAK
        before, after = ({b - a for each in side for a, b in each.taken} for side in zip(*runs, strict=True))
        was_steady = all(len({b - a for a, b in old.taken}) == 1 for old, _ in runs)
        if was_steady and after - before:
            sizes = [each.value for each in self.terms if self._is_size(each.value, before)]
            if is_width_relied_on(program, sizes, min(before), loop):
                return Effect.MAY_BREAK
        keeps_passes = all(len(old.batches) == len(new.batches) for old, new in runs)
        keeps_rows = all(_total(old) == _total(new) for old, new in runs)
        if not (keeps_passes and keeps_rows) and are_results_paired(program, loop, keeps_rows):
            return Effect.MAY_BREAK
        return (
            Effect.NEEDS_JUDGEMENT if not keeps_passes and self._divides_by_old_count(plan) else Effect.NONE
        )

    def _is_size(self, value: Value, widths: set[int]) -> bool:
        return as_symbol(value) in self.terms.model.symbols.sizes or getattr(value, "value", None) in widths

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


def _total(run: Run) -> int:
    return sum(max(stop - start, 0) for start, stop in run.taken)


def _iterated_places(loop: Loop) -> list[Place]:
    match loop.syntax:
        case syntax.Repeat(source=source) | syntax.Clause(source=source):
            return [place_of(source, loop)]
        case syntax.Comprehension(clauses=[only]):
            return [place_of(only.source, loop)]
    return []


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

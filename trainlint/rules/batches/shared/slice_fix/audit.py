"""Account for all that a plan disturbs besides the slices that it mends."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import libcst as cst

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import syntax
from trainlint.api.flow import COMPARISONS, is_loop_variable, is_operation
from trainlint.api.objects import unpacked
from trainlint.api.order import iterated, range_bounds
from trainlint.api.trace import Call, Constant, Item, Loop, Operation, Slice, Unrolled, Value, Write
from trainlint.rules.batches.shared.slice_fix import (
    array_lengths,
    batch_count,
    batch_order,
    batch_width,
    old_formulas,
)
from trainlint.rules.batches.shared.slice_fix.changes import Change, Plan
from trainlint.rules.batches.shared.slice_fix.nodes import frames_by_definition, iterated_nodes
from trainlint.rules.batches.shared.slice_fix.readers import Effect, Number, Readers, Shift, Verified
from trainlint.rules.batches.shared.slice_fix.terms import Terms
from trainlint.rules.batches.shared.slice_fix.trials import Comparison
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.rows import counted_array, share_rows
from trainlint.rules.batches.shared.slicing.slices import batchings


@dataclass
class Audit:
    batching: Batching
    terms: Terms
    other_cuts: dict[Slice, Value]  # the other slices of the loop, each with its array
    plan: Plan
    shape: Plan  # the part of `plan` that mends the width and the stride
    comparison: Comparison

    def __post_init__(self) -> None:
        self.program, self.loop, self.slicing = self.batching.program, self.batching.loop, self.terms.slicing
        self.arrays = [self.batching.first.base, *self.other_cuts.values()]
        cuts = {self.slicing.bounds, *self.other_cuts}
        self.batches = [item for item in self.slicing.events(Item) if not cuts.isdisjoint(unpacked(item.key))]

    def effect(self) -> Effect:
        """The worst that the plan may do to other code."""
        comparison = self.comparison
        if (
            any(old_formulas.leaves_old_bound(self.terms, change) for change in self.shape)
            or self.readers.effect is Effect.MAY_BREAK
            or (comparison.drops_empty_batch and self._needs_empty_batch())
            or (comparison.moves_rows and self._breaks_a_pairing())
            or self._may_cut_unequal_arrays()
            or self._breaks_a_shape()
            or self._breaks_a_count()
        ):
            return Effect.MAY_BREAK
        needs_judgement = (
            not comparison.keeps_batch_count and old_formulas.divides_by_old_count(self.terms, self.plan)
        ) or (comparison.moves_rows and batch_order.has_twin_that_collects(self.batching))
        judged = Effect.NEEDS_JUDGEMENT if needs_judgement else Effect.NONE
        return max(self.readers.effect, self._risk_of_overrun(), judged)

    def covers_every_run(self, change: Change) -> bool:
        """Whether the trials saw each call of the edited function. Those of `__len__` are all followed."""
        frame = change.term.at.frame
        if frame is None or any(isinstance(context, Unrolled) for context in change.term.at.chain()):
            return False
        definition = frame.function.definition
        if self.loop.length is not None and definition.name == "__len__":
            return True
        frames = frames_by_definition(self.program, frame.path)[self.program.node(definition)]
        return {slot.holder.frame for slot in change.slots}.issuperset(frames)

    @cached_property
    def readers(self) -> Readers:
        """The readers of the changed expressions, of the loop's counters and of its number of batches."""
        program, cuts = self.program, [self.slicing.bounds, *self.other_cuts]
        tests = [term for term in self.terms if self._tests_for_the_end(term.value)]
        loops = [self.loop, *(() if self.shape else self._loops_with_same_count())]
        verified = Verified(
            frozenset([*map(program.node, cuts), *(program.node(test.code) for test in tests)]),
            frozenset(node for loop in loops for node in iterated_nodes(program, loop)),
            has_length=self.loop.length is not None,
        )
        readers = Readers(
            program, verified, (at.context.path for at in (*cuts, *(test.at for test in tests)))
        )
        for change in self.plan:
            self._follow(readers, change)
        counters, keeps_rows = list(self._counters()), not self.comparison.moves_rows
        for path, counter in counters:
            readers.follow_variable(path, counter, Number(Shift.MEANING), after_loop=keeps_rows)
        if self.comparison.drops_empty_batch:
            for path, counter in counters:
                readers.follow_variable(path, counter, Number(Shift.LAST_VALUE))
            for write in batch_count.batch_counters(program, self.loop):
                number = Number(Shift.LAST_VALUE, is_offset=isinstance(write.value, Operation))
                readers.follow_variable(write.context.path, program.node(write), number)
        return readers

    def _follow(self, readers: Readers, change: Change) -> None:
        at, node = change.term.at, self.program.node(change.term.code)
        moves = any(isinstance(new, Value) and self.slicing.moves(new) for _, new in change.contents)
        bounds = change.term.range_around
        is_start = bool(bounds and bounds[0]) and any(slot.position == 0 for slot in change.slots)
        shift = Shift.INDEX if change in self.shape or moves or is_start else Shift.COUNT
        number = Number(shift, is_offset=change.needs_judgement)
        if isinstance(at, Write):
            terms = (term for term in self.terms if change.slots.issuperset(term.slots))
            simulated = {self.program.node(term.code) for term in terms}
            readers.follow_alias(at.context.path, node, number, simulated)
        else:
            readers.follow_expression(at.context.path, node, number)

    def _counters(self) -> Iterator[tuple[str, cst.CSTNode]]:
        """The mentions of the variables that the moving bounds are computed from, each with its file."""
        moving = [term for term in self.terms if self.slicing.moves(term.value)]
        for term in moving:
            if isinstance(term.code, (syntax.Name, syntax.Attribute)):
                yield term.at.context.path, self.program.node(term.code)
        numbers = {term.value for term in moving}
        for write in self.slicing.events(Write):
            is_loop_target = is_loop_variable(write.value, self.loop) and write.statement is self.loop.syntax
            if is_loop_target or write.value in numbers:
                yield write.context.path, self.program.node(write)

    def _tests_for_the_end(self, test: Value) -> bool:
        compared = self.slicing.numbers_in([test]) if is_operation(test, *COMPARISONS) else []
        return any(map(self.slicing.symbols.is_rows, compared))

    def _loops_with_same_count(self) -> Iterator[Loop]:
        """The loops that take the same batches of the same rows, and so gain from a corrected count too."""
        own = self.batching
        for other in _batchings_by_count(self.program).get(_count(self.loop), ()):
            if other.starts_like(own) and share_rows(self.program, other.first.base, own.first.base):
                yield other.loop

    def _needs_empty_batch(self) -> bool:
        """Whether other code may rely on the iteration that takes the empty batch."""
        program, is_trained_on = self.program, self.batching.use.purpose == "training"
        # With no data that is the only iteration, and later code may miss what it sets.
        may_be_only_one = array_lengths.may_be_empty(program, self.batching.first.base, is_trained_on)
        return (
            (may_be_only_one and (not is_trained_on or batch_count.has_effect_outside(program, self.loop)))
            or self._works_on_its_way_out()
            or batch_count.needs_last_entry(program, self.loop)
            or old_formulas.repeats_padded_count(self.terms, self.plan)
        )

    def _works_on_its_way_out(self) -> bool:
        """Whether a counted loop has `if start >= n: finish(); break`, which a lower count may not reach."""
        return bool(range_bounds(iterated(self.loop))) and any(
            guard.kind == "branch"
            and self._tests_for_the_end(guard.test)
            and all(change.term.at.statement is not guard.test.statement for change in self.plan)
            and (self.program.events(Write, guard) or self.program.events(Call, guard))
            for guard in self.slicing.exit_guards
        )

    def _breaks_a_pairing(self) -> bool:
        return (
            batch_order.is_matched_later(self.program, self.loop)
            or batch_order.meets_another_list(self.program, self.loop)
            or batch_order.picks_rows_by_a_counter(self.slicing, self._sizes())
        )

    def _may_cut_unequal_arrays(self) -> bool:
        """Whether the loop gets another end, while its arrays may not all end together."""
        symbols, axis = self.slicing.symbols, self.slicing.axis
        if not (self.comparison.goes_further or self.comparison.drops_batches):
            return False
        counted = filter(None, (counted_array(rows, axis) for rows in symbols.rows))
        return (
            (self.comparison.goes_further and symbols.counts_a_share)
            or not array_lengths.are_one_data_set(self.program, self.batches)
            or array_lengths.may_differ_in_length(self.program, [*self.arrays, *counted], axis)
        )

    def _risk_of_overrun(self) -> Effect:
        """A loop that goes further than before must be bounded by the length of an array that it cuts."""
        program, axis = self.program, self.slicing.axis
        if not self.comparison.goes_further or any(
            array_lengths.counts_rows_of(program, count, array, axis)
            for count in (*self.slicing.symbols.rows, *self.terms.literal_rows)
            for array in self.arrays
        ):
            return Effect.NONE
        is_cut_down = any(array_lengths.is_a_part(program, array, axis) for array in self.arrays)
        return Effect.MAY_BREAK if is_cut_down else Effect.NEEDS_JUDGEMENT

    def _breaks_a_shape(self) -> bool:
        """Whether a batch gets another width, which other code may not take."""
        program, comparison = self.program, self.comparison
        if comparison.adds_single_row and batch_width.may_refuse_one_row(program):
            return True
        has_new_width = comparison.adds_short_batch or comparison.resizes_a_batch
        if has_new_width and not batch_width.users_take_any_width(program, self.batches):
            return True
        return comparison.ends_uniform_width and (
            batch_width.is_width_in_a_shape(self.slicing, self._sizes(), min(comparison.old_widths))
            or batch_width.are_results_stacked(program, self.loop)
        )

    def _breaks_a_count(self) -> bool:
        """Whether the number of batches or of rows changes, and other code was made to fit the old one."""
        program, loop, slicing, comparison = self.program, self.loop, self.slicing, self.comparison
        keeps_rows, keeps_count = comparison.keeps_total_rows, comparison.keeps_batch_count
        if batch_count.fills_a_fitted_buffer(slicing, keeps_rows and comparison.keeps_reach, keeps_count):
            return True
        if not (keeps_count and keeps_rows) and batch_order.partners_of_results(program, loop, keeps_rows):
            return True
        if keeps_count:
            return False
        if not (batch_count.never_ends(slicing) or batch_count.consumers_take_every_batch(program, loop)):
            return True
        return old_formulas.awaits_old_last_batch(self.terms, self.plan) or (
            batch_count.may_overrun_with_more_batches(slicing)
            if comparison.adds_batches
            else batch_count.are_entries_counted_elsewhere(program, loop)
        )

    def _sizes(self) -> list[Value]:
        """The values of the terms that are the batch size, or a constant that equals a batch's width."""
        widths = self.comparison.old_widths | self.comparison.new_widths
        return [
            size
            for size in (term.value for term in self.terms)
            if self.slicing.symbols.is_size(size) or (isinstance(size, Constant) and size.value in widths)
        ]


def _count(loop: Loop) -> Value | None:
    bounds = range_bounds(iterated(loop))
    return bounds[1] if bounds else None


@remembered
def _batchings_by_count(program: Program) -> dict[Value | None, list[Batching]]:
    return grouped((count, batching) for batching in batchings(program) if (count := _count(batching.loop)))

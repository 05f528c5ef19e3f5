"""Choose the changes that mend a slice, its siblings and the count of the loop together."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import combinations

from trainlint import syntax
from trainlint.autofix.codemods import Combined, ReplaceExpression
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import changes_with, is_pass_value
from trainlint.facts.frames import running_function
from trainlint.facts.loops import passes
from trainlint.facts.objects.aliases import unpacked
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Choice, Item, Slice, Value
from trainlint.rules.batches.shared.audit import Audit
from trainlint.rules.batches.shared.changes import Change, Changes
from trainlint.rules.batches.shared.readers import Effect
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.cuts import limits_of
from trainlint.rules.batches.shared.slicing.rows import counted_array, row_count, same_rows, share_rows
from trainlint.rules.batches.shared.slicing.simulation import Run
from trainlint.rules.batches.shared.slicing.symbols import Symbols, arithmetic, as_symbol, operands_of
from trainlint.rules.batches.shared.spacing import spaced_like_its_line
from trainlint.rules.batches.shared.terms import Terms
from trainlint.rules.batches.shared.trials import Trials, is_sound, reach, tiled_width

_MOST_PAIRED = 40  # with more changes than this to choose from, pairs are not tried
_MOST_ROWS_FOR_PAIRS = 5000
_MESSAGE = "Make each batch start where the last one stopped, and end with the data"

Plan = tuple[Change, ...]


@dataclass(frozen=True)
class _Solution:
    shape: Plan
    ends: Plan
    widths: list[int]  # for each size that is tried
    is_certain: bool  # the loop was seen through to the end of the data


def mend_batches(program: Program, batching: Batching) -> Codemod | None:
    if not isinstance(batching.model.bounds.syntax, syntax.Slice):
        return None
    with ExitStack() as opened:
        return _Search(program, batching, opened).fix()


class _Search:
    def __init__(self, program: Program, batching: Batching, opened: ExitStack) -> None:
        self.program, self.batching = program, batching
        own = batching.model.symbols
        model = replace(batching.model, symbols=Symbols(own.sizes, set(own.rows)))
        known = row_count(program, batching.first.base) if model.axis == 0 else None
        self.has_count_of_its_own = model.loop.sort == "callers" or passes(program, model.loop) is not None
        self.cuts = _moving_cuts(program, batching)
        self.terms = terms = Terms(program, model, known, opened)
        for cut in self.cuts:
            terms.add(cut)
        arrays = [batching.first.base, *self.cuts.values()]
        model.symbols.rows.update(_row_counts([each.value for each in terms], arrays, model.axis, own))
        self.changes = Changes(program, model, terms)
        self.ways = [Trials(model, batching.sizes, None)] if model.symbols.rows else []
        self.ways += [Trials(model, batching.sizes, known)] if known else []
        self.is_measured = bool(self.ways)
        self.trials = self.ways[0] if self.ways else Trials(model, batching.sizes, None)
        self.before = self.trials.first_batches(())
        self.has_known_rows = known is not None

    def fix(self) -> Codemod | None:
        shapes = list(self._shapes()) if self.before else []
        found = next(filter(None, (self._verified(shapes, each) for each in self.ways)), None)
        found = sorted(found or self._unverified(shapes), key=self._cost)
        plan = self._with_siblings(found[0]) if found else None
        if not plan:
            return None
        best = found[0]
        audit = Audit(self.program, self.batching, self.terms, self.cuts)
        effect, altered = audit.of(plan, best.shape, self._comparison(plan, best.widths))
        if effect is Effect.MAY_BREAK:
            return None
        rivals = [each for each in found if self._cost(each)[:2] == self._cost(best)[:2]]
        is_safe = (
            best.is_certain
            and effect is Effect.NONE
            and all(each.widths == best.widths for each in rivals)
            and all(self._is_local(each) and not each.needs_judgement for each in plan)
            and not self._may_be_meant()
        )
        edits = (
            ReplaceExpression(
                place=each.place,
                template=spaced_like_its_line(self.program, each.place, each.template),
                parts=tuple(part.place for part in each.parts),
                safe=is_safe,
                message=_MESSAGE,
            )
            for each in plan
        )
        return Combined(
            codemods=tuple(edits),
            safe=is_safe,
            message=_MESSAGE,
            alters=altered,
            suits_every_run=all(map(audit.covers_every_run, plan)),
        )

    def _comparison(self, plan: Plan, widths: list[int]) -> list[tuple[Run, Run]]:
        """Runs over the same data, before and after the changes."""
        whole = zip(self.trials.passes((), widths), self.trials.passes(plan, widths), strict=False)
        return [*zip(self.before, self.trials.first_batches(plan), strict=False), *whole]

    def _shapes(self) -> Iterator[tuple[Plan, list[int]]]:
        """The smallest sets of changes that make batches of one batch size follow one another."""
        constants = {number(self.program, each.value) for each in self.changes.sizes}
        found: list[Plan] = []
        for plan in _plans(self.changes.of_shape(self.trials.model.bounds)):
            if any(set(each) <= set(plan) for each in found):
                continue
            runs = self.trials.first_batches(plan)
            widths = [tiled_width(run) for run in runs]
            if runs and all(
                w == run.size if run.size else w in constants for w, run in zip(widths, runs, strict=True)
            ):
                found.append(plan)
                yield plan, widths
                if not plan:
                    return

    def _verified(self, shapes: list[tuple[Plan, list[int]]], trials: Trials) -> list[_Solution]:
        choices = self.changes.of_ends(trials.model.bounds)
        found = []
        for shape, widths in shapes:
            reached = [reach(run) for run in trials.passes(shape, widths)]
            for ends in _plans(choices, shape, (trials.real_rows or 0) < _MOST_ROWS_FOR_PAIRS):
                runs = trials.passes(shape + ends, widths)
                width_of = dict(zip(trials.sizes, widths, strict=True))
                if (
                    runs
                    and (shape or ends)
                    and all(is_sound(run, width_of[run.size]) for run in runs)
                    and all(reach(run) >= least for run, least in zip(runs, reached, strict=False))
                ):
                    self.trials = trials
                    found.append(_Solution(shape, ends, widths, all(run.is_certain for run in runs)))
                    break
        return found

    def _unverified(self, shapes: list[tuple[Plan, list[int]]]) -> list[_Solution]:
        """Where the end of the loop is out of sight, one bound must stay, so that it goes no further."""
        model = self.trials.model
        numbers = arithmetic(limits_of(model.bounds))
        wraps = any(isinstance(each, Choice) or getattr(each, "symbol", None) == "%" for each in numbers)
        is_checked = wraps or any(changes_with(each.test, model.loop) for way in model.exits for each in way)
        found = []
        for shape, widths in shapes:
            runs = self.trials.passes(shape, widths)
            is_open = not all(run.is_certain for run in runs) or self.has_count_of_its_own
            if self.is_measured and (self.has_known_rows or not is_open):
                continue
            after = self.trials.first_batches(shape)[0].batches
            pairs = list(zip(self.before[0].batches, after, strict=False))
            sides = (0, 1) if is_checked else (0,)  # a start that moves on may pass the end of the data
            if shape and any(all(old[side] == new[side] for old, new in pairs) for side in sides):
                found.append(_Solution(shape, (), widths, is_certain=False))
        return found

    def _cost(self, solution: _Solution) -> tuple[int, int, bool]:
        """The width is taken to be the one that was meant, unless it falls one short of the stride."""
        width, stride = self._width_and_stride()
        meant = stride if stride == width + 1 else width
        return len(solution.ends), len(solution.shape), solution.widths[0] != meant

    def _width_and_stride(self) -> tuple[int, int]:
        (start, stop), (following, _) = (self.before[0].batches * 2)[:2]
        return stop - start, following - start

    def _with_siblings(self, solution: _Solution) -> Plan | None:
        """All slices must take the same rows, before and after. One that is shifted may run off the end."""

        def rows(plan: Sequence[Change], cut: Slice | None) -> list[list[tuple[int, int]]]:
            runs = self.trials.first_batches(plan, cut) + self.trials.passes(plan, solution.widths, cut)
            return [run.taken for run in runs]

        plan = solution.shape + solution.ends
        faulty, mended = rows((), None), rows(plan, None)
        if any(rows((), cut) != faulty for cut in self.cuts):
            return None
        for cut in self.cuts:
            choices = [*self.changes.of_shape(cut), *self.changes.of_ends(cut)]
            plan += next((each for each in _plans(choices, plan) if rows(plan + each, cut) == mended), ())
        return plan if all(rows(plan, cut) == mended for cut in (None, *self.cuts)) else None

    def _is_local(self, change: Change) -> bool:
        """Whether it is in the code around the slice, not in a helper that may have other callers."""
        around = {*self.batching.first.chain(), self.batching.first.entry}
        return running_function(change.at) in around or self.trials.model.loop.length is not None

    def _may_be_meant(self) -> bool:
        """Windows or samples that span the data have a second reading. Shuffled rows make no window."""
        width, stride = self._width_and_stride()
        is_steady = len({stop - start for start, stop in self.before[0].batches}) == 1
        if not is_steady or abs(width - stride) <= 1 or (stride == 1 and self.batching.is_shuffled):
            return False
        return self.trials.reaches_the_end(width, stride)


def _plans(choices: list[Change], given: Plan = (), in_pairs: bool = True) -> Iterator[Plan]:
    """No change, each one, and then each two, as far as they fit together."""
    usable = [each for each in choices if not any(map(each.clashes_with, given))]
    yield ()
    yield from ((each,) for each in usable)
    if in_pairs and len(usable) <= _MOST_PAIRED:
        yield from (pair for pair in combinations(usable, 2) if not pair[0].clashes_with(pair[1]))


def _moving_cuts(program: Program, batching: Batching) -> dict[Slice, Value]:
    """The other slices that are read or written by the loop's count, each with its array."""
    loop = batching.loop
    inside = loop.entry if loop.sort == "callers" else loop
    subscripts = [(each.key, each.base) for each in program.events(Item, inside)]
    subscripts += [
        (each.key, each.owner) for each in program.events(Write, inside) if each.key and each.owner
    ]
    return {
        part: array
        for key, array in subscripts
        for part in unpacked(key)
        if isinstance(part, Slice)
        and part is not batching.model.bounds
        and any(is_pass_value(each, loop) for each in arithmetic(limits_of(part)))
    }


def _row_counts(numbers: list[Value], arrays: list[Value], axis: int, known: Symbols) -> Iterator[Value]:
    """The numbers that count the rows of any of the arrays, or that one was made with."""
    related = {as_symbol(each) for array in arrays for each in same_rows(array)}
    for each in numbers:
        array = counted_array(each, axis)
        if (array and any(share_rows(array, other) for other in arrays)) or (
            as_symbol(each) in related - known.sizes and operands_of(each) is None
        ):
            yield as_symbol(each)

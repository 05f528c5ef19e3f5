"""Compute the rows that a slice takes in each iteration, for a sample batch size and number of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import pairwise

from trainlint.api import N, Program
from trainlint.api.flow import compute, is_loop_variable, is_operation, options, varies_with
from trainlint.api.order import iterated
from trainlint.api.roles import Python
from trainlint.api.trace import (
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Guard,
    Loop,
    Operation,
    Position,
    Slice,
    Value,
)
from trainlint.rules.batches.shared.slicing.cuts import limits_of
from trainlint.rules.batches.shared.slicing.symbols import Symbols, arithmetic, index_range, operands_of

FIRST_ITERATIONS = 5  # enough to see the width and the stride
MOST_ITERATIONS = 5000  # bounds the time of one simulation
MANY_ROWS = 10**6 + 3  # a prime, so that no batch size divides it
_HUGE = 10**9  # stands for an unknown count that nothing ties to the data

_Number = int | float
_FUNCTIONS: dict[str, Callable[..., _Number]] = {
    function.__name__: function for function in (min, max, int, float, round, abs, math.ceil, math.floor)
}


@dataclass
class Run:
    """The batches of one simulation."""

    size: int | None  # the sample batch size, or `None` where the program has a constant
    rows: int  # the sample number of rows
    batches: list[tuple[int, int]] = field(default_factory=list)  # each start and stop, even past the end
    has_ended: bool = False  # the loop came to its end, or began to repeat itself
    is_certain: bool = True  # no unknown count or test had a say

    @property
    def taken(self) -> list[tuple[int, int]]:
        """`batches` as slicing clamps them to the data."""
        return [(min(start, self.rows), min(stop, self.rows)) for start, stop in self.batches]

    @property
    def widths(self) -> list[int]:
        return [stop - start for start, stop in self.batches]

    @property
    def first_width_and_stride(self) -> tuple[int, int]:
        """The stride is zero if there is no second batch."""
        (start, stop), (next_start, _) = self.batches[0], self.batches[:2][-1]
        return stop - start, next_start - start

    @property
    def width_and_stride(self) -> tuple[int, int]:
        """Zeros unless all batches are equally wide and equally far apart."""
        widths = set(self.widths)
        strides = {later - earlier for (earlier, _), (later, _) in pairwise(self.batches)}
        return (widths.pop(), strides.pop()) if len(widths) == len(strides) == 1 else (0, 0)

    @property
    def tile_width(self) -> int:
        """The width of batches that follow one another without gap or overlap, or else zero."""
        width, stride = self.width_and_stride
        return width if width == stride else 0

    @property
    def first_wrap(self) -> int | None:
        """The number of the first batch that starts before the one that it follows."""
        steps = enumerate(pairwise(self.batches), 1)
        return next((number for number, (earlier, later) in steps if later[0] < earlier[0]), None)

    def describe(self, count: int = 3, first: int = 0) -> str:
        return ", ".join(
            f"batch {number} is " + (f"rows {start}-{stop - 1}" if stop > start else "empty")
            for number, (start, stop) in enumerate(self.taken[first : first + count], first)
        )


@dataclass(frozen=True)
class Slicing:
    """A slice in a loop, with all that decides which rows it takes."""

    program: Program
    loop: Loop
    bounds: Slice
    axis: int
    guards: list[Guard]  # the conditions under which a batch is taken and used
    exits: list[list[Guard]]  # for each way out of the loop, the conditions that lead to it
    symbols: Symbols
    outer_iteration: int = 0  # that the loops around `loop` are in
    outlasts_data: bool = False  # take a count that does not end the slicing to be large enough
    stops_at_repeat: bool = True

    @property
    def exit_guards(self) -> list[Guard]:
        return [guard for conditions in self.exits for guard in conditions]

    @property
    def starts_over(self) -> bool:
        """Whether the loop may set a counter back, as with `if start >= rows: start = 0`."""
        return any(isinstance(counter.following, Choice) for counter in self.loop.carried)

    @property
    def wraps(self) -> bool:
        """Whether a bound can go back, by a `%` or by a counter that is set back."""
        numbers = arithmetic(limits_of(self.bounds))
        return any(
            (isinstance(part, Choice) or is_operation(part, "%")) and self.moves(part) for part in numbers
        )

    @property
    def lasting_counters(self) -> list[Carried]:
        """What the bounds count by, if all of that goes on from one run of the loop to the next."""
        numbers = self.numbers_in(limits_of(self.bounds))
        indices = [number for number in numbers if is_loop_variable(number, self.loop)]
        lasting = [
            index
            for index in indices
            if isinstance(index, Carried) and isinstance(index.initial, Carried)
            if index.initial.loop in self.loop.loops
        ]
        return lasting if len(lasting) == len(indices) else []

    def moves(self, value: Value) -> bool:
        """Whether `value` is computed from the index or a counter of the loop."""
        return varies_with(self.program, value, self.loop).always

    def numbers_in(self, values: list[Value]) -> list[Value]:
        """The `arithmetic` of `values` within one iteration, which ends at the index and the counters."""
        return arithmetic(values, stop_at=lambda number: is_loop_variable(number, self.loop))

    def events(self, kind: type[N]) -> list[N]:
        """The events of one iteration, which for a method such as `next_batch` is one call."""
        return self.program.events(kind, self.loop.entry if self.loop.kind == "callers" else self.loop)

    def simulate(self, size: int | None, rows: int = MANY_ROWS, limit: int = FIRST_ITERATIONS) -> Run | None:
        """Run at most `limit` iterations. The result is `None` if the bounds cannot be computed."""
        try:
            return _Simulation(self, Run(size, rows)).complete(limit)
        except _Unknown:
            return None


def evaluate(program: Program, formula: Value, symbols: Symbols, size: int | None, rows: int) -> int | None:
    """The whole number that `formula` gives, if it depends on nothing but `symbols`."""
    slicing = Slicing(program, Loop("callers"), Slice(None, formula, None), 0, [], [], symbols)
    run = slicing.simulate(size, rows, limit=1)
    return run.batches[0][1] if run and run.is_certain else None


class _Unknown(Exception):
    """A number cannot be computed."""


class _Simulation:
    def __init__(self, slicing: Slicing, run: Run) -> None:
        self.slicing, self.run, self.loop = slicing, run, slicing.loop
        self.iteration = 0
        self.counters: dict[Carried, _Number | None] = {}  # as this iteration begins
        self.computed: dict[Value, _Number] = {}  # in this iteration

    def complete(self, limit: int) -> Run:
        slicing, run = self.slicing, self.run
        count = self._count()
        if slicing.outlasts_data and (not run.is_certain or slicing.lasting_counters):
            count, run.is_certain, self.computed = None, True, {}
        tests = [self.loop.test, *(guard.test for guard in slicing.guards + slicing.exit_guards)]
        used = set(arithmetic([*limits_of(slicing.bounds), *filter(None, tests)]))
        counters = [counter for counter in self.loop.carried if counter in used]
        seen: set[tuple[int, int]] = set()
        while self.iteration < (limit if run.is_certain else FIRST_ITERATIONS):
            if (count is not None and self.iteration >= count) or not self._holds(self.loop.test, True):
                break
            if all(self._holds(guard.test, guard.holds) for guard in slicing.guards):
                batch = self._bound(slicing.bounds.start, 0), self._bound(slicing.bounds.stop, run.rows)
                has_wrapped = len(seen) > 2 or len(run.batches) > FIRST_ITERATIONS  # and is not merely slow
                if batch in seen and has_wrapped and slicing.stops_at_repeat:
                    break
                seen.add(batch)
                run.batches.append(batch)
            if any(map(self._takes_exit, slicing.exits)):
                break
            self.counters = {counter: self._attempt(counter.following) for counter in counters}
            self.computed = {}
            self.iteration += 1
        else:
            return run
        run.has_ended = True
        return run

    def _count(self) -> int | None:
        if self.loop.length:
            return int(self._number(self.loop.length))
        if bounds := index_range(iterated(self.loop)):
            start, step = self._start_and_step(bounds[0], bounds[2])
            # `range` takes no fraction, so a `/` in its stop is Python 2's, which rounds down.
            count = math.ceil((math.floor(self._number(bounds[1])) - start) / step)
            return count if self.run.is_certain else None
        if self.loop.source and Python.COUNTS_FOREVER not in self.loop.source.roles:
            self.run.is_certain = False
        return None

    def _start_and_step(self, start: Value | None, step: Value | None) -> tuple[_Number, _Number]:
        stride = self._number(step) if step else 1
        if stride <= 0:
            raise _Unknown
        # A loop that may resume part of the way through is simulated from a fresh start.
        may_resume = isinstance(start, (Choice, Carried)) and any(map(_is_zero, options(start)))
        return self._number(start) if start and not may_resume else 0, stride

    def _bound(self, bound: Value | None, default: int) -> int:
        number = self._number(bound) if bound else default
        if number < 0 or (bound and number >= _HUGE / 2):
            raise _Unknown
        return int(number)

    def _takes_exit(self, conditions: list[Guard]) -> bool:
        return all(self._holds(guard.test, guard.holds, if_unknown=False) for guard in conditions)

    def _holds(self, test: Value | None, wanted: bool, if_unknown: bool = True) -> bool:
        """Whether `test` comes out as `wanted`. A test that ignores the index counts as unknown."""
        if test is None:
            return True
        if isinstance(test, Constant):
            return bool(test.value) == wanted
        outcome = self._attempt(test) if self.slicing.moves(test) else None
        return if_unknown if outcome is None else bool(outcome) == wanted

    def _attempt(self, value: Value | None) -> _Number | None:
        was_certain = self.run.is_certain
        try:
            return self._number(value) if value else None
        except _Unknown:
            self.run.is_certain = was_certain
            return None

    def _number(self, value: Value) -> _Number:
        if value not in self.computed:
            try:
                self.computed[value] = self._compute(value)
            except (ArithmeticError, TypeError, ValueError):
                raise _Unknown from None
        return self.computed[value]

    def _compute(self, value: Value) -> _Number:
        symbols, run = self.slicing.symbols, self.run
        match value:
            case Constant(value=int(number) | float(number)):
                return number
            case Call(arguments=[whole]) if value.row.note == "float":  # keeps Python 2's `/` from rounding
                return float(self._number(whole))
            case _ if run.size and symbols.is_size(value):
                return run.size
            case _ if symbols.is_rows(value):
                return run.rows
            case Position():
                return self._iteration_of(value.loop)
            case Carried() if not self._iteration_of(value.loop):
                return self._number(value.initial)
            case Carried() if (counter := self.counters.get(value)) is not None:
                return counter
            case Element(source=Call() as source) if Python.COUNTS_FOREVER in source.roles:
                start, step = self._start_and_step(source.argument("start"), source.argument("step"))
                return start + step * self._iteration_of(value.loop)
            case Element() if bounds := index_range(value.source):
                start, step = self._start_and_step(bounds[0], bounds[2])
                return start + step * self._iteration_of(value.loop)
            case Choice() if value.test or _unless_reset(value):
                return self._number(self._chosen(value))
            case Operation(symbol="and" | "or"):
                return (all if value.symbol == "and" else any)(map(self._number, value.operands))
            case Operation():
                numbers = [self._number(operand) for operand in value.operands]
                result = compute(
                    self.slicing.program.dialect.operator(value.symbol, numbers, value.syntax), numbers
                )
                if result and isinstance(result.value, (int, float)):
                    return result.value
            case Call() if (operands := operands_of(value)) is not None:
                return _FUNCTIONS[value.row.note or "int"](*map(self._number, operands))
            case _ if operands_of(value) is None and not self.slicing.moves(value):
                run.is_certain = False
                return _HUGE
        raise _Unknown

    def _chosen(self, choice: Choice) -> Value:
        """A counter that an unknown test resets is taken to go on, for the first iterations."""
        outcome, going_on = self._attempt(choice.test), _unless_reset(choice)
        counter = going_on if going_on and self.slicing.moves(going_on) else None
        if outcome is not None and not (counter and outcome == _HUGE):
            return choice.then if outcome else choice.otherwise
        if counter is None:
            raise _Unknown
        self.run.is_certain = False
        return counter

    def _iteration_of(self, loop: Loop) -> int:
        """Loops around the simulated one stand still. How far others got is unknown."""
        if loop is self.loop:
            return self.iteration
        if loop in self.loop.loops:
            return self.slicing.outer_iteration
        if loop.kind == "callers":
            return 0
        raise _Unknown


def _unless_reset(choice: Choice) -> Value | None:
    """`i` in `0 if done else i`."""
    others = [side for side in (choice.then, choice.otherwise) if not _is_zero(side)]
    return others[0] if len(others) == 1 else None


def _is_zero(value: Value) -> bool:
    return isinstance(value, Constant) and value.value == 0

"""Work out the rows that a slice takes on each pass, for a chosen batch size and number of rows."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from trainlint.facts.flow.dataflow import changes_with
from trainlint.facts.objects.aliases import iterated
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Loop
from trainlint.interpreter.folding import compute
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Element,
    Operation,
    Position,
    Slice,
    Value,
)
from trainlint.rules.batches.shared.slicing.symbols import (
    Symbols,
    arithmetic,
    as_symbol,
    index_range,
    operands_of,
)

Number = int | float

_FUNCTIONS: dict[str, Callable[..., Number]] = {
    "min": min,
    "max": max,
    "int": int,
    "float": float,
    "round": round,
    "abs": abs,
    "ceil": math.ceil,
    "floor": math.floor,
}
FIRST_PASSES = 5  # enough to see the width and the stride
_HUGE = 10**9  # stands for a count that nothing ties to the data


class _Unknown(Exception):
    pass


@dataclass
class Run:
    size: int | None  # what the batch size was taken to be, where the program leaves it open
    rows: int | None  # and the number of rows
    batches: list[tuple[int, int]] = field(default_factory=list)  # start and stop, before any clamping
    is_whole: bool = False  # the loop came to its end, or began to repeat itself
    is_certain: bool = True  # no count or test that was out of sight has a say

    @property
    def taken(self) -> list[tuple[int, int]]:
        """The batches as slicing clamps them."""
        rows = self.rows
        return [(min(a, rows), min(b, rows)) for a, b in self.batches] if rows else self.batches

    def describe(self, count: int = 3, start: int = 0) -> str:
        shown = enumerate(self.taken[start : start + count], start)
        return ", ".join(_describe_batch(number, *rows) for number, rows in shown)


def _describe_batch(number: int, start: int, stop: int) -> str:
    return f"batch {number} is rows {start}-{stop - 1}" if stop > start else f"batch {number} is empty"


@dataclass(frozen=True)
class Model:
    """All that decides which rows are taken."""

    loop: Loop
    bounds: Slice
    guards: list[Guard]  # that a batch is taken and used under
    exits: list[list[Guard]]  # for each way out of the loop, those that lead to it
    symbols: Symbols
    axis: int


def simulate(model: Model, size: int | None, rows: int | None, most_passes: int) -> Run | None:
    """None if the bounds cannot be worked out."""
    try:
        return _Simulation(model, Run(size, rows)).complete(most_passes)
    except _Unknown:
        return None


class _Simulation:
    def __init__(self, model: Model, run: Run) -> None:
        self.model, self.run, self.loop = model, run, model.loop
        self.passes = 0
        self.state: dict[Carried, Number | None] = {}
        self.known: dict[Value, Number] = {}

    def complete(self, most_passes: int) -> Run:
        model, run = self.model, self.run
        count = self._count()
        tests = [guard.test for way in (model.guards, *model.exits) for guard in way]
        used = arithmetic(
            [each for each in (model.bounds.start, model.bounds.stop, self.loop.test, *tests) if each]
        )
        counters = [each for each in self.loop.carried if each in used]
        seen: set[tuple[int, int]] = set()
        while self.passes < (most_passes if run.is_certain else FIRST_PASSES):
            if (count is not None and self.passes >= count) or not self._holds(self.loop.test, True):
                run.is_whole = True
                break
            if all(self._holds(guard.test, guard.holds) for guard in model.guards):
                batch = self._bound(model.bounds.start, 0), self._bound(model.bounds.stop, run.rows or _HUGE)
                run.is_whole = batch in seen and len(seen) > 2
                if run.is_whole:
                    break
                seen.add(batch)
                run.batches.append(batch)
            if any(all(self._holds(g.test, g.holds, otherwise=False) for g in way) for way in model.exits):
                run.is_whole = True
                break
            self.state = {each: self._attempt(each.following) for each in counters}
            self.known = {}
            self.passes += 1
        return run

    def _count(self) -> int | None:
        if self.loop.length:
            return int(self._number(self.loop.length))
        if bounds := index_range(iterated(self.loop)):
            start, step = self._start_and_step(bounds)
            # `range` takes no fraction, so a quotient given to it is one of Python 2.
            count = math.ceil((math.floor(self._number(bounds[1])) - start) / step)
            return count if self.run.is_certain else None
        if self.loop.source and Python.COUNTS_FOREVER not in self.loop.source.roles:
            self.run.is_certain = False
        return None

    def _start_and_step(self, bounds: tuple[Value | None, Value, Value | None]) -> tuple[Number, Number]:
        step = self._number(bounds[2]) if bounds[2] else 1
        if step <= 0:
            raise _Unknown
        # A loop that may resume part of the way through is taken on a fresh start.
        starts = options(bounds[0]) if bounds[0] else []
        may_resume = isinstance(bounds[0], (Choice, Carried)) and any(
            isinstance(each, Constant) and each.value == 0 for each in starts
        )
        return 0 if may_resume or not bounds[0] else self._number(bounds[0]), step

    def _bound(self, bound: Value | None, absent: int) -> int:
        number = self._number(bound) if bound else absent
        if number < 0 or (number >= _HUGE / 2 and bound):
            raise _Unknown
        return int(number)

    def _holds(self, test: Value | None, wanted: bool, otherwise: bool = True) -> bool:
        """A test that has nothing to do with the index gives `otherwise`."""
        if test is None:
            return True
        if isinstance(test, Constant):
            return bool(test.value) == wanted
        if not changes_with(test, self.loop):
            return otherwise
        result = self._attempt(test)
        return otherwise if result is None else bool(result) == wanted

    def _attempt(self, value: Value | None) -> Number | None:
        was_certain = self.run.is_certain
        try:
            return self._number(value) if value else None
        except _Unknown:
            self.run.is_certain = was_certain
            return None

    def _number(self, value: Value) -> Number:
        if value not in self.known:
            try:
                self.known[value] = self._work_out(value)
            except (ArithmeticError, TypeError, ValueError):
                raise _Unknown from None
        return self.known[value]

    def _work_out(self, value: Value) -> Number:
        symbols, run = self.model.symbols, self.run
        if type(value) is Constant and isinstance(value.value, (int, float)):
            return value.value
        symbol = as_symbol(value)
        if run.size and symbol in symbols.sizes:
            return run.size
        if run.rows and symbol in symbols.rows:
            return run.rows
        match value:
            case Position():
                return self._passes_of(value.loop)
            case Carried() if value.loop is self.loop and self.passes:
                carried = self.state.get(value)
                if carried is None:
                    raise _Unknown
                return carried
            case Carried():
                self._passes_of(value.loop)
                return self._number(value.initial)
            case Element(source=Call() as source) if Python.COUNTS_FOREVER in source.roles:
                start, step = self._start_and_step((source.argument("start"), value, source.argument("step")))
                return start + step * self._passes_of(value.loop)
            case Element() if bounds := index_range(value.source):
                start, step = self._start_and_step(bounds)
                return start + step * self._passes_of(value.loop)
            case Choice() if value.test or _without_reset(value):
                return self._number(self._chosen(value))
            case Operation(symbol="and" | "or", operands=operands):
                return (all if value.symbol == "and" else any)(self._number(each) for each in operands)
            case Operation():
                result = compute(value.symbol, [self._number(each) for each in value.operands])
                if result and isinstance(result.value, (int, float)):
                    return result.value
            case Call() if (operands_ := operands_of(value)) is not None:
                return _FUNCTIONS[value.row.note or "int"](*map(self._number, operands_))
            case _ if operands_of(value) is None:
                return self._out_of_sight(value)
        raise _Unknown

    def _chosen(self, choice: Choice) -> Value:
        """A counter that is set back by a test out of sight is taken to go on for the first passes."""
        outcome = self._attempt(choice.test)
        going_on = _without_reset(choice)
        is_counter = going_on is not None and changes_with(going_on, self.loop)
        if outcome is not None and not (is_counter and outcome == _HUGE):
            return choice.then if outcome else choice.otherwise
        if going_on is None or not is_counter:
            raise _Unknown
        self.run.is_certain = False
        return going_on

    def _passes_of(self, loop: Loop) -> int:
        """Loops around this one are on their first pass. What any other has done is unknown."""
        if loop is self.loop:
            return self.passes
        if loop in self.loop.loops or loop.sort == "callers":
            return 0
        raise _Unknown

    def _out_of_sight(self, value: Value) -> Number:
        if changes_with(value, self.loop):
            raise _Unknown
        self.run.is_certain = False
        return _HUGE


def _without_reset(choice: Choice) -> Value | None:
    """The other way, if one way is zero."""
    ways = (choice.then, choice.otherwise)
    others = [each for each in ways if not (isinstance(each, Constant) and each.value == 0)]
    return others[0] if len(others) == 1 else None

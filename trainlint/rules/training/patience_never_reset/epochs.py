"""The numbers and texts that are worked out from the epoch."""

from dataclasses import dataclass

from trainlint.api import N, Program, grouped, remembered
from trainlint.api.flow import Way, formats_or_prints, inputs, is_operation, number, options, sources_of
from trainlint.api.order import is_counting_loop, iterated, range_bounds
from trainlint.api.trace import (
    Assertion,
    Call,
    Carried,
    Constant,
    Element,
    Entry,
    Guard,
    Item,
    Loop,
    Node,
    Operation,
    Position,
    Tuple,
    Value,
    Write,
)

DIVISIONS = ("/", "//", "%")
# How the names of the functions begin that accept a count of any size, or a path made from one.
_TAKE_ANY_COUNT = (
    *(f"builtins.{name}" for name in ("abs", "dict", "float", "format", "int", "max", "min", "round", "str")),
    *("math.ceil", "math.cos", "math.floor", "math.sin", "os.makedirs", "os.path.join", "pathlib.Path"),
)


def takes_any_count(call: Call) -> bool:
    return (call.api or "").startswith(_TAKE_ANY_COUNT)


def _operands(_: Program, value: Value) -> list[Value]:
    converts = isinstance(value, Call) and (takes_any_count(value) or (value.api or "").startswith("math."))
    return (
        inputs(value) if converts or isinstance(value, (Operation, Tuple)) or formats_or_prints(value) else []
    )


FORMULA = Way(_operands)


@dataclass(frozen=True)
class Epochs:
    """The iterations of a loop that carries a patience counter."""

    program: Program
    loop: Loop

    @property
    def stop(self) -> Value | None:
        """The `n` of `for epoch in range(n)`."""
        bounds = range_bounds(iterated(self.loop))
        return bounds[1] if bounds else None

    @property
    def start_at_zero(self) -> bool:
        bounds = range_bounds(iterated(self.loop))
        return bounds is not None and (bounds[0] is None or number(self.program, bounds[0]) == 0)

    def readers(self, kind: type[N]) -> list[N]:
        """The events whose key, divisor, base or test is worked out from a variable of the loop."""
        events = _readers_by_loop(self.program, self.loop.entry).get(self.loop, ())
        return [event for event in events if isinstance(event, kind)]

    def is_number(self, value: Value) -> bool:
        """Whether `value` is the `epoch` of `for epoch in range(n)` or `for epoch, _ in enumerate(...)`."""
        if not (isinstance(value, (Position, Element)) and value.loop is self.loop):
            return False
        return isinstance(value, Position) or is_counting_loop(self.loop)

    def is_count(self, value: Value) -> bool:
        """Whether `value` is the number of the epoch, or is counted by hand as with `step += 1`."""
        if not (isinstance(value, Carried) and value.loop is self.loop):
            return self.is_number(value)
        return any(
            isinstance(step.operands[1], Constant) and value in sources_of(self.program, [step], FORMULA)
            for step in options(value)
            if is_operation(step, "+", "-")
        )

    def affect(self, value: Value) -> bool:
        """Whether `value` is worked out from such a count."""
        return any(map(self.is_count, sources_of(self.program, [value], FORMULA)))


@remembered
def _readers_by_loop(program: Program, entry: Entry) -> dict[Loop, list[Node]]:
    operations = program.events(Operation, entry)
    reads: list[tuple[Node, Value]] = [
        *((item, item.key) for item in program.events(Item, entry)),
        *((write, write.key) for write in program.events(Write, entry) if write.key),
        *((division, division.operands[-1]) for division in operations if division.symbol in DIVISIONS),
        *((power, power.operands[0]) for power in operations if power.symbol == "**"),
        *((assertion, assertion.test) for assertion in program.events(Assertion, entry)),
        *((branch, branch.test) for branch in program.events(Guard, entry)),
    ]

    def loops_behind(value: Value) -> set[Loop]:
        parts = sources_of(program, [value], FORMULA)
        return {part.loop for part in parts if isinstance(part, (Position, Element, Carried))}

    return grouped((loop, event) for event, value in reads for loop in loops_behind(value))

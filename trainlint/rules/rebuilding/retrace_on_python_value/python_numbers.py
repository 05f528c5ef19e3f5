"""Whether a value is a Python number, and how many different ones it is during a loop."""

import math

from trainlint.facts.constants import constant, number
from trainlint.facts.flow.dataflow import changes_with, formula_parts, inputs, origins
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Host, Is, Python
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Position,
    Tuple,
    Unknown,
    Value,
)

_NAMED_NUMBERS = frozenset({"math.pi", "math.e", "numpy.pi"})

_DEEPEST = 12
_ARITHMETIC = frozenset(["+", "-", "*", "/", "//", "%", "**", "neg", "pos"])


class NumberCounter:
    def __init__(self, program: Program, loop: Loop) -> None:
        self._program = program
        self._loop = loop
        self._known: dict[Value, float | None] = {}

    def values_of(self, value: Value, around: tuple[Value, ...]) -> float | None:
        """None unless it is certainly a Python number. `around` are the values that wait for the answer."""
        if value in around:
            return math.inf if any(map(_drifts, around[around.index(value) :])) else 1
        if value not in self._known:
            self._known[value] = self._count(value, (*around, value)) if len(around) < _DEEPEST else None
        return self._known[value]

    def _count(self, value: Value, around: tuple[Value, ...]) -> float | None:
        program = self._program
        match value:
            case Position():
                return self._passes(value.loop)
            case Element() if Host.COUNTS in value.source.roles:
                return self._passes(value.loop)
            case Carried() if value.following and self.values_of(value.initial, around):
                count = self.values_of(value.following, around)
                return count and min(count, self._passes(value.loop) if self._always_moves(value) else 2)
            case Choice():
                return self._most(inputs(value), around)
            case Operation() if value.symbol in _ARITHMETIC:
                return self._of_operation(value, around)
            case Call() if Host.GIVES_NUMBER in value.roles or _draws_one_number(value):
                is_drawn = self._loop in value.loops and value.roles & {Host.DRAWS, Host.READS_CLOCK}
                if is_drawn:
                    return self._passes(self._loop)
                return self._most(value.given, around) or self._of_measurement(value)
            case Call() if Host.KEEPS_NUMBER in value.roles:
                count = self._most(value.given, around)
                is_rounded = value.row.note in ("int", "round", "ceil", "floor")
                return count and (1 if is_rounded else count)
            case Call() if Python.LENGTH in value.roles and not value.receiver:
                return 1
            case Api() if value.qualified in _NAMED_NUMBERS:
                return 1
        return 1 if number(program, value, or_default=True) is not None or self._is_setting(value) else None

    def _most(self, values: list[Value], around: tuple[Value, ...]) -> float | None:
        counts = [self.values_of(each, around) for each in values]
        return max(filter(None, counts)) if counts and all(counts) else None

    def _of_operation(self, value: Operation, around: tuple[Value, ...]) -> float | None:
        operands = value.operands
        if value.symbol == "/" and self._is_fixed_setting(operands[1]):
            operands = operands[:1]
        count = self._most(operands, around)
        if count is None or value.symbol not in ("%", "//"):
            return count
        divisor = number(self._program, value.operands[1], or_default=True)
        if not divisor:
            return 1
        if value.symbol == "%":
            return min(count, abs(divisor))
        return max(1, count / abs(divisor)) if math.isfinite(count) else 1

    def _is_fixed_setting(self, divisor: Value) -> bool:
        """What a count is divided by is a number too, even if it comes from a file that is absent."""
        is_unknown = isinstance(divisor, (Api, Attribute, Unknown)) and not self._program.kind(divisor)
        return is_unknown and not changes_with(divisor, self._loop)

    def _of_measurement(self, call: Call) -> float:
        """`float(x)` changes with the loop if `x` is worked out from its count, or from a tensor."""
        parts = origins(call.given, lambda each: each.index > self._loop.index and not _is_coarse(each))
        return self._passes(self._loop) if any(map(self._is_fine, parts)) else 1

    def _is_fine(self, value: Value) -> bool:
        counts = isinstance(value, Position) or (
            isinstance(value, Element) and Host.COUNTS in value.source.roles
        )
        return counts and changes_with(value, self._loop)

    def _always_moves(self, cell: Carried) -> bool:
        """False for what changes only now and then, such as a rate that is cut on a plateau."""
        following = cell.following
        while isinstance(following, Carried):
            following = following.following
        if isinstance(following, Choice) and following.test:  # a decay down to a floor still moves
            compared = getattr(following.test, "operands", [])
            is_bound = getattr(following.test, "symbol", "") in ("<", "<=", ">", ">=")
            return not changes_with(following.test, cell.loop) or (is_bound and cell in compared)
        return True

    def _passes(self, loop: Loop) -> float:
        if loop is not self._loop:
            return 1
        source = iterated(loop)
        if isinstance(source, (Tuple, Container)):
            return 1
        if bounds := range_bounds(source):
            start, stop, step = (number(self._program, each, or_default=True) for each in bounds)
            if stop is not None and (start is not None or bounds[0] is None):
                return max(1, (stop - (start or 0)) / (step or 1))
        return math.inf

    def _is_setting(self, value: Value) -> bool:
        """An option, or an unknown that bounds the loop, as the total does in `epoch / total`."""
        if isinstance(value, Attribute) and self._program.is_a(value.base, Is.OPTIONS):
            return constant(self._program, value, or_default=True) is None
        bounds = [each for each in range_bounds(iterated(self._loop)) or () if each]
        parts = formula_parts(bounds)
        source = iterated(self._loop)
        return bool(source and Host.COUNTS in source.roles) and any(
            identity(each) is identity(option) for each in parts for option in options(value)
        )


def _drifts(value: Value) -> bool:
    """Whether it keeps giving new numbers when fed its own result, unlike a choice, `-x` or `1 - x`."""
    match value:
        case Operation(symbol="-", operands=[Constant(), _]):
            return False
        case Operation(symbol="+" | "-" | "*" | "/" | "**"):
            return not any(isinstance(each, Constant) and each.value == -1 for each in value.operands)
    return False


def _draws_one_number(call: Call) -> bool:
    is_sized = call.argument("size") if call.row.signature else call.given
    return Host.NUMBER_WITHOUT_SIZE in call.roles and not is_sized


def _is_coarse(value: Value) -> bool:
    return isinstance(value, Item) or (
        isinstance(value, Operation) and value.symbol not in _ARITHMETIC - {"%", "//"}
    )

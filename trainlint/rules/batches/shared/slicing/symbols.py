"""Sort the unknown numbers in index arithmetic into the batch size, the number of rows, and the rest."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache

from trainlint.facts.flow.dataflow import changes_with, reachable
from trainlint.facts.loops import range_bounds
from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.roles import Data, Python
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import (
    Api,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Operation,
    Position,
    Tuple,
    Value,
)
from trainlint.rules.batches.shared.slicing.rows import counted_array, same_rows, share_rows
from trainlint.syntax import Scalar

_SUMS = ("+", "-", "neg")
_DIVISIONS = ("/", "//", "%")


def as_symbol(value: Value) -> Value:
    """One representative for all the reads of a number, such as `self.size` or `FLAGS.size`."""
    return _outside_name(value.qualified, value.catalogue) if isinstance(value, Api) else identity(value)


@cache
def _outside_name(qualified: str, catalogue: Catalogue) -> Api:
    return Api(qualified, qualified, catalogue)


def index_range(source: Value | None) -> tuple[Value | None, Value, Value | None] | None:
    """The start, stop and step of the numbers that it gives, in whatever order and however often."""
    match source:
        case Call(api="itertools.cycle", arguments=[numbers]):
            return index_range(numbers)
        case Call(arguments=[numbers]) if Data.SHUFFLED in source.roles:
            count = numbers if Python.NUMERIC in numbers.roles or isinstance(numbers, Operation) else None
            return (None, count, None) if count else range_bounds(numbers)
    return range_bounds(source)


def operands_of(value: Value) -> list[Value] | None:
    """The numbers that it is worked out from; none if it is a number of its own."""
    match value:
        case Operation():
            return value.operands
        case Constant() | Position():
            return []
        case Choice(test=Value() as test):
            return [test, value.then, value.otherwise]
        case Choice() if isinstance(value.then, Constant) or isinstance(value.otherwise, Constant):
            return [value.then, value.otherwise]
        case Carried():
            return [value.initial, *([value.following] if value.following else [])]
        case Element(source=Call() as source) if Python.COUNTS_FOREVER in source.roles:
            return source.given
        case Element() if bounds := index_range(value.source):
            return [each for each in bounds if each]
        case Call(arguments=[Tuple(items=items) | Container(contents=items)]) if (
            Python.NUMERIC in value.roles
        ):
            return items
        case Call() if Python.NUMERIC in value.roles:
            return value.arguments
        case Call(method="astype", receiver=Call() as inner) if Python.NUMERIC in inner.roles:
            return [inner]
    return None


@dataclass
class Symbols:
    """Each is held as `as_symbol` gives it."""

    sizes: set[Value] = field(default_factory=set)
    rows: set[Value] = field(default_factory=set)

    @property
    def counts_a_share(self) -> bool:
        """Whether the loop is measured by a part of the data, such as `0.8 * len(x)`."""
        shares = [each for each in self.rows if isinstance(each, Operation)]
        return any(as_symbol(part) in self.rows for each in shares for part in arithmetic(each.operands))


def classify(bounds: list[Value], others: list[Value], loop: Loop, data: Value, axis: int) -> Symbols:
    """`bounds` are the slice's; `others` are the loop's count and tests."""
    symbols = Symbols()
    for value in arithmetic(bounds, has_no_counter):
        symbols.sizes |= {as_symbol(each) for each in _used_as_size(value, loop) if _is_open(each, axis)}
    if not symbols.sizes:  # as in `data[index:size]`
        symbols.sizes = {as_symbol(each) for each in bounds if _is_open(each, axis)} & set(
            map(as_symbol, divisors(others))
        )
    # An order that is made with `range(windows)` has that many rows, whatever `windows` is worked out from.
    lengths = {each for each in same_rows(data) if isinstance(each, Operation) and each is not data}
    everything = arithmetic(
        [*bounds, *others], lambda each: as_symbol(each) in symbols.sizes or each in lengths
    )
    symbols.rows.update(lengths.intersection(everything) if axis == 0 else ())
    everything = [each for each in everything if each not in lengths]
    widths = {each.value for each in arithmetic(bounds, has_no_counter) if isinstance(each, Constant)}
    for value in everything:
        array = counted_array(value, axis)
        if array and share_rows(array, data):
            symbols.rows.add(as_symbol(value))
    for value in everything:
        for each in (
            _used_as_rows(value, symbols, widths, loop) if as_symbol(value) not in symbols.sizes else ()
        ):
            if (
                as_symbol(each) not in symbols.sizes
                and has_no_counter(each)
                and not isinstance(each, Constant)
            ):
                symbols.rows.add(as_symbol(each))
    return symbols


def arithmetic(values: list[Value], is_whole: Callable[[Value], bool] = lambda _: False) -> list[Value]:
    """These values and all the numbers behind them, without looking behind those that `is_whole` accepts."""
    return reachable(values, lambda each: () if is_whole(each) else operands_of(each) or ())


def has_no_counter(value: Value) -> bool:
    """Whether no loop counts into it."""
    return not any(
        isinstance(each, (Element, Position, Carried))
        and (each.loop.sort != "callers" or each in each.loop.carried)
        for each in arithmetic([value])
    )


def divisors(values: list[Value]) -> list[Value]:
    """What is divided by, anywhere behind these values."""
    quotients = [
        each for each in arithmetic(values) if isinstance(each, Operation) and each.symbol in ("/", "//")
    ]
    return [_unconverted(each.operands[1]) for each in quotients]


def _is_open(value: Value, axis: int) -> bool:
    """Whether it is one number for the whole loop, which the program does not show."""
    is_known = all(operands_of(each) is not None for each in arithmetic([value]))
    return not is_known and not counted_array(value, axis) and has_no_counter(value)


def _unconverted(value: Value) -> Value:
    """Without conversions such as `int(...)`."""
    while isinstance(value, Call) and value.row.note in ("int", "float") and len(value.arguments) == 1:
        inner = value.arguments[0]
        if isinstance(inner, Operation) and inner.symbol == "/":
            break
        value = inner
    return value


def _used_as_size(value: Value, loop: Loop) -> list[Value]:
    match value:
        case Operation(symbol="*" | "+", operands=[left, right]) if changes_with(value, loop):
            return [
                each for each in (_unconverted(left), _unconverted(right)) if not changes_with(each, loop)
            ]
        case Operation(symbol="-", operands=[left, right]) if changes_with(left, loop):
            return [] if changes_with(right, loop) else [_unconverted(right)]
        case Element() if (bounds := index_range(value.source)) and bounds[2]:
            return [_unconverted(bounds[2])]
    return []


def _used_as_rows(value: Value, symbols: Symbols, widths: set[Scalar], loop: Loop) -> list[Value]:
    """The terms of what is divided by the batch size, stepped through by it, or set against an offset."""
    match value:
        case Operation(operands=[left, right]) if value.symbol in _DIVISIONS and not changes_with(
            value, loop
        ):
            is_size = as_symbol(_unconverted(right)) in symbols.sizes or (
                isinstance(right, Constant) and right.value in widths
            )
            return _terms(left) if is_size else []
        case Element() if (bounds := index_range(value.source)) and bounds[2]:
            return _terms(bounds[1])
        case Operation(symbol="<" | "<=" | ">" | ">=") | Call() if _has_offset(value, symbols):
            return [
                term
                for each in operands_of(value) or ()
                if not changes_with(each, loop)
                for term in _terms(each)
            ]
    return []


def _has_offset(value: Value, symbols: Symbols) -> bool:
    """Whether it compares or clamps something that is measured in rows."""
    if isinstance(value, Call) and value.row.note != "min":
        return False
    moving = [each for each in operands_of(value) or () if isinstance(each, (Operation, Carried))]
    return any(
        as_symbol(term) in symbols.sizes
        for each in moving
        for part in _scaled_parts(each)
        for term in operands_of(part) or ()
    )


def _scaled_parts(value: Value) -> list[Value]:
    parts = [value.following] if isinstance(value, Carried) and value.following else [value]
    return [each for each in parts if isinstance(each, Operation) and each.symbol in ("+", "*")]


def _terms(value: Value) -> list[Value]:
    value = _unconverted(value)
    if isinstance(value, Operation) and value.symbol in _SUMS:
        return [term for each in value.operands for term in _terms(each)]
    is_count_of_batches = isinstance(value, (Operation, Call)) and bool(divisors([value]))
    return [] if is_count_of_batches or (isinstance(value, Call) and operands_of(value)) else [value]

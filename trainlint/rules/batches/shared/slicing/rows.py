"""Arrays that have equally many rows, and the expressions that count those rows."""

from collections.abc import Iterator
from itertools import count

from trainlint.api import Program
from trainlint.api.flow import (
    ANYTHING,
    ROW_VIEWS,
    Way,
    find_source,
    first_extent,
    number,
    options,
    sources_of,
)
from trainlint.api.objects import identity, known_changes
from trainlint.api.roles import Data, Python
from trainlint.api.trace import Attribute, Call, Constant, Item, Slice, Tuple, Value

_MOST_RELATED = 32  # or a script that derives each array from the last would cost quadratic time
_KEEP_ROWS = frozenset({Data.ROW_WISE, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES})
_TO_ORDERS = ANYTHING.stopping_at(
    lambda value: isinstance(value, Call) and Python.SAME_ITEMS not in value.roles
)


def counted_array(value: Value, axis: int = 0) -> Value | None:
    """`x` if `value` is `len(x)`, `x.shape[axis]` or `x.size(axis)`."""
    match value:
        case Item(base=Attribute(attribute="shape", base=array), key=Constant(value=key)) if key == axis:
            return array
        case Call(receiver=None, arguments=[array]) if Python.LENGTH in value.roles and axis == 0:
            return array
        case Call(receiver=array, arguments=[Constant(value=key)]) if Python.LENGTH in value.roles:
            return array if key == axis else None
    return None


def _equally_long(program: Program, value: Value) -> list[Value]:
    if array := counted_array(value):  # as in `range(len(x))` and `permutation(len(x))`
        return [array]
    match value:
        case Attribute() if value.attribute in ROW_VIEWS:
            return [value.base]
        case Item(key=Tuple(items=parts)):
            order = next((part for part in parts if not isinstance(part, Slice)), None)
            return [order] if order and _lists_row_numbers(program, order) else []
        case Item(key=order) if not isinstance(order, (Slice, Constant)):
            return [order, value.base] if _lists_row_numbers(program, order) else []
        case Item(base=Call() as call) if Data.SHUFFLED in call.roles:
            return [call]
        case Call(subject=Value() as subject):
            if Data.SHUFFLED in value.roles or (Python.COUNTS in value.roles and len(value.arguments) == 1):
                return value.arguments
            return [] if value.roles.isdisjoint(_KEEP_ROWS) else [subject]
    return []


def _lists_row_numbers(program: Program, key: Value) -> bool:
    return find_source(program, key, _TO_ORDERS, _is_order) is not None


def _is_order(_: Program, value: Value) -> bool:
    return Data.SHUFFLED in value.roles or Python.COUNTS in value.roles


# From `x[permutation(n)]` to `x`, to the permutation and to `n`. Unlike `ALL_ROWS`, only the count matters.
ROW_COUNT = Way(_equally_long)


def same_rows(program: Program, array: Value) -> list[Value]:
    """`array`, and the arrays, orders and numbers that have or give as many rows."""
    visits = count()
    return sources_of(program, [array], ROW_COUNT.stopping_at(lambda _: next(visits) >= _MOST_RELATED))


def share_rows(program: Program, one: Value, other: Value) -> bool:
    related = set(map(identity, same_rows(program, one)))
    return not related.isdisjoint(map(identity, same_rows(program, other)))


def shuffles(program: Program, data: Value) -> Iterator[Call]:
    """The calls that put the rows of `data` in random order."""
    for related in same_rows(program, data):
        if isinstance(related, Call) and Data.SHUFFLED in related.roles:
            yield related
        yield from (change for change in known_changes(program, related) if isinstance(change, Call))


def row_count(program: Program, data: Value) -> int | None:
    """How many rows `data` has, where the program says so, as in `np.zeros((100, 3))`."""
    if len(options(data)) > 1:
        return None
    for related in same_rows(program, data):
        rows = related if isinstance(related, Constant) and related is not data else None
        if isinstance(known := number(program, rows or first_extent(related)), int):
            return known
    return None

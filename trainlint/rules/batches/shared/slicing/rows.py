"""Arrays that have the same rows, and the expressions that count those rows."""

from collections.abc import Iterator

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.flow.row_ways import ROW_VIEWS
from trainlint.facts.objects.aliases import contents_of, objects
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Python
from trainlint.interpreter.alternatives import identity, options, stands_for
from trainlint.interpreter.values import Attribute, Call, Constant, Container, Item, Slice, Tuple, Value

_MOST_RELATED = 32


def counted_array(value: Value, axis: int = 0) -> Value | None:
    """The array whose rows it counts: `x` in `len(x)`, `x.shape[0]` and `x.size(0)`."""
    match value:
        case Item(base=Attribute(attribute="shape", base=array), key=Constant(value=key)) if key == axis:
            return array
        case Call(receiver=None, arguments=[array]) if Python.LENGTH in value.roles and axis == 0:
            return array
        case Call(receiver=array, arguments=[Constant(value=key)]) if (
            Python.LENGTH in value.roles and key == axis
        ):
            return array
    return None


def same_rows(value: Value) -> list[Value]:
    """It, and the arrays and orders that it has one row for each row of."""
    found, pending = {value: None}, [value]
    while pending and len(found) < _MOST_RELATED:
        current = pending.pop()
        for each in stands_for(current) or _row_sources(current):
            if each not in found:
                found[each] = None
                pending.append(each)
    return list(found)


def _row_sources(value: Value) -> list[Value]:
    if array := counted_array(value):  # as in `range(len(x))` and `permutation(len(x))`
        return [array]
    match value:
        case Attribute() if value.attribute in ROW_VIEWS:
            return [value.base]
        case Item(key=Tuple(items=parts)):
            order = next((part for part in parts if not isinstance(part, Slice)), None)
            return [order] if order and _is_order(order) else []
        case Item(key=order) if not isinstance(order, (Slice, Constant)):
            return [order, value.base] if _is_order(order) else []
        case Item(base=Call() as call) if Data.SHUFFLED in call.roles:
            return [call]
        case Call(subject=Value() as subject):
            keeps = {Data.ROW_WISE, Data.SHUFFLED, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES}
            is_range = Python.COUNTS in value.roles and len(value.arguments) == 1
            if Data.SHUFFLED in value.roles or is_range:
                return value.arguments
            return [] if value.roles.isdisjoint(keeps) else [subject]
    return []


def _is_order(value: Value) -> bool:
    """Whether it lists all row numbers."""
    found = origins([value], lambda each: not isinstance(each, Call) or Python.SAME_ITEMS in each.roles)
    return any(not each.roles.isdisjoint({Data.SHUFFLED, Python.COUNTS}) for each in found)


def share_rows(one: Value, other: Value) -> bool:
    return not set(map(identity, same_rows(one))).isdisjoint(map(identity, same_rows(other)))


def shuffles(program: Program, data: Value) -> Iterator[Call]:
    """The calls that put its rows in random order."""
    related = same_rows(data)
    yield from (each for each in related if isinstance(each, Call) and Data.SHUFFLED in each.roles)
    for array in dict.fromkeys(each for value in related for each in objects(value)):
        yield from _shuffled_in_place(program).get(array, ())


@remembered
def _shuffled_in_place(program: Program) -> dict[Value, list[Call]]:
    calls = [call for call in program.calls(Data.SHUFFLES_IN_PLACE) if call.given]
    return grouped((each, call) for call in calls for each in objects(call.given[0]))


def row_count(program: Program, data: Value) -> int | None:
    """How many rows it has, where the program says so."""
    if len(options(data)) > 1:
        return None
    for each in same_rows(data):
        count = None
        if isinstance(each, Call) and Data.SHAPED in each.roles:
            shape = each.argument("size", "shape") if each.row.signature else next(iter(each.arguments), None)
            rows = next(iter(contents_of(shape)), None) if isinstance(shape, (Tuple, Container)) else shape
            count = number(program, rows)
        elif isinstance(each, Constant) and each is not data:
            count = number(program, each)
        if isinstance(count, int):
            return count
    return None

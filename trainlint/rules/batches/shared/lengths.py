"""Signs that arrays which one loop cuts and counts by are not equally long."""

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.api_names import REDUCING
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import is_text, origins, reachable
from trainlint.facts.flow.row_ways import ROW_BY_ROW
from trainlint.facts.libraries import last_name
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import iterated, unpacked
from trainlint.facts.order.guards import guards
from trainlint.facts.source_code import code_at
from trainlint.frameworks.roles import Data, Pipeline
from trainlint.interpreter.values import (
    Call,
    Constant,
    Container,
    Item,
    Operation,
    Slice,
    Value,
)
from trainlint.rules.batches.shared.results import RESHAPING
from trainlint.rules.batches.shared.slicing.rows import counted_array, row_count, same_rows, share_rows
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol, operands_of
from trainlint.rules.batches.shared.takers import PRODUCTS

_SHORTENING_CALLS = frozenset({"numpy.diff", "numpy.unique", "dropna", "drop_duplicates"})
# They read an array from a file, whatever their argument is made from.
_LOADING_CALLS = frozenset({"fromfile", "genfromtxt", "load", "loadmat", "loadtxt", "read_csv"})
# They give one row of codes or scaled features for each row.
_ENCODING_CALLS = frozenset({"fit_transform", "get_dummies", "one_hot", "to_categorical", "transform"})

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")

# What an array was cut from, and a token that is equal for equal parts of equally long arrays.
_Part = tuple[Value, object]


def may_differ_in_length(program: Program, arrays: list[Value], axis: int) -> bool:
    """Whether anything shows that, as with `tokens` and `tokens[1:]`, or the two parts of a split."""
    lengths = {row_count(program, each) for each in arrays if axis == 0} - {None}
    parts = [_part(program, each, axis) for each in arrays]
    wholes = [array for array, part in zip(arrays, parts, strict=True) if part is None]
    known = list(filter(None, parts))
    is_beside_whole = any(share_rows(source, whole) for source, _ in known for whole in wholes) or (
        bool(known) and not all(_is_made_from_a_part(program, each, axis) for each in wholes)
    )
    extents, treatments = {extent for _, extent in known}, set(map(_unknown_steps, arrays))
    return max(len(lengths), len(extents), len(treatments)) > 1 or is_beside_whole


def is_a_part(program: Program, array: Value, axis: int) -> bool:
    return _part(program, array, axis) is not None


def counts_rows_of(program: Program, count: Value, array: Value, axis: int) -> bool:
    """Whether the number is shown to be the length of this very array."""
    part = _part(program, array, axis)
    if counted := counted_array(count, axis):
        other = _part(program, counted, axis)
        return share_rows(counted, array) and (part and part[1]) == (other and other[1])
    known = number(program, count)
    if part is None:
        is_made_with = as_symbol(count) in map(as_symbol, same_rows(array))
        return is_made_with or (known is not None and known == row_count(program, array))
    keys = (unpacked(each.key)[0] for each in same_rows(array) if isinstance(each, Item))
    stops = [key.stop for key in keys if isinstance(key, Slice) and key.stop and not (key.start or key.step)]
    return known == part[1] or as_symbol(count) in map(as_symbol, stops)


def _unknown_steps(array: Value) -> frozenset[str | None]:
    """The calls that it went through since it was loaded or made, but for those known to keep the rows."""
    calls = (each for each in reachable([array], _earlier_forms) if isinstance(each, Call))
    return frozenset(last_name(each) for each in calls if _treated(each) and not _keeps_rows(each))


def _earlier_forms(value: Value) -> list[Value]:
    if isinstance(value, Operation):
        return value.operands
    if isinstance(value, Item) and len(unpacked(value.key)) > 1:
        return [*same_rows(value), value.base]
    return [*same_rows(value), *(_treated(value) if isinstance(value, Call) else ())]


def _treated(call: Call) -> list[Value]:
    """The array that it works on. A call that loads or makes data has none."""
    if call.function or Data.SHAPED in call.roles or last_name(call) in _LOADING_CALLS:
        return []
    subject = call.subject
    is_data = isinstance(subject, (Call, Operation, Item)) and not is_text(subject)
    return [subject] if subject and is_data and not counted_array(subject) else []


def _keeps_rows(call: Call) -> bool:
    name = last_name(call)
    return len(same_rows(call)) > 1 or name in ROW_BY_ROW | RESHAPING | REDUCING | PRODUCTS | _ENCODING_CALLS


def may_be_empty(array: Value, trusts_head: bool) -> bool:
    """Whether a test picks its rows, or a number from outside says how many it has.

    With `trusts_head`, `x[:k]` is taken to have rows, as the part of a split that is trained on does.
    """
    return any(_may_pick_nothing(each, trusts_head) for each in reachable([array], _behind))


def _may_pick_nothing(array: Value, trusts_head: bool) -> bool:
    match array:
        case Container(loose=[entry, *_]):
            return isinstance(array.syntax, syntax.Comprehension) and bool(guards(entry, array.context))
        case Item(key=key) if isinstance(rows := unpacked(key)[0], Slice):
            if trusts_head and rows.start is None:
                return False
            if trusts_head and isinstance(rows.start, Constant) and rows.start.value not in (0, 1):
                return True  # the rest, after a fixed number of rows
            numbers = arithmetic([each for each in (rows.start, rows.stop) if each])
            return any(operands_of(each) is None and not counted_array(each) for each in numbers)
        case Item(key=key):
            return any(getattr(each, "symbol", None) in COMPARISONS for each in origins([key]))
    return False


def _is_made_from_a_part(program: Program, array: Value, axis: int) -> bool:
    return any(_as_part(program, each, axis) for each in origins([array]))


def _behind(value: Value) -> list[Value]:
    return value.operands[:1] if isinstance(value, Operation) else same_rows(value)


def _part(program: Program, array: Value, axis: int) -> _Part | None:
    return next(filter(None, (_as_part(program, each, axis) for each in reachable([array], _behind))), None)


def _as_part(program: Program, array: Value, axis: int) -> _Part | None:
    match array:
        case Item(base=base, key=key) if Pipeline.SPLITS_AT_RANDOM in base.roles:
            position = number(program, key)
            return (base, (base, position % 2)) if isinstance(position, int) else None
        case Item(base=base, key=key) if len(unpacked(key)) > axis:
            extent = _extent(program, unpacked(key)[axis])
            return None if extent is None else (base, extent)
        case Call(subject=Value() as source) if (array.api or array.method) in _SHORTENING_CALLS:
            return source, array.api or array.method
        case Container(loose=[entry, *_]) if entry.loops and (
            bounds := range_bounds(iterated(entry.loops[-1]))
        ):
            counted = next(filter(None, map(counted_array, arithmetic([bounds[1]]))), None)
            if counted and (isinstance(bounds[1], Operation) or bounds[0]):  # as with windows over a series
                return counted, tuple(code_at(program, each.place) for each in bounds if each)
    return None


def _extent(program: Program, key: Value) -> object | None:
    """None for a key that keeps all the rows, as far as can be seen."""
    if isinstance(key, Operation):  # a mask
        return code_at(program, key.place)
    if not isinstance(key, Slice) or not (key.start or key.stop or key.step):
        return None
    start, stop = (number(program, end) if end else 0 for end in (key.start, key.stop))
    if key.step is None and start is not None and stop is not None:
        return stop - start
    return (key.step is None and _trimmed(key.start, key.stop)) or code_at(program, key.place)


def _trimmed(start: Value | None, stop: Value | None) -> Value | None:
    """The `k` of `[k:]` and of `[:-k]`."""
    if start is None and isinstance(stop, Operation) and stop.symbol == "neg":
        return as_symbol(stop.operands[0])
    return as_symbol(start) if start and stop is None else None

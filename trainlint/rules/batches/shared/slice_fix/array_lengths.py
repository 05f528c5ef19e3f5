"""Whether the arrays that one loop cuts and counts by are equally long, and whether they may be empty."""

from typing import NamedTuple

from trainlint.api import Program
from trainlint.api.code import syntax
from trainlint.api.data import RESHAPING
from trainlint.api.flow import (
    ANYTHING,
    COMPARISONS,
    ROW_BY_ROW,
    Way,
    find_source,
    formats_or_prints,
    inputs,
    is_operation,
    number,
    sources_of,
    uses_of,
)
from trainlint.api.libraries import REDUCING, last_name, words
from trainlint.api.objects import unpacked
from trainlint.api.order import first_of, guards, iterated, range_bounds
from trainlint.api.roles import Data, Pipeline, Training
from trainlint.api.trace import Call, Constant, Container, Item, Node, Operation, Slice, Tuple, Value
from trainlint.rules.batches.shared.slice_fix.batch_width import MATRIX_PRODUCTS
from trainlint.rules.batches.shared.slicing.cuts import limits_of
from trainlint.rules.batches.shared.slicing.purposes import model_runs
from trainlint.rules.batches.shared.slicing.rows import (
    ROW_COUNT,
    counted_array,
    row_count,
    same_rows,
    share_rows,
)
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol, counted_arrays, operands_of

_SHORTENING_CALLS = words("numpy.diff numpy.unique dropna drop_duplicates")
# They read an array from a file, whatever their argument is made from.
_LOADING_CALLS = words("fromfile genfromtxt load loadmat loadtxt read_csv")
_ENCODING_CALLS = words("fit_transform get_dummies one_hot to_categorical transform")
_KEEP_ROWS = ROW_BY_ROW | RESHAPING | REDUCING | MATRIX_PRODUCTS | _ENCODING_CALLS

# Also from `x / 255` to `x`.
_TO_UNSCALED = ROW_COUNT.also(lambda _, value: value.operands[:1] if isinstance(value, Operation) else [])
_INTO_GROUPS = ANYTHING.only_through(lambda value: isinstance(value, (Tuple, Container)))


class _Part(NamedTuple):
    whole: Value
    extent: object  # equal for equal parts of equally long arrays


def may_differ_in_length(program: Program, arrays: list[Value], axis: int) -> bool:
    """Whether anything suggests so, as with `tokens` and `tokens[1:]`, or the two parts of a split."""
    lengths = {row_count(program, array) for array in arrays if axis == 0} - {None}
    part_of = {array: part for array in arrays if (part := _part(program, array, axis))}
    extents = {part.extent for part in part_of.values()}
    treatments = {_unknown_treatments(program, array) for array in arrays}
    if max(len(lengths), len(extents), len(treatments)) > 1:
        return True
    return bool(part_of) and any(
        any(share_rows(program, part.whole, array) for part in part_of.values())
        or not any(_as_part(program, source, axis) for source in sources_of(program, [array], ANYTHING))
        for array in arrays
        if array not in part_of
    )


def is_a_part(program: Program, array: Value, axis: int) -> bool:
    """Whether `array` has only some of the rows of another."""
    return _part(program, array, axis) is not None


def counts_rows_of(program: Program, count: Value, array: Value, axis: int) -> bool:
    """Whether `count` is shown to be the length of this very `array`."""
    part = _part(program, array, axis)
    if counted := counted_array(count, axis):
        other = _part(program, counted, axis)
        return share_rows(program, counted, array) and (part and part.extent) == (other and other.extent)
    known, related = number(program, count), same_rows(program, array)
    if part is None:
        is_made_with = as_symbol(count) in map(as_symbol, related)
        return is_made_with or (known is not None and known == row_count(program, array))
    keys = (unpacked(item.key)[0] for item in related if isinstance(item, Item))
    stops = [key.stop for key in keys if isinstance(key, Slice) and key.stop and not (key.start or key.step)]
    return known == part.extent or as_symbol(count) in map(as_symbol, stops)


def _unknown_treatments(program: Program, array: Value) -> frozenset[str]:
    """The names of the calls that `array` went through, less those that are known to keep the rows."""
    calls = (form for form in sources_of(program, [array], Way(_earlier_forms)) if isinstance(form, Call))
    treatments = (call for call in calls if _treated_array(call) and not ROW_COUNT.behind(program, call))
    return frozenset(map(last_name, treatments)) - _KEEP_ROWS


def _earlier_forms(program: Program, value: Value) -> list[Value]:
    forms = list(ROW_COUNT.behind(program, value))
    match value:
        case Operation():
            return value.operands
        case Item(key=Tuple(items=[_, _, *_])):
            return [*forms, value.base]
        case Call() if array := _treated_array(value):
            return [*forms, array]
    return forms


def _treated_array(call: Call) -> Value | None:
    """The array that `call` works on. A call that loads or makes data has none."""
    if call.function or Data.SHAPED in call.roles or last_name(call) in _LOADING_CALLS:
        return None
    array = call.subject
    is_data = isinstance(array, (Call, Operation, Item)) and not (
        formats_or_prints(array) or counted_array(array)
    )
    return array if is_data else None


def _part(program: Program, array: Value, axis: int) -> _Part | None:
    parts = (_as_part(program, form, axis) for form in sources_of(program, [array], _TO_UNSCALED))
    return next(filter(None, parts), None)


def _as_part(program: Program, array: Value, axis: int) -> _Part | None:
    match array:
        case Item(base=split, key=key) if Pipeline.SPLITS_AT_RANDOM in split.roles:
            position = number(program, key)  # a split gives two parts for each array
            return _Part(split, (split, position % 2)) if isinstance(position, int) else None
        case Item(base=whole, key=key) if len(unpacked(key)) > axis:
            extent = _extent(program, unpacked(key)[axis])
            return None if extent is None else _Part(whole, extent)
        case Call(subject=Value() as whole) if (array.api or array.method) in _SHORTENING_CALLS:
            return _Part(whole, array.api or array.method)
        case Container(loose=[entry, *_]) if entry.loops:  # as with windows over a series
            bounds = range_bounds(iterated(entry.loops[-1]))
            if bounds and (bounds[0] or isinstance(bounds[1], Operation)):
                for series in counted_arrays([bounds[1]]):
                    return _Part(series, tuple(program.code(bound) for bound in bounds if bound))
    return None


def _extent(program: Program, key: Value) -> object | None:
    """What decides how many rows `key` picks. `None` if it keeps them all, as far as can be seen."""
    if isinstance(key, Operation):  # a mask
        return program.code(key)
    if not isinstance(key, Slice) or not (key.start or key.stop or key.step):
        return None
    if key.step is None:
        start, stop = (number(program, limit) if limit else 0 for limit in (key.start, key.stop))
        if start is not None and stop is not None:
            return stop - start
        # `[k:]` and `[:-k]` are equally long.
        if key.start and key.stop is None:
            return as_symbol(key.start)
        if key.start is None and is_operation(key.stop, "neg"):
            return as_symbol(key.stop.operands[0])
    return program.code(key)


def may_be_empty(program: Program, array: Value, is_trained_on: bool) -> bool:
    """Whether a test picks the rows of `array`, or an unknown number says how many it has.

    If it `is_trained_on`, `x[:k]` is taken to have rows, as the training part of a split does.
    """

    def may_pick_nothing(form: Value) -> bool:
        match form:
            case Container(loose=[entry, *_]):
                return isinstance(form.syntax, syntax.Comprehension) and bool(guards(entry, form.context))
            case Item() if isinstance(rows := unpacked(form.key)[0], Slice):
                if is_trained_on and rows.start is None:
                    return False
                if is_trained_on and isinstance(rows.start, Constant) and rows.start.value not in (0, 1):
                    return True  # the rest, after a fixed number of rows
                numbers = arithmetic(limits_of(rows))
                return any(operands_of(part) is None and not counted_array(part) for part in numbers)
            case Item():
                return find_source(program, form.key, ANYTHING, _is_comparison) is not None
        return False

    return any(map(may_pick_nothing, sources_of(program, [array], _TO_UNSCALED)))


def _is_comparison(_: Program, value: Value) -> bool:
    return is_operation(value, *COMPARISONS)


def are_one_data_set(program: Program, batches: list[Item]) -> bool:
    """Whether the arrays of `batches` are shown to be equally long, or meet only as features and targets."""
    groups: list[list[Item]] = []  # of batches from equally long arrays
    for batch in batches:
        group = next((group for group in groups if _are_as_long(program, group[0].base, batch.base)), None)
        if group is None:
            groups.append(group := [])
        group.append(batch)
    if len(groups) < 2:
        return True
    derived = [{*group, *uses_of(program, group, ANYTHING)} for group in groups]
    if len({first_of(nodes & model_runs(program)) for nodes in derived} - {None}) > 1:
        return False  # each goes through a model of its own
    outputs = [
        node for nodes in derived for node in nodes if isinstance(node, Value) and _predicts(program, node)
    ]
    predictions = {*outputs, *uses_of(program, outputs, ANYTHING)}
    for own in derived:
        others = set().union(*(nodes for nodes in derived if nodes is not own))
        meetings = [
            node
            for node in own & others
            if isinstance(node, (Call, Operation, Tuple, Container))
            and any(part in own and part not in others for part in inputs(node))
        ]
        if not meetings or not all(_pairs_rows(program, meeting, predictions) for meeting in meetings):
            return False
    return True


def _are_as_long(program: Program, one: Value, other: Value) -> bool:
    count = row_count(program, one)
    return share_rows(program, one, other) or (count is not None and count == row_count(program, other))


def _predicts(program: Program, value: Value) -> bool:
    return value in model_runs(program) or is_operation(value, "@") or last_name(value) in MATRIX_PRODUCTS


def _pairs_rows(program: Program, meeting: Value, predictions: set[Node]) -> bool:
    """Whether `meeting` needs equally many rows of two batches, as a loss does and a concatenation not."""
    if formats_or_prints(meeting):
        return True
    if isinstance(meeting, (Tuple, Container)):
        uses = uses_of(program, [meeting], _INTO_GROUPS)
        return all(use.roles.isdisjoint({Pipeline.JOINS, Pipeline.STACKS}) for use in uses)
    meets_prediction = not predictions.isdisjoint(inputs(meeting))
    if isinstance(meeting, Operation):
        return meets_prediction and meeting.symbol in ("-", "*", "==", "!=")
    return (
        meets_prediction
        or meeting in model_runs(program)
        or last_name(meeting) in REDUCING
        or not meeting.roles.isdisjoint({Pipeline.COMPARES, Training.FITS, Training.RUN_COMPILED})
    )

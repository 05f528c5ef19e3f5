"""The shuffles, draws and slices that the rows of an array go through on their way to a use."""

from dataclasses import dataclass
from itertools import count

from trainlint.api import Program
from trainlint.api.data import is_left_on, previous_stage, reshuffles
from trainlint.api.flow import (
    ALL_ROWS,
    ANYTHING,
    is_alias,
    is_string_literal,
    shuffles_several,
    sources_of,
    stays_same_object,
    through_calls,
)
from trainlint.api.objects import Maker, identity, known_changes, maker_of, unpacked
from trainlint.api.order import are_exclusive, can_run, happens_before, is_earlier
from trainlint.api.roles import Data, Is, Pipeline, Python
from trainlint.api.trace import (
    Call,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Node,
    Operation,
    Slice,
    Tuple,
    Value,
)
from trainlint.rules.batches.shared.slicing.cuts import slice_bounds
from trainlint.rules.batches.shared.slicing.rows import counted_array

_MOST_ARRAYS = 80  # in one history, which keeps the cost linear
_MAY_SHARE_MEMORY = {
    *(Data.ROW_WISE, Data.MAKES_LOADER, Pipeline.SOURCE, Pipeline.VIEWS_ROWS),
    *(Python.SAME_OBJECT, Python.SAME_ITEMS, Python.COPIES),
}

BUT_NOT_LENGTH = ANYTHING.stopping_at(lambda value: counted_array(value) is not None)


@dataclass(frozen=True)
class RowHistory:
    array: Value
    reads: dict[Value, Node]  # each array of rows or of row numbers on the way, with where it is read
    roots: list[Value]  # the arrays that the rows first come from
    subscripts: list[Item]
    reorderings: list[Call]

    @property
    def slices(self) -> list[Item]:
        return [item for item in self.subscripts if slice_bounds(item) is _row_key(item)]

    @property
    def is_batch(self) -> bool:
        """Whether only some of the rows are taken."""
        is_drawn = any(
            Data.RANDOM in call.roles and Data.SHUFFLED not in call.roles for call in self.reorderings
        )
        return is_drawn or bool(self.slices) or any(Data.MAKES_LOADER in array.roles for array in self.reads)


def _row_key(item: Item) -> Value:
    """`rows`, in `x[rows]` and in `x[rows, columns]`."""
    return next(iter(unpacked(item.key)), item.key)


def _picked_from(program: Program, value: Value) -> list[Value]:
    """The array that a stage, a split, a slice, a list of row numbers or a loop takes rows from."""
    if stage := previous_stage(program, value):
        return stage
    match value:
        case Item(base=Call(spread=False) as split, key=Constant(value=int(position))):
            is_split = Pipeline.SPLITS_AT_RANDOM in split.roles
            return split.arguments[position // 2 :][:1] if is_split else []  # two parts for each array
        case Item() if isinstance(_row_key(value), Slice) or _is_row_numbers(program, _row_key(value)):
            return [value.base]
        case Element(source=source) if program.is_a(source, Is.LOADER, Is.DATASET):
            return [source]
    return []


def _is_row_numbers(program: Program, key: Value) -> bool:
    def is_computed(value: Value) -> bool:
        return isinstance(value, (Call, Operation, Element, Slice)) and Python.SAME_ITEMS not in value.roles

    sources = sources_of(program, [key], ANYTHING.stopping_at(is_computed))
    return any(source.roles & {Data.SHUFFLED, Data.RANDOM, Python.COUNTS} for source in sources)


def _groups_or_picks_arrays(value: Value) -> bool:
    """Whether `value` groups unrelated arrays, as `[a, b]` does, or picks one, as `archive["x"]` does."""
    if isinstance(value, Item):
        return is_string_literal(value.key) and not is_alias(value)
    return isinstance(value, (Container, Tuple, Generator))


# Narrower than `ROWS`, since the order is unknown behind a mask, a join or a formula of two arrays.
_ORDERED_ROWS = (
    ALL_ROWS.also(through_calls(Data.MAKES_LOADER, Pipeline.SOURCE))
    .also(_picked_from)
    .stopping_at(_groups_or_picks_arrays)
)


def _array_and_row_numbers(program: Program, value: Value) -> list[Value]:
    if isinstance(value, Item) and not isinstance(_row_key(value), (Slice, Constant)):
        return [value.base, _row_key(value)] if _picked_from(program, value) else []
    return []


_ROWS_AND_ROW_NUMBERS = _ORDERED_ROWS.also(_array_and_row_numbers)


def row_history(program: Program, array: Value, use: Node) -> RowHistory | None:
    """What happens to the rows of `array` before `use`, or `None` if that is unknown."""
    visits = count()
    way = _ROWS_AND_ROW_NUMBERS.stopping_at(
        lambda value: next(visits) > _MOST_ARRAYS or not can_run(program, value)
    )
    found = sources_of(program, [array], way)
    if len(found) > _MOST_ARRAYS:
        return None
    data = sources_of(program, [array], _ORDERED_ROWS)
    roots = [
        value for value in data if not (isinstance(value, Constant) or _ORDERED_ROWS.behind(program, value))
    ]
    history = RowHistory(array, {array: use}, roots, [], [])
    for value in (value for value in found if not isinstance(value, Constant)):
        read, sources = history.reads[value], _ROWS_AND_ROW_NUMBERS.behind(program, value)
        history.reorderings.extend(_reordering_that_makes(program, value, picks_rows=value not in data))
        history.reorderings.extend(_shuffles_in_place(program, value, read, use))
        if not is_alias(value):
            read = value if is_earlier(value, read) else read
            history.subscripts.extend([value] if isinstance(value, Item) and sources else [])
        for source in sources:
            if not isinstance(source, Constant):
                history.reads.setdefault(source, read)
    return history if roots else None


def _reordering_that_makes(program: Program, value: Value, picks_rows: bool) -> list[Call]:
    """The shuffle, split or draw that gives `value`. A random array is only noise, unless it `picks_rows`."""
    match value:
        case Item(base=Call() as call, key=Constant()) if shuffles_several(call):
            return [call]
        case Item(base=Call() as call, key=Constant()) if Pipeline.SPLITS_AT_RANDOM in call.roles:
            return [call] if is_left_on(program, call.argument("shuffle")) else []
        case Call() if program.is_a(value, Is.DATASET) or Data.MAKES_LOADER in value.roles:
            return [value] if reshuffles(program, value) else []
        case Call() if Data.SHUFFLED in value.roles or (picks_rows and Data.RANDOM in value.roles):
            return [] if "axis" in value.keywords else [value]
    return []


def _shuffles_in_place(program: Program, array: Value, read: Node, use: Node) -> list[Call]:
    """The shuffles of `array` that can run before `read`, on the way to `use`."""
    return [
        shuffle
        for shuffle in known_changes(program, array)
        if isinstance(shuffle, Call) and shuffle.is_discarded and shuffle.given
        if identity(shuffle.given[0]) is identity(array)
        if shuffle.entry is use.entry and not are_exclusive(program, shuffle, use)
        if happens_before(program, shuffle, read).possibly
        # A shuffle in the previous iteration counts only if that had the same array.
        if is_earlier(shuffle, read)
        or any(loop in read.loops and stays_same_object(array, loop).always for loop in shuffle.loops)
    ]


def is_unaffected_by(program: Program, history: RowHistory, reordering: Call) -> bool:
    """Whether the rows of `history` are certainly where they would be without `reordering`."""
    if reordering in history.reorderings:
        return False

    def is_earlier_copy(value: Value) -> bool:
        """Unlike a view, a new array does not follow a later shuffle in place."""
        if isinstance(value, Call):
            is_new = maker_of(value) not in Maker.UNKNOWN_CODE and not value.roles & _MAY_SHARE_MEMORY
        else:
            is_new = isinstance(value, Operation)
        return is_new and is_earlier(value, reordering)

    views = set(sources_of(program, [history.array], _ROWS_AND_ROW_NUMBERS.stopping_at(is_earlier_copy)))
    ends = [*views.intersection(history.roots), *(item.key for item in history.subscripts)]
    sources = {*views, *sources_of(program, ends, BUT_NOT_LENGTH.stopping_at(is_earlier_copy))}
    if Data.SHUFFLES_IN_PLACE in reordering.roles:
        return identity(reordering.given[0]) not in map(identity, sources)
    return reordering not in sources

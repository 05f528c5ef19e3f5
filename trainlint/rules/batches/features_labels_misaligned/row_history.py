"""What the rows of an array went through on their way to a use: the shuffles, draws and slices."""

from dataclasses import dataclass, field

from trainlint.facts.datasets.pipelines import is_left_on, previous_stages, reshuffles
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Is, Pipeline, Python
from trainlint.interpreter.alternatives import identity, stands_for
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Constant, Element, Item, Operation, Slice, Tuple, Value
from trainlint.rules.batches.shared.slicing.cuts import slice_bounds
from trainlint.rules.batches.shared.slicing.rows import counted_array

_KEEPS_ROWS = frozenset(
    {
        *(Data.ROW_WISE, Python.SAME_OBJECT, Python.SAME_ITEMS, Python.COPIES),
        *(Data.MAKES_LOADER, Pipeline.SOURCE, Pipeline.VIEWS_ROWS),
    }
)
_LONGEST = 80


@dataclass
class History:
    arrays: dict[Value, int] = field(default_factory=dict)  # each with the moment at which it was read
    roots: list[Value] = field(default_factory=list)  # the arrays that the rows first came from
    keys: list[Value] = field(default_factory=list)  # all that picked them
    slices: list[Item] = field(default_factory=list)
    reorderings: list[Call] = field(default_factory=list)

    @property
    def is_batch(self) -> bool:
        """Whether only some rows are taken."""
        is_drawn = any(
            Data.RANDOM in each.roles and Data.SHUFFLED not in each.roles for each in self.reorderings
        )
        return bool(is_drawn or self.slices or any(Data.MAKES_LOADER in each.roles for each in self.arrays))


def history_of(program: Program, array: Value, use: Node) -> History:
    history, pending = History(), [(array, use.index, False)]
    while pending and len(history.arrays) < _LONGEST:
        value, moment, is_key = pending.pop()
        if value in history.arrays or isinstance(value, Constant):
            continue
        history.arrays[value] = moment
        history.reorderings += _reorderings(program, value, is_key)
        shuffles = _shuffled_in_place(program).get(identity(value), ())
        history.reorderings += [each for each in shuffles if _comes_first(program, each, value, moment, use)]
        sources = _row_sources(program, value)
        read_at = moment if stands_for(value) else min(moment, value.index)
        pending += [(each, read_at, is_key) for each in sources]
        if not (sources or is_key):
            history.roots.append(value)
        if isinstance(value, Item) and sources and not stands_for(value):
            history.keys.append(value.key)
            if isinstance(rows := _row_key(value), Slice):
                history.slices += [value] if slice_bounds(value) is rows else []
            elif not isinstance(rows, Constant):
                pending.append((rows, read_at, True))
    return History() if pending else history  # one that is cut short says nothing


def _comes_first(program: Program, shuffle: Call, array: Value, moment: int, use: Node) -> bool:
    """Whether the array is read after the shuffle, be it on the next pass of a loop."""
    if shuffle.entry is not use.entry or are_exclusive(program, shuffle, use):
        return False
    return shuffle.index < moment or any(
        loop.index < moment and loop in use.loops and loop not in array.loops for loop in shuffle.loops
    )


@remembered
def _shuffled_in_place(program: Program) -> dict[Value, list[Call]]:
    shuffles = program.calls(Data.SHUFFLES_IN_PLACE)
    return grouped((identity(call.given[0]), call) for call in shuffles if call.given and call.is_discarded)


def _reorderings(program: Program, value: Value, is_key: bool) -> list[Call]:
    """A random array is only noise, unless it picks rows."""
    match value:
        case Item(base=Call() as call, key=Constant()) if _gives_several(call):
            return [call]
        case Item(base=Call() as call, key=Constant()) if Pipeline.SPLITS_AT_RANDOM in call.roles:
            return [call] if is_left_on(program, call.argument("shuffle")) else []
        case Call() if program.is_a(value, Is.DATASET) or Data.MAKES_LOADER in value.roles:
            return [value] if reshuffles(program, value) else []
        case Call() if Data.SHUFFLED in value.roles or (is_key and Data.RANDOM in value.roles):
            return [] if "axis" in value.keywords else [value]
    return []


def _gives_several(shuffle: Call) -> bool:
    return Pipeline.SHUFFLES_TOGETHER in shuffle.roles and len(shuffle.arguments) > 1


def _row_key(item: Item) -> Value:
    return item.key.items[0] if isinstance(item.key, Tuple) and item.key.items else item.key


def _row_sources(program: Program, value: Value) -> list[Value]:
    """The arrays that it takes its rows from."""
    if earlier := previous_stages(program, value):
        return earlier
    match value:
        case Item(base=Call(spread=False) as call, key=Constant(value=int(number))):
            if Pipeline.SPLITS_AT_RANDOM in call.roles:
                return call.arguments[number // 2 :][:1]
            return call.arguments[number:][:1] if _gives_several(call) else []
        case Item() if isinstance(_row_key(value), Slice) or _is_row_numbers(_row_key(value)):
            return [value.base]
        case Element(source=source) if program.is_a(source, Is.LOADER) or program.is_a(source, Is.DATASET):
            return [source]
        case Operation(symbol="/" | "*" | "-" | "+", operands=[rows, Constant()]):
            return [rows]
        case Call() if Data.SHUFFLED in value.roles:
            return [each for each in value.arguments[-1:] if not counted_array(each)]
        case Call(subject=Value() as subject) if not value.roles.isdisjoint(_KEEPS_ROWS):
            return [subject]
    return []


def _is_row_numbers(key: Value) -> bool:
    def is_behind(value: Value) -> bool:
        return not isinstance(value, (Call, Operation, Element, Slice)) or Python.SAME_ITEMS in value.roles

    numbering = {Data.SHUFFLED, Data.RANDOM, Python.COUNTS}
    return any(not each.roles.isdisjoint(numbering) for each in origins([key], is_behind))


def owes_nothing_to(history: History, reordering: Call) -> bool:
    """Whether the rows are certainly where they would be without that shuffle or draw."""
    if reordering in history.reorderings:
        return False

    def is_behind(value: Value) -> bool:
        is_earlier_copy = value.index < reordering.index and _is_worked_out(value)
        return not counted_array(value) and not is_earlier_copy

    made_from = {*history.arrays, *origins([*history.roots, *history.keys], is_behind)}
    if Data.SHUFFLES_IN_PLACE not in reordering.roles:
        return reordering not in made_from
    return identity(reordering.given[0]) not in map(identity, made_from)


def _is_worked_out(value: Value) -> bool:
    """Whether it is a new array, and no view that would follow a shuffle in place."""
    if isinstance(value, Call):
        return not value.is_opaque and value.roles.isdisjoint(_KEEPS_ROWS)
    return isinstance(value, Operation)

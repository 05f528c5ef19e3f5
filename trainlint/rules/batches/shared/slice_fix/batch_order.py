"""Code that matches a loop's batches or results with other data by position."""

from trainlint.api import Program, grouped, remembered
from trainlint.api.data import generators_running, keeps_entries, lists_filled_by, loops_over
from trainlint.api.flow import (
    ANYTHING,
    formats_or_prints,
    is_loop_variable,
    options,
    reached_by,
    sources_of,
    uses_of,
)
from trainlint.api.order import range_bounds
from trainlint.api.roles import Pipeline, Python
from trainlint.api.trace import (
    Call,
    Carried,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Loop,
    Operation,
    Slice,
    Value,
    Write,
)
from trainlint.rules.batches.shared.slice_fix.batch_width import is_list_of_rows
from trainlint.rules.batches.shared.slicing.batching import Batching
from trainlint.rules.batches.shared.slicing.rows import same_rows
from trainlint.rules.batches.shared.slicing.simulation import Slicing
from trainlint.rules.batches.shared.slicing.slices import batchings
from trainlint.rules.batches.shared.slicing.symbols import as_symbol, key_numbers

SAME_ENTRIES = ANYTHING.only_through(keeps_entries)


def partners_of_results(program: Program, loop: Loop, keeps_all_rows: bool = False) -> list[Value]:
    """Other data that meets what `loop` collects, such as `y` in `np.array(predictions) - y`.

    With `keeps_all_rows`, results that are joined into one array stay as they were, and do not count.
    """
    way = SAME_ENTRIES.stopping_at(lambda value: keeps_all_rows and Pipeline.JOINS in value.roles)
    lists = lists_filled_by(program, loop)
    changed = [results for results in lists if not (keeps_all_rows and is_list_of_rows(results))]
    collected = {*lists, *reached_by(program, changed, way)}
    met: list[Value] = []
    for use in uses_of(program, changed, way):
        if isinstance(use, Operation) and not formats_or_prints(use):
            met += use.operands
        elif isinstance(use, Call) and way.stops_at(use):
            met += () if use.api == "builtins.print" or use.receiver in lists else use.arguments
    arrays = (value for value in met if not isinstance(value, Constant))
    return [array for array in arrays if collected.isdisjoint(same_rows(program, array))]


def meets_another_list(program: Program, loop: Loop) -> bool:
    """Whether the results of `loop` meet a list that other code has collected, in an order of its own."""
    sources = sources_of(program, partners_of_results(program, loop), SAME_ENTRIES)
    return any(isinstance(source, Container) for source in sources)


def is_matched_later(program: Program, loop: Loop) -> bool:
    """Whether the batches are handed on, and then paired with other data by `zip` or by an index."""
    generators = generators_running(program, loop)
    own = {*lists_filled_by(program, loop), *generators}

    def is_own(value: Value) -> bool:
        return value in own or is_same_generator(value, generators) or bool(range_bounds(value))

    def indexes_other_data(consumer: Loop) -> bool:
        return any(
            not is_own(item.base) and any(_is_index_of(number, consumer) for number in key_numbers(item.key))
            for item in program.events(Item, consumer)
        )

    calls = (use for use in uses_of(program, own, SAME_ENTRIES) if isinstance(use, Call))
    if any(call.api == "builtins.zip" and not all(map(is_own, call.arguments)) for call in calls):
        return True
    picking = [entry.loops[-1] for entry in picked_entries(program, loop) if entry.loops]
    return any(map(indexes_other_data, {*loops_over(program, list(own)), *picking} - {loop}))


def is_same_generator(value: Value, generators: list[Value]) -> bool:
    """Whether `value` comes from the same generator function as one of `generators`."""
    functions = (other.call.function for other in generators if isinstance(other, Generator))
    return isinstance(value, Generator) and value.call.function in functions


def _is_index_of(value: Value, loop: Loop) -> bool:
    return is_loop_variable(value, loop) and (
        not isinstance(value, Element) or bool(range_bounds(value.source))
    )


def picked_entries(program: Program, loop: Loop) -> list[Item]:
    """Each `results[k]` of a list that `loop` fills."""
    return [item for results in lists_filled_by(program, loop) for item in _entries(program).get(results, ())]


@remembered
def _entries(program: Program) -> dict[Value, list[Item]]:
    items = (item for item in program.events(Item) if not isinstance(item.key, Slice))
    return grouped((base, item) for item in items for base in options(item.base))


def picks_rows_by_a_counter(slicing: Slicing, sizes: list[Value]) -> bool:
    """Whether a call or an index combines a counter with one of `sizes`, as `range(k, k + size)` does."""
    loop, size_symbols = slicing.loop, set(map(as_symbol, sizes))

    def is_counter(value: Value) -> bool:
        start = value.initial if isinstance(value, Carried) and value.loop is loop else None
        return isinstance(start, Constant) and type(start.value) is int

    def combines_them(values: list[Value]) -> bool:
        numbers = slicing.numbers_in(values)
        return any(map(is_counter, numbers)) and not size_symbols.isdisjoint(map(as_symbol, numbers))

    return any(combines_them([item.key]) for item in slicing.events(Item)) or any(
        combines_them(call.given)
        for call in slicing.events(Call)
        if not (call.function or formats_or_prints(call) or Python.NUMERIC in call.roles)
    )


def has_twin_that_collects(batching: Batching) -> bool:
    """Whether `batching` fills a list, while another loop collects the same rows and may stay as it is."""
    return any(write.kind == "append" for write in batching.slicing.events(Write)) and any(
        other.loop is not batching.loop and other.starts_like(batching)
        for other in _collecting(batching.program)
    )


@remembered
def _collecting(program: Program) -> list[Batching]:
    appended = {write.value for write in program.in_loops(Write) if write.kind == "append"}
    return [batching for batching in batchings(program) if batching.first in appended]

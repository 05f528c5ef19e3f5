"""Code that depends on how far the batches reach, how wide they are or how many they are."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.batches.batching import key_numbers
from trainlint.facts.batches.cuts import sliced
from trainlint.facts.batches.rows import row_count, same_rows, share_rows
from trainlint.facts.batches.symbols import as_symbol
from trainlint.facts.constants import number
from trainlint.facts.dataflow import is_pass_value, is_stand_in, is_text, reachable, uses
from trainlint.facts.frames import running_function
from trainlint.facts.loops import iterated, range_bounds
from trainlint.facts.objects import flattened
from trainlint.facts.program import grouped, remembered
from trainlint.facts.source_code import code_at
from trainlint.frameworks.roles.core import Data, Python, Training
from trainlint.frameworks.roles.datasets import Pipeline
from trainlint.link.contexts import Frame, Loop, Node
from trainlint.link.events import Write
from trainlint.link.flow import options
from trainlint.link.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Operation,
    Value,
)

_ONLY_COUNT = frozenset({Python.NUMERIC, Python.COUNTS, Python.SAME_ITEMS, Training.FITS, Training.PREDICT})
_KEEP_ENTRIES = frozenset(
    {Data.ROW_WISE, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES, Pipeline.STACKS}
)


def may_differ_in_length(program: Program, arrays: list[Value], axis: int) -> bool:
    """Whether anything shows that, as with `tokens` and `tokens[1:]`, or the two parts of a split."""
    lengths = {row_count(program, each) for each in arrays if axis == 0} - {None}
    parts = [_part(program, each, axis) for each in arrays]
    wholes = [array for array, part in zip(arrays, parts, strict=True) if part is None]
    known = list(filter(None, parts))
    is_beside_whole = any(share_rows(source, whole) for source, _ in known for whole in wholes)
    return len(lengths) > 1 or len({extent for _, extent in known}) > 1 or is_beside_whole


def _part(program: Program, array: Value, axis: int) -> tuple[Value, object] | None:
    """What it was cut from, and a token that is equal for equal parts of equally long arrays."""

    def behind(value: Value) -> list[Value]:
        return value.operands[:1] if isinstance(value, Operation) else same_rows(value)

    for each in reachable([array], behind):
        if not isinstance(each, Item):
            continue
        if Pipeline.SPLITS_AT_RANDOM in each.base.roles and isinstance(at := number(program, each.key), int):
            return each.base, (each.base, at % 2)
        if (cut := sliced(each)) and cut.axis == axis:
            ends = cut.bounds.start, cut.bounds.stop
            start, stop = (number(program, end) if end else 0 for end in ends)
            if start is not None and stop is not None:
                return each.base, stop - start
            is_written = isinstance(cut.bounds.syntax, syntax.Slice)
            return each.base, _trimmed(*ends) or (is_written and code_at(program, cut.bounds.place))
    return None


def _trimmed(start: Value | None, stop: Value | None) -> Value | None:
    """The `k` of `[k:]` and of `[:-k]`."""
    if start is None and isinstance(stop, Operation) and stop.symbol == "neg":
        return as_symbol(stop.operands[0])
    return as_symbol(start) if start and stop is None else None


def is_width_relied_on(program: Program, sizes: list[Value], width: int, loop: Loop) -> bool:
    """Whether a batch of another width may not fit: the size is part of a shape, or results are stacked."""
    given = _given_to_calls(program)
    if any(as_symbol(each) in given for each in sizes):
        return True
    inside = program.events(Call, loop.entry if loop.sort == "callers" else loop)
    if any(isinstance(each, Constant) and each.value == width for call in inside for each in _shape(call)):
        return True
    return any(
        not use.roles.isdisjoint({Data.ROW_WISE, Pipeline.STACKS}) and Pipeline.JOINS not in use.roles
        for collection in _collections(program, loop)
        for use in uses(program, collection, is_stand_in)
    )


@remembered
def _given_to_calls(program: Program) -> dict[Value, list[Call]]:
    return grouped((as_symbol(each), call) for call in program.events(Call) for each in _shape(call))


def _shape(call: Call) -> list[Value]:
    """The numbers that it may take for the extent of an array."""
    if call.function or is_text(call) or not call.roles.isdisjoint(_ONLY_COUNT):
        return []
    return flattened(each for each in call.given if not isinstance(each, Container) or each.is_exact)


def are_results_paired(program: Program, loop: Loop, keeps_all_rows: bool) -> bool:
    """Whether what the loop collects meets other data, whose length was made to match."""

    def keeps_entries(node: Node) -> bool:
        if Pipeline.JOINS in node.roles and keeps_all_rows:
            return False
        return is_stand_in(node) or not node.roles.isdisjoint(_KEEP_ENTRIES)

    collections = _collections(program, loop)
    reached = {use for each in collections for use in uses(program, each, keeps_entries)}
    collected = {*collections, *filter(keeps_entries, reached)}
    return any(
        not collected.issuperset(_arrays(use))
        for use in reached
        if isinstance(use, (Call, Operation)) and not keeps_entries(use) and not _is_shown(use)
        if not (isinstance(use, Call) and use.receiver in collections)
    )


def _is_shown(node: Call | Operation) -> bool:
    return node.api == "builtins.print" if isinstance(node, Call) else is_text(node)


def _arrays(node: Call | Operation) -> list[Value]:
    given = node.arguments if isinstance(node, Call) else node.operands
    return [each for each in given if not isinstance(each, Constant)]


def is_matched_later(program: Program, loop: Loop) -> bool:
    """Whether its batches are handed on, and then matched by position with those of other code."""
    streams = _generators(program).get(running_function(loop), [])
    own = {*_collections(program, loop), *streams}

    def is_own(value: Value) -> bool:
        is_same_code = isinstance(value, Generator) and any(
            value.call.function is each.call.function for each in streams
        )
        return is_same_code or value in own or bool(range_bounds(value))

    def takes_other_data(consumer: Loop) -> bool:
        return any(
            not is_own(item.base) and any(_counts_passes(each, consumer) for each in key_numbers(item.key))
            for item in program.events(Item, consumer)
        )

    reached = [use for each in own for use in uses(program, each, _gives_same_entries)]
    if any(
        isinstance(use, Call) and use.api == "builtins.zip" and not all(map(is_own, use.arguments))
        for use in reached
    ):
        return True
    picked = [use.loops[-1] for use in reached if isinstance(use, Item) and use.loops and use.base in own]
    return any(takes_other_data(each) for each in {*_consumers(program, loop), *picked} - {loop})


def _gives_same_entries(node: Node) -> bool:
    return isinstance(node, (Choice, Carried)) or not node.roles.isdisjoint(_KEEP_ENTRIES)


def _counts_passes(value: Value, loop: Loop) -> bool:
    is_index = not isinstance(value, Element) or bool(range_bounds(value.source))
    return is_index and is_pass_value(value, loop)


def _collections(program: Program, loop: Loop) -> list[Value]:
    """The lists that gain an entry for each batch, in the loop itself or in one that it yields to."""
    if loop.sort == "callers":
        return []
    if loop.sort == "comprehension":
        return _containers(program).get((running_function(loop), loop.syntax), [])
    streams = _generators(program).get(running_function(loop), [])
    found = [
        write.owner
        for each in (loop, *(taker for stream in streams for taker in _loops_over(program).get(stream, ())))
        for write in program.events(Write, each)
        if write.sort == "append" and write.owner and each not in write.owner.loops
    ]
    return list(dict.fromkeys(found))


def _consumers(program: Program, loop: Loop) -> list[Loop]:
    sources = [*_collections(program, loop), *_generators(program).get(running_function(loop), ())]
    return [each for source in sources for each in _loops_over(program).get(source, ())]


@remembered
def _loops_over(program: Program) -> dict[Value, list[Loop]]:
    sources = ((iterated(loop), loop) for loop in program.events(Loop))
    return grouped((each, loop) for source, loop in sources if source for each in options(source))


@remembered
def _generators(program: Program) -> dict[Node, list[Generator]]:
    """For the frame of each generator function, what its call gives."""
    results = ((frame, frame.call.result) for frame in program.events(Frame))
    return grouped((frame, result) for frame, result in results if isinstance(result, Generator))


@remembered
def _containers(program: Program) -> dict[tuple[Node, syntax.Syntax], list[Value]]:
    made = program.trace.derived_by_class.get(Container, [])
    return grouped(((running_function(each), each.syntax), each) for each in made)

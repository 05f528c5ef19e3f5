"""Iterators and cursors that are used up by the first epoch."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import number, truth
from trainlint.facts.datasets.pipelines import passed_on, upstream
from trainlint.facts.flow.dataflow import changes_with, is_same_each_pass, origins
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.frames import frames_around
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.loops import innermost_loop, only_counts, passes, range_bounds
from trainlint.facts.objects.aliases import calls_on, iterated, objects, writes_to
from trainlint.facts.objects.changes import changed_by_unknown_code
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.positions import inside_of
from trainlint.facts.order.repetition import exits_from, repeats_in, runs_every_pass
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Is, Iteration, Parameter, Pipeline, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Attempt, Loop, Node
from trainlint.interpreter.events import Yield
from trainlint.interpreter.values import Call, Carried, Container, Generator, Item, Operation, Value
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.symbols import arithmetic

_LISTS_IN_PYTHON_2 = frozenset({"builtins.zip", "builtins.map", "builtins.filter"})
_ONE_SHOT = _LISTS_IN_PYTHON_2 | {
    *("builtins.enumerate", "builtins.iter", "builtins.reversed", "builtins.open"),
    *("csv.reader", "csv.DictReader", "itertools.chain", "itertools.islice", "itertools.batched"),
}


@dataclass(frozen=True)
class Exhaustion:
    made: Node  # where the iterator is made, or the cursor moved
    reader: Node  # the loop or the call that uses it up
    epochs: Loop | None  # none where `reader` runs the epochs itself


def exhaustions(program: Program) -> Iterator[Exhaustion]:
    for loop in program.events(Loop):
        if loop.loops and _reads_batches(program, loop):
            found = _in_for_loop(program, loop) if loop.source else _in_while_loop(program, loop)
            if found:
                yield found
    for fit in program.calls(Training.FITS):
        if found := _in_fit(program, fit):
            yield found
    for draw in program.calls(Data.NEXT_ITEM):
        if draw.loops and (found := _in_counted_draws(program, draw, draw.loops[-1])):
            yield found


def _reads_batches(program: Program, loop: Loop) -> bool:
    return bool(
        program.calls(Training.FORWARD, Training.PREDICT, inside=loop)
        or updates(program, loop)
        or runs(program, loop)
        or (program.events(Yield, loop) and updates(program))
        or (range_bounds(iterated(loop.loops[-1])) and _hands_items_on(program, loop))
    )


def _hands_items_on(program: Program, loop: Loop) -> bool:
    """Whether a generator's items go to a function that is out of sight, as to a step from a missing file."""
    if not isinstance(iterated(loop), Generator):
        return False
    calls = (each for each in program.events(Call, loop) if each.is_opaque)
    return any(changes_with(each, loop) for call in calls for each in call.given)


def _epochs_around(program: Program, reader: Node, made: Node) -> Loop | None:
    """The loop that comes back to `reader` without making anew what it reads."""
    loop = innermost_loop(reader)
    if loop is None or loop in made.loops or loop.sort == "comprehension":
        return None
    if not repeats_in(program, reader, loop) or passes(program, loop) in (0, 1):
        return None
    is_tried = any(isinstance(each, Attempt) for each in reader.chain(loop))
    resumes = is_tried and (truth(program, loop.test) or exits_from(program, loop))
    return None if resumes else loop


def _in_for_loop(program: Program, loop: Loop) -> Exhaustion | None:
    """A loop with no way out ends only when its iterator does."""
    if _can_stop_early(program, loop):
        return None
    source = loop.source
    while source is not None:
        made = _one_shot(program, source)
        if made and (epochs := _epochs_around(program, loop, made)):
            is_spent = is_same_each_pass(source, epochs) and not _may_be_rewound(program, source, epochs)
            return Exhaustion(made, loop, epochs) if is_spent else None
        source = passed_on(source) if source.loops else None
    return _in_iterator_class(program, loop)


def _in_iterator_class(program: Program, loop: Loop) -> Exhaustion | None:
    """A `__next__` that stops at a position which nothing sets back."""
    for stop in exits_from(program, loop):
        frame = next(frames_around(stop, loop), None)
        if frame and frame.function.definition.name == "__next__" and len(tests := guards(stop, frame)) == 1:
            return _at_cursor(program, loop, tests[0].test)
    return None


def _can_stop_early(program: Program, loop: Loop) -> bool:
    return any(each.keyword != "raise" for each in exits_from(program, loop))


def _one_shot(program: Program, source: Value) -> Node | None:
    """Where it is made, if it is certainly an iterator."""
    found = [each for each in options(source) if not is_none(each)]
    if not found or not all(_is_one_shot(program, each) for each in found):
        return None
    last = max(found, key=lambda each: len(each.loops))
    return last.call if isinstance(last, Generator) else last


def _is_one_shot(program: Program, value: Value) -> bool:
    match value:
        case Generator() | Container(collection="generator"):
            return True
        case Call() if Iteration.LIMITED_EPOCHS in value.roles:
            return number(program, value.argument("num_epochs")) == 1
        case Call() if value.api in _ONE_SHOT:
            return value.api not in _LISTS_IN_PYTHON_2 or not _is_python_2(program)
    return Iteration.ONE_SHOT in value.roles


@remembered
def _is_python_2(program: Program) -> bool:
    return any(loop.source and program.label(loop.source) == "xrange" for loop in program.events(Loop))


def _may_be_rewound(program: Program, source: Value, epochs: Loop) -> bool:
    """A file can be, and with it a reader of the file. Nothing rewinds a generator."""
    calls = [each for each in options(source) if isinstance(each, Call)]
    held = [
        *calls,
        *(each for call in calls if call.api and call.api.startswith("csv.") for each in call.given),
    ]
    return any(
        epochs in event.loops
        for each in held
        for event in (*calls_on(program, each), *escapes(program, each))
    )


def _in_while_loop(program: Program, loop: Loop) -> Exhaustion | None:
    if loop.test is None or _can_stop_early(program, loop):
        return None
    return _in_session(program, loop) if truth(program, loop.test) else _at_cursor(program, loop, loop.test)


def _at_cursor(program: Program, loop: Loop, test: Value) -> Exhaustion | None:
    """`while start < len(rows)`, where only the loop itself ever moves `start`."""
    if not (isinstance(test, Operation) and test.symbol in ("<", "<=", ">", ">=")):
        return None
    terms = list(arithmetic(test.operands))
    cursors = [each for each in terms if isinstance(each, Carried) and each.loop is loop]
    epochs = loop.loops[-1]
    if len(cursors) != 1 or not (only_counts(epochs) and updates(program, epochs)):
        return None
    cursor = cursors[0]
    moves = writes_to(program, cursor, epochs)
    if not moves or not all(loop in each.loops and cursor in arithmetic([each.value]) for each in moves):
        return None
    if not (isinstance(cursor.initial, Carried) and cursor.initial.loop is epochs):
        return None
    limits = [each for each in test.operands if cursor not in arithmetic([each])]
    if (
        not limits
        or varies_with(program, limits[0], epochs).possibly
        or _epochs_around(program, loop, epochs) is None
    ):
        return None
    owners = [each.owner for each in moves if each.owner]
    if any(epochs in event.loops for each in owners for event in escapes(program, each)):
        return None
    if any(changed_by_unknown_code(program, owner, epochs).possibly for owner in owners):
        return None
    picks_rows = any(cursor in origins([item.key]) for item in program.events(Item, loop))
    return Exhaustion(moves[0], loop, epochs) if picks_rows else None


def _in_session(program: Program, loop: Loop) -> Exhaustion | None:
    """`while True` around runs of a graph, which an error ends when a one-shot iterator has run out."""
    epochs = loop.loops[-1]
    if epochs.sort != "for" or not any(isinstance(each, Attempt) for each in loop.chain(epochs)):
        return None
    fetched = [each for run in runs(program, loop) if (each := run.argument("fetches"))]
    for each in origins(fetched):
        if isinstance(each, Call) and Iteration.ONE_SHOT in each.roles and each.receiver:
            stages = upstream(program, each.receiver)
            is_finite = any(Pipeline.SOURCE in stage.roles for stage in stages) and not any(
                Pipeline.REPEATS in stage.roles for stage in stages
            )
            if is_finite and runs_every_pass(loop, epochs) and _epochs_around(program, loop, each):
                return Exhaustion(each, loop, epochs)
    return None


def _in_fit(program: Program, fit: Call) -> Exhaustion | None:
    data = fit.argument(Parameter.ROWS)
    if not isinstance(data, Generator) or fit.spread:
        return None
    steps = fit.argument("steps_per_epoch")
    rows = _rows_of_one_pass(program, data)
    if not rows or (steps and not is_none(steps) and not _counts_one_pass(steps, rows, fit)):
        return None
    if (number(program, fit.argument("epochs"), or_default=True) or 1) > 1:
        return Exhaustion(data.call, fit, None)
    epochs = _epochs_around(program, fit, data.call)
    return Exhaustion(data.call, fit, epochs) if epochs else None


def _rows_of_one_pass(program: Program, generator: Generator) -> set[Value]:
    """The arrays that it goes through just once."""
    frame = inside_of(program, generator.call)
    around = {each.loops[len(frame.loops) :] for each in program.events(Yield, frame)}
    if len(around) != 1 or len(loops := around.pop()) != 1:
        return set()
    return _counted_in([each for each in range_bounds(iterated(loops[0])) or () if each])


def _counted_in(numbers: list[Value]) -> set[Value]:
    return {each for term in arithmetic(numbers) if (rows := counted_array(term)) for each in objects(rows)}


def _counts_one_pass(steps: Value, rows: set[Value], fit: Call) -> bool:
    return not rows.isdisjoint(_counted_in([steps])) and fit.argument("epochs") not in arithmetic([steps])


def _in_counted_draws(program: Program, draw: Call, loop: Loop) -> Exhaustion | None:
    """`next` as often as the loader has batches, with nothing to catch the `StopIteration`."""
    iterator, bounds = draw.subject, range_bounds(iterated(loop))
    if not (isinstance(iterator, Call) and Data.FRESH_ITERATOR in iterator.roles and bounds):
        return None
    if len(draw.arguments) > 1 or guards(draw, loop) or _can_stop_early(program, loop):
        return None
    loader, sized = iterator.subject, counted_array(bounds[1])
    if not (loader and sized and program.is_a(loader, Is.LOADER) and objects(loader) == objects(sized)):
        return None
    epochs = _epochs_around(program, loop, iterator)
    if epochs is None or any(isinstance(each, Attempt) for each in draw.chain(epochs)):
        return None
    return Exhaustion(iterator, draw, epochs) if updates(program, loop) else None

"""Lists in which a generator gathers a batch."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.flow.dataflow import origins, uses
from trainlint.facts.objects.aliases import may_be_same
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import exits_from
from trainlint.facts.program import Program
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Pipeline, Python, Training
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Removal, Write, Yield
from trainlint.interpreter.values import Call, Container, Item, Operation, Slice, Tuple, Value
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.symbols import arithmetic

_KEEPS_ROWS = frozenset(
    {Data.ROW_WISE, Pipeline.STACKS, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES}
)


@dataclass(frozen=True)
class GrowingBuffer:
    buffer: Container
    append: Write
    handed: Yield
    loop: Loop
    is_stuck: bool  # the test of its length holds only once


def growing_buffers(program: Program) -> Iterator[GrowingBuffer]:
    """For each `yield` of batches, the first list in it that is never emptied."""
    for handed in program.events(Yield):
        lists = [each for each in _packing(handed) if isinstance(each, Container)]
        for buffer in sorted(lists, key=lambda each: each.index):
            loop = next((each for each in reversed(handed.loops) if each not in buffer.loops), None)
            append = _only_grows(program, buffer, loop) if loop else None
            if loop and append and _goes_on(program, handed, loop) and _is_batch(program, handed, append):
                equalities = (each for each in _tests(handed, loop) if each.symbol == "==")
                is_stuck = any(buffer in map(counted_array, each.operands) for each in equalities)
                yield GrowingBuffer(buffer, append, handed, loop, is_stuck)
                break


def _goes_on(program: Program, handed: Yield, loop: Loop) -> bool:
    exits = [each for each in exits_from(program, loop) if each.index > handed.index]
    return not any(handed.is_inside(each.context.straight_from) for each in exits)


def _packing(handed: Yield) -> list[Value]:
    return list(origins([handed.value], lambda each: _holds_rows(each, handed)))


def _holds_rows(value: Value, handed: Yield) -> bool:
    """Whether it is a way of packing whole lists for this `yield`."""
    if isinstance(value, Container):
        return value.statement is handed.statement or (
            value.collection == "dict" and value.loops == handed.loops
        )
    return isinstance(value, Tuple) or (isinstance(value, Call) and not value.roles.isdisjoint(_KEEPS_ROWS))


def _only_grows(program: Program, buffer: Container, loop: Loop) -> Write | None:
    """The append that the loop makes, if nothing ever takes an item out."""
    if buffer.collection != "list" or not is_none(buffer.bound):
        return None
    writes = [each for each in program.events(Write, loop) if each.owner and may_be_same(each.owner, buffer)]
    if not writes or any(each.sort != "append" or each.owner is not buffer for each in writes):
        return None
    if any(may_be_same(each.owner, buffer) for each in program.events(Removal)):
        return None
    return None if any(loop in each.loops for each in escapes(program, buffer)) else writes[0]


def _tests(handed: Yield, loop: Loop) -> list[Operation]:
    def is_logic(value: Value) -> bool:
        return isinstance(value, Operation) and value.symbol in ("and", "or", "not")

    tests = origins([guard.test for guard in guards(handed, loop)], is_logic)
    return [each for each in tests if isinstance(each, Operation) and not is_logic(each)]


def _is_batch(program: Program, handed: Yield, append: Write) -> bool:
    """Whether several rows are gathered for each `yield`, which tells a batch from a growing history."""
    loop = handed.loops[-1]
    tests = _tests(handed, loop)
    gathered = {each.owner for each in program.events(Write, loop) if each.sort == "append"}
    waits_for_length = any(
        each.symbol in ("==", ">=", "<=", "<", "!=")
        and not gathered.isdisjoint(map(counted_array, each.operands))
        for each in tests
    )
    waits_for_count = len(append.loops) > len(handed.loops) or any(
        each.symbol in ("==", ">=", "<=", "<", "!=", "%") and _is_count(each) for each in tests
    )
    if not (waits_for_length or waits_for_count):
        return False
    reached = set(uses(program, handed.value))
    if not reached.isdisjoint((*updates(program), *program.calls(Training.FORWARD, Training.PREDICT))):
        return True
    arrays = [
        each for each in _packing(handed) if not each.roles.isdisjoint({Data.ROW_WISE, Pipeline.STACKS})
    ]
    is_capped = any(each.symbol == "==" for each in tests) and waits_for_length
    return is_capped or len(arrays) >= (1 if waits_for_length else 2)


def _is_count(test: Operation) -> bool:
    return not any(
        isinstance(each, (Item, Slice)) and not counted_array(each) for each in arithmetic(test.operands)
    )

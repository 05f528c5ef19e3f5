"""Python code that a traced function relies on for each call, but that runs only while it is traced."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from trainlint.facts.api_names import HOST_SEEDS
from trainlint.facts.flow.dataflow import computed_from, is_text, origins, uses
from trainlint.facts.frames import sets_outer_variable
from trainlint.facts.loops import is_short
from trainlint.facts.objects.aliases import may_be_same, objects, writes_to
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program, remembered
from trainlint.facts.tracing.compilation import is_switched_off
from trainlint.frameworks.roles import Data, Host, Is, Python, Traced, Tracing, Training
from trainlint.frameworks.rows import NO_ROW
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Frame, Guard, Node, Scope
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Generator,
    Instance,
    Operation,
    Value,
)

Effect = Literal["draw", "clock", "iterator", "counter", "container"]


@dataclass(frozen=True)
class FrozenEffect:
    effect: Effect
    event: Node
    trace: Context


def frozen_effects(program: Program) -> Iterator[FrozenEffect]:
    seen: set[Node] = set()
    for trace in _repeated_traces(program):
        for effect, event in _effects_in(program, trace):
            if event not in seen and not _is_set_up(event, trace):
                seen.add(event)
                yield FrozenEffect(effect, event, trace)


def _repeated_traces(program: Program) -> list[Context]:
    found: list[Context] = [
        scope
        for scope in program.events(Scope)
        if Tracing.TRACES in scope.roles and _runs_repeatedly(program, scope)
    ]
    # Where only later calls show that a pipeline is one, its functions are followed on their own.
    mapped = {
        call.given[0] for call in program.calls(Traced.ITERATES) if call.given and not call.callback_results
    }
    found += [entry for entry in program.trace.entries if entry.function and entry.function in mapped]
    if program.calls(Traced.FITS):
        found += [frame for frame in program.events(Frame) if _is_layer_code(frame)]
    if not found or is_switched_off(program):
        return []
    # On a back end that back-propagates by itself, Keras traces nothing.
    return [] if program.calls(Training.BACKWARD) and not program.calls(Traced.FREEZES_PYTHON) else found


def _runs_repeatedly(program: Program, scope: Scope) -> bool:
    if isinstance(scope.value, Instance) or Traced.ITERATES in scope.roles:  # a hook, or a framework's loop
        return True
    if Traced.FREEZES_PYTHON not in scope.roles:
        return False
    loops = [loop for loop in repeating_loops(program, scope) if not is_short(program, loop)]
    if any(loop not in scope.value.loops for loop in loops):
        return True
    return not scope.entry.caller_is_known and scope.value.entry is not scope.entry


def _is_layer_code(frame: Frame) -> bool:
    owner = frame.function.owner
    row = owner.kind.method("__call__") if owner and owner.kind else NO_ROW
    is_made = bool(owner and any(not each.is_assumed for each in owner.instances))
    return is_made and Traced.WHEN_FITTED in row.roles and row.forwards == frame.function.definition.name


def _effects_in(program: Program, trace: Context) -> Iterator[tuple[Effect, Node]]:
    if not program.calls(*HOST_SEEDS, Host.MAKES_GENERATOR, inside=trace):
        for call in program.calls(Host.DRAWS, inside=trace):
            if Data.SHUFFLES_IN_PLACE in call.roles or _steers(program, call, trace):
                yield "draw", call
    if isinstance(trace, Frame):  # layers also keep counts and lists while a model is being built
        return
    clocks = [call for call in program.calls(Host.READS_CLOCK, inside=trace) if _steers(program, call, trace)]
    if clocks:
        yield "clock", clocks[0]
    for call in program.calls(Data.NEXT_ITEM, inside=trace):
        sources = options(call.subject) if call.subject else []
        if sources and all(isinstance(each, Generator) and not each.is_inside(trace) for each in sources):
            yield "iterator", call
    for write in program.events(Write, trace):
        if _is_counter(program, write, trace):
            yield "counter", write
        elif _is_record(program, write, trace):
            yield "container", write


def _is_set_up(event: Node, trace: Context) -> bool:
    """Whether it runs under a test of what earlier calls have left, as lazy set-up does."""

    def is_test(value: Value) -> bool:
        return isinstance(value, Operation) or Python.LENGTH in value.roles

    for guard in guards(event, trace):
        for part in origins([guard.test], is_test):
            held = options(part)
            if (isinstance(part, Operation) and part.symbol == "hasattr") or any(map(_marks_set_up, held)):
                return True
    return False


def _marks_set_up(value: Value) -> bool:
    if isinstance(value, Attribute):
        return value.attribute == "built"
    return isinstance(value, Container) or (
        isinstance(value, Constant) and isinstance(value.value, bool | None)
    )


@remembered
def _tests(program: Program) -> set[Value]:
    return {guard.test for guard in program.events(Guard)}


def _steers(program: Program, value: Value, trace: Context) -> bool:
    """Whether what the function computes depends on it, and not just the first values of weights."""
    reached = {each for each in computed_from(program, value) if each.is_inside(trace)}
    if any(Training.MAKES_WEIGHTS in each.roles for each in reached):
        return False
    opening = program.trace.events[trace.index - 1]
    results = [trace.result] if isinstance(trace, Entry) else []
    if isinstance(opening, Call):
        results += [opening.result, *(opening.callback_results or ())]
    return not reached.isdisjoint([*results, *_tests(program).intersection(reached)]) or any(
        isinstance(each, Value) and program.is_a(each, Is.TENSOR) for each in reached
    )


def _is_counter(program: Program, write: Write, trace: Context) -> bool:
    total, before = write.value, write.previous
    if not (isinstance(total, Operation) and before in total.operands and before and write.cells):
        return False
    starts = [each for each in options(before) if not isinstance(each, Operation)]
    if not starts or not all(
        isinstance(each, Constant) and type(each.value) in (int, float) for each in starts
    ):
        return False
    if write.sort == "variable":
        is_outer = sets_outer_variable(write)
    else:
        is_outer = write.owner is not None and not write.owner.is_inside(trace)
    others = [each for each in writes_to(program, write) if each is not write]
    if not is_outer or any(_resets(each, write, trace) for each in others):
        return False
    # A count that is only shown or asserted on is one of traces, kept on purpose.
    reached = computed_from(program, total)
    return not _tests(program).isdisjoint(reached) or any(
        (isinstance(each, Value) and program.is_a(each, Is.TENSOR))
        or (isinstance(each, Operation) and each.symbol in ("/", "%"))
        for each in reached
    )


def _resets(other: Write, write: Write, trace: Context) -> bool:
    return other.index < write.index and other.is_inside(trace) and not guards(other, trace)


def _is_record(program: Program, write: Write, trace: Context) -> bool:
    """Whether it adds a result of the call to a list that outlives it, and is not just scratch space."""
    if write.sort != "append" or write.owner is None or not write.value.is_inside(trace):
        return False
    lists = objects(write.owner)
    if not lists or not all(isinstance(each, Container) and not each.is_inside(trace) for each in lists):
        return False
    if isinstance(write.value, Constant) or is_text(write.value) or program.is_a(write.value, Is.METADATA):
        return False
    if Training.MAKES_WEIGHTS in write.value.roles or program.is_a(write.value, Is.MODEL):
        return False
    if any(may_be_same(removal.owner, write.owner) for removal in program.events(Removal, trace)):
        return False
    readers = [
        reader
        for each in lists
        for reader in uses(program, each, lambda node: not isinstance(node, Call))
        if isinstance(reader, (Call, Operation)) and reader.index > write.index
    ]
    return not readers or not all(reader.is_inside(trace) for reader in readers)

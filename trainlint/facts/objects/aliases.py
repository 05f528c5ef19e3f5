"""Which objects a value may be, under any name or wrapper, and which calls they receive."""

from collections.abc import Iterable

from trainlint.facts.flow.dataflow import reachable
from trainlint.facts.order.positions import in_order
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Carried, Constant, Value


def objects(value: Value) -> set[Value]:
    """The objects that `value` may be, on any branch or iteration, each as its `identity`."""
    found: set[Value] = set()
    for option in options(value):
        original = identity(option)
        for candidate in [original] if original is option else map(identity, options(original)):
            if type(candidate) is not Constant:
                found.add(candidate)
    return found


def may_be_same(one: Value, other: Value) -> bool:
    """Whether the code shows a path on which `one` is `other`. `same_object` tells more."""
    return not objects(one).isdisjoint(objects(other))


def wrappers_around(value: Value) -> list[Call]:
    """The wrappers that a call of `value` may go through: two, for `torch.compile(DDP(model))`."""

    def inner(outer: Value) -> list[Value]:
        if isinstance(outer, Call):
            subject = outer.subject if Python.SAME_OBJECT in outer.roles else outer.wrapped
            return [subject] if subject else []
        return options(outer)

    return [call for call in reachable([value], inner) if isinstance(call, Call) and call.row.wraps]


def by_receiver(calls: Iterable[Call]) -> dict[Value, list[Call]]:
    """For each object, those of `calls` whose receiver it may be."""
    return grouped((receiver, call) for call in calls if call.receiver for receiver in objects(call.receiver))


@remembered
def _methods_called(program: Program) -> dict[Value, list[Call]]:
    return by_receiver(program.events(Call))


def calls_on(program: Program, value: Value) -> list[Call]:
    """The calls of the methods of `value`, in order."""
    called = _methods_called(program)
    found = {call for receiver in objects(value) for call in called.get(receiver, ())}
    return in_order(found)


def applications(program: Program, value: Value) -> list[Call]:
    """The calls of `value` itself, as in `layer(x)` or `criterion(output, target)`."""
    return [call for call in calls_on(program, value) if call.method == "__call__"]


def writes_to(program: Program, cell: Carried | Write, inside: Loop | None = None) -> list[Write]:
    """The writes, in order, to the variable or attribute that `cell` carries or sets."""
    slot = cell.key if isinstance(cell, Carried) else cell.slot
    writes = _writes_by_cell(program).get((cell.cells, slot), [])
    return [write for write in writes if inside in write.loops] if inside else writes


@remembered
def _writes_by_cell(program: Program) -> dict[tuple[object, object], list[Write]]:
    return grouped(((write.cells, write.slot), write) for write in program.events(Write))

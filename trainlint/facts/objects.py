"""Which object a value is, what it holds, and what is done to it."""

from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles.core import Python
from trainlint.link.contexts import Loop, Node
from trainlint.link.events import Write
from trainlint.link.flow import identity, options, stands_for
from trainlint.link.values import Call, Carried, Constant, Container, Tuple, Value


def objects(value: Value) -> set[Value]:
    """The objects that it may be, each as its `identity`."""
    found: set[Value] = set()
    for each in options(value):
        same = identity(each)
        found.update(map(identity, options(same)) if same is not each else [same])
    return {each for each in found if not isinstance(each, Constant)}


def may_be_same(one: Value, other: Value) -> bool:
    return not objects(one).isdisjoint(objects(other))


def is_or_holds(node: Node) -> bool:
    """Whether it stands for the object that it is made from, or holds it."""
    return (
        isinstance(node, (Container, Tuple))
        or Python.SAME_OBJECT in node.roles
        or (isinstance(node, Value) and stands_for(node) is not None)
    )


@remembered
def methods_called(program: Program) -> dict[Value, list[Call]]:
    """For each of `objects`, the calls of its methods that are not followed."""
    called: dict[Value, list[Call]] = {}
    for call in program.events(Call):
        for each in objects(call.receiver) if call.receiver else ():
            called.setdefault(each, []).append(call)
    return called


def calls_on(program: Program, value: Value) -> list[Call]:
    """The calls of its methods, in order."""
    called = methods_called(program)
    found = {call for each in objects(value) for call in called.get(each, ())}
    return sorted(found, key=lambda call: call.index)


def writes_to(program: Program, cell: Carried | Write, inside: Loop | None = None) -> list[Write]:
    """The writes to what a loop carries, or to what another write sets, in order."""
    slot = cell.key if isinstance(cell, Carried) else cell.slot
    writes = _writes_by_cell(program).get((cell.cells, slot), [])
    return [each for each in writes if inside in each.loops] if inside else writes


@remembered
def _writes_by_cell(program: Program) -> dict[tuple[object, object], list[Write]]:
    found: dict[tuple[object, object], list[Write]] = {}
    for write in program.events(Write):
        found.setdefault((write.cells, write.slot), []).append(write)
    return found

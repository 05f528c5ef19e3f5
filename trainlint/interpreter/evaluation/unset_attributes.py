"""Attributes that unknown code set first, and that a loop reads and then sets again.

In `for x in xs: model.state = step(model.state)`, the read looks like any unknown attribute. Only the write
shows that it comes from the previous iteration, so the write corrects the earlier reads.
"""

from bisect import bisect_right
from operator import attrgetter

from trainlint import syntax
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Attribute, Carried, Cells, Constant, Instance, Item, Value


def read_unset(machine: Machine, base: Value, name: str, at: syntax.Syntax) -> Attribute:
    """The value of `base.name` where no write is known. A read in a loop is kept for correction."""
    read = machine.derive(Attribute(base, name), at)
    if name in machine.rebound and machine.context.open_loops:
        machine.unset_reads.setdefault(name, []).append(read)
    return read


def carry_earlier_reads(machine: Machine, owner: Value, cells: Cells, name: str) -> None:
    """Before the first write to `owner.name`, mark the loop's earlier reads of it as `Carried`."""
    born = _made_at(owner)
    loop = next((outer for outer in machine.context.open_loops if outer.index >= born), None)
    if loop is None:
        return
    reads = _reads_since(machine, owner, name, loop.index)
    if not reads:
        return
    machine.memory.presume(cells, name, machine.derive(Attribute(reads[0].base, name), reads[0].syntax), loop)
    innermost = machine.memory.read(cells, name, True)
    for read in reads:
        carried = innermost
        while isinstance(carried, Carried) and carried.loop not in read.loops:
            carried = carried.initial
        if isinstance(carried, Carried):
            machine.trace.corrections[read] = carried


def carry_default(machine: Machine, owner: Value, name: str, before: Value) -> Value:
    """The value that `self.total += x` starts from in a loop, if only the class sets `total`."""
    default = before
    while type(default) is Carried:
        default = default.initial
    if type(owner) is not Instance or type(default) is not Constant or name in owner.attributes.values:
        return before
    loop = next((outer for outer in machine.context.open_loops if outer.index >= owner.index), None)
    if loop is None:
        return before
    machine.memory.presume(owner.attributes, name, default, loop)
    return machine.read(owner.attributes, name) or before


def _reads_since(machine: Machine, owner: Value, name: str, index: int) -> list[Attribute]:
    reads = machine.unset_reads.get(name, [])
    recent = reads[bisect_right(reads, index, key=attrgetter("index")) :]
    return [read for read in recent if identity(read.base, at_first=True) is identity(owner, at_first=True)]


def _made_at(value: Value) -> int:
    """The position in the trace at which the object `value` came to exist."""
    match value:
        case Attribute():
            return _made_at(value.base)
        case Item():
            return max(_made_at(value.base), _made_at(value.key))
        case Carried():
            return _made_at(value.initial)
    return value.index

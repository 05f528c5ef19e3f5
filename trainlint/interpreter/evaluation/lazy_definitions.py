"""Define the functions, classes and imports of a block only when they are first read. Most never are."""

from collections.abc import Hashable

from trainlint import syntax
from trainlint.interpreter.evaluation.machine import Activation, Machine
from trainlint.interpreter.evaluation.memory import Memory
from trainlint.interpreter.values import Lazy, Unknown, Value

# A definition may first be needed in the middle of a loop, but it was made before everything else.
LONG_AGO = -(10**9)


def run_deferring(machine: Machine, block: list[syntax.Statement], deferred: dict[str, int]) -> None:
    """Follow `block`, but run the statement at `deferred[name]` only when `name` is first read."""
    namespace, context = machine.activation.namespace, machine.context
    cells = namespace.variables

    def define(name: Hashable) -> Value:
        cells.values[name] = Unknown()  # what an import cycle sees
        around = machine.activation, machine.context, machine.memory
        machine.activation, machine.context = Activation(namespace), context
        machine.memory = Memory(LONG_AGO, machine.note)
        machine.run([block[deferred[str(name)]]])
        machine.activation, machine.context, machine.memory = around
        return cells.values[name]

    cells.values.update(dict.fromkeys(deferred, Lazy(define)))
    cells.times.update(dict.fromkeys(deferred, LONG_AGO))
    skipped = set(deferred.values())
    machine.run([statement for position, statement in enumerate(block) if position not in skipped])

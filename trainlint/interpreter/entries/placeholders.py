"""Placeholder arguments and objects, for following a function whose caller is unknown."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainlint.interpreter.contexts import Entry
from trainlint.interpreter.evaluation.attributes import class_member
from trainlint.interpreter.evaluation.calls import construct
from trainlint.interpreter.evaluation.command_lines import assumed_arguments
from trainlint.interpreter.evaluation.machine import Activation, Machine
from trainlint.interpreter.values import Call, Class, Function, Instance


@contextmanager
def entering(machine: Machine, entry: Entry, owner: Function | Class) -> Iterator[None]:
    """Record the events of the `with` block under `entry`, which starts at `owner`."""
    machine.context, machine.statement = entry, owner.syntax
    machine.trace.entries.append(machine.emit(entry, owner.syntax))
    if isinstance(owner, Function):
        entry.function = owner
        machine.activation = Activation(owner.namespace)
    yield
    entry.end = len(machine.events)


def instance_of(machine: Machine, of: Class, assumed: dict[Class, Instance]) -> Instance:
    """An instance of the class `of`: one that the top level made, or else one with unknown arguments."""
    made = [instance for instance in of.instances if instance.entry.kind == "script"]
    if made:
        return made[0]
    if of not in assumed:
        initializer = class_member(machine, of.mro, "__init__")
        entry = Entry("function", (initializer if isinstance(initializer, Function) else of).context.path)
        with entering(machine, entry, initializer if isinstance(initializer, Function) else of):
            keywords = assumed_arguments(machine, initializer, 1) if isinstance(initializer, Function) else {}
            call = machine.emit(Call(of, [], keywords), of.syntax)
            call.spread = True
            entry.result = assumed[of] = construct(machine, of, call)
            assumed[of].is_assumed = True
    return assumed[of]

"""Reading and setting attributes."""

from trainlint import syntax
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.evaluation.containers import blur
from trainlint.interpreter.evaluation.frames import call_method
from trainlint.interpreter.evaluation.imports import api_member, module_member
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.evaluation.unseen_state import carry_earlier_reads, read_unset
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Cells,
    Class,
    Constant,
    Function,
    Instance,
    Module,
    Partial,
    Super,
    Value,
)

_MOST_RECEIVERS = 4
_RESOLVED = frozenset({Instance, Class, Module, Api, Super})
_ENUM_HOOKS = frozenset({"__new__", "__init__", "value", "name"})  # with these, members can have other values


def get_attribute(machine: Machine, base: Value, name: str, at: syntax.Syntax) -> Value:
    if name in machine.set_on_foreign and (cells := _foreign_cells(machine, base, create=False)):
        found = machine.memory.read(cells, name, True)
        if found:
            return found
    if type(base) is Class and base.is_enumeration:
        return _enum_member(machine, base, name, at)
    if type(base) in _RESOLVED:
        return _member(machine, base, name, at) or read_unset(machine, base, name, at)
    ways = list(map(_unwrapped, options(base)))
    receivers = [each for each in ways if type(each) in _RESOLVED]
    if 0 < len(receivers) <= _MOST_RECEIVERS:
        owned = [(each, member) for each in receivers if (member := _member(machine, each, name, at))]
        if members := [member for _, member in owned]:
            owners = {each for each, _ in owned}
            if any(each not in owners and type(each) is not Constant for each in ways):
                machine.trace.partly_resolved.add(at)
            # A foreign object in the same place has an attribute of its own. Methods are taken as found.
            is_data = all(type(_unwrapped(each)) in (Call, Instance) for each in members)
            if is_data and any(type(each) in (Call, Attribute) for each in ways):
                members.append(machine.derive(Attribute(base, name), at))
            return machine.any_of(members)
    inner = _unwrapped(base)
    if inner is not base and name in machine.catalogue.wrapped_attributes:
        return inner
    return read_unset(machine, base, name, at)


def _enum_member(machine: Machine, enum: Class, name: str, at: syntax.Syntax) -> Attribute:
    member = read_unset(machine, enum, name, at)
    if not any(_ENUM_HOOKS & ancestor.members.values.keys() for ancestor in enum.lineage):
        member.enum_value = class_member(machine, enum.lineage, name)
    return member


def _unwrapped(value: Value) -> Value:
    """Wrappers of models hand on what they are asked for."""
    return identity(value) if type(value) is Call and value.wrapped else value


def _member(machine: Machine, base: Value, name: str, at: syntax.Syntax) -> Value | None:
    if type(base) is Api:
        return api_member(base, name)
    if type(base) is Instance:
        if name == "__class__":
            return base.of
        return machine.read(base.attributes, name) or _bound(machine, base, base.of.lineage, name, at)
    if type(base) is Module:
        return module_member(machine, base, name)
    if type(base) is Class:
        return None if base.is_enumeration else _bound(machine, base, base.lineage, name, at)
    if type(base) is Super:
        receiver, after = base.receiver, base.after
        lineage = receiver.of.lineage if type(receiver) is Instance else after.lineage
        rest = lineage[lineage.index(after) + 1 :] if after in lineage else []
        return _bound(machine, receiver, rest, name, at) or machine.derive(Attribute(receiver, name), at)
    return None


def class_member(machine: Machine, lineage: list[Class], name: str) -> Value | None:
    for each in lineage:
        if name in each.members.values:
            return machine.read(each.members, name)
    return None


def _bound(
    machine: Machine, receiver: Value, lineage: list[Class], name: str, at: syntax.Syntax
) -> Value | None:
    member = class_member(machine, lineage, name)
    function = member
    while isinstance(function, Call):
        function = function.wrapped
    if member is None or not isinstance(function, Function) or function.binding == "static":
        return member
    if function.binding == "class":
        receiver = receiver.of if isinstance(receiver, Instance) else receiver
    elif isinstance(receiver, Class):
        return member
    elif function.binding == "property":
        return machine.call(member, [receiver], {}, at)
    return machine.derive(Partial(member, [receiver], {}, is_method=True), at)


def set_attribute(machine: Machine, base: Value, name: str, value: Value, at: syntax.Syntax) -> Write:
    write = Write("attribute", value)
    write.owner, write.target, write.slot = base, name, name
    owners = [each for each in map(_unwrapped, options(base)) if isinstance(each, (Instance, Class, Module))]
    if not owners:
        machine.set_on_foreign.add(name)
    for cells in (
        map(_own_cells, owners) if owners else filter(None, [_foreign_cells(machine, base, create=True)])
    ):
        if name in machine.unset_reads and name not in cells.values:
            carry_earlier_reads(machine, base, cells, name)
        previous = machine.memory.read(cells, name, not owners or name in machine.rebound)
        write.cells, write.previous = cells, previous
        is_certain = len(owners) <= 1 or previous is None
        machine.memory.write(
            cells, name, value if is_certain else machine.choose(None, value, previous or value)
        )
    if value.name is None:
        value.name = name
    return machine.emit(write, at)


def _own_cells(owner: Instance | Class | Module) -> Cells:
    if isinstance(owner, Instance):
        return owner.attributes
    return owner.members if isinstance(owner, Class) else owner.variables


def _foreign_cells(machine: Machine, base: Value, *, create: bool) -> Cells | None:
    if type(base) in _RESOLVED or type(base) is Constant:
        return None
    holder = identity(base, at_first=True)
    if holder.attributes is None and create:
        holder.attributes = Cells(born=0, are_items=True)
    return holder.attributes


def call_special(
    machine: Machine, instance: Value, name: str, arguments: list[Value], at: syntax.Syntax
) -> Value | None:
    """Follow a method such as `__getitem__`, if this is an instance of the project that has one."""
    found = options(instance)
    if len(found) > 1 or type(receiver := found[0]) is not Instance:
        return None
    method = class_member(machine, receiver.of.lineage, name)
    return call_method(machine, method, [receiver, *arguments], at) if type(method) is Function else None


def override_attributes(machine: Machine, base: Value) -> None:
    """Any attribute may have been set, as by `setattr` with a computed name."""
    for each in options(base):
        if isinstance(each, Instance):
            for of in each.of.lineage:
                for name, value in of.members.values.items():
                    if isinstance(value, Constant) and name not in each.attributes.values:
                        machine.memory.write(each.attributes, name, value)
        if each.attributes:
            blur(machine, each.attributes)

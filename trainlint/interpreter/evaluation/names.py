"""Variables: looking them up, and assigning to any target."""

import builtins

from trainlint import syntax
from trainlint.interpreter.evaluation.attributes import call_special, override_variables, set_attribute
from trainlint.interpreter.evaluation.containers import any_item, known_item, listed, make_list, set_item
from trainlint.interpreter.evaluation.imports import starred_member
from trainlint.interpreter.evaluation.machine import Machine, evaluates
from trainlint.interpreter.events import Reference, Write
from trainlint.interpreter.values import (
    Api,
    Call,
    Cells,
    Choice,
    Constant,
    Instance,
    Item,
    Namespace,
    Unknown,
    Value,
)

_BUILTIN_NAMES = frozenset([*dir(builtins), "xrange", "exit", "quit"])
_MAX_CHOICE_DEPTH = 3  # each level can double the work; deeper choices are left for `options` to resolve


@evaluates(syntax.Name)
def look_up(machine: Machine, node: syntax.Name) -> Value:
    """The value of a name, by Python's scoping rules."""
    name = node.name
    namespace: Namespace | None = machine.activation.namespace
    while namespace:
        cells = namespace.variables
        if name in cells.values and (value := machine.memory.read(cells, name, name in machine.rebound)):
            return value
        namespace = namespace.parent
    module = machine.activation.namespace.module
    if module.starred and (value := starred_member(machine, module, name)):
        return value
    if name in _BUILTIN_NAMES:
        return Api(machine.catalogue.canonical("builtins", name), f"builtins.{name}", machine.catalogue)
    if module.parts is None:
        module.parts = {}
    if (name,) not in module.parts:
        module.parts[name,] = Unknown()
        module.parts[name,].name = name
    return module.parts[name,]


def note_reference(machine: Machine, api: Api, at: syntax.Syntax) -> None:
    """Record that the checked file names `api`."""
    if machine.context.path == machine.trace.path:
        machine.emit(Reference(api, is_import=False), at)


def assign(machine: Machine, target: syntax.Expression, value: Value) -> Write | None:
    """Record `target = value`. Return the write, unless it unpacks or goes through `__setitem__`."""
    if type(target) is syntax.Name:
        return set_variable(machine, target.name, value, target)
    if type(target) is syntax.Attribute:
        return set_attribute(machine, machine.evaluate(target.base), target.name, value, target)
    if type(target) is syntax.Subscript:
        base, key = machine.evaluate(target.base), machine.evaluate(target.key)
        return store_item(machine, base, key, value, target)
    if type(target) is syntax.Display:
        _unpack(machine, target.items, value)
    return None


def store_item(machine: Machine, base: Value, key: Value, value: Value, at: syntax.Syntax) -> Write | None:
    """Record `base[key] = value`, or follow `__setitem__` if `base` has one."""
    if call_special(machine, base, "__setitem__", [key, value], at):
        return None
    if type(key) is not Constant:
        override_variables(machine, base)
    return set_item(machine, base, key, value, at)


def set_variable(machine: Machine, name: str, value: Value, at: syntax.Syntax) -> Write:
    namespace = machine.activation.namespace
    cells = _outer_variables(namespace, name) if name in namespace.outer_names else namespace.variables
    write = Write("variable", value)
    write.target, write.cells, write.slot = name, cells, name
    if name in cells.values:
        write.previous = machine.read(cells, name)
    machine.memory.write(cells, name, value)
    if value.name is None:
        value.name = name
    return machine.emit(write, at)


def _outer_variables(namespace: Namespace, name: str) -> Cells:
    """The variables that a `global` or `nonlocal` name belongs to."""
    outer = None if namespace.outer_names[name] else namespace.parent
    while outer and name not in outer.variables.values:
        outer = outer.parent
    return (outer or namespace.module).variables


def _unpack(machine: Machine, targets: list[syntax.Expression], value: Value) -> None:
    if type(value) is Call and value.api == "builtins.map" and (mapped := listed(machine, value)):
        value = make_list(machine, "list", mapped, value.syntax)
    star = next((at for at, target in enumerate(targets) if isinstance(target, syntax.Starred)), len(targets))
    parts: list[tuple[syntax.Expression, Value]] = []
    for position, target in enumerate(targets):
        if isinstance(target, syntax.Starred):
            items = listed(machine, value) or []
            rest = make_list(machine, "list", items[star : len(items) - len(targets) + star + 1], target)
            if not items:
                rest.loose.append(any_item(machine, value, target))
            parts.append((target.value, rest))
        else:
            parts.append((target, _part(machine, value, position - len(targets) * (position > star), target)))
    for target, part in parts:
        assign(machine, target, part)


def _part(machine: Machine, whole: Value, position: int, at: syntax.Syntax, depth: int = 0) -> Value:
    """The item at `position` when `whole` is unpacked."""
    if (
        isinstance(whole, Choice)
        and depth < _MAX_CHOICE_DEPTH
        and any(listed(machine, w) for w in (whole.then, whole.otherwise))
    ):
        parts = [_part(machine, option, position, at, depth + 1) for option in (whole.then, whole.otherwise)]
        return machine.choose(whole.test, *parts)
    if isinstance(whole, Instance) and 0 <= position < len(whole.of.fields):
        field = machine.read(whole.attributes, whole.of.fields[position])
        if field:
            return field
    key = Constant(position)
    return known_item(machine, whole, key, at) or machine.derive(Item(whole, key), at)

"""Dataclasses and named tuples, whose constructors are made from their fields."""

from collections.abc import Mapping

from trainlint import syntax
from trainlint.interpreter.evaluation.attributes import class_member, set_attribute
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import (
    Api,
    Call,
    Class,
    Constant,
    Function,
    Instance,
    Partial,
    Unknown,
    Value,
)

_CODE = frozenset({Api, Class, Function, Partial})
_MAX_NESTING = 4  # of settings inside settings; a class may name itself


def new_instance(machine: Machine, of: Class, at: syntax.Syntax) -> Instance:
    """An instance of the class `of`, before its constructor has run."""
    instance = machine.stamp(Instance(of, machine.memory.new_cells()), at)
    if not of.instances:
        machine.instantiated.append(of)
    of.instances.append(instance)
    return instance


def set_fields(machine: Machine, instance: Instance, given: Mapping[str, Value], at: syntax.Syntax) -> None:
    """Run the constructor that is made from the fields, with the arguments `given`."""
    of = instance.of
    for name in of.fields:
        if value := given.get(name) or _from_factory(machine, of, name, at):
            set_attribute(machine, instance, name, value, at)
    if finisher := class_member(machine, of.mro, "__post_init__"):
        machine.call(finisher, [instance], {}, at)


def set_annotated(machine: Machine, instance: Instance, call: Call) -> None:
    """Take the keywords of `call` for annotated attributes, as the constructors of pydantic and attrs do."""
    of, at = instance.of, call.syntax
    for name in (name for base in of.mro if base.definition for name in base.definition.fields):
        if value := call.keywords.get(name):
            set_attribute(machine, instance, name, value, at)
        elif (call.spread or call.arguments) and type(class_member(machine, of.mro, name)) is Constant:
            set_attribute(machine, instance, name, unknown_field(machine, of, name, at), at)


def field_values(machine: Machine, instance: Instance) -> dict[str, Value]:
    """The known fields of `instance`, by name."""
    return {name: value for name in instance.of.fields if (value := _field_of(machine, instance, name))}


def unknown_field(machine: Machine, of: Class, name: str, at: syntax.Syntax) -> Unknown:
    """A value for a field that may have been given, or else has its default."""
    declared = class_member(machine, of.mro, name)
    return _overriding(machine, None if _is_field(declared) else declared, at)


def replaced(machine: Machine, original: Instance, call: Call) -> Instance:
    """The result of `call`, which is `dataclasses.replace(original, ...)`."""
    of, at = original.of, call.syntax
    if call.spread:
        kept = {name: overridable(machine, _field_of(machine, original, name), at) for name in of.fields}
    else:
        kept = {name: value for name in of.fields if (value := machine.read(original.attributes, name))}
    copy = new_instance(machine, of, at)
    set_fields(machine, copy, kept | call.keywords, at)
    return copy


def parsed_settings(machine: Machine, of: Class, at: syntax.Syntax, depth: int = 0) -> Instance:
    """An instance of the dataclass `of` as a command-line parser makes it."""
    given: dict[str, Value] = {}
    for name in of.fields:
        declared = class_member(machine, of.mro, name)
        factory = _factory(declared)
        if type(factory) is Class and factory.has_fields and depth < _MAX_NESTING:
            given[name] = parsed_settings(machine, factory, at, depth + 1)
        else:
            default = _from_factory(machine, of, name, at) if _is_field(declared) else declared
            given[name] = overridable(machine, default, at, depth + 1)
    instance = new_instance(machine, of, at)
    set_fields(machine, instance, given, at)
    return instance


def overridable(machine: Machine, default: Value | None, at: syntax.Syntax, depth: int = 0) -> Value:
    """What a setting is if the command line may override `default`. Classes and functions stay as shipped."""
    if default and type(default) in _CODE:
        return default
    if type(default) is Instance and default.of.has_fields and depth < _MAX_NESTING:
        copy = new_instance(machine, default.of, at)
        for name in default.of.fields:
            value = overridable(machine, _field_of(machine, default, name), at, depth + 1)
            set_attribute(machine, copy, name, value, at)
        return copy
    return _overriding(machine, default, at)


def _overriding(machine: Machine, default: Value | None, at: syntax.Syntax) -> Unknown:
    value = machine.derive(Unknown(), at)
    value.default = default
    return value


def _field_of(machine: Machine, instance: Instance, name: str) -> Value | None:
    return machine.read(instance.attributes, name) or class_member(machine, instance.of.mro, name)


def _is_field(declared: Value | None) -> bool:
    return type(declared) is Call and declared.api == "dataclasses.field"


def _factory(declared: Value | None) -> Value | None:
    return declared.keywords.get("default_factory") if type(declared) is Call else None


def _from_factory(machine: Machine, of: Class, name: str, at: syntax.Syntax) -> Value | None:
    factory = _factory(class_member(machine, of.mro, name))
    if factory is None or factory in machine.factories:
        return None
    machine.factories.add(factory)
    made = machine.call(factory, [], {}, at)
    machine.factories.remove(factory)
    return made

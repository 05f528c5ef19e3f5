"""Dicts whose entries are also attributes, as projects write them for their settings.

class EasyDict(dict):
    def __getattr__(self, name): return self[name]
"""

from trainlint import syntax
from trainlint.interpreter.evaluation.containers import add_all, make_dict
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Api, Call, Class, Container

_DICTS = ("builtins.dict", "collections.OrderedDict")
_FORWARDING = frozenset({"__init__", "__getattr__", "__setattr__", "__delattr__", "__repr__", "__str__"})


def is_attribute_dict(of: Class) -> bool:
    """Whether `of` adds nothing to a dict but access by attribute."""
    match of.bases, of.definition:
        case [Api() as base], syntax.Class(body=body) if base.qualified in _DICTS:
            names = of.members.values.keys()
            constructors = [one for one in body if type(one) is syntax.Function and one.name == "__init__"]
            return (
                names <= _FORWARDING
                and bool(constructors or "__getattr__" in names)
                and all(map(_shares_entries, constructors))
            )
    return False


def _shares_entries(constructor: syntax.Function) -> bool:
    """Whether it hands its arguments to `dict`, and at most does `self.__dict__ = self` besides."""
    match [parameter.passing for parameter in constructor.parameters[1:]], constructor.body:
        case ["*", "**"], [syntax.Evaluate(), syntax.Assign(targets=[syntax.Attribute(name="__dict__")])]:
            return True
    return False


def make_attribute_dict(machine: Machine, call: Call) -> Container:
    made = make_dict(machine, {}, call.syntax, is_open=call.spread)
    for source in call.arguments:
        add_all(machine, made, source, call.syntax)
    for name, value in call.keywords.items():
        machine.memory.write(made.entries, name, value)
    made.attributes = made.entries
    return made

"""Schemes like Hydra's that projects write or import: a section names a class, and a builder makes it."""

import re
from itertools import islice

from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.evaluation.calls import call_value
from trainlint.interpreter.evaluation.configured.data import entries_of, only, text_of
from trainlint.interpreter.evaluation.dispatch import is_callable
from trainlint.interpreter.evaluation.locating import class_named, locate
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Function,
    Item,
    Unknown,
    Value,
)

_MAX_HELPERS = 3  # between the function that gets the section and the call that makes the object
_BUILDER = re.compile(r"(build|instantiate)(_from_(cfg|config))?")
# Where such schemes keep the class's name.
_NAMING_KEY = re.compile(r"_\w+_|type|target|name|cls|class(_?name|_path)?")
_ARGUMENT_KEYS = frozenset({"args", "kwargs", "params", "init_args"})


def built_by_name(machine: Machine, call: Call) -> Value | None:
    """The object that `call` makes, if it is a builder or lies in one. None if that is not plain."""
    if _is_builder(call):
        return _by_unknown_builder(machine, call)
    has_mapping = any(name is None for name, _ in getattr(call.syntax, "keywords", ()))
    if has_mapping and not any(is_callable(one) or type(one) is Attribute for one in options(call.callee)):
        return _by_unknown_lookup(machine, call)
    return None


def _by_unknown_builder(machine: Machine, call: Call) -> Value | None:
    """`MODELS.build(section)`. The builder may add arguments, so no default is certain."""
    entries = _section(machine, call.arguments[0]) or {}
    key = _naming_key(entries)
    if key is None:
        return None
    name = entries.pop(key)
    callee = _named(machine, name, call)
    # A library's registry has classes of its own, and holds only those of the project that ask for it.
    if callee is None or ("." not in text_of(name) and not _is_decorated(callee)):
        return None
    if len(entries) == 1 and entries.keys() <= _ARGUMENT_KEYS:
        entries = entries_of(machine, *entries.values()) or {}
    return call_value(machine, callee, call.arguments[1:], entries | call.keywords, call.syntax, spread=True)


def _by_unknown_lookup(machine: Machine, call: Call) -> Value | None:
    """`found(**arguments)` in a function that was given a section, where `found` could not be worked out."""
    frames = (context for context in call.chain() if type(context) is Frame)
    for frame in islice(frames, _MAX_HELPERS):
        if sections := [entries for given in frame.call.given if (entries := _section(machine, given))]:
            names = [entries[key] for entries in sections if (key := _naming_key(entries))]
            if len(names) != 1 or _is_looked_up_by_other(call.callee, names[0]):
                return None
            callee = _named(machine, names[0], call)
            made = (event.callee for event in machine.events[frame.index :] if type(event) is Call)
            if callee is None or any(_is_same(callee, other) for other in made):
                return None
            return call_value(machine, callee, call.arguments, call.keywords, call.syntax, call.spread)
    return None


def _section(machine: Machine, value: Value) -> dict[str, Value] | None:
    found = only(value)
    return entries_of(machine, found) if type(found) is Container and found.is_settings else None


def _naming_key(entries: dict[str, Value]) -> str | None:
    """The key of the one entry that may name a class. `name` is often a label, so it comes last."""
    keys = [key for key, entry in entries.items() if _NAMING_KEY.fullmatch(key) and text_of(entry)]
    keys = [key for key in keys if key != "name"] or keys
    return keys[0] if len(keys) == 1 else None


def _named(machine: Machine, name: Value, call: Call) -> Value | None:
    text = text_of(name)
    found = locate(machine, text, call.syntax) if "." in text else class_named(machine, text)
    is_described = type(found) is Api and bool(found.row.roles or found.row.returns)
    return found if is_described or type(found) in (Class, Function) else None


def _is_looked_up_by_other(callee: Value, name: Value) -> bool:
    """Whether `callee` is plainly picked by something else than `name`, as in `HEADS[args.head]`."""
    key = _looked_up_name(only(callee))
    if type(key) is Constant:
        return not text_of(name).endswith(str(key.value))
    if type(key) is Unknown and key.default:
        return text_of(key.default) != text_of(name)
    return type(key) is Attribute


def _is_same(callee: Value, other: Value) -> bool:
    return callee is other or (
        type(callee) is Api and type(other) is Api and callee.qualified == other.qualified
    )


def _is_decorated(callee: Value) -> bool:
    return type(callee) is Class and bool(callee.definition and callee.definition.decorators)


def _is_builder(call: Call) -> bool:
    """Whether `call` is unknown code with a name that says that it makes what its argument describes."""
    return bool(call.arguments and _BUILDER.fullmatch(_last_name(call)))


def _looked_up_name(value: Value) -> Value | None:
    """The `name` in `table[name]`, `table.get(name)`, `getattr(owner, name)` or `eval(name)`."""
    match value:
        case Item(key=name):
            return name
        case Call(arguments=[name, *_]) if _last_name(value) == "get":
            return name
        case (
            Call(api="builtins.getattr", arguments=[_, name, *_])
            | Call(api="builtins.eval", arguments=[name])
        ):
            return name
    return None


def _last_name(call: Call) -> str:
    return call.callee.attribute if type(call.callee) is Attribute else (call.api or "").rpartition(".")[2]

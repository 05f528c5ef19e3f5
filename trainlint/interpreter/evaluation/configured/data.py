"""Configuration data as values: dicts whose entries are also their attributes, lists and constants."""

from collections.abc import Mapping

from trainlint import syntax
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.evaluation.containers import make_dict, make_list
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Constant, Container, Unknown, Value
from trainlint.sources.configurations.settings import Setting

_DIRECTIVES = frozenset({"_target_", "_partial_", "_recursive_", "class_path"})  # these are never flags


def value_of(
    machine: Machine, setting: Setting, fixed: frozenset[Setting] | None, at: syntax.Syntax
) -> Value:
    """`setting` as a value. A scalar outside `fixed` is unknown, with what the file says as its default."""
    value = setting.value
    if isinstance(value, dict):
        entries = {
            key: value_of(machine, entry, None if key in _DIRECTIVES else fixed, at)
            for key, entry in value.items()
        }
        return make_settings(machine, entries, at)
    if isinstance(value, list):
        return make_list(machine, "list", [value_of(machine, item, fixed, at) for item in value], at)
    if value is ...:
        return machine.unknown(at)
    constant = machine.stamp(Constant(value), at)
    if fixed is None or setting in fixed:
        return constant
    overridable = machine.derive(Unknown(), at)
    overridable.default = constant
    return overridable


def make_settings(machine: Machine, entries: Mapping[str, Value], at: syntax.Syntax) -> Container:
    container = make_dict(machine, entries, at, is_open=False)
    container.is_settings, container.attributes = True, container.entries
    machine.set_on_foreign.update(entries)
    return container


def only(value: Value) -> Value:
    """What `value` is, if it can be just one thing."""
    first, *others = options(value)
    return value if others else first


def entries_of(machine: Machine, value: Value | None) -> dict[str, Value] | None:
    """The entries of `value`, if it is a dict and no unknown key has been written."""
    mapping = only(value) if value else None
    if type(mapping) is not Container or mapping.collection != "dict" or mapping.has_uncertain_entries:
        return None
    return {
        str(key): only(machine.memory.read(mapping.entries, key, True) or entry)
        for key, entry in list(mapping.by_key.items())
    }


def text_of(value: Value | None) -> str:
    return value.value if type(value) is Constant and isinstance(value.value, str) else ""


def merge_values(
    machine: Machine, base: Value, override: Value, at: syntax.Syntax, around: tuple[Value, ...] = ()
) -> Value:
    """`override` on top of `base`, as `OmegaConf.merge` gives it."""
    below, above = entries_of(machine, base), entries_of(machine, override)
    if below is None or above is None:
        return override
    if override in around:  # code has put a dict inside itself
        return machine.unknown(at)
    for key, entry in above.items():
        below[key] = (
            merge_values(machine, below[key], entry, at, (*around, override)) if key in below else entry
        )
    return make_settings(machine, below, at)

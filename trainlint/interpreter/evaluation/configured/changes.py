"""What code changes in a configuration after it is loaded. What it may have changed is unknown."""

import re
import sys
from fnmatch import fnmatchcase

from trainlint import syntax
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.configuration import short_name
from trainlint.interpreter.evaluation.configured.data import entries_of, make_settings, only, text_of
from trainlint.interpreter.evaluation.containers import containers_in, listed
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.harmless import dotted_name
from trainlint.interpreter.values import Api, Attribute, Call, Constant, Container, Operation, Value

_READING_PACKAGES = frozenset({"omegaconf", "hydra", "yaml", "ruamel", "toml", *sys.stdlib_module_names})
# Nearly every script logs, saves or checks its configuration, often through an object of unknown origin.
_READING_NAME = re.compile(
    r"(.*_)?(log|p?print|save|dump|write|show|track|check|validate|debug|info|warn(ing)?|error|init|append)(_.*)?"
)
_DOTTED = re.compile(r"\w+(\.\w+)*")


def apply_changes(machine: Machine, call: Call) -> None:
    """Change the configurations that `call`, which is not followed, changes in place."""
    at, callee = call.syntax, call.callee
    method = callee.attribute if type(callee) is Attribute else ""
    owner = callee.base if type(callee) is Attribute else callee
    match short_name(call) or method, call.arguments:
        case "omegaconf.update", [target, key, *rest]:
            value = next(iter(rest), None) or call.keywords.get("value") or Constant(None)
            is_merged = "merge" not in call.keywords
            _merge_into(machine, target, nested(machine, text_of(only(key)), value, at), at)
            if not is_merged and entries_of(machine, value) is not None:  # it may replace the section
                _merge_into(machine, target, nested(machine, text_of(only(key)), machine.unknown(at), at), at)
        case "omegaconf.unsafe_merge", [target, *layers]:
            for layer in layers_of(machine, layers):
                _merge_into(machine, target, layer, at)
        case "merge_with", layers:
            for layer in [machine.unknown(at)] if call.spread else layers_of(machine, layers):
                _merge_into(machine, owner, layer, at)
        case "merge_with_dotlist", [items]:
            for layer in _dotlist(machine, items, at):
                _merge_into(machine, owner, layer, at)
        case "update", [source] if _settings_in(owner):
            if not containers_in(source) and not _is_namespace(source):
                _forget(machine, owner, at)
        case _ if method.startswith("merge_from"):
            _forget(machine, owner, at)
        case _ if any(map(_settings_in, call.given)) and _may_change_arguments(machine, call):
            for given in call.given:
                _forget(machine, given, at)


def layers_of(machine: Machine, given: list[Value]) -> list[Value]:
    """What merging `given` applies. A configuration is run as it stands, so the command line adds nothing."""
    layers = []
    for layer in given:
        if type(layer) is Call and short_name(layer) in ("omegaconf.from_cli", "omegaconf.from_dotlist"):
            layers += [one for items in layer.given for one in _dotlist(machine, items, layer.syntax)]
        else:
            layers.append(layer)
    return layers


def spelled_items(machine: Machine, items: Value) -> list[str]:
    """The texts that the code puts in the list `items`. A part that it computes is spelt `?`."""

    def spell(item: Value) -> str:
        if type(item) is Operation and item.symbol in ("format", "+", "%"):
            return f"{text_of(item.operands[0])}?" if item.operands else "?"
        return text_of(item) or "?"

    sources = [items, *items.operands] if type(items) is Operation else options(items)
    return [
        spell(only(item))
        for source in sources
        for item in listed(machine, source) or (source.contents if type(source) is Container else ())
    ]


def written_value(machine: Machine, text: str, at: syntax.Syntax) -> Value:
    """The value of `key=text`. Only a name can choose code, so all else may as well be unknown."""
    is_name = _DOTTED.fullmatch(text) and text[0].isalpha() and text.lower() not in ("true", "false", "null")
    return machine.stamp(Constant(text), at) if is_name else machine.unknown(at)


def nested(machine: Machine, key: str, value: Value, at: syntax.Syntax) -> Value:
    """`{"a": {"b": value}}` for the key `a.b`. With an index, as in `a[0]`, all of `a` is unknown."""
    known = _DOTTED.match(key)
    if known is None:
        return machine.unknown(at)
    value = value if known[0] == key else machine.unknown(at)
    for name in reversed(known[0].split(".")):
        value = machine.unknown(at) if name.isdigit() else make_settings(machine, {name: value}, at)
    return value


def _dotlist(machine: Machine, items: Value, at: syntax.Syntax) -> list[Value]:
    pairs = (text.partition("=") for text in spelled_items(machine, items))
    return [nested(machine, key, written_value(machine, text, at), at) for key, sign, text in pairs if sign]


def _merge_into(
    machine: Machine, target: Value, layer: Value, at: syntax.Syntax, around: tuple[Value, ...] = ()
) -> None:
    settings, below, above = only(target), entries_of(machine, target), entries_of(machine, layer)
    if type(settings) is not Container or below is None or above is None or layer in around:
        _forget(machine, target, at)
        return
    machine.set_on_foreign.update(above)
    for key, entry in above.items():
        if key in below and _settings_in(below[key]) and containers_in(entry):
            _merge_into(machine, below[key], entry, at, (*around, layer))
        else:
            machine.memory.write(settings.entries, key, entry)


def _forget(machine: Machine, value: Value, at: syntax.Syntax) -> None:
    """Make all that the configuration `value` holds unknown, also for code that holds one of its sections."""
    pending, seen = _settings_in(value), set()
    while pending:
        if (settings := pending.pop()) not in seen:
            seen.add(settings)
            for key, entry in list(settings.by_key.items()):
                pending += _settings_in(entry)
                machine.memory.write(settings.entries, key, machine.unknown(at))


def _settings_in(value: Value) -> list[Container]:
    return [found for found in containers_in(value) if found.is_settings]


def _is_namespace(value: Value) -> bool:
    """Whether `value` is `vars(args)` or `args.__dict__`, which is how the command line is added."""
    return (type(value) is Call and value.api == "builtins.vars") or (
        type(value) is Attribute and value.attribute == "__dict__"
    )


def _may_change_arguments(machine: Machine, call: Call) -> bool:
    """Whether `call` is unknown code that is called for its effect, and not to log or the like."""
    statement, callee = call.statement, call.callee
    if type(statement) is not syntax.Evaluate or statement.value is not call.syntax:
        return False
    name = dotted_name(call) if type(callee) in (Api, Attribute) else None
    if name is None or name.partition(".")[0] in _READING_PACKAGES:
        return False
    last = name.rpartition(".")[2]
    if _READING_NAME.fullmatch(last) or (last == "update" and type(callee) is Attribute):
        return False
    machine.kinds.describe(call)
    return call.is_opaque and not any(fnmatchcase(name, one) for one in machine.catalogue.harmless)

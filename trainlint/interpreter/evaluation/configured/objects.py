"""Build the objects that a configuration names, as Hydra and `LightningCLI` do."""

import sys

from trainlint import syntax
from trainlint.frameworks.roles import Is, Schedule
from trainlint.interpreter.evaluation.attributes import class_member, set_attribute
from trainlint.interpreter.evaluation.calls import call_value
from trainlint.interpreter.evaluation.command_lines import annotation_of
from trainlint.interpreter.evaluation.configured.changes import nested, spelled_items, written_value
from trainlint.interpreter.evaluation.configured.data import (
    entries_of,
    make_settings,
    merge_values,
    only,
    text_of,
)
from trainlint.interpreter.evaluation.containers import listed, make_list
from trainlint.interpreter.evaluation.locating import class_named, locate
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.folding import truth
from trainlint.interpreter.values import Api, Call, Class, Container, Function, Instance, Partial, Value
from trainlint.sources.limits import MAX_SETTINGS

_HYDRA_KEYS = ("_target_", "_partial_", "_recursive_", "_convert_", "_args_")
_LINKING_HOOKS = ("add_arguments_to_parser", "before_instantiate_classes", "instantiate_classes")


class Builder:
    """Builds what one call asks for. The objects are made at that call, innermost first."""

    def __init__(self, machine: Machine, at: syntax.Syntax) -> None:
        self._machine = machine
        self._at = at
        self._left = MAX_SETTINGS  # code can put a dict inside itself
        self._has_links = False  # a subclass of `LightningCLI` may supply arguments that the file lacks

    def instantiate(self, node: Value, arguments: list[Value], spread: bool = False) -> Value:
        """The result of `hydra.utils.instantiate(node, *arguments)`."""
        machine, at = self._machine, self._at
        if (items := self._items(node)) is not None:
            return make_list(machine, "list", [self.instantiate(item, []) for item in items], at)
        entries = self._entries(node)
        if entries is None:
            return node
        is_partial = truth(entries["_partial_"]) if "_partial_" in entries else False
        is_recursive = truth(entries["_recursive_"]) if "_recursive_" in entries else True
        if is_partial is None or is_recursive is None:
            return machine.unknown(at)
        keywords = {
            key: self.instantiate(entry, []) if is_recursive else entry
            for key, entry in entries.items()
            if key not in _HYDRA_KEYS
        }
        if "_target_" not in entries:
            return make_settings(machine, keywords, at)
        if not arguments and "_args_" in entries:
            given = self._items(entries["_args_"]) or []
            arguments = [self.instantiate(item, []) if is_recursive else item for item in given]
        target = entries["_target_"]
        callee = locate(machine, text_of(target), at) if text_of(target) else target
        if is_partial:
            return machine.derive(Partial(callee, arguments, keywords, is_method=False), at)
        return call_value(machine, callee, arguments, keywords, at, spread)

    def run_cli(self, call: Call, settings: Value) -> None:
        """Build the model and the data module of the `LightningCLI` that `call` makes."""
        machine, cli = self._machine, call.callee
        self._has_links = type(cli) is Class and any(
            class_member(machine, cli.mro, hook) for hook in _LINKING_HOOKS
        )
        if arguments := call.keywords.get("args"):
            settings = self._with_arguments(settings, arguments)
        sections = entries_of(machine, settings) or {}
        for position, (key, name) in enumerate((("model", "model"), ("data", "datamodule"))):
            given = call.keywords.get(f"{name}_class") or next(iter(call.arguments[position:]), None)
            if made := self._section(sections.get(key), given):
                set_attribute(self._machine, call, name, made, self._at)

    def _with_arguments(self, settings: Value, arguments: Value) -> Value:
        """`settings` as the CLI's `args` override them: a dict, or a list such as `["--model.loss=Mse"]`."""
        machine, at = self._machine, self._at
        if (entries := entries_of(machine, arguments)) is not None:
            entries = entries_of(machine, entries.get("fit")) or entries
            for key, entry in entries.items():
                settings = merge_values(machine, settings, nested(machine, key, entry, at), at)
            return settings
        texts = spelled_items(machine, arguments)
        for text, following in zip(texts, [*texts[1:], "?"], strict=False):
            if text.startswith("--"):
                key, sign, written = text.removeprefix("--").partition("=")
                value = written_value(machine, written if sign else following, at)
                layer = nested(machine, self._full_key(settings, key), value, at)
                settings = merge_values(machine, settings, layer, at)
        return settings

    def _full_key(self, settings: Value, key: str) -> str:
        """`model.init_args.loss` for `model.loss`, where `model` names its class."""
        names: list[str] = []
        entries = entries_of(self._machine, settings) or {}
        for name in key.split("."):
            if "class_path" in entries and name not in ("class_path", "init_args", "dict_kwargs"):
                names.append("init_args")
                entries = entries_of(self._machine, entries.get("init_args")) or {}
            names.append(name)
            entries = entries_of(self._machine, entries.get(name)) or {}
        return ".".join(names)

    def _section(self, section: Value | None, given: Value | None) -> Value | None:
        """The object for the class `given` to the CLI. None if `section` is meant for another class."""
        entries = entries_of(self._machine, section)
        if section is None or entries is None:
            return None
        if "class_path" in entries:
            named = self._class_at(entries["class_path"])
            is_other = type(given) is Class and not (type(named) is Class and given in named.mro)
            return None if is_other else self._parsed(section)
        initializer = class_member(self._machine, given.mro, "__init__") if type(given) is Class else None
        if given is None or type(initializer) is not Function:
            return None
        parameters = initializer.definition.parameters
        takes_any = any(parameter.passing == "**" for parameter in parameters)
        if not takes_any and not entries.keys() <= {parameter.name for parameter in parameters}:
            return None
        return self._construct(given, entries)

    def _parsed(self, node: Value) -> Value:
        """`node` with an object in place of each `class_path`."""
        machine, at = self._machine, self._at
        if (items := self._items(node)) is not None:
            return make_list(machine, "list", list(map(self._parsed, items)), at)
        entries = self._entries(node)
        if entries is None or "class_path" not in entries:
            return node
        given = (entries_of(machine, entries.get(key)) or {} for key in ("init_args", "dict_kwargs"))
        callee = self._class_at(entries["class_path"])
        return self._construct(callee, {key: entry for section in given for key, entry in section.items()})

    def _class_at(self, class_path: Value) -> Value:
        """A bare name stands for any imported subclass of that name, wherever it was imported."""
        name = text_of(class_path)
        found = locate(self._machine, name, self._at)
        return found if type(found) in (Class, Api) else class_named(self._machine, name) or found

    def _construct(self, callee: Value, entries: dict[str, Value]) -> Value:
        keywords = {key: self._parsed(entry) for key, entry in self._completed(callee, entries).items()}
        kind = callee.row.returns if type(callee) is Api else callee.kind if type(callee) is Class else None
        is_schedule = type(callee) is Api and Schedule.MAKES in callee.row.roles
        if is_schedule or (kind and Is.OPTIMIZER in kind.traits):  # the module gets a factory
            return self._machine.derive(Partial(callee, [], keywords, is_method=False), self._at)
        # Linked arguments come from other sections, so no default is certain.
        return call_value(self._machine, callee, [], keywords, self._at, spread=True)

    def _completed(self, callee: Value, entries: dict[str, Value]) -> dict[str, Value]:
        """`entries` with the objects that are the defaults of `callee`, and bare class paths written out."""
        machine = self._machine
        initializer = class_member(machine, callee.mro, "__init__") if type(callee) is Class else None
        if type(initializer) is not Function:
            return entries
        completed = dict(entries)
        for parameter in initializer.definition.parameters:
            name, default = parameter.name, initializer.defaults.get(parameter.name)
            if name not in entries:
                if default and type(default) in (Call, Instance) and not self._has_links:
                    completed[name] = default
            elif text_of(entries[name]).rpartition(".")[2][:1].isupper() and _takes_objects(
                annotation_of(machine, initializer, parameter)
            ):
                completed[name] = make_settings(machine, {"class_path": entries[name]}, self._at)
        return completed

    def _items(self, node: Value) -> list[Value] | None:
        self._left -= 1
        found = only(node)
        is_list = type(found) is Container and found.collection == "list"
        return listed(self._machine, found) if is_list and self._left > 0 else None

    def _entries(self, node: Value) -> dict[str, Value] | None:
        return entries_of(self._machine, node) if self._left > 0 else None


def _takes_objects(annotation: Value | None) -> bool:
    """Whether `LightningCLI` reads a text for a parameter of this type as a class path."""
    if type(annotation) is Api:
        return annotation.qualified.partition(".")[0] not in sys.stdlib_module_names
    return type(annotation) is Class and not annotation.is_enumeration

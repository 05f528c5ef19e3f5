"""The calls that load, wrap, merge and instantiate configurations."""

from functools import reduce

from trainlint.interpreter.configuration import (
    CONVERTS,
    HYDRA_MAIN,
    LIGHTNING_CLI,
    Configuration,
    route_of,
    short_name,
)
from trainlint.interpreter.evaluation.configured.builders import built_by_name
from trainlint.interpreter.evaluation.configured.changes import apply_changes, layers_of
from trainlint.interpreter.evaluation.configured.data import (
    entries_of,
    make_settings,
    merge_values,
    only,
    text_of,
    value_of,
)
from trainlint.interpreter.evaluation.configured.objects import Builder
from trainlint.interpreter.evaluation.locating import locate
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Api, Call, Container, Value


def configured_result(configuration: Configuration, machine: Machine, call: Call) -> Value | None:
    """What `call` gives under `configuration`, or None if it is to be followed as usual."""
    name, at, callee = short_name(call), call.syntax, call.callee
    if type(callee) is Call and type(callee.callee) is Call and short_name(callee.callee) == HYDRA_MAIN:
        if not call.arguments and (setting := configuration.loaded.get(route_of(callee.callee))):
            call.arguments, call.keywords = [value_of(machine, setting, configuration.fixed, at)], {}
        return None
    if not name.startswith("hydra.") and (built := built_by_name(machine, call)):
        return built
    apply_changes(machine, call)
    if not name or name == HYDRA_MAIN:
        return None
    if setting := configuration.loaded.get(route_of(call)):
        key = setting, call.frame  # branches that load one file in different ways give one value
        loaded = configuration.made[key] = configuration.made.get(key) or value_of(
            machine, setting, configuration.fixed, at
        )
        if name != LIGHTNING_CLI:
            return loaded
        Builder(machine, at).run_cli(call, loaded)
        return None
    if type(callee) is not Api:
        return None
    match name, call.arguments:
        case "hydra.instantiate" | "hydra.call", [node, *arguments]:
            return _instantiated(machine, call, node, arguments)
        case "hydra.get_class" | "hydra.get_method" | "hydra.get_object", [path] if text_of(only(path)):
            return locate(machine, text_of(only(path)), at)
        case "omegaconf.merge" | "omegaconf.unsafe_merge", _:
            return _merged(machine, call)
        case _, [source] if name in CONVERTS and type(found := only(source)) is Container:
            entries = (
                entries_of(machine, found) if found.is_settings or name.startswith("omegaconf") else None
            )
            return None if entries is None else make_settings(machine, entries, at)
    return None


def _instantiated(machine: Machine, call: Call, node: Value, arguments: list[Value]) -> Value | None:
    if type(only(node)) is not Container:
        return None
    if (entries := entries_of(machine, node)) is not None:
        for key, given in call.keywords.items():
            entries[key] = (
                merge_values(machine, entries[key], given, call.syntax) if key in entries else given
            )
        node = make_settings(machine, entries, call.syntax)
    made = Builder(machine, call.syntax).instantiate(node, arguments, call.spread)
    return None if made is node else made


def _merged(machine: Machine, call: Call) -> Value | None:
    given = list(call.arguments)
    for spread in call.keywords.values():  # `*[load(path) for path in paths]` is taken as one file
        is_list = type(spread) is Container and spread.collection == "list"
        given += spread.contents if is_list and type(spread) is Container else [spread]
    layers = layers_of(machine, given)
    if not layers or entries_of(machine, layers[-1]) is None:
        return None
    return reduce(lambda base, layer: merge_values(machine, base, layer, call.syntax), layers)

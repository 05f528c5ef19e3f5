"""The layers inside a `ModuleList`, a `ModuleDict` or a `Sequential`, so that calls of them are followed."""

from trainlint.frameworks.roles import Layer
from trainlint.interpreter.evaluation.containers import (
    add,
    add_all,
    any_item,
    containers_in,
    layer_holders_in,
    make_list,
)
from trainlint.interpreter.evaluation.machine import Machine
from trainlint.interpreter.values import Call, Container

_MAKERS = frozenset({"torch.nn.ModuleDict", "torch.nn.ModuleList", "torch.nn.Sequential"})
_CHANGES = frozenset({"add_module", "append", "extend", "insert", "pop", "update"})


def track_layers(machine: Machine, call: Call) -> None:
    """Note the layers of the holder that `call` makes, or what `call` changes in one."""
    if call.api in _MAKERS:
        call.layers = _chained(machine, call) if Layer.CHAINS in call.roles else _listed(machine, call)
    elif call.receiver and call.method in _CHANGES:
        for layers in layer_holders_in(call.receiver):
            _change(machine, layers, call)


def _listed(machine: Machine, call: Call) -> Container:
    is_dict = call.api == "torch.nn.ModuleDict"
    layers = make_list(machine, "dict" if is_dict else "list", [], call.syntax)
    for source in call.given[:1]:
        add_all(machine, layers, source, call.syntax)
    if is_dict:
        _share_as_attributes(machine, call, layers)
    return layers


def _chained(machine: Machine, call: Call) -> Container:
    match call.arguments:
        case [Container(collection="dict") as given]:
            named = make_list(machine, "dict", [], call.syntax)
            add_all(machine, named, given, call.syntax)
            _share_as_attributes(machine, call, named)
            layers = make_list(machine, "list", list(named.by_key.values()), call.syntax)
            layers.loose += named.loose
            return layers
    layers = make_list(machine, "list", call.arguments, call.syntax)
    for spread in call.keywords.values():  # the first `*layers` that could not be listed, and all after it
        layers.loose.append(any_item(machine, spread, call.syntax) if containers_in(spread) else spread)
    return layers


def _share_as_attributes(machine: Machine, call: Call, named: Container) -> None:
    call.attributes = named.entries
    machine.set_on_foreign.update(key for key in named.by_key if isinstance(key, str))


def _change(machine: Machine, layers: Container, call: Call) -> None:
    layers.has_uncertain_entries |= call.method in ("insert", "pop")
    if call.method == "pop" or not call.given:
        return
    if call.method in ("extend", "update"):
        add_all(machine, layers, call.given[0], call.syntax)
    elif layers.collection == "dict":
        layers.loose.append(call.given[-1])
    else:
        add(machine, layers, call.given[-1])

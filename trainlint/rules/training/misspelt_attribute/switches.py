"""The statements that freeze or unfreeze layers, and which layers are frozen at an event."""

from dataclasses import dataclass

from trainlint.api import Program, grouped, remembered
from trainlint.api.flow import ANYTHING, PART_OF, Way, first_sources_of, sources_of, truth
from trainlint.api.libraries import FREEZING_SWITCH, GRADIENT_FLAG, WEIGHT_ATTRIBUTES, package_of
from trainlint.api.networks import WEIGHT_LISTINGS, is_weight
from trainlint.api.objects import all_layers, objects
from trainlint.api.order import happens_after, happens_before, happens_between
from trainlint.api.roles import Is, Layer, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Choice,
    Constant,
    Element,
    Instance,
    Item,
    Node,
    Slice,
    Value,
    Write,
)
from trainlint.rules.training.misspelt_attribute.misspellings import Setting, misspellings

_SWITCH_NAMES = (GRADIENT_FLAG, FREEZING_SWITCH)
_PART_LISTINGS = WEIGHT_LISTINGS | {"children", "modules", "named_children", "named_modules"}

_UP_TO_THE_MODEL = ANYTHING.stopping_at(
    lambda value: isinstance(value, Call) and value.method not in _PART_LISTINGS
)


@dataclass(frozen=True, eq=False)
class Switch:
    """A statement such as `weight.requires_grad = False` or `model.requires_grad_(True)`."""

    at: Node
    layers: frozenset[Value]  # all that it may set
    unfreezes: bool
    is_certain: bool  # it takes effect as written, and on all of `layers`


@remembered
def switches(program: Program) -> dict[Node, Switch]:
    """All switches, by their event. Misspelt ones count, since they are fixed together."""
    settings: list[tuple[Node, Value, Value, bool]] = [
        # On a module, `requires_grad` is a new attribute that nothing reads.
        (write, write.owner, write.value, write.target != GRADIENT_FLAG or is_weight(program, write.owner))
        for write in program.events(Write)
        if write.owner and write.kind == "attribute" and write.target in _SWITCH_NAMES
    ]
    settings += [
        (found.write, found.owner, found.write.value, False)  # its own fix may be withheld
        for found in misspellings(program)
        if not isinstance(found.meant, Setting) or found.meant.name in _SWITCH_NAMES
    ]
    settings += [
        (call, call.receiver, next(iter(call.given), Constant(True)), True)
        for call in program.calls(Training.FREEZES)
        if call.receiver
    ]
    return {
        at: Switch(
            at,
            _layers_set(program, at, owner),
            unfreezes=truth(program, value) is True,
            is_certain=takes_effect and not _is_a_selection(program, owner),
        )
        for at, owner, value, takes_effect in settings
    }


@remembered
def frozen_by(program: Program, switch: Switch, event: Node) -> frozenset[Value]:
    """The layers that `switch` may freeze before `event`, less those that are always unfrozen in between."""
    if switch.unfreezes or happens_before(program, switch.at, event).never:
        return frozenset()
    frozen = switch.layers
    for layers, unfreezings in _certain_unfreezings(program).items():
        if layers & frozen and happens_between(program, switch.at, event, unfreezings).always:
            frozen -= layers
    return frozen


@remembered
def frozen_at(program: Program, event: Node) -> set[Value]:
    """The layers that any switch may leave frozen at `event`."""
    return {layer for switch in switches(program).values() for layer in frozen_by(program, switch, event)}


def models_around(program: Program, part: Value) -> list[Value]:
    """The models that `part` belongs to: `net` for `net.weight`, or for an item of `net.parameters()`."""
    ends = first_sources_of(program, [part], Way(_listed_by))
    return [model for model in ends if not is_item_of_sequential(model)]


def is_item_of_sequential(value: Value) -> bool:
    return isinstance(value, Item) and isinstance(value.base, Call) and Layer.CHAINS in value.base.roles


def is_selecting_call(value: Value) -> bool:
    """Whether `value` is like `filter(...)`, `list(...)` or `chain(...)`."""
    return package_of(value) in ("builtins", "itertools")


def _listed_by(_: Program, part: Value) -> list[Value]:
    match part:
        case Item(base=whole, key=Slice()) | Item(base=Element() as whole) | Element(source=whole):
            return [whole]
        case Item(base=Call() as whole, key=key) if is_item_of_sequential(part):
            position = key.value if isinstance(key, Constant) else None
            return whole.arguments[position:][:1] if isinstance(position, int) else [whole]
        case Item(base=whole) if is_selecting_call(whole):
            return [whole]
        case Attribute(base=whole) if part.attribute in (*WEIGHT_ATTRIBUTES, "layers"):
            return [whole]
        case Call(subject=Value() as whole) if part.method in _PART_LISTINGS:
            return [whole]
        case Call() if is_selecting_call(part):
            return part.given
    return []


@remembered
def _certain_unfreezings(program: Program) -> dict[frozenset[Value], list[Node]]:
    """By the layers that they unfreeze."""
    found = (switch for switch in switches(program).values() if switch.unfreezes and switch.is_certain)
    return grouped((switch.layers, switch.at) for switch in found)


def _is_a_selection(program: Program, owner: Value) -> bool:
    """Whether `owner` comes from a slice or a filter, or may be one of several things."""
    sources = sources_of(program, [owner], _UP_TO_THE_MODEL)
    return any(isinstance(source, (Slice, Choice)) or is_selecting_call(source) for source in sources)


def _layers_set(program: Program, switch: Node, owner: Value) -> frozenset[Value]:
    """Left out are the layers that are made after `switch`, and library models that then get a new head."""
    new_parts = _new_parts(program)
    return frozenset(
        layer
        for model in models_around(program, owner)
        for layer in all_layers(program, model)
        if layer is model or not happens_after(program, layer, switch).always
        if isinstance(layer, Instance) or not happens_after(program, new_parts.get(layer, ()), switch).always
    )


@remembered
def _new_parts(program: Program) -> dict[Value, list[Write]]:
    """For each model, the writes such as `model.fc = Linear(...)` that put a layer into it, at any depth."""
    return grouped(
        (model, write)
        for write in program.events(Write)
        if write.owner and program.is_a(write.value, Is.MODEL)
        for model in sources_of(program, objects(write.owner), PART_OF)
    )

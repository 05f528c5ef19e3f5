"""What an object holds, and what it is a part of."""

from collections.abc import Iterable

from trainlint.facts.call_stack import frames_around
from trainlint.facts.flow.dataflow import inputs_if, reachable
from trainlint.facts.objects.aliases import calls_on, objects
from trainlint.facts.objects.closures import bound_in, captured_by
from trainlint.facts.objects.contents import objects_in
from trainlint.facts.order.positions import in_order
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Layer
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Class,
    Constant,
    Container,
    Element,
    Function,
    Generator,
    Instance,
    Item,
    Lazy,
    Partial,
    Tuple,
    Value,
)

_MOST_HELD = 400  # keeps the cost linear where many calls get one large object


def held_by(value: Value) -> set[Value]:
    """`value` and all the objects that can be reached from it: attributes, items and closures."""
    found: set[Value] = set()
    pending = [value]
    while pending and len(found) < _MOST_HELD:
        current = pending.pop()
        if isinstance(current, (Constant, Api, Lazy)):
            continue
        for held in objects(current) - found:
            found.add(held)
            pending += _directly_held(held)
    return found


def _directly_held(value: Value) -> list[Value]:
    match value:
        case Container():
            return value.contents
        case Tuple():
            return value.items
        case Generator():
            return value.yielded
        case Partial():
            return bound_in(value)
        case Call(wrapped=Value() as wrapped):
            return [wrapped]
        case Function() if value.namespace.parent:
            return list(captured_by(value))
    return list(value.attributes.values.values()) if value.attributes else []


def with_parts(models: Iterable[Value]) -> set[Value]:
    """What `models` hold, and the layers that those were made from, as in `Sequential(encoder, head)`."""
    held = {part for model in models for part in held_by(model)}
    given = reachable(
        held, inputs_if(lambda value: isinstance(value, (Container, Tuple)) or _is_library_model(value))
    )
    return held | {part for layer in given if layer not in held for part in held_by(layer)}


def _is_library_model(value: Value) -> bool:
    kind = value.row.returns if isinstance(value, Call) else None
    return kind is not None and Is.MODEL in kind.traits


def with_owners(parts: Iterable[Value]) -> set[Value]:
    """`parts`, the objects that they are read from, and the models in whose methods they are made."""
    found: set[Value] = set()
    for part in parts:
        found.add(part)
        owners = (owner for frame in frames_around(part) for owner in frame.call.arguments[:1])
        found.update(owner for owner in owners if isinstance(owner, Instance) and owner.of.kind)
        while isinstance(part, (Attribute, Item)):
            part = part.base
            found |= objects(part)
    return found


def taken_from(value: Value) -> list[Value]:
    """`value`, and the objects that it is an attribute, an item or the result of a method of."""

    def holders(part: Value) -> list[Value]:
        match part:
            case Attribute(base=holder) | Item(base=holder) | Element(source=holder):
                return [holder]
            case Call(result=None):
                return [part.receiver or part.callee]
            case Call(result=Value() as result):
                return [result]
        return options(part)

    return reachable([value], holders)


def appends_to(program: Program, model: Value) -> list[Call]:
    """The calls that add a layer to `model`, as `model.add(Dense(1))` does."""
    return [call for call in calls_on(program, model) if Layer.APPENDS in call.roles and call.given]


@remembered
def layers_in(program: Program, model: Value) -> list[Value]:
    """The known models and layers that `model` directly holds."""
    held: list[Value] = [call.given[-1] for call in appends_to(program, model)]
    if isinstance(model, Instance):
        held += model.attributes.values.values()
    elif isinstance(model, Call) and Layer.FROM_OUTPUTS in model.roles:
        applied = reachable(model.given, inputs_if(lambda value: not program.is_a(value, Is.MODEL)))
        held += [layer for layer in applied if program.is_a(layer, Is.MODEL)]
    elif isinstance(model, Call):
        held += [*model.given, *(model.layers.contents if model.layers else ())]
    return [layer for layer in objects_in(held) if program.is_a(layer, Is.MODEL)]


def all_layers(program: Program, model: Value, without: frozenset[Value] = frozenset()) -> list[Value]:
    """`model` and its layers at every depth, leaving out those of `without` and all that they hold."""
    return reachable(
        in_order(objects(model) - without),
        lambda holder: (layer for layer in layers_in(program, holder) if layer not in without),
    )


def layers_of(program: Program, models: Iterable[Value]) -> set[Value]:
    """`all_layers` of several models together."""
    return {layer for model in models for layer in all_layers(program, model)}


def member_of(of: Class, name: str) -> Value | None:
    """The method or class attribute `name` of the class `of`, or of its nearest base in the project."""
    return next(filter(None, (ancestor.members.values.get(name) for ancestor in of.mro)), None)

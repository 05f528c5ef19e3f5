"""Find the plain lists, tuples and dicts in which a model keeps layers that nothing else registers."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Program
from trainlint.api.code import syntax
from trainlint.api.flow import CONTENTS, inputs, may_be_instance, options, reached_by, uses_of
from trainlint.api.libraries import package_of, words
from trainlint.api.networks import construction_of, untrained_weights
from trainlint.api.objects import Maker, container_of, contents_of, maker_of, objects_in
from trainlint.api.order import self_of
from trainlint.api.roles import Holder, Is, Layer, Python, Training
from trainlint.api.trace import Call, Container, Frame, Function, Instance, Item, Tuple, Value, Write

# A model that overrides one of these may list its weights in a way of its own.
_LISTS_WEIGHTS = words("__setattr__ get_parameters named_parameters parameters state_dict trainable_params")


@dataclass(frozen=True)
class PlainContainer:
    """An attribute such as `self.blocks = [Linear(4, 4), Linear(4, 4)]`."""

    write: Write
    holder: Container | Tuple
    contents: list[Value]
    weights: Value  # makes some of the weights that are missed
    model: Instance
    construction: Frame

    @property
    def collection(self) -> str:
        return self.holder.collection if isinstance(self.holder, Container) else "tuple"


def plain_containers(program: Program) -> Iterator[PlainContainer]:
    for model in _models(program):
        if construction := construction_of(program, model):
            for write in program.events(Write, construction):
                if write.kind == "attribute" and write.owner is model:
                    yield from _set_by(program, write, model, construction)


def _models(program: Program) -> Iterator[Instance]:
    """Imported models count too, since what this file does with them decides whether a fix is harmless."""
    used = (model.of for frame in program.events(Frame) if (model := self_of(frame)))
    for model_class in dict.fromkeys((*program.trace.classes, *used)):
        ignores_containers = model_class.kind and Holder.IGNORES_CONTAINERS in model_class.kind.traits
        if ignores_containers and all(
            _LISTS_WEIGHTS.isdisjoint(base.members.values) for base in model_class.mro
        ):
            yield from model_class.instances


def _set_by(program: Program, write: Write, model: Instance, construction: Frame) -> Iterator[PlainContainer]:
    final_values = options(model.attributes.values.get(write.target, write.value))
    for holder in options(write.value):
        if (
            not isinstance(holder, (Container, Tuple))
            or holder not in final_values
            or _hides_on_purpose(holder)
        ):
            continue
        contents = objects_in([holder])
        for layer in contents:
            weights = untrained_weights(program, layer) if layer.is_inside(construction) else None
            is_layer = weights is layer or program.is_a(layer, Is.MODEL)
            if (
                weights
                and is_layer
                and weights.is_inside(construction)
                and not _may_be_trained(program, layer)
            ):
                yield PlainContainer(write, holder, contents, weights, model, construction)
                break


def _hides_on_purpose(holder: Container | Tuple) -> bool:
    """`[teacher]` is the usual way to keep one module out of the weights."""
    return (
        isinstance(holder.syntax, syntax.Display)
        and len(holder.syntax.items) == len(contents_of(holder)) == 1
    )


def _may_be_trained(program: Program, layer: Value) -> bool:
    """Whether `layer` is also registered another way, or the program handles its weights by hand."""
    way = CONTENTS.also(_listed_from)
    holders = set(reached_by(program, [layer], way))
    return any(
        _may_register(use)
        if isinstance(use, Write)
        else isinstance(use, Call) and _takes_weights(program, use, layer)
        for use in uses_of(program, [layer], way)
        if use not in holders
    )


def _listed_from(_: Program, value: Value) -> list[Value]:
    if whole := container_of(value):
        return [whole]
    return inputs(value) if _is_listing(value) else []


def _is_listing(value: Value) -> bool:
    """Whether `value` is like `reversed(layers)`, `layers.values()` or `layers[1:]`."""
    if isinstance(value, Item):
        return may_be_instance(value.base, Container, Tuple)
    is_builtin = package_of(value) in ("builtins", "itertools") and maker_of(value) is Maker.DESCRIBED
    is_view = isinstance(value, Call) and value.method in ("values", "items")
    return is_view or (is_builtin and Python.LENGTH not in value.roles)


def _may_register(write: Write) -> bool:
    if write.kind == "variable" or write.owner is None:
        return False
    if write.kind == "attribute":
        return not may_be_instance(write.value, Container, Tuple)
    return not may_be_instance(write.owner, Container)


def _takes_weights(program: Program, call: Call, layer: Value) -> bool:
    """Whether `call` lists the weights of `layer`, or gives it to a model, an optimizer or unknown code."""
    is_given = layer in objects_in(call.given)
    if call.roles & {Training.WEIGHTS_OF, Training.FREEZES} or (is_given and Training.BACKWARD in call.roles):
        return True
    is_own_method = isinstance(call.callee, Function) and call.callee.owner and call.subject is layer
    if is_own_method or not (is_given or any(map(_is_listing, call.given))):
        return False
    makes_owner = call.api is not None and program.is_a(call, Is.MODEL, Is.OPTIMIZER)
    return makes_owner or Layer.APPENDS in call.roles or maker_of(call) in Maker.UNKNOWN_CODE

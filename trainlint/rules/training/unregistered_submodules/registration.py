"""Layers that a model keeps where its framework does not look for weights."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import uses
from trainlint.facts.frames import self_of
from trainlint.facts.models.layers import construction_of, untrained_weights
from trainlint.facts.objects.aliases import contents_of, is_or_holds, objects_in, whole_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Holder, Is, Layer, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Function, Instance, Item, Tuple, Value

# A model that overrides one of these may list its weights in a way of its own.
_LISTS_WEIGHTS = words("__setattr__ get_parameters named_parameters parameters state_dict trainable_params")


@dataclass(frozen=True)
class Unregistered:
    write: Write  # of the attribute
    holder: Container | Tuple
    contents: list[Value]
    weights: Value
    model: Instance
    construction: Frame

    @property
    def collection(self) -> str:
        return self.holder.collection if isinstance(self.holder, Container) else "tuple"


def unregistered_layers(program: Program) -> Iterator[Unregistered]:
    """Attributes of models that hold, in a plain container, layers that nothing registers.

    Imported models count as well, since what this file does with them decides whether a fix is harmless.
    """
    used = (model.of for frame in program.events(Frame) if (model := self_of(frame)))
    models = [
        each
        for of in dict.fromkeys((*program.trace.classes, *used))
        if of.kind and Holder.IGNORES_CONTAINERS in of.kind.traits
        if all(_LISTS_WEIGHTS.isdisjoint(ancestor.members.values) for ancestor in of.lineage)
        for each in of.instances
    ]
    for model in models:
        construction = construction_of(program, model)
        for write in program.events(Write, construction) if construction else ():
            if construction and write.sort == "attribute" and write.owner is model:
                yield from _lost_in(program, write, model, construction)


def _lost_in(program: Program, write: Write, model: Instance, construction: Frame) -> Iterator[Unregistered]:
    for holder in options(write.value):
        if not isinstance(holder, (Container, Tuple)) or _hides_on_purpose(holder):
            continue
        if holder not in options(model.attributes.values.get(write.target, write.value)):
            continue
        contents = objects_in([holder])
        for layer in contents:
            weights = untrained_weights(program, layer) if layer.is_inside(construction) else None
            is_layer = weights is layer or program.is_a(layer, Is.MODEL)
            if weights and is_layer and weights.is_inside(construction) and not _is_known(program, layer):
                yield Unregistered(write, holder, contents, weights, model, construction)
                break


def _hides_on_purpose(holder: Container | Tuple) -> bool:
    """`[teacher]` is the usual way to keep one module out of the weights."""
    items = contents_of(holder)
    return isinstance(holder.syntax, syntax.Display) and len(holder.syntax.items) == len(items) == 1


def _is_known(program: Program, layer: Value) -> bool:
    """Whether it is also an attribute itself, is handed to something, or has its weights asked for."""
    for use in uses(program, layer, _is_same_or_listed):
        if isinstance(use, Write):
            if _may_register(use):
                return True
        elif isinstance(use, Call) and not _is_same_or_listed(use):
            is_trained_by_hand = Training.BACKWARD in use.roles and any(
                layer in objects_in([each]) for each in use.given
            )
            if is_trained_by_hand or Training.WEIGHTS_OF in use.roles or Training.FREEZES in use.roles:
                return True
            is_argument = any(layer in objects_in([each]) or _is_listing(each) for each in use.given)
            is_own_method = isinstance(use.callee, Function) and use.callee.owner and use.subject is layer
            if (
                is_argument
                and not is_own_method
                and (use.is_opaque or _makes_model(program, use) or Layer.APPENDS in use.roles)
            ):
                return True
    return False


def _is_same_or_listed(node: Node) -> bool:
    if is_or_holds(node) or _is_listing(node):
        return True
    whole = whole_of(node) if isinstance(node, Value) else None
    return whole is not None and _is_same_or_listed(whole)


def _is_listing(node: Node) -> bool:
    """A call that goes over a container, as `reversed(layers)` and `layers.values()` do."""
    if not isinstance(node, Call):
        return isinstance(node, Item) and any(
            isinstance(each, (Container, Tuple)) for each in options(node.base)
        )
    is_builtin = (node.api or "").startswith(("builtins.", "itertools.")) and not node.is_opaque
    return (is_builtin and Python.LENGTH not in node.roles) or node.method in ("values", "items")


def _may_register(write: Write) -> bool:
    if write.sort == "variable" or write.owner is None:
        return False
    if write.sort == "attribute":
        return not any(isinstance(each, (Container, Tuple)) for each in options(write.value))
    return not any(isinstance(each, Container) for each in options(write.owner))


def _makes_model(program: Program, call: Call) -> bool:
    return call.api is not None and (program.is_a(call, Is.MODEL) or program.is_a(call, Is.OPTIMIZER))

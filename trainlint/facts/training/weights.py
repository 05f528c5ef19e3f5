"""Whose weights an optimizer updates, and which models share them."""

from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.frames import frames_around
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.escapes import held_by
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import trained_by
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.values import Attribute, Call, Container, Instance, Item, Tuple, Value


@remembered
def models_of(program: Program, optimizer: Value) -> frozenset[Value]:
    """The models and tensors whose weights it updates; empty where that is out of sight."""
    made = [
        each
        for each in objects(optimizer)
        if isinstance(each, Call) and Training.MAKES_OPTIMIZER in each.roles
    ]
    owners = [owner for each in made for owner in trained_by(program, each)]
    return frozenset(each for owner in owners for each in objects(owner))


def overlap(ones: frozenset[Value], others: frozenset[Value]) -> bool:
    """Whether any of these models is, holds or is part of one of the others."""
    return not (
        with_parts(ones).isdisjoint(_with_wholes(others))
        and with_parts(others).isdisjoint(_with_wholes(ones))
    )


def with_parts(models: frozenset[Value]) -> set[Value]:
    """Also the layers that a stock container, such as a sequence of layers, is made from."""
    held = {part for model in models for part in held_by(model)}
    given = origins(held, lambda each: isinstance(each, (Container, Tuple)) or _is_stock_model(each))
    return held | {part for each in given if each not in held for part in held_by(each)}


def _is_stock_model(value: Value) -> bool:
    kind = value.row.returns if isinstance(value, Call) else None
    return kind is not None and Is.MODEL in kind.traits


def _with_wholes(models: frozenset[Value]) -> set[Value]:
    """Also the objects that they are read from, and the models in whose methods they are made."""
    found = set(models)
    for each in models:
        makers = (frame.call.arguments[:1] for frame in frames_around(each))
        found.update(
            maker for first in makers for maker in first if isinstance(maker, Instance) and maker.of.kind
        )
        while isinstance(each, (Attribute, Item)):
            each = each.base
            found |= objects(each)
    return found


@remembered
def models_behind(program: Program, backward: Call) -> set[Value]:
    """The models whose results in the same pass a call back-propagates through."""
    loss, start = loss_of(backward), (innermost_loop(backward) or backward.entry).index
    behind = origins([loss] if loss else [], lambda each: each.index >= start)
    calls = [each for each in behind if isinstance(each, Call) and Training.FORWARD in each.roles]
    return {model for call in calls if call.receiver for model in objects(call.receiver)}


def weights_behind(program: Program, optimizer: Value, backward: Call) -> set[Value]:
    """The optimizer with its models, or where those are unknown, with the models that are trained."""
    models = models_of(program, optimizer) or models_behind(program, backward)
    return objects(optimizer) | {each for each in models if not program.is_a(each, Is.TENSOR)}

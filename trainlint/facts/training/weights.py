"""Whose weights an optimizer updates, and which models share them."""

from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import trained_by
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.values import Call, Value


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


@remembered
def models_behind(program: Program, backward: Call) -> set[Value]:
    """The models whose results in the same pass a call back-propagates through."""
    loss, start = loss_of(backward), innermost_loop(backward) or backward.entry
    behind = sources_of(program, [loss] if loss else [], ANYTHING.since(start))
    calls = [each for each in behind if isinstance(each, Call) and Training.FORWARD in each.roles]
    return {model for call in calls if call.receiver for model in objects(call.receiver)}


def weights_behind(program: Program, optimizer: Value, backward: Call) -> set[Value]:
    """The optimizer with its models, or where those are unknown, with the models that are trained."""
    models = models_of(program, optimizer) or models_behind(program, backward)
    return objects(optimizer) | {each for each in models if not program.is_a(each, Is.TENSOR)}

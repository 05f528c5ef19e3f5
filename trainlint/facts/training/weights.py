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
    """The models and tensors whose weights `optimizer` updates; empty where those are unknown."""
    calls = (made for made in objects(optimizer) if isinstance(made, Call))
    owners = (
        owner
        for call in calls
        if Training.MAKES_OPTIMIZER in call.roles
        for owner in trained_by(program, call)
    )
    return frozenset(model for owner in owners for model in objects(owner))


@remembered
def models_behind(program: Program, backward: Call) -> set[Value]:
    """The models whose results in the same iteration `backward` back-propagates through."""
    loss, start = loss_of(backward), innermost_loop(backward) or backward.entry
    behind = sources_of(program, [loss] if loss else [], ANYTHING.since(start))
    calls = [value for value in behind if isinstance(value, Call) and Training.FORWARD in value.roles]
    return {model for call in calls if call.receiver for model in objects(call.receiver)}


def weights_behind(program: Program, optimizer: Value, backward: Call) -> set[Value]:
    """`optimizer` with its models, or where those are unknown, with the models behind `backward`."""
    models = models_of(program, optimizer) or models_behind(program, backward)
    return objects(optimizer) | {model for model in models if not program.is_a(model, Is.TENSOR)}

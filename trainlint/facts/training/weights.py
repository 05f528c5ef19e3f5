"""Whose weights an optimizer updates, and which models share them."""

from trainlint import syntax
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.gradients.losses import loss_of
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import steps_of
from trainlint.frameworks.roles import Is, Parameter, Training
from trainlint.interpreter.alternatives import direct_options
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Constant,
    Container,
    Element,
    Function,
    Item,
    Operation,
    Tuple,
    Value,
)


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


_WEIGHTS_PREFIX = "trainable_"  # of the attributes that list the weights of a model


_GROUP_WEIGHTS_KEY = "params"  # in a parameter group


def trained_by(program: Program, optimizer: Call) -> list[Value]:
    """The models and tensors whose weights `optimizer` updates, as far as they are known."""
    if Training.STARTS_STATE in optimizer.roles:
        return [weights] if (weights := optimizer.argument(Parameter.WEIGHTS)) else []
    if Parameter.WEIGHTS in optimizer.row.parameters:
        weights = optimizer.argument(Parameter.WEIGHTS)
        return owners_of(program, weights) if weights else []
    owners = []
    for call in steps_of(program, optimizer):
        if program.is_a(call.receiver, Is.OPTIMIZER):
            pairs = call.argument("grads_and_vars")
            zipped = pairs.arguments[-1] if isinstance(pairs, Call) and pairs.api == "builtins.zip" else None
            weights = zipped or call.argument("var_list")
            owners += owners_of(program, weights) if weights else []
        elif call.receiver:
            owners.append(call.receiver)
    return owners


def owners_of(program: Program, weights: Value) -> list[Value]:
    """The models, or else the tensors, that a collection of weights comes from."""

    def is_collection(value: Value) -> bool:
        if isinstance(value, Call):
            return Training.WEIGHTS_OF in value.roles or (value.api or "").startswith(
                ("builtins.", "itertools.")
            )
        if isinstance(value, Attribute):
            return program.is_a(value, Is.GRAPH_STRUCTURE) or value.attribute.startswith(_WEIGHTS_PREFIX)
        if isinstance(value, (Element, Item)) and value.loops and value.loops[-1].kind == "comprehension":
            return True
        if isinstance(value, (Element, Item)) and isinstance(value.syntax, syntax.Starred):
            return True  # `[*first.parameters(), *second.parameters()]`
        taken = value.base if isinstance(value, Item) else value
        if isinstance(taken, Element) and Training.WEIGHTS_OF in taken.source.roles:
            return taken.loop not in weights.loops  # a loop that sorts the weights into groups
        return isinstance(value, (Container, Tuple, Operation)) or (
            not isinstance(value, (Element, Item)) and direct_options(value) is not None
        )

    sources = sources_of(program, [weights], ANYTHING.stopping_at(lambda value: not is_collection(value)))
    settings = _group_settings(program, weights)
    return [
        source
        for source in sources
        if not (is_collection(source) or isinstance(source, (Constant, Api, Function)) or source in settings)
    ]


def _group_settings(program: Program, weights: Value) -> set[Value]:
    """What the `rate` of `[{"params": ..., "lr": rate}]`, and any other such setting, comes from."""
    groups = [
        source
        for source in sources_of(program, [weights], ANYTHING)
        if isinstance(source, Container) and _GROUP_WEIGHTS_KEY in source.entries.values
    ]
    settings = (entry for group in groups for key, entry in group.by_key.items() if key != _GROUP_WEIGHTS_KEY)
    return set(sources_of(program, settings, ANYTHING))

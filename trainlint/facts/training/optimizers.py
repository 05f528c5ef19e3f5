"""Optimizers: their state, their weights and their steps."""

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import origins, uses
from trainlint.facts.objects.aliases import calls_on, may_be_same
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Parameter, Training
from trainlint.interpreter.alternatives import stands_for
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

_WEIGHTS_PREFIX = "trainable_"  # of the attributes that list the weights of a model
_GROUP_WEIGHTS_KEY = "params"  # in a parameter group


def keeps_state(program: Program, optimizer: Value) -> bool:
    """Whether it is known to keep running averages. One that is chained from others keeps theirs."""
    for part in origins([optimizer], lambda each: each is optimizer or not isinstance(each, Call)):
        if Training.KEEPS_STATE in part.roles:
            return True
        if isinstance(part, Call) and Training.STATE_IF_MOMENTUM in part.roles:
            return bool(number(program, part.argument("momentum"), or_default=True))
    return False


def steps_of(program: Program, optimizer: Value) -> list[Call]:
    """The calls that update weights with it: its own, a scaler's, or those of a model that has it."""
    own = [call for call in calls_on(program, optimizer) if Training.UPDATE in call.roles]
    for user in uses(program, optimizer, lambda node: not isinstance(node, (Call, Operation, Attribute))):
        if not isinstance(user, Call) or not any(may_be_same(each, optimizer) for each in user.given):
            continue
        if Training.UPDATE in user.roles:
            own.append(user)
        elif holder := _trainer_in(user):
            own += [call for call in calls_on(program, holder) if Training.UPDATE in call.roles]
    return own


def _trainer_in(user: Call) -> Value | None:
    """The model or trainer that a call hands an optimizer to."""
    if Training.USES_OPTIMIZER in user.roles:
        return user.receiver
    return user if user.row.returns else None


def trained_by(program: Program, optimizer: Call) -> list[Value]:
    """The models and tensors whose weights it updates, as far as they can be told."""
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
        if isinstance(value, (Element, Item)) and value.loops and value.loops[-1].sort == "comprehension":
            return True
        taken = value.base if isinstance(value, Item) else value
        if isinstance(taken, Element) and Training.WEIGHTS_OF in taken.source.roles:
            return taken.loop not in weights.loops  # a loop that sorts the weights into groups
        return isinstance(value, (Container, Tuple, Operation)) or (
            not isinstance(value, (Element, Item)) and stands_for(value) is not None
        )

    found = [each for each in origins([weights], is_collection) if not is_collection(each)]
    return [
        each
        for each in found
        if not isinstance(each, (Constant, Api, Function)) and not _is_hyperparameter(each, weights)
    ]


def _is_hyperparameter(value: Value, weights: Value) -> bool:
    """A value of a parameter group other than its weights."""
    groups = [
        each
        for each in origins([weights])
        if isinstance(each, Container) and _GROUP_WEIGHTS_KEY in each.entries.values
    ]
    return value in origins(
        each for group in groups for key, each in group.entries.values.items() if key != _GROUP_WEIGHTS_KEY
    )

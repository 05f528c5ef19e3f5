"""Optimizers: their state, their weights and their steps."""

from trainlint.facts.constants import number
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.graph_mode.graphs import RUN_ROLES, fetched_by
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.positions import in_order
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.steps import optimizer_steps, step_made_by
from trainlint.frameworks.roles import Graph, Is, Parameter, Schedule, Training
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
    """Whether `optimizer` is known to keep running averages. One that is chained from others keeps theirs."""
    chained = ANYTHING.stopping_at(lambda part: part is not optimizer and isinstance(part, Call))
    for part in sources_of(program, [optimizer], chained):
        if Training.KEEPS_STATE in part.roles:
            return True
        if isinstance(part, Call) and Training.STATE_IF_MOMENTUM in part.roles:
            return bool(number(program, part.argument("momentum"), or_default=True))
    return False


def optimizers_of(program: Program, update: Call) -> list[Value]:
    """The optimizers that `update` steps: its own, a scaler's, a train op's, or its model's."""
    if step := step_made_by(program, update):
        return [step.optimizer]
    if Training.UPDATE not in update.roles:
        fetches = fetched_by(update) if update.roles & RUN_ROLES else []
        train_ops = (op for op in fetches if isinstance(op, Call) and Graph.TRAIN_OP in op.roles)
        return [op.receiver for op in train_ops if op.receiver]
    if update.receiver is None:
        return []
    own = [update.receiver] if program.is_a(update.receiver, Is.OPTIMIZER) else []
    holders = in_order(objects(update.receiver))
    return own + [given for holder in holders for given in _given_optimizers(program).get(holder, ())]


@remembered
def _given_optimizers(program: Program) -> dict[Value, list[Value]]:
    """For a model or train state, the optimizers that `compile` or its constructor got."""
    pairs: list[tuple[Value, Value]] = []
    for call in program.events(Call):
        if (
            Training.USES_OPTIMIZER in call.roles
            and call.receiver
            and (given := call.argument(Parameter.OPTIMIZER))
        ):
            pairs += [(model, given) for model in objects(call.receiver)]
        elif call.row.returns:
            pairs += [(call, given) for given in call.given if program.is_a(given, Is.OPTIMIZER)]
    return grouped(pairs)


def steps_of(program: Program, optimizer: Value) -> list[Call]:
    """The calls that update weights with `optimizer`, in order."""
    found = {call for made in objects(optimizer) for call in _steps_by_optimizer(program).get(made, ())}
    return in_order(found)


@remembered
def _steps_by_optimizer(program: Program) -> dict[Value, list[Call]]:
    calls = {*program.calls(Training.UPDATE), *(step.call for step in optimizer_steps(program))}
    return grouped(
        (made, call) for call in calls for used in optimizers_of(program, call) for made in objects(used)
    )


def schedulers_of(program: Program, optimizer: Value) -> set[Call]:
    """The calls that make a scheduler for `optimizer`."""
    return {call for made in objects(optimizer) for call in _schedulers_by_optimizer(program).get(made, ())}


@remembered
def _schedulers_by_optimizer(program: Program) -> dict[Value, list[Call]]:
    calls = program.calls(Schedule.MAKES)
    return grouped(
        (made, call) for call in calls for made in objects(call.argument(Parameter.OPTIMIZER) or call)
    )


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
        if isinstance(value, (Element, Item)) and value.loops and value.loops[-1].sort == "comprehension":
            return True
        taken = value.base if isinstance(value, Item) else value
        if isinstance(taken, Element) and Training.WEIGHTS_OF in taken.source.roles:
            return taken.loop not in weights.loops  # a loop that sorts the weights into groups
        return isinstance(value, (Container, Tuple, Operation)) or (
            not isinstance(value, (Element, Item)) and stands_for(value) is not None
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

"""Optimizers: their state, their steps and their schedulers."""

import re

from trainlint.facts.constants import number
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.graph_mode.graphs import RUN_ROLES, fetched_by
from trainlint.facts.libraries import last_name, package_of
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.order.positions import in_order
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.steps import optimizer_steps, step_made_by
from trainlint.frameworks.roles import Graph, Is, Parameter, Schedule, Training
from trainlint.interpreter.values import Attribute, Call, Value

_FACTORY_NAME = re.compile(r"(build|configure|construct|create|get|init|make|setup)_(\w+_)?optim(izers?)?")
_OPTIMIZER_KEYWORDS = frozenset({"lr", "params"})  # of every optimizer in `torch.optim`


def keeps_state(program: Program, optimizer: Value) -> bool:
    """Whether `optimizer` is known to keep running averages. One that is chained from others keeps theirs."""
    chained = ANYTHING.stopping_at(
        lambda part: part is not optimizer and isinstance(part, Call) and not _only_chains(program, part)
    )
    for part in sources_of(program, [optimizer], chained):
        if Training.KEEPS_STATE in part.roles:
            return True
        if isinstance(part, Call) and Training.STATE_IF_MOMENTUM in part.roles:
            return bool(number(program, part.argument("momentum"), or_default=True))
    return False


def _only_chains(program: Program, call: Call) -> bool:
    """Whether `call` is like `optax.chain(clip, adam)`: it makes an optimizer from others, for no weights."""
    return call.api is not None and not call.roles and program.is_a(call, Is.OPTIMIZER)


def is_made_like_optimizer(program: Program, value: Value) -> bool:
    """As in `Lion(model.parameters())`, `build(model, lr=0.1)` or a library's `make_optimizer(model)`.

    One that wraps another is not.
    """
    if not isinstance(value, Call) or any(program.is_a(given, Is.OPTIMIZER) for given in value.given):
        return False
    if is_unknown_call(value) and _FACTORY_NAME.fullmatch(last_name(value)):
        return True
    listings = sources_of(program, value.given, ANYTHING.stopping_at(_ends_listing))
    return not _OPTIMIZER_KEYWORDS.isdisjoint(value.keywords) or any(
        Training.WEIGHTS_OF in source.roles for source in listings
    )


def is_used_like_optimizer(program: Program, value: Value) -> bool:
    """Whether a scheduler is made for `value`, a scaler unscales for it, or its parameter groups are read."""
    return bool(schedulers_of(program, value)) or not objects(value).isdisjoint(_used_as_optimizers(program))


@remembered
def _used_as_optimizers(program: Program) -> set[Value]:
    reads = program.trace.derived_by_class.get(Attribute, ())
    used = [read.base for read in reads if read.attribute == "param_groups"]
    unscaling = (call for call in program.events(Call) if call.method == "unscale_")
    return {
        made
        for value in (*used, *(call.given[0] for call in unscaling if call.given))
        for made in objects(value)
    }


def _ends_listing(value: Value) -> bool:
    """False for the ways to pick weights, as in `list(filter(is_trained, model.parameters()))`."""
    return isinstance(value, Call) and package_of(value) not in ("builtins", "itertools")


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
        elif call.row.returns and Training.MAKES_OPTIMIZER not in call.roles:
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

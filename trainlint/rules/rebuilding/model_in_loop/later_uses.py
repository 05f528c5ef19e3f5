"""Whether something that one iteration builds may be used after the next has cleared the graph."""

from trainlint.api import Program
from trainlint.api.flow import (
    UP_TO_CALLS,
    direct_uses,
    formats_or_prints,
    may_be_instance,
    reachable,
    sources_of,
    users_of,
)
from trainlint.api.libraries import is_standard_library
from trainlint.api.objects import Maker, held_by, maker_of, objects, with_contents
from trainlint.api.order import guards, made_before, running_function, sets_outer_variable
from trainlint.api.roles import Graph, Is, Python, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Container,
    Function,
    Guard,
    Instance,
    Loop,
    Node,
    TryBody,
    Tuple,
    Value,
    Write,
)

MAKES_GRAPH_PART = (
    Graph.ADDS_NODES,
    Graph.ENTERS_GRAPH,
    Graph.OPENS_SESSION,
    Training.MAKES_OPTIMIZER,
    Training.MAKES_WEIGHTS,
)


def outlives_iteration(program: Program, model: Value, loop: Loop) -> bool:
    """Whether `model`, or a session or a tensor that is made along with it, may be used once cleared."""
    holders = _holders(program, model, loop)
    if any(_keeps_for_later(program, holder, model, loop) for holder in holders):
        return True
    if any(_stores_closure(write, loop) for write in program.events(Write, loop)):
        return True
    if any(_gathers(program, variable, model) for variable in loop.carried):
        return True
    if _has_lasting_callback(program, loop):
        return True
    # What is used after the loop is from the last iteration, unless that one may not have set it.
    is_used_afterwards = any(isinstance(holder, Call) and not holder.is_inside(loop) for holder in holders)
    return is_used_afterwards and (
        any(isinstance(context, (Guard, TryBody)) for context in model.chain(loop))
        or any(isinstance(holder, Write) and _is_conditional(holder, model, loop) for holder in holders)
    )


def _holders(program: Program, model: Value, loop: Loop) -> set[Node]:
    """What one iteration builds, all that holds any of it, and the calls and writes that get any of it."""

    def takers(part: Value) -> list[Node]:
        users = users_of(program, part)
        owners = (user.owner for user in users if isinstance(user, Write) and user.owner)
        return [*users, *(holder for owner in owners for holder in objects(owner))]

    def holding(part: Value) -> list[Value]:
        return [
            taker for taker in takers(part) if isinstance(taker, Value) and _may_hold_input(program, taker)
        ]

    histories = [
        fit for fit in program.calls(Training.FITS, inside=loop) if _is_asked_for_model(program, fit)
    ]
    parts = reachable([model, *program.calls(*MAKES_GRAPH_PART, inside=loop), *histories], holding)
    return {holder for part in parts for holder in (part, *takers(part))}


def _is_asked_for_model(program: Program, history: Call) -> bool:
    """Whether the program reads `history.model`, by which the result of `fit` keeps its model."""
    return any(
        isinstance(use, Attribute) and use.attribute == "model" for use in direct_uses(program, history)
    )


def _may_hold_input(program: Program, value: Value) -> bool:
    """Whether `value` may still hold what it is made from, as `max(best, (score, model))` does."""
    if not isinstance(value, Call):
        return not formats_or_prints(value) and not program.is_a(value, Is.METADATA)
    return program.is_a(value, Is.MODEL) or (
        is_standard_library(value) and Python.LENGTH not in value.roles and not formats_or_prints(value)
    )


def _keeps_for_later(program: Program, holder: Node, model: Value, loop: Loop) -> bool:
    match holder:
        case Write(owner=Value() as owner):
            return _is_older(owner, loop)
        case Write():  # a function that nothing calls here may read the best model so far
            return _is_conditional(holder, model, loop) and model in held_by(holder.value)
        case Call() if maker_of(holder) in Maker.UNKNOWN_CODE and holder.is_inside(loop):
            lists = (given for given in holder.given if may_be_instance(given, Container))
            return any(keeper and _is_older(keeper, loop) for keeper in (holder.receiver, *lists))
        case Carried() if holder.loop is loop:
            return any(use.is_inside(loop) for use in direct_uses(program, holder))
    return False


def _gathers(program: Program, variable: Carried, model: Value) -> bool:
    """Whether `variable` grows as `models` does in `models = models + [model]`."""
    if not (variable.following and may_be_instance(variable.initial, Container, Tuple)):
        return False
    return model in sources_of(program, [variable.following], UP_TO_CALLS)


def _has_lasting_callback(program: Program, loop: Loop) -> bool:
    """Whether one of the project's callbacks sees each model, and lasts long enough to keep one."""
    return any(
        isinstance(given, Instance) and _is_older(given, loop) and not program.is_a(given, Is.LOADER)
        for fit in program.calls(Training.FITS, inside=loop)
        for given in with_contents(fit.given)
    )


def _stores_closure(write: Write, loop: Loop) -> bool:
    """Whether `write` keeps a function that is defined in `loop`, and so may hold any of its variables."""
    if not (write.owner and _is_older(write.owner, loop)):
        return False
    return any(isinstance(kept, Function) and loop in kept.loops for kept in with_contents([write.value]))


def _is_conditional(write: Write, model: Value, loop: Loop) -> bool:
    """Whether `write` sets a lasting variable for only some models, as `if better: best = model` does."""
    lasts = running_function(write) is running_function(loop) or sets_outer_variable(write)
    own_conditions = set(guards(write, loop)).difference(guards(model, loop))
    return lasts and loop in write.loops and bool(own_conditions)


def _is_older(value: Value, loop: Loop) -> bool:
    return any(made_before(candidate, loop) for candidate in objects(value))

"""The stages of a pipeline that give something new on each pass."""

from trainlint.facts.api_names import TRAINING_FLAG
from trainlint.facts.constants import truth
from trainlint.facts.datasets.pipelines import (
    calls_made_by,
    downstream,
    is_only_evaluated,
    reshuffles,
    upstream,
)
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.objects.aliases import calls_on
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Parameter, Pipeline, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.values import Call, Container, Function, Unknown, Value

_ADDING_METHOD = "add"  # gives a sequential model another layer


def frozen_stages(program: Program, cache: Call) -> list[tuple[Call, Call]]:
    """The random stages that it replays, last first, each with the call that draws."""
    stages = upstream(program, cache.receiver, until=Pipeline.CACHES) if cache.receiver else []
    stages = [each for each in stages if not are_exclusive(program, each, cache)]
    if any(Pipeline.REPEATS in each.roles for each in stages) or is_only_evaluated(program, cache):
        return []
    later = downstream(program, cache)
    is_order_harmless = any(
        not each.roles.isdisjoint({Pipeline.RESHUFFLES, Pipeline.SKIPS}) for each in later
    )
    found = []
    for stage in (each for each in stages if isinstance(each, Call)):
        if Pipeline.RESHUFFLES in stage.roles and reshuffles(program, stage) and not is_order_harmless:
            found.append((stage, stage))
        elif draw := _random_draw(program, stage):
            found.append((stage, draw))
    return found


def _random_draw(program: Program, stage: Call) -> Call | None:
    """The call that makes what a `map` gives random."""
    function = stage.argument(Parameter.CALLBACK) if Pipeline.MAPS in stage.roles else None
    if function is None:
        return None
    results = stage.callback_results
    if results and not any(isinstance(each, Unknown) for each in origins(results)):
        return None  # it ignores its input, so it makes up data that is meant to stay
    if program.is_a(function, Is.MODEL) and _augments(program, function):
        return function if isinstance(function, Call) else stage
    return next((call for call in calls_of_map(program, stage) if _draws(program, call)), None)


def calls_of_map(program: Program, stage: Call) -> list[Call]:
    """The calls that the function of a `map` makes, as far as they are seen."""
    if scope := _map_scopes(program).get(stage):
        return program.events(Call, scope)
    function = stage.argument(Parameter.CALLBACK)  # the receiver was only later shown to be a data set
    functions = [each for each in options(function) if isinstance(each, Function)] if function else []
    return [call for each in functions for call in calls_made_by(program, each) or ()]


@remembered
def _map_scopes(program: Program) -> dict[Value, Scope]:
    return {scope.value: scope for scope in program.events(Scope) if Pipeline.MAPS in scope.roles}


def _draws(program: Program, call: Call) -> bool:
    if Pipeline.RANDOM_OP in call.roles:
        return True
    if Training.FORWARD not in call.roles or call.receiver is None:
        return False
    training = call.argument(TRAINING_FLAG)
    return (training is None or truth(program, training) is True) and _augments(program, call.receiver)


def _augments(program: Program, layer: Value) -> bool:
    """Whether it is a random layer, or a stack of layers with one in it."""

    def holds_layers(value: Value) -> bool:
        return isinstance(value, Container) or program.is_a(value, Is.MODEL)

    added = [
        each for call in calls_on(program, layer) if call.method == _ADDING_METHOD for each in call.given
    ]
    return any(Pipeline.RANDOM_LAYER in each.roles for each in origins([layer, *added], holds_layers))

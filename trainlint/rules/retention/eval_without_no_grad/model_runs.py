"""The calls that run a model, whether they build a graph, and whether anything may use it."""

from trainlint.api import NEVER, Answer, Program, always, maybe, remembered
from trainlint.api.autograd import (
    attached_source,
    freezing_of,
    is_optimized,
    known_losses,
    may_have_weights,
    runs_unknown_model,
)
from trainlint.api.flow import ANYTHING, POSSIBLE_GRADIENT, sources_of, uses_of
from trainlint.api.networks import is_in_evaluation_mode, outer_forwards
from trainlint.api.objects import is_returned_to_unknown_caller, objects, unknown_calls_given
from trainlint.api.order import in_order, scopes, scopes_opened_by
from trainlint.api.roles import Autograd, Is, Training
from trainlint.api.trace import Api, Call, Scope, Value, Write
from trainlint.rules.retention.shared.graph_readers import attached_results
from trainlint.rules.retention.shared.stores import is_back_propagated, may_be_back_propagated


def model_runs(program: Program) -> list[Call]:
    """The calls of PyTorch models that no other model makes, in order."""
    runs = [call for call in outer_forwards(program) if Autograd.KEEPS_GRAPH in call.roles]
    if known_losses(program).models:
        unknown = (call for call in program.in_loops(Call) if runs_unknown_model(program, call))
        runs += [call for call in unknown if not scopes(call, Training.FORWARD)]
    return in_order(runs)


@remembered
def is_switched_to_evaluation(program: Program, run: Call) -> bool:
    return is_in_evaluation_mode(program, run.receiver or run.callee, run).on_some_path


def builds_graph(program: Program, run: Call) -> Answer:
    """Whether `run` builds an autograd graph, given that gradients are on around it."""
    model, bodies = run.receiver or run.callee, scopes_opened_by(program, run)
    layers = [call for body in bodies for call in program.calls(Training.FORWARD, inside=body)]
    for call in (run, *layers):
        source = attached_source(program, call.result or call)
        if source and source.loops[: len(run.loops)] == run.loops:
            return always(source)
    if any(Autograd.NO_GRAD in scope.roles for body in bodies for scope in program.events(Scope, body)):
        return NEVER
    if freezing := freezing_of(program, model):
        # It is plain that a model which is only frozen and used needs no `no_grad`.
        return maybe("unknown value", model, freezing) if is_optimized(program, model) else NEVER
    # Its weights are used in code that cannot be followed, or only some of them are frozen.
    has_weights = bool(bodies) and any(_has_own_weights(program, made) for made in objects(model))
    return always(run) if is_optimized(program, model) or has_weights else NEVER


def _has_own_weights(program: Program, model: Value) -> bool:
    return bool(model.attributes and model.attributes.values) and may_have_weights(program, model)


def is_left_to_author(program: Program, run: Call, graph: Answer) -> bool:
    """Whether `graph` is open although a test, or some form of `no_grad` around `run`, sets the mode."""
    if graph.cause is None:
        return False
    made_from = sources_of(program, [graph.cause.at], ANYTHING) if isinstance(graph.cause.at, Value) else []
    is_named = any(isinstance(part, Api) and Autograd.NO_GRAD in part.row.roles for part in made_from)
    return graph.on_some_path or is_named or bool(scopes(run, Autograd.NO_GRAD))


def may_be_trained_on(program: Program, run: Call) -> bool:
    """Whether the result of `run` is stored for a later loss, or may be by code that cannot be seen.

    Unknown code is not taken to train on a model in evaluation mode, unless it gets an optimizer too.
    """
    result = run.result or run
    attached = attached_results(program, result)
    takers = (call for value in attached for call in unknown_calls_given(program, value))
    if any(program.is_a(given, Is.OPTIMIZER) for call in takers for given in call.given):
        return True
    writes = (use for use in uses_of(program, [result], POSSIBLE_GRADIENT) if isinstance(use, Write))
    stores = [write for write in writes if write.kind != "variable" and not scopes(write, Training.FORWARD)]
    if is_switched_to_evaluation(program, run):
        return any(is_back_propagated(program, write) for write in stores)
    return any(
        may_be_back_propagated(program, write, loop) for write in stores for loop in run.loops[-1:]
    ) or any(is_returned_to_unknown_caller(program, value).possibly for value in attached)

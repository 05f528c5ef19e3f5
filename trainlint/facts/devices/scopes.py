"""`tf.device` scopes, and the sessions that place ops by them."""

import re

from trainlint.facts.api_names import SOFT_PLACEMENT
from trainlint.facts.constants import default_of, text_pieces, truth
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.graph_mode.graphs import adds_nodes, fetched_by, is_graph_mode, is_symbolic, runs
from trainlint.facts.libraries import is_standard_library, names_framework_member
from trainlint.facts.objects.aliases import may_be_same, objects, with_contents
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Graph, Is, Python, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Context, Node, Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Constant, Function, Instance, Value

_GPU_NAME = re.compile(r"(^|[/:])gpu(?![a-z_])", re.IGNORECASE)


def device_scope(program: Program, node: Node) -> Scope | None:
    """The innermost device scope around it that belongs to the graph it is built in."""
    for scope in node.chain():
        if isinstance(scope, Scope) and Graph.DEVICE_SCOPE in scope.roles:
            return scope
        if isinstance(scope, Scope) and (enters_new_graph(scope) or program.is_a(scope.value, Is.DATASET)):
            return None  # the function of a dataset has a graph of its own too
    return None


def enters_new_graph(scope: Scope) -> bool:
    """Whether it makes a graph the default that no scope around it already has."""
    graph = None if Graph.DEVICE_SCOPE in scope.roles else _graph_of(scope)
    if graph is None or not any(Graph.NEW_GRAPH in each.roles for each in options(graph)):
        return False
    around = [_graph_of(each) for each in scope.chain() if isinstance(each, Scope)]
    return not any(each and may_be_same(each, graph) for each in around)


def _graph_of(scope: Scope) -> Value | None:
    manager = scope.value
    if not isinstance(manager, Call):
        return None
    if Graph.OPENS_SESSION in scope.roles:
        return manager.argument("graph")
    return None if scope.roles.isdisjoint({Graph.ENTERS_GRAPH, Graph.DEVICE_SCOPE}) else manager.receiver


def may_name_gpu(program: Program, scope: Scope) -> bool:
    device = scope.value.argument("device_name_or_function") if isinstance(scope.value, Call) else None
    if device is None:
        return False
    if any(map(_GPU_NAME.search, text_pieces(program, device))):
        return True
    # Other calls, such as `getenv` or a device setter, may hand on a name that they are given.
    behind = origins([device], lambda each: not (isinstance(each, Call) and each.method == "replace"))
    return any(
        Graph.NAMES_GPU in each.roles or any(map(_GPU_NAME.search, _texts_offered(program, each)))
        for each in behind
    )


def _texts_offered(program: Program, value: Value) -> list[str]:
    """The text of a literal, or the default and the choices of an option."""
    if isinstance(value, Constant):
        return text_pieces(program, value)
    default = default_of(program, value)
    if default is None:
        return []
    declared = [call for call in program.calls(Python.DECLARES_OPTION) if call.argument("default") is default]
    choices = [call.keywords["choices"] for call in declared if "choices" in call.keywords]
    return [piece for each in (default, *choices) for piece in text_pieces(program, each)]


def strict_sessions(program: Program, scope: Node) -> list[Call]:
    """The sessions that may run what a scope builds, if soft placement is certainly off in all of them."""
    return _strict_sessions_in(program, _reach(program, scope))


def is_placed_softly(program: Program, scope: Node) -> bool:
    """Whether what a scope builds is seen to run only where a missing device or kernel is no error."""
    return _is_soft_in(program, _reach(program, scope))


def _reach(program: Program, scope: Node) -> Context | None:
    """Where to look for the sessions that run what a scope builds."""
    frame = scope.frame
    if frame and any(each.index > scope.index for each in _sessions_in(program, frame)[-1:]):
        return frame
    return scope.entry if _sessions_in(program, scope.entry) else None


@remembered
def _sessions_in(program: Program, reach: Context | None) -> list[Call]:
    return program.calls(Graph.OPENS_SESSION, inside=reach)


@remembered
def _strict_sessions_in(program: Program, reach: Context | None) -> list[Call]:
    sessions = _sessions_in(program, reach)
    if program.calls(Graph.SOFT_SESSION, inside=reach) or any(session.spread for session in sessions):
        return []
    configs = [
        each
        for session in sessions
        for each in options(session.argument("config") or session)
        if each is not session
    ]
    return sessions if all(is_none(each) or _is_strict(program, each) for each in configs) else []


@remembered
def _is_soft_in(program: Program, reach: Context | None) -> bool:
    sessions = _sessions_in(program, reach)
    if not sessions:  # eager code and Keras's own session place softly
        return bool(program.calls(Graph.SOFT_SESSION, inside=reach)) or not is_graph_mode(program)
    configs = (each for session in sessions for each in options(session.argument("config") or session))
    return all(
        (settings := _soft_settings(program, config)) and all(truth(program, each) for each in settings)
        for config in configs
    )


def _soft_settings(program: Program, config: Value) -> list[Value]:
    given = config.keywords.get(SOFT_PLACEMENT) if isinstance(config, Call) else None
    return [*(write.value for write in soft_placement_writes(program, config)), *filter(None, [given])]


@remembered
def _is_strict(program: Program, config: Value) -> bool:
    if not (isinstance(config, Call) and Graph.SESSION_CONFIG in config.roles) or config.spread:
        return False
    settings = _soft_settings(program, config)
    is_handed_on = any(isinstance(event, Call) for event in escapes(program, config))
    return not is_handed_on and all(truth(program, each) is False for each in settings)


def soft_placement_writes(program: Program, config: Value) -> list[Write]:
    return [write for each in objects(config) for write in _soft_placement_writes(program).get(each, ())]


@remembered
def _soft_placement_writes(program: Program) -> dict[Value, list[Write]]:
    writes = (write for write in program.events(Write) if write.target == SOFT_PLACEMENT)
    return grouped((each, write) for write in writes if write.owner for each in objects(write.owner))


@remembered
def places_any_op(program: Program, scope: Scope) -> bool:
    """Whether an op may be built under this scope, in its own graph."""
    graphs = [each for each in program.events(Scope, scope) if enters_new_graph(each)]
    is_built_before = _runs_only_older_ops(program, scope)
    for event in program.trace.events[scope.index : scope.end]:
        if any(event.is_inside(graph) for graph in graphs) or _only_runs_graph(event):
            continue
        if adds_nodes(program, event):
            return True
        if (
            isinstance(event, Call)
            and _may_build(program, event)
            and not (is_built_before and _only_handles_data(program, event))
        ):
            return True
    return False


def _runs_only_older_ops(program: Program, scope: Scope) -> bool:
    """Whether the scope runs a model, and all that it fetches is known to have been built before it."""
    fetched = [each for run in runs(program, scope) for each in fetched_by(run)]
    fetched = [each for each in fetched if not _only_runs_graph(each)]
    return bool(fetched) and all(is_symbolic(program, each) and each.index < scope.index for each in fetched)


def _only_handles_data(program: Program, call: Call) -> bool:
    """Whether code out of sight gets nothing through which it could reach the model."""
    given = with_contents(filter(None, [call.receiver, *call.given]))
    return (
        call.is_opaque
        and not isinstance(call.callee, Function)
        and not names_framework_member(call.callee)
        and not any(
            isinstance(each, Instance) or is_symbolic(program, each) or program.is_a(each, Is.SESSION)
            for each in given
        )
    )


def _only_runs_graph(event: Node) -> bool:
    return Graph.INITIALIZES in event.roles or Graph.NO_GPU_KERNEL in event.roles


def _may_build(program: Program, call: Call) -> bool:
    if call.result is not None:
        return False
    if not call.is_opaque:
        return (
            Training.MAKES_WEIGHTS in call.roles or is_symbolic(program, call) or Training.FITS in call.roles
        )
    if isinstance(call.receiver, Constant):
        return False
    if call.api:
        return not is_standard_library(call)
    # A method of unknown data, such as `next_batch`, builds nothing unless it is given tensors.
    return (
        call.receiver is None
        or isinstance(call.receiver, Instance)
        or not call.loops
        or any(is_symbolic(program, each) for each in call.given)
    )

"""Weights that are loaded, and the initializers that run after that."""

from collections.abc import Iterator

from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.graph_mode.graphs import fetched_by, runs
from trainlint.facts.libraries import names_framework_member
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.conditions import conditions
from trainlint.facts.order.paths import happens_after
from trainlint.facts.order.positions import events_between, latest_before
from trainlint.facts.program import Program, grouped, remembered, those_inside
from trainlint.frameworks.roles import Graph, Is, Training, Weights
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Class, Element, Item, Operation, Value

_RESTORE_METHOD = "restore"  # of a saver

_BACKEND = object()  # stands for whichever session Keras uses
_USES_WEIGHTS = frozenset(
    {Training.FORWARD, Training.PREDICT, Training.FITS, Weights.SAVES, Weights.COPYABLE_VIEW, Weights.READS}
)


def overwritten_restores(program: Program) -> Iterator[tuple[Call, Call]]:
    """Each initializer that wipes out weights which were loaded and not yet used, after that loading."""
    for initializer, restore in (*_graph_initializers(program), *_model_initializers(program)):
        if restore and restore.entry is initializer.entry and _is_wasted(program, restore, initializer):
            yield restore, initializer


def _last_beside(program: Program, initializer: Call, restores: list[Call]) -> Call | None:
    """The last of these that can be in one run with the initializer."""
    return next((each for each in reversed(restores) if not are_exclusive(program, each, initializer)), None)


def _is_wasted(program: Program, restore: Call, initializer: Call) -> bool:
    if not happens_after(program, initializer, restore).always:
        return False
    is_graph = Weights.RESTORES not in restore.roles
    return not any(
        isinstance(event, Call) and _uses_weights(program, event, is_graph)
        for event in events_between(program, restore, initializer)
    )


def _uses_weights(program: Program, call: Call, is_graph: bool) -> bool:
    if call in runs(program):
        return not all(Graph.INITIALIZES in each.roles for each in fetched_by(call))
    if is_graph and call.is_opaque:
        return any(program.is_a(each, Is.SESSION) for each in call.given)
    if is_graph and Training.FORWARD in call.roles:
        return False  # it only builds ops
    return not call.roles.isdisjoint(_USES_WEIGHTS)


def _graph_initializers(program: Program) -> Iterator[tuple[Call, Call | None]]:
    """Each with the last restore into its session."""
    if not program.calls(Weights.INITIALIZES_ALL, Weights.INITIALIZES_GIVEN):
        return
    for run in runs(program):
        session = _session_of(program, run) if any(map(_initializes_all, fetched_by(run))) else None
        if session:
            loadings = (_loadings_into(program).get(each, []) for each in _aliases(program, session))
            lasts = filter(
                None, (_last_beside(program, run, those_inside(each, run.entry)) for each in loadings)
            )
            yield run, max(lasts, key=lambda each: each.index, default=None)


@remembered
def _loadings_into(program: Program) -> dict[object, list[Call]]:
    return grouped(
        (session, call) for call in _loadings(program) for session in _loaded_sessions(program, call)
    )


def _loadings(program: Program) -> list[Call]:
    """The calls that may load weights into a session. A saver that is out of sight shows by its method."""
    described = set(program.calls(Weights.RESTORES_SESSION, Weights.RESTORES_BACKEND_SESSION))
    return [
        call
        for call in program.events(Call)
        if call in described or (call.method == _RESTORE_METHOD and call.is_opaque)
    ]


def _initializes_all(op: Value) -> bool:
    if isinstance(op, Call) and Weights.INITIALIZES_GIVEN in op.roles and op.subject:
        return Weights.ALL_VARIABLES in op.subject.roles
    if isinstance(op, Call) and Weights.GROUPS in op.roles:
        return any(map(_initializes_all, op.given))
    return Weights.INITIALIZES_ALL in op.roles


def _session_of(program: Program, run: Call) -> Value | None:
    if "fetches" in run.row.signature:
        return run.receiver
    latest = next(latest_before(program.calls(Graph.OPENS_SESSION), run), None)
    return run.argument("session") or _default_session(program, run) or latest


def _default_session(program: Program, call: Call) -> Value | None:
    entered = (each.value for each in call.chain() if isinstance(each, Scope))
    return next((each for each in entered if program.is_a(each, Is.SESSION)), None)


def _loaded_sessions(program: Program, call: Call) -> set[object]:
    if Weights.RESTORES_BACKEND_SESSION not in call.roles:
        given = call.argument("sess") or next(iter(call.arguments), None)
        return {*objects(given)} if given else set()
    weights = call.argument("weights")
    if weights and any(map(is_none, options(weights))):
        return set()
    default = _default_session(program, call)
    return {_BACKEND, *(objects(default) if default else ())}


def _aliases(program: Program, session: Value) -> set[object]:
    """The keys of `_loadings_into` that may mean it."""
    own = objects(session)
    return {*own} if own.isdisjoint(_backend_sessions(program)) else {*own, _BACKEND}


@remembered
def _backend_sessions(program: Program) -> set[Value]:
    return {each for call in program.calls(Weights.BACKEND_SESSION) for each in objects(call.subject or call)}


def _model_initializers(program: Program) -> Iterator[tuple[Call, Call | None]]:
    """Each with the last restore into its model."""
    restores = [
        call
        for call in program.calls(Weights.RESTORES)
        if call.argument("strict") is None or truth(program, call.argument("strict"))
    ]
    initializers = program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA) if restores else []
    visits = (_visit_behind(each) for each in initializers if _initializes_any_layer(program, each))
    for visit in dict.fromkeys(filter(None, visits)):
        if model := visit.receiver:
            own = [each for each in restores if each.subject and may_be_same(each.subject, model)]
            if own and not _gets_new_part(program, model, own[-1], visit):
                yield visit, _last_beside(program, visit, own)


def _initializes_any_layer(program: Program, call: Call) -> bool:
    """False for one that picks layers by name, or by a class that no framework has, as adapters are."""
    if Weights.SETS_DATA in call.roles and not any(Weights.FIRST_VALUES in each.roles for each in call.given):
        return False
    return not any(_picks_special_layers(test, holds) for test, holds in conditions(program, call))


def _picks_special_layers(test: Value, holds: bool) -> bool:
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, wanted])
            | Operation(symbol="is" | "==", operands=[Call(api="builtins.type"), wanted])
        ) if holds:
            return not any(map(names_framework_member, origins([wanted])))
        case Operation(symbol=symbol, operands=operands):
            return symbol in ("in", "not in") or any(isinstance(each, Class) for each in operands)
    return False


def _gets_new_part(program: Program, model: Value, first: Call, last: Call) -> bool:
    return any(
        isinstance(event, Write) and event.owner is not None and may_be_same(event.owner, model)
        for event in events_between(program, first, last)
    )


def _visit_behind(initializer: Call) -> Call | None:
    """The call that brings every part of a model to this initializer, or that initializes a whole layer."""
    for scope in initializer.chain():
        if isinstance(scope, Scope) and isinstance(scope.value, Call) and Weights.VISITS_PARTS in scope.roles:
            return scope.value
    subjects = [initializer.subject] if initializer.subject else []
    for each in origins(subjects, lambda value: isinstance(value, (Attribute, Element, Item))):
        if isinstance(each, Call) and Weights.VISITS_PARTS in each.roles:
            return each
    return initializer if initializer.receiver and not initializer.given else None

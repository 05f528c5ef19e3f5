"""Weights that are loaded, and the initializers that run after that."""

from collections.abc import Iterator

from trainlint.facts.conditions import conditions, raises_between, runs_whenever
from trainlint.facts.constants import truth
from trainlint.facts.dataflow import origins
from trainlint.facts.graph_mode.graphs import fetched_by, runs
from trainlint.facts.guards import are_exclusive
from trainlint.facts.objects import may_be_same
from trainlint.facts.program import Program, latest_before, remembered, those_inside
from trainlint.frameworks.roles.checkpoints import Weights
from trainlint.frameworks.roles.core import Graph, Is, Training
from trainlint.frameworks.tensorflow.checkpoints import RESTORE_METHOD
from trainlint.link.contexts import Scope
from trainlint.link.events import Write
from trainlint.link.flow import is_none, options
from trainlint.link.values import Attribute, Call, Class, Element, Item, Operation, Value

_USES_WEIGHTS = frozenset(
    {Training.FORWARD, Training.PREDICT, Training.FITS, Weights.SAVES, Weights.COPYABLE_VIEW, Weights.READS}
)


def overwritten_restores(program: Program) -> Iterator[tuple[Call, Call]]:
    """Each initializer that wipes out weights which were loaded and not yet used, after that loading."""
    for initializer, restores in (*_graph_initializers(program), *_model_initializers(program)):
        restores = [each for each in restores if not are_exclusive(each, initializer)]
        if not restores or restores[-1].index > initializer.index:
            continue
        restore = restores[-1]
        if restore.entry is initializer.entry and _is_wasted(program, restore, initializer):
            yield restore, initializer


def _is_wasted(program: Program, restore: Call, initializer: Call) -> bool:
    if not runs_whenever(initializer, restore) or raises_between(program, restore, initializer):
        return False
    is_graph = Weights.RESTORES not in restore.roles
    return not any(
        isinstance(event, Call) and _uses_weights(program, event, is_graph)
        for event in program.between(restore, initializer)
    )


def _uses_weights(program: Program, call: Call, is_graph: bool) -> bool:
    if call in runs(program):
        return not all(Graph.INITIALIZES in each.roles for each in fetched_by(call))
    if is_graph and call.is_opaque:
        return any(program.is_a(each, Is.SESSION) for each in call.given)
    if is_graph and Training.FORWARD in call.roles:
        return False  # it only builds ops
    return not call.roles.isdisjoint(_USES_WEIGHTS)


def _graph_initializers(program: Program) -> Iterator[tuple[Call, list[Call]]]:
    if not program.calls(Weights.INITIALIZES_ALL, Weights.INITIALIZES_GIVEN):
        return
    for run in runs(program):
        if any(map(_initializes_all, fetched_by(run))):
            session = _session_of(program, run)
            loadings = those_inside(_loadings(program), run.entry)
            yield run, [call for call in loadings if session and _restores_into(program, call, session)]


@remembered
def _loadings(program: Program) -> list[Call]:
    """The calls that may load weights into a session. A saver that is out of sight shows by its method."""
    described = set(program.calls(Weights.RESTORES_SESSION, Weights.RESTORES_BACKEND_SESSION))
    return [
        call
        for call in program.events(Call)
        if call in described or (call.method == RESTORE_METHOD and call.is_opaque)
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


def _restores_into(program: Program, call: Call, session: Value) -> bool:
    if Weights.RESTORES_BACKEND_SESSION in call.roles:
        weights = call.argument("weights")
        is_loaded = weights is None or not any(map(is_none, options(weights)))
        return is_loaded and _is_backend_session(program, session, call)
    given = call.argument("sess") or next(iter(call.arguments), None)
    return given is not None and may_be_same(given, session)


def _is_backend_session(program: Program, session: Value, loading: Call) -> bool:
    default = _default_session(program, loading)
    if default is not None and may_be_same(default, session):
        return True
    return any(may_be_same(each.subject or each, session) for each in program.calls(Weights.BACKEND_SESSION))


def _model_initializers(program: Program) -> Iterator[tuple[Call, list[Call]]]:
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
                yield visit, own


def _initializes_any_layer(program: Program, call: Call) -> bool:
    """False for one that picks layers of the project's own classes, or by name, as adapters are."""
    if Weights.SETS_DATA in call.roles and not any(Weights.FIRST_VALUES in each.roles for each in call.given):
        return False
    tests = [test for test, _ in conditions(program, call) if isinstance(test, Operation)]
    return not any(
        test.symbol in ("in", "not in") or any(isinstance(each, Class) for each in test.operands)
        for test in tests
    )


def _gets_new_part(program: Program, model: Value, first: Call, last: Call) -> bool:
    return any(
        isinstance(event, Write) and event.owner is not None and may_be_same(event.owner, model)
        for event in program.between(first, last)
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

"""`saver.restore(session, path)`, then `session.run(tf.global_variables_initializer())`."""

from collections.abc import Iterator

from trainlint.api import Program, grouped
from trainlint.api.flow import is_none, options
from trainlint.api.graphs import fetched_by, graph_runs
from trainlint.api.objects import objects
from trainlint.api.order import all_scopes, last_of, latest_before
from trainlint.api.roles import Graph, Is, Weights
from trainlint.api.trace import Call, Value
from trainlint.rules.training.init_after_restore.overwrites import Overwrite, last_restore

_KERAS_SESSION = object()  # stands for whichever session Keras uses


def session_initializers(program: Program) -> Iterator[Overwrite]:
    """Each run that initializes all variables, with the last restore into its session."""
    if not program.calls(Weights.INITIALIZES_ALL, Weights.INITIALIZES_GIVEN):
        return
    restores = grouped(
        ((call.entry, session), call)
        for call in program.events(Call)
        for session in _sessions_restored_by(program, call)
    )
    keras_sessions = {
        session
        for call in program.calls(Weights.BACKEND_SESSION)
        for session in objects(call.subject or call)
    }
    for run in graph_runs(program):
        if any(map(_initializes_all, fetched_by(run))) and (session := _session_of(program, run)):
            own = objects(session)
            aliases = [*own] if own.isdisjoint(keras_sessions) else [*own, _KERAS_SESSION]
            lasts = (last_restore(program, restores.get((run.entry, alias), []), run) for alias in aliases)
            if restore := last_of(filter(None, lasts)):
                yield Overwrite(run, restore)


def _sessions_restored_by(program: Program, call: Call) -> set[object]:
    if Weights.RESTORES_BACKEND_SESSION in call.roles:
        weights = call.argument("weights")
        if weights and any(map(is_none, options(weights))):  # `ResNet50(weights=None)` loads nothing
            return set()
        default = _default_session(program, call)
        return {_KERAS_SESSION, *(objects(default) if default else ())}
    if call.may_act_as(Weights.RESTORES_SESSION):
        session = call.argument("sess") or next(iter(call.arguments), None)
        return {*objects(session)} if session else set()
    return set()


def _initializes_all(op: Value) -> bool:
    if isinstance(op, Call) and Weights.INITIALIZES_GIVEN in op.roles and op.subject:
        return Weights.ALL_VARIABLES in op.subject.roles
    if isinstance(op, Call) and Weights.GROUPS in op.roles:
        return any(map(_initializes_all, op.given))
    return Weights.INITIALIZES_ALL in op.roles


def _session_of(program: Program, run: Call) -> Value | None:
    """The session of `session.run(op)` or of `op.run()`."""
    if "fetches" in run.row.signature:
        return run.receiver
    latest = next(latest_before(program.calls(Graph.OPENS_SESSION), run), None)
    return run.argument("session") or _default_session(program, run) or latest


def _default_session(program: Program, call: Call) -> Value | None:
    return next((scope.value for scope in all_scopes(call) if program.is_a(scope.value, Is.SESSION)), None)

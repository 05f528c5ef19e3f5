"""What it does: Finds an initializer that runs after weights were restored, before anything has used them.

Why it is bad: The initializer puts first values over the loaded ones. Nothing fails: training starts from
scratch although it seems to resume, or an untrained model is evaluated or exported.

Example:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    weight = tf.Variable(0.0)
    saver = tf.train.Saver()
    with tf.Session() as session:
        saver.restore(session, "./trained")
        session.run(tf.global_variables_initializer())
        value = session.run(weight)

Use instead:
    import tensorflow.compat.v1 as tf

    tf.disable_eager_execution()
    weight = tf.Variable(0.0)
    saver = tf.train.Saver()
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        saver.restore(session, "./trained")
        value = session.run(weight)

Limits: An initializer under a condition of its own is not reported, nor is one for only a part of the model.
"""

from collections.abc import Iterator

from trainlint.api import Program, Report, grouped, remembered, route, rule, step
from trainlint.api.flow import ANYTHING, is_none, options, sources_of, truth
from trainlint.api.graphs import fetched_by, graph_runs
from trainlint.api.libraries import names_framework_member
from trainlint.api.objects import known_changes, may_be_same, objects, unknown_calls
from trainlint.api.order import (
    all_scopes,
    conditions,
    happens_after,
    happens_between,
    in_order,
    last_of,
    latest_before,
    runs_with,
    those_between,
)
from trainlint.api.roles import Graph, Is, Training, Weights
from trainlint.api.trace import Attribute, Call, Class, Element, Item, Operation, Value

_USES_WEIGHTS = (Training.PREDICT, Training.FITS, Weights.SAVES, Weights.COPYABLE_VIEW, Weights.READS)
_KERAS_SESSION = object()  # stands for whichever session Keras uses
_PART_OF = ANYTHING.only_through(lambda value: isinstance(value, (Attribute, Element, Item)))


@rule("TL513", "init-after-restore", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for initializer, restore in (*_session_initializers(program), *_model_initializers(program)):
        if restore and _is_overwritten_unused(program, restore, initializer):
            yield Report(
                initializer,
                f"This initializes the weights that `{program.label(restore)}` has loaded, so they are lost",
                "Initialize first and restore afterwards, or initialize only what was not restored.",
                [
                    *route(None, restore),
                    step(restore, "the weights are loaded here"),
                    *route(None, initializer),
                    step(initializer, "and overwritten here"),
                ],
            )


def _last_restore(program: Program, restores: list[Call], initializer: Call) -> Call | None:
    """The last of `restores` that can run along with `initializer`. If it comes later, nothing is lost."""
    return next((call for call in reversed(restores) if runs_with(program, call, initializer).possibly), None)


def _is_overwritten_unused(program: Program, restore: Call, initializer: Call) -> bool:
    if restore.entry is not initializer.entry or not happens_after(program, initializer, restore).always:
        return False
    uses = _uses_of_weights(program, Weights.RESTORES not in restore.roles)
    return happens_between(program, restore, initializer, those_between(uses, restore, initializer)).never


@remembered
def _uses_of_weights(program: Program, are_in_session: bool) -> list[Call]:
    uses = set(program.calls(*_USES_WEIGHTS))
    forwards = program.calls(Training.FORWARD)
    if are_in_session:  # calling a model then only builds ops
        uses.difference_update(forwards)
        for call in unknown_calls(program):
            if any(program.is_a(argument, Is.SESSION) for argument in call.given):
                uses.add(call)
    else:
        uses.update(forwards)
    uses.update(
        run for run in graph_runs(program) if not all(Graph.INITIALIZES in op.roles for op in fetched_by(run))
    )
    return in_order(uses)


# Sessions: `saver.restore(session, path)`, then `session.run(tf.global_variables_initializer())`


def _session_initializers(program: Program) -> Iterator[tuple[Call, Call | None]]:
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
            lasts = (_last_restore(program, restores.get((run.entry, alias), []), run) for alias in aliases)
            yield run, last_of(filter(None, lasts))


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


# Models: `model.load_state_dict(state)`, then `model.apply(initialize)`


def _model_initializers(program: Program) -> Iterator[tuple[Call, Call | None]]:
    """Each call that initializes a whole model, with the last restore into that model."""
    restores = [
        call
        for call in program.calls(Weights.RESTORES)
        if call.argument("strict") is None or truth(program, call.argument("strict"))
    ]
    setters = program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA) if restores else []
    initializers = (
        _call_on_model(program, call) for call in setters if _initializes_any_layer(program, call)
    )
    for initializer in dict.fromkeys(filter(None, initializers)):
        if model := initializer.receiver:
            own = [call for call in restores if call.subject and may_be_same(call.subject, model)]
            # After `model.head = Linear(...)`, the initializer may be meant for the new part.
            if own and not those_between(known_changes(program, model), own[-1], initializer):
                yield initializer, _last_restore(program, own, initializer)


def _initializes_any_layer(program: Program, setter: Call) -> bool:
    """False if `setter` copies in other values, or is only for some layers, such as adapters."""
    is_copy = Weights.SETS_DATA in setter.roles
    if is_copy and not any(Weights.FIRST_VALUES in argument.roles for argument in setter.given):
        return False
    return not any(_picks_special_layers(program, *outcome) for outcome in conditions(program, setter))


def _picks_special_layers(program: Program, test: Value, holds: bool) -> bool:
    """Whether `test` picks layers by name, or by a class that no framework has."""
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, classes])
            | Operation(symbol="is" | "==", operands=[Call(api="builtins.type"), classes])
        ) if holds:
            return not any(map(names_framework_member, sources_of(program, [classes], ANYTHING)))
        case Operation(symbol=symbol, operands=operands):
            return symbol in ("in", "not in") or any(isinstance(operand, Class) for operand in operands)
    return False


def _call_on_model(program: Program, setter: Call) -> Call | None:
    """The `model.apply(...)` or `model.modules()` that leads to `setter`, or `layer.reset_parameters()`."""
    managers = [scope.value for scope in all_scopes(setter)]
    wholes = sources_of(program, [setter.subject] if setter.subject else [], _PART_OF)
    for call in (*managers, *wholes):
        if isinstance(call, Call) and Weights.VISITS_PARTS in call.roles:
            return call
    return setter if setter.receiver and not setter.given else None

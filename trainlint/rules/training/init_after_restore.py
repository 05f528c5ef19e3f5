"""What it does: Finds an initializer that runs after weights were restored, or were loaded with a pretrained
model, before anything has used them.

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
On a pretrained model it must reach a kind of layer that all such models have.
"""

from collections.abc import Iterator

from trainlint.api import NEVER, Answer, Doubt, Program, Report, grouped, remembered, route, rule, step
from trainlint.api.flow import ANYTHING, OBJECT, is_none, options, sources_of, truth, uses_of
from trainlint.api.graphs import fetched_by, graph_runs
from trainlint.api.libraries import imported_packages, last_name, names_framework_member
from trainlint.api.objects import held_by, known_changes, may_be_same, objects, unknown_calls
from trainlint.api.order import (
    all_scopes,
    conditions,
    happens_after,
    happens_between,
    in_order,
    is_earlier,
    last_of,
    latest_before,
    runs_with,
    those_between,
)
from trainlint.api.roles import Graph, Is, Parameter, Training, Weights
from trainlint.api.trace import Api, Attribute, Call, Class, Constant, Element, Item, Operation, Value, Write

_USES_WEIGHTS = (Training.PREDICT, Training.FITS, Weights.SAVES, Weights.COPYABLE_VIEW, Weights.READS)
_KERAS_SESSION = object()  # stands for whichever session Keras uses
_PART_OF = ANYTHING.only_through(lambda value: isinstance(value, (Attribute, Element, Item)))


@rule("TL513", "init-after-restore", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report | Doubt]:
    pairs = (*_session_initializers(program), *_model_initializers(program), *_pretrained_models(program))
    reported = set()
    for initializer, restore in pairs:
        if not restore or initializer in reported:
            continue
        answer = _is_overwritten_unused(program, restore, initializer)
        if answer.never:
            continue
        message = f"This initializes the weights that `{program.label(restore)}` has loaded, so they are lost"
        if answer.cause:
            yield Doubt(initializer, answer.cause, message)
        else:
            reported.add(initializer)
            yield Report(
                initializer,
                message,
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


def _is_overwritten_unused(program: Program, restore: Call, initializer: Call) -> Answer:
    if restore.entry is not initializer.entry or not is_earlier(restore, initializer):
        return NEVER
    is_in_session = initializer in graph_runs(program)
    uses = those_between(_uses_of_weights(program, is_in_session), restore, initializer)
    if happens_between(program, restore, initializer, uses).possibly:
        return NEVER
    return happens_after(program, initializer, restore)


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
            own = [call for call in restores if (into := _restored_by(call)) and may_be_same(into, model)]
            # After `model.head = Linear(...)`, the initializer may be meant for the new part.
            if own and not those_between(known_changes(program, model), own[-1], initializer):
                yield initializer, _last_restore(program, own, initializer)


def _restored_by(restore: Call) -> Value | None:
    return restore.argument(Parameter.MODEL) or restore.subject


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


# Pretrained models: `self.encoder = AutoModel.from_pretrained(name)`, then `self.apply(initialize)`


def _pretrained_models(program: Program) -> Iterator[tuple[Call, Call]]:
    """Each call that initializes the layers of a pretrained model, with the call that made the model."""
    for setter in program.calls(Weights.INITIALIZES_IN_PLACE, Weights.SETS_DATA):
        visit = _call_on_model(program, setter)
        if not (visit and visit.receiver and visit is not setter and _initializes_any_layer(program, setter)):
            continue
        tests = [test for test in conditions(program, setter) if test not in conditions(program, visit)]
        for model, layer in _pretrained_parts(program, visit):
            if all(_lets_through(program, *test, layer) for test in tests):
                yield visit, model


@remembered
def _pretrained_parts(program: Program, visit: Call) -> list[tuple[Call, str]]:
    """The pretrained models that `visit` goes through, each with a class of layer that it is sure to have."""
    parts = in_order(held_by(visit.receiver)) if visit.receiver else []
    return [
        (part, layer)
        for part in parts
        if isinstance(part, Call) and (layer := _pretrained_layer(program, part))
        if may_be_same(part, visit.receiver or part) or _is_attached_before(program, part, visit)
    ]


def _is_attached_before(program: Program, part: Call, visit: Call) -> bool:
    stores = (use for use in uses_of(program, [part], OBJECT) if isinstance(use, Write))
    return any(store.kind == "attribute" and is_earlier(store, visit) for store in stores)


def _pretrained_layer(program: Program, model: Call) -> str | None:
    """Every transformer has linear layers, and every model of images has a convolution."""
    if last_name(model) == "from_pretrained":
        return "Linear" if program.is_a(model, Is.MODEL) else None
    choice = model.keywords.get("pretrained") or model.keywords.get("weights")
    is_of_images = program.is_a(model, Is.MODEL) or "torchvision" in imported_packages(program)
    return "Conv2d" if choice and is_of_images and truth(program, choice) is not False else None


def _lets_through(program: Program, test: Value, holds: bool, layer: str) -> bool:
    """Whether each layer of the class `layer` gives `test` the outcome `holds`."""
    match test:
        case (
            Operation(symbol="isinstance", operands=[_, classes])
            | Operation(symbol="is" | "==", operands=[Call(api="builtins.type"), classes])
        ):
            named = (part for part in sources_of(program, [classes], ANYTHING) if isinstance(part, Api))
            return any(part.qualified.endswith(f".{layer}") for part in named) is holds
        case Operation(symbol="hasattr", operands=[_, Constant(value="weight" | "reset_parameters")]):
            return holds
        case Operation(symbol="or", operands=operands) if holds:
            return any(_lets_through(program, operand, holds, layer) for operand in operands)
    return False

"""`model.load_state_dict(state)`, then `model.apply(initialize)` or `model.init_weights()`."""

import re
from collections.abc import Iterator

from trainlint.api import Cause, Program, grouped, remembered
from trainlint.api.code import named_functions, names_in, syntax
from trainlint.api.flow import CONTENTS, sources_of, truth
from trainlint.api.libraries import last_name
from trainlint.api.objects import held_by, known_changes, objects, unknown_calls
from trainlint.api.order import (
    frames_around,
    happens_after,
    in_order,
    is_earlier,
    is_in_constructor,
    runs_with,
    those_between,
)
from trainlint.api.roles import Is, Parameter, Training, Weights
from trainlint.api.trace import Attribute, Call, Constant, Function, Item, Node, Partial, Value, Write
from trainlint.rules.training.init_after_restore.overwrites import Overwrite, last_restore
from trainlint.rules.training.init_after_restore.setters import (
    call_on_model,
    first_value_setters,
    reaches_layers,
    wholes_of,
)

# The usual names for the initializer of a whole model, unlike `reset_head`.
_WHOLE_INITIALIZER = re.compile(r"_*(re_?)?(init|initiali[sz]e|reset)_(all_|model_)?(weights?|param(eter)?s)")
_DRAWS = re.compile(r"(\w+_)?(normal|uniform)_|apply|reset_parameters")
_BODY_LAYERS = ("Conv2d", "Embedding")  # a new head has neither


def model_initializers(program: Program) -> Iterator[Overwrite]:
    """Each call that initializes a restored model or a part of it, with the last restore into that model."""
    if not _restores_by_model(program):
        return
    for setter in first_value_setters(program):
        yield from _of_whole(program, setter) or _of_part(program, setter)
    for call in (*unknown_calls(program), *program.calls(Weights.VISITS_PARTS)):
        name = _unseen_function(call)
        if call.receiver and _WHOLE_INITIALIZER.fullmatch(name):
            for restore in _restore_before(program, call.receiver, call):
                is_shown = _is_strict(program, restore) and name in _drawing_functions(program)
                yield Overwrite(call, restore, None if is_shown else Cause("unknown code", call))


def _unseen_function(call: Call) -> str:
    """The `init_weights` of `model.init_weights()` or of `model.apply(model.init_weights)`."""
    if Weights.VISITS_PARTS not in call.roles:
        return call.method or ""
    function = next(iter(call.given), None)
    return function.attribute if isinstance(function, Attribute) else ""


def _of_whole(program: Program, setter: Call) -> list[Overwrite]:
    visit = call_on_model(program, setter)
    if visit and visit.receiver and (restores := _restore_before(program, visit.receiver, visit)):
        reaches_body = any(reaches_layers(program, setter, layer) for layer in _BODY_LAYERS)
        return [
            _overwrite(visit, restore, reaches_body or _is_strict(program, restore)) for restore in restores
        ]
    return [
        _overwrite(frame.call, restore, _is_strict(program, restore))
        for frame in reversed(list(frames_around(setter)))
        if _WHOLE_INITIALIZER.fullmatch(frame.function.definition.name)
        for model in frame.call.arguments[:1]
        for restore in _restore_before(program, model, frame.call)
    ][:1]


def _of_part(program: Program, setter: Call) -> list[Overwrite]:
    """Fine-tuning may start a part anew on purpose. A run that resumes, with its optimizer, does not."""
    visit = call_on_model(program, setter)
    wholes = wholes_of(program, visit.receiver if visit else setter.subject)
    for model in dict.fromkeys(model for whole in wholes for model in _restored_around(program, whole)):
        for restore in _restore_before(program, model, setter):
            outermost = [frame.call for frame in frames_around(setter) if not restore.is_inside(frame)][-1:]
            initializer = visit if visit and not outermost else next(iter(outermost), setter)
            if not is_in_constructor(setter, restore.frame):
                return [_overwrite(initializer, restore, _resumes(program, restore))]
    return []


def _overwrite(initializer: Call, restore: Call, is_mistake: bool) -> Overwrite:
    return Overwrite(initializer, restore, None if is_mistake else Cause("purpose", initializer))


def _restore_before(program: Program, model: Value, initializer: Call) -> list[Call]:
    """The last restore into `model`, unless another is sure to follow or `model` has had a new part since."""
    by_model = _restores_by_model(program)
    own = in_order({call for made in objects(model) for call in by_model.get(made, ())})
    own = [call for call in own if call.entry is initializer.entry]
    restore = last_restore(program, [call for call in own if is_earlier(call, initializer)], initializer)
    later = [call for call in own if is_earlier(initializer, call)]
    if restore is None or any(happens_after(program, later, call).always for call in (restore, initializer)):
        return []
    # After `model.head = Linear(...)`, the initializer may be meant for the new part.
    changes = those_between(known_changes(program, model), restore, initializer)
    return [] if any(map(_may_add_part, changes)) else [restore]


def _may_add_part(change: Node) -> bool:
    return not (isinstance(change, Write) and isinstance(change.value, (Constant, Function, Partial)))


@remembered
def _restores_by_model(program: Program) -> dict[Value, list[Call]]:
    return grouped(
        (made, restore)
        for restore in program.calls(Weights.RESTORES)
        for into in _restored_by(program, restore)
        if not program.is_a(into, Is.OPTIMIZER)
        for made in objects(into)
    )


def _restored_by(program: Program, restore: Call) -> list[Value]:
    """Some restores fill a dict in place, which holds the model or its `state_dict()`."""
    into = restore.argument(Parameter.MODEL) or restore.subject
    if into is None or program.is_a(into, Is.MODEL, Is.OPTIMIZER) or into is restore.receiver:
        return [into] if into else []
    return [held for held in sources_of(program, [into], _STATE_OF) if not isinstance(held, Constant)]


def _state_of(_: Program, value: Value) -> list[Value]:
    if isinstance(value, Item):
        return [value.base]
    if isinstance(value, Call) and last_name(value).endswith("state_dict") and value.subject:
        return [value.subject]
    return []


_STATE_OF = CONTENTS.also(_state_of)


def _restored_around(program: Program, part: Value) -> list[Value]:
    return [model for made in in_order(objects(part)) for model in _restored_by_part(program).get(made, ())]


@remembered
def _restored_by_part(program: Program) -> dict[Value, list[Value]]:
    return grouped((part, model) for model in _restores_by_model(program) for part in held_by(model))


def _is_strict(program: Program, restore: Call) -> bool:
    return restore.argument("strict") is None or truth(program, restore.argument("strict")) is not False


def _resumes(program: Program, restore: Call) -> bool:
    of_optimizers = [
        call
        for call in program.calls(Weights.RESTORES, Training.LOADS_STATE)
        if any(program.is_a(into, Is.OPTIMIZER) for into in _restored_by(program, call))
    ]
    return _is_strict(program, restore) and runs_with(program, of_optimizers, restore).always


@remembered
def _drawing_functions(program: Program) -> set[str]:
    """The names of the project's initializers that draw first values, themselves or in a helper."""
    functions = named_functions(program)
    initializers = [function for function in functions if _WHOLE_INITIALIZER.fullmatch(function.name)]
    named = {name for function in initializers for name in names_in(function)}
    helpers = {function.name for function in functions if function.name in named and _draws(function)}
    return {
        function.name
        for function in initializers
        if _draws(function) or not helpers.isdisjoint(names_in(function))
    }


def _draws(function: syntax.Function) -> bool:
    return any(map(_DRAWS.fullmatch, names_in(function)))

"""Pass `training=True`, unless that reaches evaluation too, or runs code that fails only in training."""

from trainlint.api import Program, remembered
from trainlint.api.code import events_of_same_code, names_in, parts_of, syntax, walk
from trainlint.api.fixes import Codemod, SetKeyword
from trainlint.api.flow import ANYTHING, number, options, sources_of
from trainlint.api.libraries import DROPOUT_KEYWORD, TRAINING_FLAG, last_name
from trainlint.api.networks import forward_calls, models_run_in
from trainlint.api.objects import Maker, all_layers, flattened, layers_in, made_by, objects
from trainlint.api.order import all_scopes, first_of, frames_around, guards
from trainlint.api.roles import Is, Layer, Training
from trainlint.api.trace import Call, Constant, Value
from trainlint.rules.training.missing_training_flag.layer_modes import own_call_method

_DROPOUT_RATES = ("rate", DROPOUT_KEYWORD, "recurrent_dropout")  # parameters of layers


def pass_training_flag(program: Program, call: Call, model: Value, gradient: Call) -> Codemod | None:
    """The fix for `call`, which runs `model` on the tape that `gradient` is taken from."""
    if _may_also_evaluate(program, call, gradient) or made_by(model, Maker.UNKNOWN).possibly:
        return None
    if not all(program.is_a(candidate, Is.MODEL) for candidate in objects(model)):
        return None
    if _has_mask_of_fixed_size(program):
        return None
    for layer in all_layers(program, model):
        if (
            _changes_signature(layer)
            or _has_invalid_rate(program, layer)
            or _may_drop_integers(program, layer)
        ):
            return None
    return SetKeyword(
        place=call.place, name=TRAINING_FLAG, template="True", safe=False, message="Pass `training=True`"
    )


def _may_also_evaluate(program: Program, call: Call, gradient: Call) -> bool:
    """Whether `call` is in a helper that others may use, or also runs when no `gradient` is taken."""
    tape = next(scope for scope in all_scopes(call) if scope.value is gradient.receiver)
    if any(frames_around(call, tape)) or any(
        guard.kind == "branch" for guard in guards(gradient, tape.context)
    ):
        return True
    forwards = sum(Training.FORWARD in run.roles for run in events_of_same_code(program, call))
    return forwards > sum(Layer.GRADIENT_OF in run.roles for run in events_of_same_code(program, gradient))


def _changes_signature(layer: Value) -> bool:
    """Whether `if training:` in the layer's `call` needs an optional argument or may change the result."""
    method = own_call_method(layer)
    if method is None:
        return False
    code = method.definition
    optional = {parameter.name for parameter in code.parameters if parameter.default} - {TRAINING_FLAG}
    return any(
        optional & names_in(branch)
        or any(parts_of(branch, kind) for kind in (syntax.Leave, syntax.Display, syntax.Mapping))
        for branch in walk(code)
        if isinstance(branch, (syntax.If, syntax.Conditional)) and TRAINING_FLAG in names_in(branch.test)
    )


def _has_invalid_rate(program: Program, layer: Value) -> bool:
    """Whether `layer` has a known dropout rate that only training refuses."""
    if not (
        isinstance(layer, Call) and layer.roles & {Layer.NEEDS_TRAINING_FLAG, Layer.NEEDS_FLAG_IF_DROPOUT}
    ):
        return False
    given = filter(None, map(layer.argument, _DROPOUT_RATES))
    rates = (number(program, option) for argument in given for option in options(argument))
    return any(rate is not None and not 0 <= rate < 1 for rate in rates)


@remembered
def _has_mask_of_fixed_size(program: Program) -> bool:
    """Whether any dropout has a `noise_shape` that may not fit its input, which only training checks."""
    calls = program.events(Call)
    shapes = [call.keywords["noise_shape"] for call in calls if "noise_shape" in call.keywords]
    shapes += [shape for call in calls if last_name(call) == "Dropout" for shape in call.arguments[1:2]]
    return not all(isinstance(size, Constant) and size.value in (None, 1) for size in flattened(shapes))


def _may_drop_integers(program: Program, layer: Value) -> bool:
    """Whether `layer` is or starts with a dropout that may get integers, on which it fails in training."""
    if _is_dropout(layer):
        return bool(forward_calls(program, layer)) and not _gets_floats(program, layer)
    if not isinstance(layer, Call) or Layer.FROM_OUTPUTS in layer.roles:
        return False
    first = first_of(
        part for part in layers_in(program, layer) if _is_dropout(part) or _has_weights(program, part)
    )
    return first is not None and _is_dropout(first) and not _gets_floats(program, layer)


def _gets_floats(program: Program, layer: Value) -> bool:
    """Whether `layer` is called, and always on something that has passed a layer with weights."""

    def has_passed_weights(call: Call) -> bool:
        models = models_run_in(sources_of(program, call.given[:1], ANYTHING))
        return any(_has_weights(program, model) for model in models)

    calls = forward_calls(program, layer)
    return bool(calls) and all(map(has_passed_weights, calls))


def _has_weights(program: Program, layer: Value) -> bool:
    return any(Training.MAKES_WEIGHTS in part.roles for part in all_layers(program, layer))


def _is_dropout(layer: Value) -> bool:
    """Variants such as `SpatialDropout1D` count, and so does noise, which also needs floats to train."""
    return isinstance(layer, Call) and ("Dropout" in last_name(layer) or last_name(layer) == "GaussianNoise")

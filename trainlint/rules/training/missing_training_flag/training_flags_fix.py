"""Tell a model that it is being trained."""

from trainlint import syntax
from trainlint.autofix.codemods import SetKeyword
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import TRAINING_FLAG
from trainlint.facts.blocks import runs_of
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import origins
from trainlint.facts.frames import frames_around
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import calls_on, flattened, objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import all_layers, layers_in
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, remembered
from trainlint.facts.source_code import names_in, walk
from trainlint.frameworks.roles import Is, Layer, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.values import Call, Constant, Value
from trainlint.rules.training.missing_training_flag.training_flags import Unflagged, own_call_method

_DROPOUT_LAYER = "Dropout"  # the names of its variants hold this too
_DROPOUT_RATES = ("rate", "dropout", "recurrent_dropout")  # parameters of layers
_NOISE_LAYER = "GaussianNoise"
_MASK_SHAPE_KEYWORD = "noise_shape"  # its second parameter, which only training checks against the input


def pass_training_flag(program: Program, found: Unflagged) -> Codemod | None:
    """A call in a helper below the tape, or under a tape that may not be used, may also serve evaluation."""
    call, gradient = found.call, found.training
    tape = next(each for each in call.chain() if isinstance(each, Scope) and each.value is gradient.receiver)
    if any(frames_around(call, tape)):
        return None
    if any(guard.sort == "branch" for guard in guards(gradient, tape.context)):
        return None
    forwards = sum(Training.FORWARD in each.roles for each in runs_of(program, call))
    if forwards > sum(Layer.GRADIENT_OF in each.roles for each in runs_of(program, gradient)):
        return None
    if not (call.receiver and _only_switches_layers(program, call.receiver)):
        return None
    if _has_mask_of_fixed_size(program) or not _drops_only_floats(program, call.receiver):
        return None
    if any(_may_drop_everything(program, each) for each in all_layers(program, call.receiver)):
        return None
    return SetKeyword(
        place=call.place, name=TRAINING_FLAG, template="True", safe=False, message="Pass `training=True`"
    )


def _only_switches_layers(program: Program, model: Value) -> bool:
    """Whether it is always a Keras model, and no `call` in it takes or gives other things in training."""
    if not all(
        program.is_a(each, Is.MODEL) and maker_of(each) not in Maker.UNKNOWN for each in objects(model)
    ):
        return False
    methods = filter(None, map(own_call_method, all_layers(program, model)))
    return not any(_may_change_with_flag(each.definition) for each in methods)


def _may_drop_everything(program: Program, layer: Value) -> bool:
    """Whether it has a known rate that is not under 1, which only training refuses."""
    if not (
        isinstance(layer, Call) and layer.roles & {Layer.NEEDS_TRAINING_FLAG, Layer.NEEDS_FLAG_IF_DROPOUT}
    ):
        return False
    given = filter(None, map(layer.argument, _DROPOUT_RATES))
    rates = (number(program, each) for rate in given for each in options(rate))
    return any(each is not None and not 0 <= each < 1 for each in rates)


def _drops_only_floats(program: Program, model: Value) -> bool:
    """Whether each dropout comes after a layer with weights. On integers it fails, but only in training."""
    layers = all_layers(program, model)
    if not _dropouts_of_raw_input(program).isdisjoint(layers):
        return False
    stacks = (each for each in layers if isinstance(each, Call) and Layer.FROM_OUTPUTS not in each.roles)
    return all(_follows_weights(program, each) for each in stacks if _starts_with_dropout(program, each))


def _starts_with_dropout(program: Program, stack: Call) -> bool:
    """Whether no layer with weights was made before its first dropout."""
    layers = sorted(layers_in(program, stack), key=lambda each: each.index)
    first = next((each for each in layers if _is_dropout(each) or _has_weights(program, each)), None)
    return first is not None and _is_dropout(first)


@remembered
def _dropouts_of_raw_input(program: Program) -> set[Value]:
    calls = program.calls(Training.FORWARD)
    applied = {each for call in calls if call.receiver for each in objects(call.receiver)}
    return {each for each in applied if _is_dropout(each) and not _follows_weights(program, each)}


def _follows_weights(program: Program, layer: Value) -> bool:
    """Whether it is applied, and always to something that a layer with weights has made."""

    def is_weighted(value: Value) -> bool:
        if not isinstance(value, Call):
            return False
        is_applied = Training.FORWARD in value.roles and value.receiver is not None
        return is_applied and any(_has_weights(program, each) for each in objects(value.receiver or value))

    calls = [each for each in calls_on(program, layer) if Training.FORWARD in each.roles]
    return bool(calls) and all(any(map(is_weighted, origins(each.given[:1]))) for each in calls)


def _has_weights(program: Program, layer: Value) -> bool:
    return any(Training.MAKES_WEIGHTS in each.roles for each in all_layers(program, layer))


def _is_dropout(layer: Value) -> bool:
    """A noise layer counts as one: it also needs floats, and only in training."""
    name = last_name(layer) or ""
    return isinstance(layer, Call) and (_DROPOUT_LAYER in name or name == _NOISE_LAYER)


@remembered
def _has_mask_of_fixed_size(program: Program) -> bool:
    """Whether a dropout layer has a shape for its mask that may not fit its input."""
    for call in program.events(Call):
        shapes = call.arguments[1:2] if last_name(call) == _DROPOUT_LAYER else []
        shapes += [each for name, each in call.keywords.items() if name == _MASK_SHAPE_KEYWORD]
        if not all(isinstance(each, Constant) and each.value in (None, 1) for each in flattened(shapes)):
            return True
    return False


def _may_change_with_flag(method: syntax.Function) -> bool:
    """Whether a branch on the flag returns, needs an optional argument, or decides what is returned."""
    optional = {each.name for each in method.parameters if each.default} - {TRAINING_FLAG}
    for branch in walk(method):
        if isinstance(branch, (syntax.If, syntax.Conditional)) and TRAINING_FLAG in names_in(branch.test):
            changes_form = (syntax.Leave, syntax.Display, syntax.Mapping)
            if optional & names_in(branch) or any(isinstance(each, changes_form) for each in walk(branch)):
                return True
    return False

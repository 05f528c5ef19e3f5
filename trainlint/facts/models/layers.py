"""How models are put together: their constructors, their forward passes and their weights."""

from trainlint.facts.call_stack import frames_around, self_of
from trainlint.facts.constants import truth
from trainlint.facts.libraries import row_of
from trainlint.facts.library_names import FREEZING_SWITCH, GRADIENT_FLAG
from trainlint.facts.objects.contents import objects_in
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Is, Layer, Output, Training
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.values import Call, Class, Instance, Value

# A layer has nothing to train if one of these keywords is false.
_WEIGHT_SWITCHES = frozenset({"affine", "elementwise_affine", "scale", FREEZING_SWITCH, GRADIENT_FLAG})
# These keywords give a layer ready-made weights.
_GIVEN_WEIGHTS = frozenset({"weights", "_weight", "embedding_table"})


def forward_around(node: Node) -> Frame | None:
    """The innermost run of a model's `forward`, `call` or `construct` that `node` happens in."""
    return next(filter(_is_forward, frames_around(node)), None)


def forwards_of(program: Program, model: Instance) -> list[Frame]:
    """The runs of the `forward`, `call` or `construct` of `model`."""
    return list(filter(_is_forward, _frames_by_object(program).get(model, ())))


def construction_of(program: Program, model: Instance) -> Frame | None:
    """The run of the `__init__` of `model`."""
    frames = _frames_by_object(program).get(model, ())
    return next((frame for frame in frames if frame.function.definition.name == "__init__"), None)


def untrained_weights(program: Program, model: Value) -> Value | None:
    """The first part of a newly made `model` that has random weights, such as `nn.Linear(4, 2)`."""
    if isinstance(model, Instance):
        return _weights_of_instance(program, model)
    for part in all_layers(program, model) if program.is_a(model, Is.MODEL) else [model]:
        if isinstance(part, Instance) and (weights := untrained_weights(program, part)):
            return weights
        if isinstance(part, Call) and _needs_training(program, part):
            return part
        # As after `level = nn.Module()` and `level.block = Block()`.
        for held in part.attributes.values.values() if isinstance(part, Call) and part.attributes else ():
            if isinstance(held, Instance) and (weights := untrained_weights(program, held)):
                return weights
    return None


def _weights_of_instance(program: Program, model: Instance) -> Value | None:
    if any(Output.LINEAR in row_of(base).roles for base in model.of.foreign_bases):
        return model
    construction = construction_of(program, model)
    if construction is None:
        return model if _always_makes_weights(program, model.of) else None
    if weights := _weights_made_in(program, construction):
        return weights
    # As in `Residual(Linear(4, 4))`.
    wrapped = (part for part in objects_in(construction.call.given) if part.statement is model.statement)
    layers = (part for part in wrapped if is_earlier(part, model) and program.is_a(part, Is.MODEL))
    return next(filter(None, (untrained_weights(program, layer) for layer in layers)), None)


@remembered
def _always_makes_weights(program: Program, of: Class) -> bool:
    """Whether each construction that was followed does. They stand in for those past the limit."""
    followed = [run for model in of.instances if (run := construction_of(program, model))]
    return bool(followed) and all(_weights_made_in(program, run) for run in followed)


def _weights_made_in(program: Program, construction: Frame) -> Call | None:
    made = program.calls(Training.MAKES_WEIGHTS, inside=construction)
    return next((call for call in made if _needs_training(program, call)), None)


def _needs_training(program: Program, call: Call) -> bool:
    if Training.MAKES_WEIGHTS not in call.roles or not _GIVEN_WEIGHTS.isdisjoint(call.keywords):
        return False
    switches = [value for name, value in call.keywords.items() if name in _WEIGHT_SWITCHES]
    if program.is_a(call, Is.AUTOGRAD_TENSOR):
        switches += call.arguments[1:]  # as in `Parameter(data, False)`
    elif Layer.RANDOM_WEIGHTS not in call.roles:
        return False
    return all(truth(program, switch) for switch in switches)


def _is_forward(frame: Frame) -> bool:
    model = self_of(frame)
    kind = model.of.kind if model else None
    return kind is not None and kind.method("__call__").forwards == frame.function.definition.name


@remembered
def _frames_by_object(program: Program) -> dict[Instance, list[Frame]]:
    return grouped((owner, frame) for frame in program.events(Frame) if (owner := self_of(frame)))

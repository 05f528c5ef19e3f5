"""How models are put together: their layers, their weights and their forward passes."""

from trainlint.facts.constants import truth
from trainlint.facts.frames import frames_around, self_of
from trainlint.facts.objects.aliases import row_of
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Is, Layer, Output, Training
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.values import Call, Instance, Value

# Keywords of layers: false leaves one with nothing to train, or it gets its weights ready-made.
_WEIGHT_SWITCHES = ("affine", "elementwise_affine", "trainable", "scale", "requires_grad")
_GIVEN_WEIGHTS = ("weights", "_weight", "embedding_table")


def _is_forward(frame: Frame) -> bool:
    """Whether it is the method that a framework runs when a model is called."""
    model = self_of(frame)
    kind = model.of.kind if model else None
    return kind is not None and kind.method("__call__").forwards == frame.function.definition.name


def forward_around(node: Node) -> Frame | None:
    """The innermost forward pass that it happens in."""
    return next(filter(_is_forward, frames_around(node)), None)


def forwards_of(program: Program, model: Instance) -> list[Frame]:
    return list(filter(_is_forward, _frames_by_object(program).get(model, ())))


def construction_of(program: Program, model: Instance) -> Frame | None:
    frames = _frames_by_object(program).get(model, ())
    return next((each for each in frames if each.function.definition.name == "__init__"), None)


@remembered
def _frames_by_object(program: Program) -> dict[Instance, list[Frame]]:
    return grouped((owner, frame) for frame in program.events(Frame) if (owner := self_of(frame)))


def untrained_weights(program: Program, model: Value) -> Value | None:
    """What gives a newly made layer or model weights that need training."""
    if isinstance(model, Instance):
        if any(Output.LINEAR in row_of(base).roles for base in model.of.foreign_bases):
            return model
        construction = construction_of(program, model)
        made = program.calls(Training.MAKES_WEIGHTS, inside=construction) if construction else []
        return next((each for each in made if _needs_training(program, each)), None)
    parts = all_layers(program, model) if program.is_a(model, Is.MODEL) else [model]
    for part in parts:
        if isinstance(part, Instance) and (weights := untrained_weights(program, part)):
            return weights
        if isinstance(part, Call) and _needs_training(program, part):
            return part
    return None


def _needs_training(program: Program, call: Call) -> bool:
    if Training.MAKES_WEIGHTS not in call.roles:
        return False
    if Layer.RANDOM_WEIGHTS not in call.roles and not program.is_a(call, Is.AUTOGRAD_TENSOR):
        return False
    switches = [call.keywords[name] for name in _WEIGHT_SWITCHES if name in call.keywords]
    is_given = any(name in call.keywords for name in _GIVEN_WEIGHTS)
    return not is_given and all(truth(program, each) for each in [*switches, *_grad_flag(program, call)])


def _grad_flag(program: Program, call: Call) -> list[Value]:
    """The second argument of `Parameter(data, False)`."""
    return call.arguments[1:] if program.is_a(call, Is.AUTOGRAD_TENSOR) else []

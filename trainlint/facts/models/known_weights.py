"""Whether the weights of layers are all known."""

from trainlint.facts.api_names import LAZY_LAYERS
from trainlint.facts.flow.dataflow import is_stand_in, origins
from trainlint.facts.libraries import is_from_absent_module, names_framework_member
from trainlint.facts.objects.parts import all_layers
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Python, Training
from trainlint.interpreter.values import (
    Api,
    Call,
    Container,
    Instance,
    Tuple,
    Value,
)

_LAZY_SIZE = -1  # as its input size, it makes a graph layer wait for its first input


def have_known_weights(program: Program, layers: list[Value]) -> bool:
    """Whether all their parts are of known classes, and none waits for its first input to make weights."""

    def holds_layers(value: Value) -> bool:
        if isinstance(value, Call):
            is_model = program.is_a(value, Is.MODEL) or Python.COPIES in value.roles
            return is_model and Training.MAKES_WEIGHTS not in value.roles
        return isinstance(value, (Container, Tuple)) or is_stand_in(value)

    made = origins(layers, holds_layers)
    parts = [each for layer in made for each in all_layers(program, layer)]
    parts += [
        each for part in parts if isinstance(part, Instance) for each in part.attributes.values.values()
    ]
    return all(map(_is_known_and_eager, origins(parts, holds_layers)))


def _is_known_and_eager(part: Value) -> bool:
    if isinstance(part, Instance):
        return all(isinstance(each, Api) and _is_eager_class(each) for each in part.of.foreign_bases)
    if not isinstance(part, Call):
        return True
    if Training.MAKES_WEIGHTS in part.roles and any(
        getattr(each, "value", None) == _LAZY_SIZE for each in origins(part.given[:1])
    ):
        return False
    return not (is_from_absent_module(part) or (part.api or "").startswith(LAZY_LAYERS))


def _is_eager_class(base: Api) -> bool:
    is_known = names_framework_member(base) or base.qualified.startswith(("abc.", "builtins.", "typing."))
    return is_known and not base.qualified.startswith(LAZY_LAYERS)

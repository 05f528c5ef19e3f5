"""Whether layers are of a kind that an optimizer and a checkpoint take without further changes."""

from trainlint.api import Program, remembered
from trainlint.api.flow import ANYTHING, CONTENTS, inputs, reached_by, sources_of, uses_of
from trainlint.api.libraries import (
    LAZY_LAYERS,
    TAKES_ANY_NUMBERS,
    is_from_absent_module,
    last_name,
    names_framework_member,
    package_of,
    words,
)
from trainlint.api.objects import all_layers, layers_of
from trainlint.api.roles import Is, Python, Training
from trainlint.api.trace import Api, Call, Constant, Element, Instance, Item, Operation, Value

_CASTS = words("bfloat16 double float half type")
_NUMBER_TYPES = words("bfloat16 double dtype float float16 float32 float64 half")  # with these, `to` casts
_LAYER_FORMATS = words("dtype sparse")  # keywords that give weights or gradients which not all code takes
_LAZY_SIZE = -1  # as its input size, it makes a layer of PyTorch Geometric wait for its first input


def are_ordinary_layers(program: Program, contents: list[Value]) -> bool:
    """Whether `contents` are dense, uncast, eager and of known classes, and take any weight values."""
    layers = layers_of(program, contents)
    return (
        layers.isdisjoint(_cast_layers(program))
        and all(_LAYER_FORMATS.isdisjoint(layer.keywords) for layer in layers if isinstance(layer, Call))
        and all(
            _only_feeds_arithmetic(program, entry) for entry in contents if program.is_a(entry, Is.TENSOR)
        )
        and all(_is_known_and_eager(program, part) for part in _ingredients(program, contents))
    )


def is_cast(call: Call) -> bool:
    """Whether `call` is like `model.half()` or `model.to(torch.float16)`."""
    if call.method != "to":
        return call.method in _CASTS
    types = (argument.qualified.rpartition(".")[2] for argument in call.given if isinstance(argument, Api))
    return not _NUMBER_TYPES.isdisjoint({*call.keywords, *types})


@remembered
def _cast_layers(program: Program) -> set[Value]:
    casts = filter(is_cast, program.events(Call))
    return layers_of(program, (cast.receiver for cast in casts if cast.receiver))


def _only_feeds_arithmetic(program: Program, weight: Value) -> bool:
    """Once `weight` is trained it may take any value, which a distribution's scale, for one, must not."""
    way = CONTENTS.also(_plain_python_inputs)
    results = set(reached_by(program, [weight], way))
    calls = (use for use in uses_of(program, [weight], way) if isinstance(use, Call) and use not in results)
    return all(Python.LENGTH in call.roles or last_name(call) in TAKES_ANY_NUMBERS for call in calls)


def _plain_python_inputs(_: Program, value: Value) -> list[Value]:
    is_builtin = package_of(value) == "builtins" and Python.LENGTH not in value.roles
    return inputs(value) if is_builtin or isinstance(value, (Element, Item, Operation)) else []


def _ingredients(program: Program, contents: list[Value]) -> list[Value]:
    """The layers of `contents` at any depth, their other attributes, and what all of those were made from."""
    way = CONTENTS.also(_given_to_model)
    parts = [layer for source in sources_of(program, contents, way) for layer in all_layers(program, source)]
    parts += [
        held for part in parts if isinstance(part, Instance) for held in part.attributes.values.values()
    ]
    return sources_of(program, parts, way)


def _given_to_model(program: Program, value: Value) -> list[Value]:
    """The step from `Sequential(layer)` or `deepcopy(layer)` to `layer`."""
    holds_layers = isinstance(value, Call) and (program.is_a(value, Is.MODEL) or Python.COPIES in value.roles)
    return inputs(value) if holds_layers and Training.MAKES_WEIGHTS not in value.roles else []


def _is_known_and_eager(program: Program, part: Value) -> bool:
    """A lazy layer has no weights until its first input, and an unknown class may be lazy."""
    if isinstance(part, Instance):
        return all(isinstance(base, Api) and _is_eager_class(base) for base in part.of.foreign_bases)
    if not isinstance(part, Call):
        return True
    sizes = sources_of(program, part.given[:1], ANYTHING) if Training.MAKES_WEIGHTS in part.roles else []
    if any(isinstance(size, Constant) and size.value == _LAZY_SIZE for size in sizes):
        return False
    return not (is_from_absent_module(part) or (part.api or "").startswith(LAZY_LAYERS))


def _is_eager_class(base: Api) -> bool:
    is_known = names_framework_member(base) or base.qualified.startswith(("abc.", "builtins.", "typing."))
    return is_known and not base.qualified.startswith(LAZY_LAYERS)

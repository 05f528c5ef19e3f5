"""Whether an element-wise call may give a larger tensor than the one that it is applied to."""

from trainlint.facts.api_names import STORAGE_ATTRIBUTE, words
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import formula_parts, origins
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import flattened
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Data, Is
from trainlint.interpreter.values import Attribute, Call, Item, Value

# Their result has the shape that their operands broadcast to.
_BROADCASTING = frozenset({"add", "clamp", "clamp_max", "clamp_min", "clip", "div", "mul", "pow", "sub"})
MASKING = frozenset({"masked_fill", "masked_scatter"})  # so has theirs
_REARRANGING = words("expand permute repeat reshape T t transpose unsqueeze view")


def may_broadcast(program: Program, call: Call, original: Value) -> bool:
    name = last_name(call)
    if name not in _BROADCASTING | MASKING:
        return False
    if isinstance(original, Attribute) and original.attribute == STORAGE_ATTRIBUTE:
        original = original.base
    own = _written_shape(program, original)
    operands = (each for each in call.given if each is not call.subject)
    for part in formula_parts(operands):
        if own and (other := _written_shape(program, part)):
            if not _fits(other, own):
                return True
        elif name in _BROADCASTING and _is_array(program, part) and not _is_shaped_by(part, original):
            return True  # a mask, by contrast, is made for the tensor that it masks
    return False


def _written_shape(program: Program, tensor: Value) -> list[float]:
    """That of `zeros(4, 1)`; empty where the code does not give it."""
    if not (isinstance(tensor, Call) and tensor.api and Data.SHAPED in tensor.roles):
        return []
    extents = [number(program, each) for each in flattened(tensor.arguments)]
    return list(filter(None, extents)) if all(extents) else []


def _fits(shape: list[float], into: list[float]) -> bool:
    pairs = zip(reversed(shape), reversed(into), strict=False)
    return len(shape) <= len(into) and all(extent in (1, room) for extent, room in pairs)


def _is_array(program: Program, value: Value) -> bool:
    return program.is_a(value, Is.TENSOR) or last_name(value) in _REARRANGING


def _is_shaped_by(operand: Value, original: Value) -> bool:
    """Whether it is computed from the original with no axis added or moved, as a mean or a gradient is."""
    steps = list(origins([operand], lambda each: each is not original))
    return original in steps and not any(
        each is not original
        and each.index > original.index
        and (isinstance(each, Item) or last_name(each) in _REARRANGING)
        for each in steps
    )

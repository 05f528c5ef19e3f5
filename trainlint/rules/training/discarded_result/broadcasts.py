"""Whether an element-wise call may give a larger tensor than the one that it is applied to."""

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, formula_parts, number, sources_of
from trainlint.api.libraries import last_name, words
from trainlint.api.objects import flattened
from trainlint.api.order import is_later
from trainlint.api.roles import Data, Is
from trainlint.api.trace import Call, Item, Value

MASKING = words("masked_fill masked_scatter")
_ELEMENT_WISE = words("add clamp clamp_max clamp_min clip div mul pow sub")
_REARRANGING = words("expand permute repeat reshape T t transpose unsqueeze view")


def other_operands(call: Call) -> list[Value]:
    """The `y` of `x.add(y)` and of `add(x, y)`."""
    return [operand for operand in call.given if operand is not call.subject]


def may_broadcast(program: Program, call: Call, tensor: Value) -> bool:
    name = last_name(call)
    if name not in _ELEMENT_WISE | MASKING:
        return False
    shape = _written_shape(program, tensor)
    for operand in formula_parts(other_operands(call)):
        is_array = program.is_a(operand, Is.TENSOR) or last_name(operand) in _REARRANGING
        if shape and (other_shape := _written_shape(program, operand)):
            if not _fits(other_shape, into=shape):
                return True
        elif is_array and name not in MASKING and not _has_axes_of(program, operand, tensor):
            return True  # a mask, by contrast, is made for the tensor that it masks
    return False


def _written_shape(program: Program, tensor: Value) -> list[float]:
    """`[4, 1]` for `zeros(4, 1)`; empty where the code does not give the shape."""
    if not (isinstance(tensor, Call) and tensor.api and Data.SHAPED in tensor.roles):
        return []
    extents = [number(program, argument) for argument in flattened(tensor.arguments)]
    return list(filter(None, extents)) if all(extents) else []


def _fits(shape: list[float], into: list[float]) -> bool:
    pairs = zip(reversed(shape), reversed(into), strict=False)
    return len(shape) <= len(into) and all(extent in (1, room) for extent, room in pairs)


def _has_axes_of(program: Program, operand: Value, tensor: Value) -> bool:
    """Whether `operand` is computed from `tensor` with no axis added or moved, as a mean or a gradient is."""
    sources = sources_of(program, [operand], ANYTHING.stopping_at(lambda value: value is tensor))
    return tensor in sources and not any(
        is_later(source, tensor) and (isinstance(source, Item) or last_name(source) in _REARRANGING)
        for source in sources
    )

"""The ways to take consecutive rows: a slice, a range of row numbers, or a slice by a symbolic index."""

from copy import copy
from typing import NamedTuple, TypeVar

from trainlint.api import Program, remembered
from trainlint.api.flow import is_operation, options
from trainlint.api.objects import unpacked
from trainlint.api.order import positioned_at, range_bounds
from trainlint.api.roles import Python, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Constant,
    Container,
    Context,
    Element,
    Item,
    Operation,
    Slice,
    Value,
)

_LABEL_INDEXERS = frozenset({"loc", "ix"})  # pandas slices these by label, and includes the stop

V = TypeVar("V", bound=Value)


class Cut(NamedTuple):
    bounds: Slice
    axis: int


def cut_of(item: Item) -> Cut | None:
    """The rows that `item` takes: `x[a:b]`, `x[arange(a, b)]`, or `x[j] for j in range(a, b)`."""
    if cut := _sliced(item) or _picked_from_offset(item):
        return cut
    numbers = item.key.source if isinstance(item.key, Element) else item.key
    if isinstance(numbers, Call) and Python.SAME_ITEMS in numbers.roles and numbers.subject:
        numbers = numbers.subject
    bounds = range_bounds(numbers)
    return Cut(Slice(*bounds), 0) if bounds and bounds[0] and not bounds[2] else None


def _picked_from_offset(item: Item) -> Cut | None:
    """`x[start + j] for j in range(size)`, which takes `x[start : start + size]`."""
    if not (item.loops[1:] and is_operation(item.key, "+")):
        return None
    first, second = item.key.operands
    for start, index in ((first, second), (second, first)):
        bounds = (
            range_bounds(index.source)
            if isinstance(index, Element) and index.loop is item.loops[-1]
            else None
        )
        if bounds and not (bounds[0] or bounds[2]) and not isinstance(start, Constant):
            stop = copy(item.key)
            stop.operands = [start, bounds[1]]
            return Cut(Slice(start, stop, None), 0)
    return None


def slice_bounds(item: Item) -> Slice | None:
    """`a:b` in `x[a:b]` and in `x[:, a:b]`."""
    cut = _sliced(item)
    return cut.bounds if cut else None


def limits_of(bounds: Slice) -> list[Value]:
    """The start and the stop, where `bounds` has them."""
    return [limit for limit in (bounds.start, bounds.stop) if limit]


def _sliced(item: Item) -> Cut | None:
    if isinstance(item.base, Attribute) and item.base.attribute in _LABEL_INDEXERS:
        return None
    for axis, part in enumerate(unpacked(item.key)):
        if not isinstance(part, Slice):
            break
        if limits_of(part):
            return None if part.step else Cut(part, axis)
    return None


@remembered
def symbolic_slices(program: Program) -> dict[Item, Call]:
    """Theano's slices, each with the call that fills in its index.

    After `f = function([i], givens={x: data[i : i + size]})`, the call `f(k)` takes `data[k : k + size]`.
    """
    found = {}
    for run in program.calls(Training.RUN_COMPILED):
        compiled = options(run.receiver)[0] if run.receiver else None
        if not isinstance(compiled, Call):
            continue
        arguments = dict(zip(_listed(compiled.argument("inputs")), run.arguments, strict=False))
        for given in _listed(compiled.argument("givens")):
            match unpacked(given):
                case [*_, Item(key=Slice(start=start, stop=stop)) as item] if _sliced(item):
                    taken = _copy_during(run, item)
                    start, stop = (limit and _filled_in(limit, arguments, run) for limit in (start, stop))
                    taken.key = Slice(start, stop, None)
                    found[taken] = run
    return found


def _listed(collection: Value | None) -> list[Value]:
    return collection.contents if isinstance(collection, Container) else []


def _filled_in(formula: Value, arguments: dict[Value, Value], run: Call) -> Value:
    if not isinstance(formula, Operation):
        return arguments.get(formula, formula)
    operands = [_filled_in(operand, arguments, run) for operand in formula.operands]
    if operands == formula.operands:
        return formula
    filled = _copy_during(run, formula)
    filled.operands = operands
    return filled


def _copy_during(run: Call, value: V) -> V:
    """A copy of `value` that is computed during `run`, and still written in its own file."""
    inside = positioned_at(run, Context())
    inside.nest(run.context)
    inside.path = value.context.path
    moved = positioned_at(run, copy(value))
    moved.context = inside
    return moved

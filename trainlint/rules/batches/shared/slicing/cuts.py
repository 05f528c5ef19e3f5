"""The ways to take a run of rows: a slice, a range of row numbers, or a slice of a symbolic index."""

from collections.abc import Iterator
from copy import copy
from typing import NamedTuple, TypeVar

from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import unpacked
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Container,
    Element,
    Item,
    Operation,
    Slice,
    Tuple,
    Value,
)

_LABEL_INDEXERS = frozenset({"loc", "ix"})  # pandas slices these by label, and includes the stop

V = TypeVar("V", bound=Value)


class Cut(NamedTuple):
    bounds: Slice
    axis: int


def cut_of(item: Item) -> Cut | None:
    """The rows that a subscript takes, at once or one by one."""
    return sliced(item) or _numbered(item)


def sliced(item: Item) -> Cut | None:
    """The first slice in a subscript that has bounds."""
    if isinstance(item.base, Attribute) and item.base.attribute in _LABEL_INDEXERS:
        return None
    for axis, part in enumerate(unpacked(item.key)):
        if not isinstance(part, Slice):
            break
        if part.start or part.stop:
            return None if part.step else Cut(part, axis)
    return None


def slice_bounds(item: Item) -> Slice | None:
    cut = sliced(item)
    return cut.bounds if cut else None


def _numbered(item: Item) -> Cut | None:
    """As in `x[arange(a, b)]`, or `x[j] for j in range(a, b)`."""
    numbers = item.key.source if isinstance(item.key, Element) else item.key
    if isinstance(numbers, Call) and Python.SAME_ITEMS in numbers.roles and numbers.subject:
        numbers = numbers.subject
    bounds = range_bounds(numbers)
    return Cut(Slice(*bounds), 0) if bounds and bounds[0] and not bounds[2] else None


def symbolic_slices(program: Program) -> Iterator[tuple[Item, Call]]:
    """The slices in the `givens` of compiled functions, as each call fills in their index."""
    for run in program.calls(Training.RUN_COMPILED):
        compiled = options(run.receiver)[0] if run.receiver else None
        if not isinstance(compiled, Call):
            continue
        filled = dict(zip(_listed(compiled.argument("inputs")), run.arguments, strict=False))
        for given in _listed(compiled.argument("givens")):
            item = given.items[-1] if isinstance(given, Tuple) and given.items else given
            if isinstance(item, Item) and isinstance(item.key, Slice) and sliced(item):
                ends = (each and _filled_in(each, filled, run) for each in (item.key.start, item.key.stop))
                taken = _moved_to(item, run)
                taken.key = Slice(next(ends), next(ends), None)
                yield taken, run


def _listed(collection: Value | None) -> list[Value]:
    return collection.contents if isinstance(collection, Container) else []


def _filled_in(value: Value, filled: dict[Value, Value], run: Call) -> Value:
    if not isinstance(value, Operation):
        return filled.get(value, value)
    operands = [_filled_in(each, filled, run) for each in value.operands]
    if operands == value.operands:
        return value
    operation = _moved_to(value, run)
    operation.operands = operands
    return operation


def _moved_to(value: V, run: Call) -> V:
    """A copy that is computed during the run, and still written in its own file."""
    inside = Context()
    inside.nest(run.context)
    inside.context, inside.index, inside.path = run.context, run.index, value.context.path
    moved = copy(value)
    moved.context, moved.index = inside, run.index
    return moved


def limits_of(bounds: Slice) -> list[Value]:
    """Its start and its stop, as far as it has them."""
    return [each for each in (bounds.start, bounds.stop) if each]

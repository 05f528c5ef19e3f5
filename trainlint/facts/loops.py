"""What a loop goes over, and how many iterations it makes."""

import math

from trainlint.facts.constants import number
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Call, Choice, Container, Tuple, Value

_FEW_ITERATIONS = 2  # a loop this short lists cases, such as training and validation
_DEEPEST_CHOICE = 2


def innermost_loop(node: Node) -> Loop | None:
    return node.loops[-1] if node.loops else None


def range_bounds(source: Value | None) -> tuple[Value | None, Value, Value | None] | None:
    """The start, stop and step, if `source` is a call such as `range(...)`."""
    if isinstance(source, Choice):
        source = _unwrapped(source, _DEEPEST_CHOICE)
    if not (isinstance(source, Call) and Python.COUNTS in source.roles and 0 < len(source.arguments) <= 3):
        return None
    first, *others = source.arguments
    return (first, others[0], others[1] if others[1:] else None) if others else (None, first, None)


def iteration_count(program: Program, loop: Loop) -> int | None:
    """How many iterations `loop` makes, if that is certain."""
    source = iterated(loop)
    if isinstance(source, Tuple):
        return len(source.items)
    if isinstance(source, Container) and source.is_exact:
        return len(source.contents)
    if bounds := range_bounds(source):
        start, stop, step = (
            number(program, bound) if bound else absent
            for bound, absent in zip(bounds, (0, 0, 1), strict=True)
        )
        if start is not None and stop is not None and step and math.isfinite(stop - start):
            return max(0, math.ceil((stop - start) / step))
    return None


def has_few_iterations(program: Program, loop: Loop) -> bool:
    count = iteration_count(program, loop)
    return count is not None and count <= _FEW_ITERATIONS


def is_counting_loop(loop: Loop) -> bool:
    """Whether `loop` is a `while`, or goes over `range(...)` or the like, as a loop of epochs does."""
    source = iterated(loop)
    return source is None or not source.roles.isdisjoint({Python.COUNTS, Python.COUNTS_FOREVER})


def iterates_over_items(loop: Loop) -> bool:
    """Whether `loop` is like `for item in items` or `for index in range(len(items))`."""
    bounds = range_bounds(iterated(loop))
    return not is_counting_loop(loop) or bool(bounds and Python.LENGTH in bounds[1].roles)


def iterated(loop: Loop) -> Value | None:
    """What `loop` goes over, without `enumerate`, progress bars and the like."""
    return loop.source and _unwrapped(loop.source, _DEEPEST_CHOICE)


def _unwrapped(source: Value, depth: int) -> Value:
    while isinstance(source, Call) and source.arguments:
        if source.api != "builtins.enumerate" and Python.SAME_ITEMS not in source.roles:
            break
        source = source.arguments[0]
    if isinstance(source, Choice) and depth:  # as after `if is_main: steps = tqdm(steps)`
        one, other = (_unwrapped(arm, depth - 1) for arm in (source.then, source.otherwise))
        bounds = range_bounds(one)
        return one if one is other or (bounds and bounds == range_bounds(other)) else source
    return source

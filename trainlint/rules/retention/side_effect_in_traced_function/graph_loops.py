"""Python lists that are filled in a loop which AutoGraph turns into a loop of the graph."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.flow import UP_TO_CALLS, formula_parts, truth, uses_of
from trainlint.api.graphs import tracing_may_be_off
from trainlint.api.libraries import package_of
from trainlint.api.objects import objects
from trainlint.api.order import is_earlier, is_later, scopes
from trainlint.api.roles import Is, Traced
from trainlint.api.trace import Call, Container, Loop, Write


def appends_in_graph_loops(program: Program) -> Iterator[tuple[Write, Loop]]:
    """Each append of a tensor to a list that is older than the loop, and that is read after it."""
    if not program.calls(Traced.ON_NUMBERS) or tracing_may_be_off(program):
        return
    for write in program.in_loops(Write):
        if write.kind != "append" or write.owner is None or not program.is_a(write.value, Is.GRAPH_TENSOR):
            continue
        lists = objects(write.owner)
        loop = next((loop for loop in reversed(write.loops) if _is_graph_loop(program, loop)), None)
        if loop is None or not write.value.is_inside(loop):
            continue
        if lists and all(isinstance(made, Container) and is_earlier(made, loop) for made in lists):
            readers = (use for use in uses_of(program, lists, UP_TO_CALLS) if isinstance(use, Call))
            if any(is_later(reader, loop) and not reader.is_inside(loop) for reader in readers):
                yield write, loop


def _is_graph_loop(program: Program, loop: Loop) -> bool:
    """Whether `loop` goes over a tensor under `tf.function`. What a model returns may be a list."""
    if loop.kind != "for" or loop.source is None or not program.is_always_a(loop.source, Is.GRAPH_TENSOR):
        return False
    wrapper = next((scope.value for scope in scopes(loop, Traced.ON_NUMBERS)), None)
    if not isinstance(wrapper, Call) or truth(program, wrapper.keywords.get("autograph")) is False:
        return False
    ops = (part for part in formula_parts([loop.source]) if isinstance(part, Call) and part.api)
    return any(package_of(op) == package_of(wrapper) and program.is_a(op, Is.GRAPH_TENSOR) for op in ops)

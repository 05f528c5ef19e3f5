"""Compiled and differentiated functions: where they are called, and what runs inside them."""

from collections.abc import Iterator

from trainlint.facts.constants import number
from trainlint.facts.objects.aliases import row_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Compiles, Tracing
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Call, Constant, Function, Partial, Value

_EAGER_FLAG = "run_eagerly"  # of `compile`


@remembered
def _wrapper_calls(program: Program) -> dict[Value, list[Call]]:
    calls = program.events(Call)
    return grouped((each.callee, each) for each in calls if type(each.callee) is Call and each.callee.wrapped)


def calls_through(program: Program, wrapper: Call) -> list[Call]:
    """The calls of what `jit(f)`, `grad(f)` or the like gave."""
    return _wrapper_calls(program).get(wrapper, [])


def function_in(value: Value | None) -> Function | None:
    """The project's function inside wrappers, partials and bound methods."""
    while isinstance(value, (Call, Partial)):
        value = value.wrapped if isinstance(value, Call) else value.callee
    return value if isinstance(value, Function) else None


def function_name(program: Program, wrapper: Call) -> str:
    """What the reader calls the function inside a wrapper."""
    function = function_in(wrapper)
    return function.name if function and function.name else wrapper.name or program.text(wrapper)


def is_traced(node: Node) -> bool:
    return bool(scopes(node, Tracing.TRACES))


def executing_loops(program: Program, node: Node) -> Iterator[Loop]:
    """The loops that keep running it, be it as part of a compiled function, innermost first."""
    for loop in reversed(node.loops):
        traces = scopes(node, Tracing.TRACES, until=loop)
        if repeats_in(program, traces[-1] if traces else node, loop):
            yield loop


@remembered
def is_switched_off(program: Program) -> bool:
    """Whether the program may ask for traced functions to run as plain Python."""
    asked = [call.subject or Constant(True) for call in program.calls(Compiles.SWITCHED_OFF)]
    asked += [value for call in program.calls(Compiles.MODEL) if (value := call.keywords.get(_EAGER_FLAG))]
    return any(number(program, each, or_default=True) != 0 for each in asked)


@remembered
def compiles_by_mode(program: Program) -> bool | None:
    """Whether the program chooses a mode that compiles every network; none if it may or may not."""
    chosen = {
        _means_graph_mode(each)
        for call in program.calls(Compiles.SETS_MODE)
        if (mode := call.keywords.get("mode")) or call.spread
        for each in options(mode or call)
    }
    return None if len(chosen) > 1 else next(iter(chosen), False)


def _means_graph_mode(mode: Value) -> bool | None:
    if isinstance(mode, Constant):
        return mode.value == 0
    roles = row_of(mode).roles
    return Compiles.GRAPH_MODE in roles if roles & {Compiles.GRAPH_MODE, Compiles.EAGER_MODE} else None

"""Compiled and differentiated functions: where they are called, and what runs inside them.

A wrapper is the call that makes such a function, as in `jax.jit(step)` or `jax.grad(loss)`.
"""

from collections.abc import Iterator

from trainlint.facts.constants import number
from trainlint.facts.libraries import package_of, row_of
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.positions import events_before
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Compiles, State, Traced, Tracing
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Entry, Loop, Node, Scope
from trainlint.interpreter.values import Call, Constant, Function, Partial, Value

_PURE_TRACERS = ("jax", "equinox")


def calls_through(program: Program, wrapper: Call) -> list[Call]:
    """The calls of the function that `wrapper` returns."""
    return _calls_by_wrapper(program).get(wrapper, [])


@remembered
def _calls_by_wrapper(program: Program) -> dict[Value, list[Call]]:
    calls = program.events(Call)
    return grouped((call.callee, call) for call in calls if type(call.callee) is Call and call.callee.wrapped)


def function_in(value: Value | None) -> Function | None:
    """The project's function inside any wrappers, partials and bound methods."""
    while isinstance(value, (Call, Partial)):
        value = value.wrapped if isinstance(value, Call) else value.callee
    return value if isinstance(value, Function) else None


def function_name(program: Program, wrapper: Call) -> str:
    """How a message names the function inside `wrapper`."""
    function = function_in(wrapper)
    return function.name if function and function.name else wrapper.name or program.text(wrapper)


def returned_from(program: Program, body: Context) -> list[Value]:
    """What a function returns, where `body` is its entry, its frame, or the scope that runs it."""
    if isinstance(body, Entry):
        return [body.result] if body.result else []
    call = next(events_before(program, body))
    if not isinstance(call, Call):  # no call in the program runs a hook
        return []
    return list(filter(None, [call.result, *(call.callback_results or ())]))


def is_traced(node: Node) -> bool:
    """Whether `node` is in a function that a framework records as a graph."""
    return bool(scopes(node, Tracing.TRACES))


def drops_changes_in_place(program: Program, trace: Scope) -> bool:
    """Whether what happens to an NNX object stays inside `trace`, as with `jax.jit` but not `nnx.jit`."""
    is_plain = Traced.FREEZES_PYTHON in trace.roles and package_of(trace.value) in _PURE_TRACERS
    return is_plain and not program.calls(State.BY_REFERENCE) and not tracing_may_be_off(program)


def executing_loops(program: Program, node: Node) -> Iterator[Loop]:
    """Like `repeating_loops`, with the loops that only run `node` as a part of a compiled graph."""
    for loop in reversed(node.loops):
        traces = scopes(node, Tracing.TRACES, until=loop)
        if repeats_in(program, traces[-1] if traces else node, loop):
            yield loop


@remembered
def tracing_may_be_off(program: Program) -> bool:
    """Whether the program may have traced functions run as plain Python, as with `jax.disable_jit()`."""
    switches = [call.subject or Constant(True) for call in program.calls(Compiles.SWITCHED_OFF)]
    switches += filter(None, (call.keywords.get("run_eagerly") for call in program.calls(Compiles.MODEL)))
    return any(number(program, switch, or_default=True) != 0 for switch in switches)


@remembered
def compiles_by_mode(program: Program) -> bool | None:
    """Whether the program sets MindSpore's graph mode, which compiles every network. `None` if unknown."""
    verdicts = {
        _is_graph_mode(option)
        for call in program.calls(Compiles.SETS_MODE)
        if (mode := call.keywords.get("mode")) or call.spread
        for option in options(mode or call)
    }
    return None if len(verdicts) > 1 else next(iter(verdicts), False)


def _is_graph_mode(mode: Value) -> bool | None:
    if isinstance(mode, Constant):
        return mode.value == 0  # the value of `mindspore.GRAPH_MODE`
    roles = row_of(mode).roles
    return Compiles.GRAPH_MODE in roles if roles & {Compiles.GRAPH_MODE, Compiles.EAGER_MODE} else None

"""Hand-written training steps that nothing compiles."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.flow.dataflow import made_in, uses
from trainlint.facts.loops import only_counts, passes
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.positions import events_in, inside_of
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program, remembered
from trainlint.facts.tracing.compilation import (
    calls_through,
    compiles_by_mode,
    function_in,
    is_switched_off,
    is_traced,
)
from trainlint.frameworks.roles import Compiles, Gradient, Host, Tracing, Training
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Frame, Loop, Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Function

_FEW_STEPS = 20


@dataclass(frozen=True)
class EagerStep:
    gradient: Call
    wrapper: Call
    loop: Loop


def eager_steps(program: Program) -> Iterator[EagerStep]:
    """The gradients that a loop trains with, and that nothing compiles."""
    for wrapper in program.calls(Gradient.SLOW_UNCOMPILED):
        if Compiles.IN_GRAPH_MODE in wrapper.roles and compiles_by_mode(program) is not False:
            continue
        for call in calls_through(program, wrapper):
            if not call.loops or is_switched_off(program) or _may_be_compiled(program, call):
                continue
            if scopes(call, Tracing.DIFFERENTIATES):  # a penalty or an inner step; the outer gradient speaks
                continue
            loops = list(repeating_loops(program, call))
            steps = math.prod(
                math.inf if (count := passes(program, each)) is None else count for each in loops
            )
            loop = next((each for each in loops if _trains_with(program, wrapper, call, each)), None)
            if loop and steps > _FEW_STEPS and _is_outermost_code(program, call, loop):
                yield EagerStep(call, wrapper, loop)


def _may_be_compiled(program: Program, call: Call) -> bool:
    around = list(call.chain())
    if is_traced(call) or any(isinstance(each, Scope) and _is_unknown_wrapper(each) for each in around):
        return True
    inside = events_in(program, inside_of(program, call))
    if any(
        isinstance(each, Scope) and (Tracing.TRACES in each.roles or _is_unknown_wrapper(each))
        for each in inside
    ):
        return True
    # A program that has both forms compares them, or chooses by a setting.
    return any(isinstance(each, Frame) and each.function in _compiled_functions(program) for each in around)


def _is_unknown_wrapper(scope: Scope) -> bool:
    return isinstance(scope.value, Call) and scope.value.wrapped is not None and not scope.is_described


@remembered
def _compiled_functions(program: Program) -> set[Function | None]:
    return {function_in(wrapper) for wrapper in program.calls(Tracing.TRACES)}


def _trains_with(program: Program, wrapper: Call, gradient: Call, loop: Loop) -> bool:
    """Whether the gradient goes to an optimizer, or changes what the next pass differentiates by."""
    reached = set(uses(program, gradient, lambda node: node.index >= loop.index))
    takers = [each for each in reached if isinstance(each, Call) and loop in each.loops]
    if any(Training.UPDATE in each.roles for each in takers):
        return True
    if Gradient.BY_WEIGHTS in wrapper.roles or not is_none(wrapper.argument("weights")):
        # What takes the gradients of weights, and gives nothing back, is an optimizer.
        return any(each.is_opaque and each.is_discarded for each in takers)
    weights = made_in(loop, gradient.arguments[:1])
    return any(cell in reached and cell in weights for cell in loop.carried) or any(
        isinstance(each, Write) and each.sort == "item" and each.owner in gradient.arguments[:1]
        for each in reached
    )


def _is_outermost_code(program: Program, gradient: Call, loop: Loop) -> bool:
    """Whether no unknown caller could compile the whole loop, as with inner loops of meta-learning."""
    entry = gradient.entry
    if entry.caller_is_known:
        return True
    if entry.function and (escapes(program, entry.function) or entry.function.namespace.function):
        return False
    outermost = gradient.loops[0]
    return bool(program.calls(Host.SHOWS, Host.WAITS, inside=outermost)) or not only_counts(loop)

"""Calls that stall the device or copy to it, and how many steps of training lie between two of them."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import constant, number
from trainlint.facts.flow.dataflow import changes_with, formula_parts, is_same_each_pass, made_in, origins
from trainlint.facts.loops import is_short
from trainlint.facts.objects.aliases import may_be_same
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.tracing import is_traced
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import (
    Data,
    Graph,
    Host,
    Is,
    Layer,
    Parameter,
    Python,
    Traced,
    Tracing,
    Training,
)
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Constant, Operation, Unknown, Value

_HOST_DEVICE = "cpu"

_WHOLE_RUNS = frozenset({Training.FITS, Training.RUN_COMPILED, Graph.RUNS, Graph.RUNS_IF_GRAPH_MODE})


@dataclass(frozen=True)
class Transfer:
    call: Call
    loop: Loop
    period: int  # in steps


def transfers(program: Program) -> Iterator[Transfer]:
    for call in program.calls(Host.WAITS, Host.WAITS_FOR_ALL, Host.FREES_CACHE, Host.UPLOADS):
        loop = next((each for each in reversed(call.loops) if updates(program, each)), None)
        if not loop or not _is_loop_of_steps(program, loop) or is_traced(call):
            continue
        if Host.WAITS in call.roles and not _waits_for_step(program, call, loop):
            continue
        if Host.UPLOADS in call.roles and not _uploads_the_same(program, call, loop):
            continue
        period = max((_period(program, guard, loop) for guard in guards(call, loop)), default=1)
        if math.isfinite(period) and repeats_in(program, call, loop):
            yield Transfer(call, loop, int(period))


@remembered
def _is_loop_of_steps(program: Program, loop: Loop) -> bool:
    """Sessions and high-level methods are left out: they give their results on the host anyway."""
    return not is_short(program, loop) and any(
        isinstance(each, Call)
        and each.loops[-1] is loop
        and each.roles.isdisjoint(_WHOLE_RUNS)
        and not scopes(each, Traced.ITERATES, until=loop)
        for each in updates(program, loop)
    )


def _waits_for_step(program: Program, call: Call, loop: Loop) -> bool:
    """Whether it is the first to fetch something that a model has computed in this pass."""

    def is_on_device(value: Value) -> bool:
        is_described = isinstance(value, Attribute) and program.is_a(value, Is.METADATA)
        has_left = Host.WAITS in value.roles or Python.LENGTH in value.roles
        return value.index >= loop.index and not is_described and not has_left

    parts = origins([call.subject] if call.subject else [], is_on_device)
    return any(is_on_device(each) and _is_computed(program, each, call, loop) for each in parts)


def _is_computed(program: Program, value: Value, fetch: Call, loop: Loop) -> bool:
    if not isinstance(value, (Call, Operation)) or loop not in value.loops:
        return False
    # A model also works with Python numbers, but what comes out of it is a tensor.
    around = scopes(value, Training.FORWARD, Tracing.TRACES, Tracing.DIFFERENTIATES, until=loop)
    return (
        Training.FORWARD in value.roles
        or any(program.is_a(value, Is.TENSOR) or not fetch.is_inside(scope) for scope in around)
        or value in _losses(program, loop)
    )


@remembered
def _losses(program: Program, loop: Loop) -> set[Value]:
    calls = program.calls(Training.BACKWARD, Layer.GRADIENT_OF, inside=loop)
    losses = [loss for call in calls if (loss := call.argument(Parameter.LOSS) or call.subject)]
    return {each for loss in losses for each in options(loss)}


def _uploads_the_same(program: Program, call: Call, loop: Loop) -> bool:
    if call.method == "to" and not any(_names_device(program, each, call) for each in call.given):
        return False
    source = call.subject
    while (
        isinstance(source, Call)
        and loop in source.loops
        and source.roles & {Data.ROW_WISE, Python.SAME_OBJECT}
    ):
        source = source.subject
    # Only what is known to start on the host is copied: anything else may be on the device already.
    if (
        not isinstance(source, Call)
        or not source.api
        or source.is_opaque
        or not is_same_each_pass(source, loop)
    ):
        return False
    if call.api and program.is_a(source, Is.TENSOR):  # only frameworks with a `to` start on the host
        return False
    if any(write.owner and may_be_same(write.owner, source) for write in program.events(Write, loop)):
        return False
    return source.roles.isdisjoint({Host.UPLOADS, Python.SAME_OBJECT}) and not any(
        Host.UPLOADS in each.roles or "device" in getattr(each, "keywords", ()) for each in origins([source])
    )


def _names_device(program: Program, value: Value, call: Call) -> bool:
    """`to` also takes types. An unknown is taken for a device if the batches are sent to it too."""
    if isinstance(value, Unknown):
        others = (each for each in program.events(Call, call.loops[-1]) if each is not call)
        return any(each.method == call.method and value in each.given for each in others)
    return any(
        Host.NAMES_DEVICE in each.roles
        or (isinstance(each, Attribute) and each.attribute == "device")
        or (isinstance(each, Constant) and isinstance(each.value, str) and each.value != _HOST_DEVICE)
        for each in options(value)
    )


def _period(program: Program, guard: Guard, loop: Loop) -> float:
    """How many steps pass for each time that it holds; infinite if that is unknown."""
    period = _period_of_test(program, guard.test, guard.holds, loop)
    is_exception = guard.sort == "exit" and not any(
        _is_remainder(each) for each in made_in(loop, [guard.test])
    )
    return 1 if is_exception else period


def _period_of_test(program: Program, test: Value, holds: bool, loop: Loop) -> float:
    match test:
        case Operation(symbol="not", operands=[inner]):
            return _period_of_test(program, inner, not holds, loop)
        case Operation(symbol="and" | "or"):
            combine = max if holds == (test.symbol == "and") else min
            return combine(_period_of_test(program, each, holds, loop) for each in test.operands)
        case Operation(symbol="==" | "!=") if remainder := next(filter(_is_remainder, test.operands), None):
            return _period_of_test(program, remainder, holds == (test.symbol == "!="), loop)
        case Operation(symbol="%", operands=[counter, divisor]) if changes_with(counter, loop):
            return 1 if holds else abs(number(program, divisor, or_default=True) or math.inf)
        case Operation(symbol=">" | ">=", operands=[counter, Constant(value=0 | 1)]) if holds:
            return (
                1 if number(program, counter, or_default=True) or _counts_steps(counter, loop) else math.inf
            )
    setting = constant(program, test, or_default=True)
    return 1 if setting and bool(setting.value) == holds else math.inf


def _counts_steps(value: Value, loop: Loop) -> bool:
    parts = formula_parts([value])
    return changes_with(value, loop) and not any(isinstance(each, Call) for each in parts)


def _is_remainder(value: Value) -> bool:
    return isinstance(value, Operation) and value.symbol == "%"

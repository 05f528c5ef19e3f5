"""Gradient accumulation: several batches back-propagate before one step."""

from dataclasses import dataclass

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import formula_parts
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.loops import iteration_count
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.steps import (
    OptimizerStep,
    backward_before,
    lasts_through,
    optimizer_steps,
    step_made_by,
)
from trainlint.frameworks.roles import Python
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.values import Call, Carried, Constant, Operation, Value


@dataclass(frozen=True)
class Accumulation:
    loop: Loop  # each iteration is one of the batches
    backward: Call
    step: OptimizerStep
    count: int | None  # of the batches in one step


def accumulation_for(program: Program, call: Call) -> Accumulation | None:
    """For a step that comes on every few iterations of the loop that back-propagates, or after it."""
    step = step_made_by(program, call)
    backward = backward_before(program, call, call.entry) if step and step.is_certain else None
    if step is None or backward is None or not backward.loops:
        return None
    loop = backward.loops[-1]
    if not repeats_in(program, backward, loop) or periodic_guards(program, backward, loop):
        return None
    inside = optimizer_steps(program, loop)
    if not inside:
        count = iteration_count(program, loop)
        return Accumulation(loop, backward, step, count) if call.loops == loop.loops and count != 1 else None
    if (
        loop not in call.loops
        or not lasts_through(step.optimizer, loop)
        or not _steps_periodically(program, loop)
    ):
        return None
    periods = [period for guard in guards(call, loop) for period in _periods(program, guard.test, loop)]
    return Accumulation(loop, backward, step, periods[0] if len(periods) == 1 else None)


@remembered
def _steps_periodically(program: Program, loop: Loop) -> bool:
    steps = optimizer_steps(program, loop)
    return all(periodic_guards(program, step.call, loop) for step in steps if step.is_certain)


def periodic_guards(program: Program, node: Node, loop: Loop) -> list[Guard]:
    """The conditions that let `node` run only on every few iterations of `loop`."""
    return [guard for guard in guards(node, loop) if _periods(program, guard.test, loop)]


def steps_within_epoch(program: Program, step: Call, loop: Loop) -> bool:
    """Whether `step` waits for a few batches of `loop`, and not for all, as `count % len(loader)` does."""
    parts = formula_parts(guard.test for guard in guards(step, loop))
    moduli = (part.operands[-1] for part in parts if isinstance(part, Operation) and part.symbol == "%")
    if any(Python.LENGTH in modulus.roles for modulus in moduli):
        return False
    return bool(periodic_guards(program, step, loop)) or any(_is_count_since(part, loop) for part in parts)


def _is_count_since(test: Value, loop: Loop) -> bool:
    """`count - last >= limit`, where `loop` moves `last`."""
    match test:
        case Operation(
            symbol=">=" | ">", operands=[Operation(symbol="-", operands=[_, Carried() as last]), _]
        ):
            return last.loop is loop
    return False


def _periods(program: Program, test: Value, loop: Loop) -> list[int | None]:
    """The `n` of each `count % n` or `count >= n` in `test`; `None` for one that is not certain."""
    lengths = [
        number(program, part.operands[1])
        for part in formula_parts([test])
        if isinstance(part, Operation) and len(part.operands) == 2
        if (
            varies_with(program, part.operands[0], loop).always
            if part.symbol == "%"
            else _counts_in_cycles(part, loop)
        )
    ]
    return [length if isinstance(length, int) else None for length in lengths if length != 1]


def _counts_in_cycles(comparison: Operation, loop: Loop) -> bool:
    """`count >= limit`, where the loop adds one to `count` and sets it back."""
    count = comparison.operands[0]
    if comparison.symbol not in ("==", "!=", ">=", "<") or not isinstance(count, Operation):
        return False
    cell, change = count.operands[0], count.operands[-1]
    return (
        isinstance(cell, Carried)
        and cell.loop is loop
        and isinstance(change, Constant)
        and any(isinstance(option, Constant) for option in options(cell.following or count))
    )

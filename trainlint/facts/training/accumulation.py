"""Gradient accumulation: several batches back-propagate before one step."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import constant, number
from trainlint.facts.flow.dataflow import changes_with, formula_parts
from trainlint.facts.loops import passes
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.facts.training.steps import (
    OptimizerStep,
    backward_before,
    backwards,
    lasts_through,
    optimizer_steps,
)
from trainlint.frameworks.roles import Gradients
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.values import Call, Carried, Constant, Operation, Value

_AVERAGING_REDUCTIONS = ("mean", True)  # `True` is for the old keywords


@dataclass(frozen=True)
class Accumulation:
    loop: Loop  # each pass is one of the batches
    backward: Call
    step: OptimizerStep


def accumulations(program: Program) -> Iterator[Accumulation]:
    """Steps that come only on every few passes of the loop that back-propagates, or after all of them."""
    if not backwards(program):
        return
    for step in optimizer_steps(program):
        backward = backward_before(program, step.call, step.call.entry)
        if backward is None or not backward.loops or not step.is_certain:
            continue
        loop = backward.loops[-1]
        if not repeats_in(program, backward, loop) or periodic_guards(program, backward, loop):
            continue
        if all(
            periodic_guards(program, each.call, loop)
            for each in optimizer_steps(program, loop)
            if each.is_certain
        ):
            is_inside = loop in step.call.loops and lasts_through(step.optimizer, loop)
            is_after = (
                step.call.loops == loop.loops
                and not optimizer_steps(program, loop)
                and passes(program, loop) != 1
            )
            if is_inside or is_after:
                yield Accumulation(loop, backward, step)


def periodic_guards(program: Program, node: Node, loop: Loop) -> list[Guard]:
    """The conditions that let it run only on every few passes."""
    return [guard for guard in guards(node, loop) if _is_periodic(program, guard.test, loop)]


def _is_periodic(program: Program, test: Value, loop: Loop) -> bool:
    for each in formula_parts([test]):
        if not isinstance(each, Operation) or len(each.operands) != 2:
            continue
        count, period = each.operands
        counts = changes_with(count, loop) if each.symbol == "%" else _counts_in_cycles(each, loop)
        if counts and number(program, period) != 1:
            return True
    return False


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
        and any(isinstance(each, Constant) for each in options(cell.following or count))
    )


def is_plain_mean(program: Program, loss: Value) -> bool:
    """Whether on every branch it is a mean over the batch, or a sum with one, and not scaled since."""
    return all(_is_mean(program, each) for each in options(loss))


def _is_mean(program: Program, loss: Value) -> bool:
    if isinstance(loss, Operation):
        return loss.symbol in ("+", "neg") and any(
            not isinstance(each, Carried) and is_plain_mean(program, each) for each in loss.operands
        )
    if not isinstance(loss, Call):
        return False
    if Gradients.AMPLIFIES in loss.roles:
        return bool(loss.given) and is_plain_mean(program, loss.given[0])
    makers = objects(loss.receiver) if loss.receiver and loss.method == "__call__" else {loss}
    return all(_averages(program, each) for each in makers)


def _averages(program: Program, maker: Value) -> bool:
    if not isinstance(maker, Call) or Gradients.AVERAGES not in maker.roles or maker.spread:
        return False
    if maker.subject and any(
        isinstance(each, Operation) and each.symbol == "/" for each in options(maker.subject)
    ):
        return False
    reduction = maker.argument("reduction", "size_average", "reduce")
    chosen = constant(program, reduction)
    return reduction is None or (chosen is not None and chosen.value in _AVERAGING_REDUCTIONS)

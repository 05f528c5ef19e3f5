"""Loops that train in two ways, such as with and without a scaler, and make a step in only one."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.code import mentioned_names
from trainlint.api.objects import may_be_same
from trainlint.api.order import are_alternatives, are_exclusive, can_run
from trainlint.api.roles import Training
from trainlint.api.trace import Call
from trainlint.api.training import OptimizerStep, backwards, optimizer_steps, training_loops

# With these, `backward` itself may make the steps.
_HOOKS = frozenset({"register_hook", "register_post_accumulate_grad_hook", "_apply_optimizer_in_backward"})


def backwards_without_step(program: Program) -> Iterator[tuple[Call, OptimizerStep]]:
    """Each `backward` whose setting rules out every step, with a step that its twin leads to."""
    for loop in training_loops(program):
        for backward in loop.backwards if len(loop.backwards) > 1 and loop.step_loop else ():
            if backward.arguments:
                continue  # an engine's `backward(loss)` may step too
            steps = optimizer_steps(program, backward.entry)
            certain = [update for update in steps if update.is_certain and update.call.loops]
            if (
                certain
                and all(
                    are_alternatives(program, backward, update.call)
                    for update in steps
                    if update in certain or _may_share_optimizer(update, certain[0])
                )
                and all(
                    are_alternatives(program, backward, call)
                    for call in program.calls(Training.UPDATE, inside=backward.entry)
                )
                and can_run(program, backward)
                and _has_twin(program, backward, certain[0])
                and _HOOKS.isdisjoint(mentioned_names(program))
            ):
                yield backward, certain[0]


def _may_share_optimizer(one: OptimizerStep, other: OptimizerStep) -> bool:
    """Also where both get the same `None`, which code out of sight must have replaced."""
    return one.optimizer is other.optimizer or may_be_same(one.optimizer, other.optimizer)


def _is_run_from(call: Call, beside: Call) -> bool:
    """Whether `call` is in the function of `beside`, or in a helper of that function."""
    return call.is_inside(beside.frame or beside.entry)


def _has_twin(program: Program, backward: Call, update: OptimizerStep) -> bool:
    """Whether another `backward` in the same function and loop takes its place, and leads to `update`."""
    return any(
        (_is_run_from(backward, other) or _is_run_from(other, backward))
        and other.loops == backward.loops
        and are_alternatives(program, other, backward)
        and not are_exclusive(program, other, update.call)
        for other in backwards(program, backward.loops[-1])
    )

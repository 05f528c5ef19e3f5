"""Insert `optimizer.zero_grad()`, once for each step.

Before `backward` is the usual place, but there it discards any gradients that should accumulate. After the
step it discards nothing that training needs, but takes the gradients from whatever still reads them.
"""

from trainlint.api import Place, Program, remembered
from trainlint.api.autograd import clears_gradients_of
from trainlint.api.code import (
    events_of_same_code,
    has_same_value_at,
    is_plain_reference,
    is_whole_statement,
    names_in,
    place_of,
    project_code,
    runs_with_its_statement,
    statements_after,
    syntax,
    walk,
)
from trainlint.api.fixes import Codemod, Combined, InsertStatement
from trainlint.api.libraries import GRADIENT_ATTRIBUTE
from trainlint.api.objects import may_be_same
from trainlint.api.order import are_exclusive, frames_around, is_later, runs_with, those_between
from trainlint.api.roles import Gradients, Training
from trainlint.api.trace import Call, Loop, Node
from trainlint.api.training import OptimizerStep, backwards, optimizer_steps
from trainlint.rules.training.missing_zero_grad.gradient_readers import (
    gradient_readers,
    loops_with_lasting_gradients,
    may_miss_weights,
    may_step_without,
    may_vary_its_weights,
    needs_a_gradient,
)
from trainlint.rules.training.missing_zero_grad.optimizers import can_be_cleared
from trainlint.rules.training.missing_zero_grad.other_gradients import may_get_other_gradients
from trainlint.rules.training.missing_zero_grad.pairing import (
    follows_each_backward,
    is_stepped_before,
    steps_that_share_gradients,
)


def clear_gradients(program: Program, step: OptimizerStep, loop: Loop) -> Codemod | None:
    """Clear for `step`, and for those that take its place on other branches, as with and without a scaler.

    One clearing can end the findings of them all, so they are fixed together or not at all.
    """
    if _passes_backward_on(program):
        return None  # the trace does not show when it runs
    variants = [
        other
        for other in optimizer_steps(program, loop)
        if other == step or _is_uncleared_variant(program, other, step, loop)
    ]
    codemods = [codemod for variant in variants if (codemod := _clear_for(program, variant, loop))]
    if len(codemods) < len(variants):
        return None
    return Combined(
        codemods=tuple(codemods),
        safe=all(codemod.safe for codemod in codemods),
        suits_every_run=all(codemod.suits_every_run for codemod in codemods),
        alters=frozenset(name for codemod in codemods for name in codemod.alters),
        message=codemods[0].message,
    )


def optimizer_code(step: OptimizerStep) -> syntax.Syntax | None:
    """How `step` names its optimizer, if that code can be repeated without effect."""
    call = step.call.syntax
    if not (isinstance(call, syntax.Call) and isinstance(call.callee, syntax.Attribute)):
        return None
    if Training.BACKWARD in step.call.roles:
        return None  # its first argument is the loss
    named = next(iter(call.arguments), None) if step.is_scaled else call.callee.base
    return named if named and is_plain_reference(named) else None


def _is_uncleared_variant(program: Program, other: OptimizerStep, step: OptimizerStep, loop: Loop) -> bool:
    """Whether `other` steps the same optimizer on another branch, which has no clearing either."""
    if not (may_be_same(other.optimizer, step.optimizer) and are_exclusive(program, other.call, step.call)):
        return False
    calls = program.calls(Gradients.CLEARS, inside=loop)
    clearings = [call for call in calls if clears_gradients_of(program, call, other.optimizer).always]
    return not runs_with(program, clearings, other.call).always


def _clear_for(program: Program, step: OptimizerStep, loop: Loop) -> Codemod | None:
    """Clear before the `backward` that `step` uses, or else after the step."""
    optimizer, backward = optimizer_code(step), _only_backward(program, step, loop)
    if not (optimizer and backward and can_be_cleared(program, step)):
        return None
    if not set(step.call.loops) <= set(backward.loops):
        return None  # several steps use the gradients of one `backward`
    if _may_be_bypassed(program, step, loop):
        return None  # the other way would stay faulty, with no finding left
    if not loops_with_lasting_gradients(program).isdisjoint(step.call.loops):
        return None
    readers = gradient_readers(program, step, backward)
    if _may_lack_a_gradient(program, step, backward, readers, loop):
        return None
    has_other_losses = any(
        other is not backward and not are_exclusive(program, other, backward)
        for other in backwards(program, loop)
    )
    is_early = _can_clear_before(program, step, optimizer, backward, readers)
    if not is_early and (has_other_losses or _has_uncleared_leftover_step(program, step)):
        return None  # gradients would still leak, with no finding left
    place = backward.place if is_early else _place_after(program, step, optimizer, backward, readers)
    if place is None:
        return None
    return InsertStatement(
        place=place,
        template="{0}.zero_grad()",
        parts=(place_of(optimizer, step.call),),
        after=not is_early,
        safe=not has_other_losses,
        suits_every_run=len(events_of_same_code(program, backward if is_early else step.call)) == 1,
        alters=frozenset() if is_early else frozenset({GRADIENT_ATTRIBUTE}),
        message=f"Clear the gradients {'before `backward`' if is_early else 'after the step'}",
    )


def _only_backward(program: Program, step: OptimizerStep, loop: Loop) -> Call | None:
    """The last `backward` before `step`, unless another comes before that with no step between them."""
    earlier = those_between(backwards(program, loop), None, step.call)
    possible = [backward for backward in earlier if not are_exclusive(program, backward, step.call)]
    if not possible:
        return None
    *others, last = possible
    is_alone = all(
        are_exclusive(program, other, last) or is_stepped_before(program, other, last) for other in others
    )
    return last if is_alone else None


def _has_uncleared_leftover_step(program: Program, step: OptimizerStep) -> bool:
    """Whether the optimizer steps in an inner loop and again after it, and is cleared in neither place."""
    outer = step.call.loops[0]
    return not program.calls(Gradients.CLEARS, inside=outer) and any(
        other.call.loops != step.call.loops and may_be_same(other.optimizer, step.optimizer)
        for other in optimizer_steps(program, outer)
    )


def _may_be_bypassed(program: Program, step: OptimizerStep, loop: Loop) -> bool:
    """Whether a call that leads to `step` may go elsewhere, as to a plain optimizer and not its wrapper."""
    return any(
        frame.call.syntax in program.trace.unfollowed_callees
        or code.callee in program.trace.partly_resolved
        or any(
            run.function is None or run.function.definition is not frame.function.definition
            for run in events_of_same_code(program, frame.call)
        )
        for frame in frames_around(step.call, loop)
        if isinstance(code := frame.call.syntax, syntax.Call)  # and not a hook that a framework runs
    )


def _may_lack_a_gradient(
    program: Program, step: OptimizerStep, backward: Call, readers: list[Node], loop: Loop
) -> bool:
    """Whether code that now gets a gradient of an earlier iteration may find `None`, and fail.

    A scaler's step, and clipping by value, fail only if none of the weights has one.
    """
    if any(map(needs_a_gradient, readers)):
        return may_step_without(program, backward, step.call) or may_miss_weights(program, step, backward)
    clips = (reader for reader in readers if Gradients.CLIPS_VALUES in reader.roles)
    if any(is_later(clip, backward) and not runs_with(program, backward, clip).always for clip in clips):
        return True
    if not step.is_scaled:
        return False
    has_variant = any(are_exclusive(program, other, backward) for other in backwards(program, loop))
    if not has_variant and not runs_with(program, backward, step.call).always:
        return True
    is_only_optimizer = all(
        may_be_same(other.optimizer, step.optimizer) for other in optimizer_steps(program, loop)
    )
    return not is_only_optimizer and may_vary_its_weights(program, backward)


def _can_clear_before(
    program: Program, step: OptimizerStep, optimizer: syntax.Syntax, backward: Call, readers: list[Node]
) -> bool:
    """Whether the gradients of earlier iterations are all used up by the time of `backward`."""
    return (
        runs_with_its_statement(backward)
        and follows_each_backward(program, step, backward)
        and has_same_value_at(program, optimizer, step.call, backward)
        and all(
            other is backward or is_stepped_before(program, other, backward)
            for other in backwards(program, backward.loops[0])
        )
        and all(
            follows_each_backward(program, other, backward)
            for other in steps_that_share_gradients(program, step, backward)
        )
        and not any(_statement_of(reader, backward) is backward.statement for reader in readers)
        and not may_get_other_gradients(program, step, backward)
    )


def _place_after(
    program: Program, step: OptimizerStep, optimizer: syntax.Syntax, backward: Call, readers: list[Node]
) -> Place | None:
    """The statement of `step`, or the last one of its block that reads the gradients."""
    call = step.call

    def is_finished(event: Node) -> bool:
        """Whether `event` lies between `backward` and the end of the step."""
        is_inside_step = any(frame.call is call for frame in frames_around(event))
        return is_inside_step or (is_later(event, backward) and not is_later(event, call))

    if not is_whole_statement(call) or not all(
        is_finished(other.call) and runs_with(program, call, other.call).always
        for other in steps_that_share_gradients(program, step, backward)
    ):
        return None
    waiting = {_statement_of(reader, call) for reader in readers if not is_finished(reader)}
    if not waiting:
        return call.place
    for statement in statements_after(call):
        parts = set(walk(statement))
        if _may_leave_or_rebind(parts, names_in(optimizer)):
            return None
        waiting -= parts
        if not waiting:
            return place_of(statement, call)
    return None


def _statement_of(event: Node, near: Node) -> syntax.Syntax | None:
    """The statement that leads to `event`, in the function that `near` is written in."""
    stack = (event, *(frame.call for frame in frames_around(event)))
    return next((caller.statement for caller in stack if caller.frame is near.frame), None)


def _may_leave_or_rebind(parts: set[syntax.Syntax], names: set[str]) -> bool:
    targets = [target for part in parts if isinstance(part, syntax.Assign) for target in part.targets]
    targets += [part.target for part in parts if isinstance(part, syntax.Repeat) and part.target]
    return any(isinstance(part, syntax.Leave) for part in parts) or any(
        not names.isdisjoint(names_in(target)) for target in targets
    )


@remembered
def _passes_backward_on(program: Program) -> bool:
    """Whether `backward` is named without being called, as in `map(Tensor.backward, losses)`."""
    calls = project_code(program, syntax.Call)
    plain = {call.callee for call in calls}
    plain.update(target for assign in project_code(program, syntax.Assign) for target in assign.targets)
    lookups = (call for call in calls if names_in(call.callee) & {"getattr", "methodcaller"})
    return any(
        read.name == "backward" and read not in plain for read in project_code(program, syntax.Attribute)
    ) or any(
        isinstance(name, syntax.Constant) and name.value == "backward"
        for call in lookups
        for name in call.arguments
    )

"""Clear the gradients once for each step.

Before `backward` is the usual place, but there it wipes whatever is accumulated. After the step it wipes
nothing that training needs, but takes the gradients from whatever still reads them.
"""

from trainlint import syntax
from trainlint.autofix.codemods import Combined, InsertStatement
from trainlint.autofix.planning import Codemod
from trainlint.facts import Program
from trainlint.facts.api_names import GRADIENT_ATTRIBUTE
from trainlint.facts.backprop.clearing import clearings
from trainlint.facts.backprop.gradient_code import passes_backward_on
from trainlint.facts.blocks import is_whole_statement, runs_of, runs_with_its_statement, statements_after
from trainlint.facts.expressions import is_plain_reference, means_the_same
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import may_be_same
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.paths import runs_with
from trainlint.facts.source_code import names_in, place_of, walk
from trainlint.facts.training.steps import OptimizerStep, backwards, optimizer_steps
from trainlint.findings import Place
from trainlint.frameworks.roles import Gradients
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Call
from trainlint.rules.training.missing_zero_grad.gradient_readers import (
    loops_with_lasting_gradients,
    may_miss_weights,
    may_step_without,
    needs_a_gradient,
    picks_weights_by_pass,
    readers_of,
)
from trainlint.rules.training.missing_zero_grad.own_steps import (
    can_be_cleared,
    follows_each_backward,
    is_spent,
    steps_that_share_gradients,
)
from trainlint.rules.training.missing_zero_grad.unseen_gradients import may_have_unseen_gradients


def _optimizer_code(step: OptimizerStep) -> syntax.Syntax | None:
    call = step.call.syntax
    if not (isinstance(call, syntax.Call) and isinstance(call.callee, syntax.Attribute)):
        return None
    named = next(iter(call.arguments), None) if step.is_scaled else call.callee.base
    return named if named and is_plain_reference(named) else None


def optimizer_place(step: OptimizerStep) -> Place | None:
    """Where a step names its optimizer, if that code can be repeated without effect."""
    code = _optimizer_code(step)
    return place_of(code, step.call) if code else None


def clear_gradients(program: Program, step: OptimizerStep, loop: Loop) -> Codemod | None:
    """Clear for this step, and for those that take its place on other branches, as with and without a scaler.

    One clearing ends the findings of them all, so they are fixed together or not at all.
    """
    if passes_backward_on(program):
        return None  # the trace does not show when it runs
    ways = [
        each
        for each in optimizer_steps(program, loop)
        if each == step
        or (may_be_same(each.optimizer, step.optimizer) and are_exclusive(program, each.call, step.call))
    ]
    codemods = [fix for each in ways if (fix := _clear_for(program, each, loop))]
    if len(codemods) < len(ways):
        return None
    return Combined(
        codemods=tuple(codemods),
        safe=all(each.safe for each in codemods),
        suits_every_run=all(each.suits_every_run for each in codemods),
        alters=frozenset(name for each in codemods for name in each.alters),
        message=codemods[0].message,
    )


def _clear_for(program: Program, step: OptimizerStep, loop: Loop) -> Codemod | None:
    """Clear before the `backward` that the step uses, or else after the step."""
    optimizer, backward = _optimizer_code(step), _own_backward(program, step, loop)
    if not (optimizer and backward and can_be_cleared(program, step)):
        return None
    if not set(step.call.loops) <= set(backward.loops):
        return None  # several steps use the gradients of one `backward`
    if _may_be_bypassed(program, step, loop):
        return None  # the other way would stay faulty, with no finding left
    if not loops_with_lasting_gradients(program).isdisjoint(step.call.loops):
        return None
    readers = readers_of(program, step, backward)
    if _may_lack_a_gradient(program, step, backward, readers, loop):
        return None
    is_early = _may_clear_before(program, step, optimizer, backward, readers)
    place = backward.place if is_early else _place_after(program, step, optimizer, backward, readers)
    if place is None:
        return None
    has_other_losses = any(
        each is not backward and not are_exclusive(program, each, backward)
        for each in backwards(program, loop)
    )
    if not is_early and _is_flushed_without_clearing(program, step):
        return None  # the other step would still leak, with no finding left
    if has_other_losses and not is_early:
        return None  # their gradients would still reach the step
    return InsertStatement(
        place=place,
        template="{0}.zero_grad()",
        parts=(place_of(optimizer, step.call),),
        after=not is_early,
        safe=not has_other_losses,
        suits_every_run=len(runs_of(program, backward if is_early else step.call)) == 1,
        alters=frozenset() if is_early else frozenset({GRADIENT_ATTRIBUTE}),
        message=f"Clear the gradients {'before `backward`' if is_early else 'after the step'}",
    )


def _is_flushed_without_clearing(program: Program, step: OptimizerStep) -> bool:
    """Whether it steps both in an inner loop and after it, for the last batches, and clears in neither."""
    outer = step.call.loops[0]
    return not clearings(program, outer) and any(
        each.call.loops != step.call.loops and may_be_same(each.optimizer, step.optimizer)
        for each in optimizer_steps(program, outer)
    )


def _may_be_bypassed(program: Program, step: OptimizerStep, loop: Loop) -> bool:
    """Whether a call that leads to the step may go elsewhere, as to a plain optimizer and not its wrapper."""
    return any(
        frame.call.syntax in program.trace.passed_over
        or code.callee in program.trace.partly_resolved
        or any(
            run.function is None or run.function.definition is not frame.function.definition
            for run in runs_of(program, frame.call)
        )
        for frame in frames_around(step.call, loop)
        if isinstance(code := frame.call.syntax, syntax.Call)  # and not a hook that a framework runs
    )


def _own_backward(program: Program, step: OptimizerStep, loop: Loop) -> Call | None:
    """The last `backward` before the step, unless another comes before it with no step between them."""
    earlier = [
        each
        for each in backwards(program, loop)
        if each.index < step.call.index and not are_exclusive(program, each, step.call)
    ]
    if not earlier:
        return None
    *others, last = earlier
    return (
        last
        if all(are_exclusive(program, each, last) or is_spent(program, each, last) for each in others)
        else None
    )


def _may_lack_a_gradient(
    program: Program, step: OptimizerStep, backward: Call, readers: list[Node], loop: Loop
) -> bool:
    """Whether code that now gets a gradient of an earlier pass may find `None`, and fail.

    A scaler's step, and clipping by value, fail only if none of the weights has one.
    """
    if any(map(needs_a_gradient, readers)):
        return may_step_without(program, backward, step.call) or may_miss_weights(program, step, backward)
    clips = (each for each in readers if Gradients.CLIPS_VALUES in each.roles)
    if any(not runs_with(program, backward, each).always for each in clips if each.index > backward.index):
        return True
    if not step.is_scaled:
        return False
    others = (
        each for each in optimizer_steps(program, loop) if not may_be_same(each.optimizer, step.optimizer)
    )
    has_no_stand_in = not any(are_exclusive(program, each, backward) for each in backwards(program, loop))
    return (has_no_stand_in and not runs_with(program, backward, step.call).always) or (
        any(others) and picks_weights_by_pass(program, backward)
    )


def _may_clear_before(
    program: Program, step: OptimizerStep, optimizer: syntax.Syntax, backward: Call, readers: list[Node]
) -> bool:
    """Whether the gradients of earlier passes are all used up by the time of `backward`."""
    if not (
        runs_with_its_statement(backward)
        and follows_each_backward(program, step, backward)
        and means_the_same(program, optimizer, step.call, backward)
    ):
        return False
    return (
        all(
            each is backward or is_spent(program, each, backward)
            for each in backwards(program, backward.loops[0])
        )
        and all(
            each.call.loops == backward.loops and follows_each_backward(program, each, backward)
            for each in steps_that_share_gradients(program, step, backward)
        )
        and not any(_statement_of(each, backward) is backward.statement for each in readers)
        and not may_have_unseen_gradients(program, step, backward)
    )


def _place_after(
    program: Program, step: OptimizerStep, optimizer: syntax.Syntax, backward: Call, readers: list[Node]
) -> Place | None:
    """The step's statement, or the last one of its block that reads the gradients."""
    call = step.call
    sharing = steps_that_share_gradients(program, step, backward)
    if not is_whole_statement(call) or not all(
        _is_done_by(each.call, call, backward) and runs_with(program, call, each.call).always
        for each in sharing
    ):
        return None
    waiting = {_statement_of(each, call) for each in readers if not _is_done_by(each, call, backward)}
    if not waiting:
        return call.place
    for statement in statements_after(call):
        inside = set(walk(statement))
        if _may_leave_or_rebind(inside, names_in(optimizer)):
            return None
        waiting -= inside
        if not waiting:
            return place_of(statement, call)
    return None


def _is_done_by(reader: Node, update: Call, backward: Call) -> bool:
    """Whether it comes between `backward` and the end of the step."""
    is_inside = any(frame.call is update for frame in frames_around(reader))
    return is_inside or backward.index < reader.index <= update.index


def _statement_of(event: Node, near: Node) -> syntax.Syntax | None:
    """The statement that leads to `event`, in the function that `near` is written in."""
    way = (event, *(frame.call for frame in frames_around(event)))
    return next((each.statement for each in way if each.frame is near.frame), None)


def _may_leave_or_rebind(code: set[syntax.Syntax], names: set[str]) -> bool:
    targets = [target for each in code if isinstance(each, syntax.Assign) for target in each.targets]
    targets += [each.target for each in code if isinstance(each, syntax.Repeat) and each.target]
    return any(isinstance(each, syntax.Leave) for each in code) or any(
        not names.isdisjoint(names_in(each)) for each in targets
    )

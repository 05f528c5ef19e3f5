"""Which optimizer steps use the gradients of a `backward`, and whether they do so on every pass."""

from trainlint import syntax
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.blocks import constant_parts_them, runs_of, runs_with_its_statement
from trainlint.facts.flow.dataflow import changes_with, origins
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.frames import frames_around
from trainlint.facts.objects.aliases import may_be_same, member_of
from trainlint.facts.objects.relations import overlap
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import guards
from trainlint.facts.order.positions import inside_of
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import names_in, walk
from trainlint.facts.training.steps import (
    OptimizerStep,
    backward_before,
    is_made_like_optimizer,
    optimizer_steps,
)
from trainlint.facts.training.weights import models_of
from trainlint.frameworks.roles import Gradients, Is, Python
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Attempt, Guard, Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Function, Instance, Operation, Value

_CLEARING_METHOD = "zero_grad"


def can_be_cleared(program: Program, step: OptimizerStep) -> bool:
    """Whether the optimizer has a working `zero_grad` on every branch, and updates at each `step`."""
    if not step.is_certain:
        return False
    if step.call.function and _may_skip_steps(program, step, step.call.function):
        return False
    # The `step` of each class that the optimizer may have is followed as a call of its own.
    runs = [] if step.is_scaled else runs_of(program, step.call)
    optimizers = [step.optimizer, *(run.subject for run in runs if isinstance(run, Call) and run.subject)]
    return all(is_none(each) or _has_zero_grad(program, each) for one in optimizers for each in options(one))


def _may_skip_steps(program: Program, step: OptimizerStep, method: Function) -> bool:
    """Whether the `step` of one of the project's optimizers tests something that it changes itself."""
    inside = inside_of(program, step.call)
    changed = {write.target for write in program.events(Write, inside) if write.owner is step.optimizer}
    tests = (code.test for code in walk(method.definition) if isinstance(code, syntax.If))
    return any(not changed.isdisjoint(names_in(test)) for test in tests) or any(
        changes_with(guard.test, loop) for guard in program.events(Guard, inside) for loop in step.call.loops
    )


def _has_zero_grad(program: Program, optimizer: Value) -> bool:
    if not isinstance(optimizer, Instance):
        return program.is_a(optimizer, Is.OPTIMIZER) or is_made_like_optimizer(optimizer)
    if isinstance(own := member_of(optimizer.of, _CLEARING_METHOD), Function):
        required = [each for each in own.definition.parameters[1:] if each.default is None]
        if any(each.passing in ("position", "keyword") for each in required):
            return False
    # The inherited method needs what the inherited constructor sets up.
    constructors = (each.members.values.get("__init__") for each in optimizer.of.lineage)
    return program.is_a(optimizer, Is.OPTIMIZER) and all(
        "__init__" in names_in(each.definition) for each in constructors if isinstance(each, Function)
    )


def follows_each_backward(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether it comes once after each such call, or else the batch is dropped for its loss or gradients."""
    update, loop = step.call, backward.loops[-1]
    return (
        backward.index < update.index
        and backward.frame is update.frame
        and backward.loops == update.loops
        and runs_with_its_statement(update)
        and all(backward.is_inside(each) for each in update.chain(loop) if isinstance(each, Attempt))
        and update.is_inside(backward.context.straight_from)
        and not _may_accumulate_for_it(program, backward, update)
        and not constant_parts_them(program, backward, update, loop)
        and all(
            _judges_the_batch(program, guard, backward)
            for guard in guards(update, loop)
            if not backward.is_inside(guard)
        )
    )


def _may_accumulate_for_it(program: Program, backward: Call, update: Call) -> bool:
    """Whether a library has a hand in `backward` that may hold gradients back, or skip the step."""
    loop = backward.loops[-1]
    may_be_given_loss = loss_of(backward) is backward.receiver and bool(backward.arguments)
    own_scopes = (each for each in backward.chain(loop) if isinstance(each, Scope))
    return (
        Gradients.DIVIDES in backward.roles
        or may_be_given_loss
        or bool(program.calls(Gradients.SKIPS_STEPS, inside=loop))
        or any(
            not update.is_inside(scope) and (not scope.is_described or Gradients.AMPLIFIES in scope.roles)
            for scope in own_scopes
        )
    )


def _judges_the_batch(program: Program, guard: Guard, backward: Call) -> bool:
    """Whether it asks only about this batch's loss or gradients, as a test for an infinite loss does."""
    loop, loss = backward.loops[-1], loss_of(backward)
    terms = set(origins([loss] if loss else [], _only_scales))

    def judges(value: Value) -> bool:
        match value:
            case Operation(symbol="and" | "or" | "not"):
                return all(map(judges, value.operands))
            case Operation(symbol="<" | "<=" | ">" | ">=" | "==" | "!="):
                limits = [each for each in value.operands if not judges(each)]
                return len(limits) < len(value.operands) and all(
                    not isinstance(each, Call) and varies_with(program, each, loop).never for each in limits
                )
            case Call() if loop in value.loops and Python.LENGTH not in value.roles:
                if value in terms or Gradients.CLIPS in value.roles:
                    return True
                return not value.is_opaque and value.subject is not None and judges(value.subject)
        return value is loss

    return judges(guard.test)


def _only_scales(value: Value) -> bool:
    return isinstance(value, Operation) or Gradients.AMPLIFIES in value.roles


@remembered
def _steps_by_backward(program: Program) -> dict[Call | None, list[OptimizerStep]]:
    """For each `backward`, the steps for which it is the last one."""
    steps = optimizer_steps(program)
    return grouped((backward_before(program, each.call, each.call.entry), each) for each in steps)


def is_spent(program: Program, backward: Call, following: Call) -> bool:
    """Whether each run of `backward` gets its step before `following`, another such call, next runs."""
    return any(
        not backward.index < following.index < step.call.index
        and follows_each_backward(program, step, backward)
        for step in optimizer_steps(program, backward.loops[-1])
        if step.is_certain
    )


def steps_that_share_gradients(program: Program, step: OptimizerStep, backward: Call) -> list[OptimizerStep]:
    """The other steps that may use gradients which this `backward` leaves on the weights of `step`."""
    own = models_of(program, step.optimizer)
    wrappers = {frame.call for frame in frames_around(step.call)}

    def shares(other: OptimizerStep) -> bool:
        if may_be_same(other.optimizer, step.optimizer):
            return not are_exclusive(program, other.call, step.call) and not _takes_the_rest(other, backward)
        theirs = models_of(program, other.optimizer)
        return not (own and theirs) or overlap(own, theirs)

    return [
        other
        for other in _steps_by_backward(program).get(backward, ())
        if other.is_certain and other != step and other.call not in wrappers and shares(other)
    ]


def _takes_the_rest(step: OptimizerStep, backward: Call) -> bool:
    """Whether it follows the loop, for its last few batches. A scaler fails if there are none."""
    is_conditional = any(not backward.is_inside(guard) for guard in guards(step.call))
    return backward.loops[-1] not in step.call.loops and (is_conditional or not step.is_scaled)

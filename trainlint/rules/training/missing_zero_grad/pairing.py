"""Which optimizer steps use the gradients of a `backward`, and whether they do so in every iteration."""

from trainlint.api import Program
from trainlint.api.autograd import loss_of
from trainlint.api.code import is_split_by_constant_if, runs_with_its_statement
from trainlint.api.flow import ANYTHING, COMPARISONS, sources_of, varies_with
from trainlint.api.objects import Maker, maker_of, may_be_same, overlap
from trainlint.api.order import all_scopes, are_exclusive, frames_around, guards, is_earlier, lies_between
from trainlint.api.roles import Gradients, Python
from trainlint.api.trace import Call, Guard, Operation, TryBody, Value
from trainlint.api.training import OptimizerStep, models_of, optimizer_steps, steps_after

# From `scaler.scale(loss / 4)` back to `loss`.
_SCALING = ANYTHING.only_through(
    lambda value: isinstance(value, Operation) or Gradients.AMPLIFIES in value.roles
)


def follows_each_backward(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether `step` is written to run once after each `backward`, unless the batch is dropped as bad."""
    update, loop = step.call, backward.loops[-1]
    return (
        is_earlier(backward, update)
        and backward.frame is update.frame
        and backward.loops == update.loops
        and runs_with_its_statement(update)
        and all(backward.is_inside(context) for context in update.chain(loop) if isinstance(context, TryBody))
        and update.is_inside(backward.context.straight_from)
        and not _may_library_accumulate(program, backward, update)
        and not is_split_by_constant_if(program, backward, update, loop)
        and all(
            _tests_only_the_batch(program, guard, backward)
            for guard in guards(update, loop)
            if not backward.is_inside(guard)
        )
    )


def _may_library_accumulate(program: Program, backward: Call, update: Call) -> bool:
    """Whether a library takes part in `backward`, and so may hold gradients back or skip the step."""
    loop = backward.loops[-1]
    may_be_given_loss = loss_of(backward) is backward.receiver and bool(backward.arguments)

    return (
        Gradients.DIVIDES in backward.roles
        or may_be_given_loss
        or bool(program.calls(Gradients.SKIPS_STEPS, inside=loop))
        or any(
            not update.is_inside(scope) and (not scope.is_described or Gradients.AMPLIFIES in scope.roles)
            for scope in all_scopes(backward, loop)
        )
    )


def _tests_only_the_batch(program: Program, guard: Guard, backward: Call) -> bool:
    """Whether `guard` asks only about this batch's loss or gradients, as `if torch.isfinite(loss):` does."""
    loop, loss = backward.loops[-1], loss_of(backward)
    terms = set(sources_of(program, [loss] if loss else [], _SCALING))

    def is_about_batch(value: Value) -> bool:
        match value:
            case Operation(symbol="and" | "or" | "not"):
                return all(map(is_about_batch, value.operands))
            case Operation() if value.symbol in COMPARISONS:
                limits = [operand for operand in value.operands if not is_about_batch(operand)]
                return len(limits) < len(value.operands) and all(
                    not isinstance(limit, Call) and varies_with(program, limit, loop).never
                    for limit in limits
                )
            case Call() if loop in value.loops and Python.LENGTH not in value.roles:
                if value in terms or Gradients.CLIPS in value.roles:
                    return True
                return (
                    maker_of(value) is Maker.DESCRIBED
                    and value.subject is not None
                    and is_about_batch(value.subject)
                )
        return value is loss

    return is_about_batch(guard.test)


def is_stepped_before(program: Program, backward: Call, next_backward: Call) -> bool:
    """Whether each run of `backward` gets its step before `next_backward` runs."""
    return any(
        not lies_between(next_backward, backward, step.call)
        and follows_each_backward(program, step, backward)
        for step in optimizer_steps(program, backward.loops[-1])
        if step.is_certain
    )


def steps_that_share_gradients(program: Program, step: OptimizerStep, backward: Call) -> list[OptimizerStep]:
    """The other steps that may use gradients which `backward` leaves on the weights of `step`."""
    own = models_of(program, step.optimizer)
    wrappers = {frame.call for frame in frames_around(step.call)}

    def shares(other: OptimizerStep) -> bool:
        if may_be_same(other.optimizer, step.optimizer):
            return not are_exclusive(program, other.call, step.call) and not _takes_leftovers(other, backward)
        theirs = models_of(program, other.optimizer)
        return not (own and theirs) or overlap(own, theirs)

    return [
        other
        for other in steps_after(program, backward)
        if other.is_certain and other != step and other.call not in wrappers and shares(other)
    ]


def _takes_leftovers(step: OptimizerStep, backward: Call) -> bool:
    """Whether `step` follows the loop, for its last few batches. A scaler fails if there are none."""
    is_conditional = any(not backward.is_inside(guard) for guard in guards(step.call))
    return backward.loops[-1] not in step.call.loops and (is_conditional or not step.is_scaled)

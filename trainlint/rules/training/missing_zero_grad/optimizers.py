"""What is known of the object that a step is called on: is it an optimizer, and can it be cleared?"""

from trainlint.api import Program
from trainlint.api.code import events_of_same_code, names_in, syntax, walk
from trainlint.api.flow import is_none, options, varies_with
from trainlint.api.objects import may_be_same, member_of, objects
from trainlint.api.order import called_context
from trainlint.api.roles import Gradients, Is, Training
from trainlint.api.trace import Call, Context, Function, Guard, Instance, Item, Value, Write
from trainlint.api.training import (
    OptimizerStep,
    backward_before,
    driven_model,
    is_made_like_optimizer,
    is_used_like_optimizer,
    steps_after,
    steps_of,
)

_CLEARING_METHOD = "zero_grad"


def is_real_step(program: Program, step: OptimizerStep, inside: Context) -> bool:
    """Whether `step` is an optimizer's. An unknown `x.step()` must come first after `backward`."""
    if step.is_certain:
        return True
    backward = backward_before(program, step.call, inside)
    if backward is None or steps_after(program, backward)[0] != step:
        return False
    if backward.arguments and (backward.receiver is None or may_be_same(backward.receiver, step.optimizer)):
        return False  # an engine that runs `backward` may clear too
    candidates = objects(step.optimizer)
    if all(is_made_like_optimizer(program, candidate) for candidate in candidates):
        return True
    if any(_holds_optimizer(program, candidate) for candidate in candidates):
        return False
    if is_used_like_optimizer(program, step.optimizer) or any(
        is_made_like_optimizer(program, candidate) for candidate in candidates
    ):
        return True
    return not (
        backward.arguments
        or not all(
            _is_for_other_step(program, call, step) for call in program.calls(Gradients.CLEARS, inside=inside)
        )
        or any(map(_may_be_wrapper, candidates))
    )


def _is_for_other_step(program: Program, clearing: Call, step: OptimizerStep) -> bool:
    """Whether `clearing` is of an optimizer that follows another `backward` than `step` does."""
    theirs = steps_of(program, clearing.receiver) if clearing.receiver else []
    own = backward_before(program, step.call, step.call.entry)
    return bool(theirs) and all(
        backward_before(program, call, call.entry) not in (own, None) for call in theirs
    )


def _holds_optimizer(program: Program, value: Value) -> bool:
    return isinstance(value, Call) and any(program.is_a(given, Is.OPTIMIZER) for given in value.given)


def _may_be_wrapper(value: Value) -> bool:
    """Whether a library made `value`: its step may then do the clearing too."""
    if isinstance(value, Item):
        return isinstance(value.base, Call)
    return isinstance(value, Call) and value.api is not None


def is_private_to_class(step: OptimizerStep) -> bool:
    """Whether a method with no known caller steps an optimizer that its class made, all in this file."""
    entry = step.call.entry
    owner = entry.function.owner if entry.function else None
    return (
        owner is not None
        and all(ancestor.context.path == entry.path for ancestor in owner.mro)
        and (owner.kind is not None or not owner.foreign_bases)
        and driven_model(step.call) is None
        and all(
            Training.MAKES_OPTIMIZER in made.roles
            and made.entry is not entry
            and made.entry.kind == "function"
            for made in objects(step.optimizer)
        )
    )


def lasts_beyond_call(step: OptimizerStep) -> bool:
    """Whether the optimizer is there before the entry that steps it is called."""
    return not any(
        isinstance(made, (Call, Instance)) and made.entry is step.call.entry
        for made in objects(step.optimizer)
    )


def can_be_cleared(program: Program, step: OptimizerStep) -> bool:
    """Whether the optimizer has a working `zero_grad` on every branch, and updates at each `step`."""
    if not step.is_certain or (step.call.function and _may_skip_steps(program, step, step.call.function)):
        return False
    # The `step` of each class that the optimizer may have is followed as a call of its own.
    runs = [] if step.is_scaled else events_of_same_code(program, step.call)
    optimizers = [step.optimizer, *(run.subject for run in runs if run.subject)]
    candidates = (option for optimizer in optimizers for option in options(optimizer))
    return all(is_none(candidate) or _has_zero_grad(program, candidate) for candidate in candidates)


def _may_skip_steps(program: Program, step: OptimizerStep, method: Function) -> bool:
    """Whether `method`, the project's own `step`, tests a field that it sets, as a counter of batches."""
    inside = called_context(program, step.call)
    changed = {write.target for write in program.events(Write, inside) if write.owner is step.optimizer}
    tests = (code.test for code in walk(method.definition) if isinstance(code, syntax.If))
    return any(not changed.isdisjoint(names_in(test)) for test in tests) or any(
        varies_with(program, guard.test, loop).always
        for guard in program.events(Guard, inside)
        for loop in step.call.loops
    )


def _has_zero_grad(program: Program, optimizer: Value) -> bool:
    """Whether `optimizer.zero_grad()` can be called without arguments."""
    if not isinstance(optimizer, Instance):
        return program.is_a(optimizer, Is.OPTIMIZER) or is_made_like_optimizer(program, optimizer)
    if isinstance(override := member_of(optimizer.of, _CLEARING_METHOD), Function) and any(
        parameter.default is None and parameter.passing in ("position", "keyword")
        for parameter in override.definition.parameters[1:]
    ):
        return False
    # The inherited method needs what the inherited constructor sets up.
    constructors = (ancestor.members.values.get("__init__") for ancestor in optimizer.of.mro)
    return program.is_a(optimizer, Is.OPTIMIZER) and all(
        "__init__" in names_in(method.definition) for method in constructors if isinstance(method, Function)
    )

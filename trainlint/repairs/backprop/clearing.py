"""Clear the gradients once for each step."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.backprop.accumulation import periodic_guards
from trainlint.facts.backprop.steps import OptimizerStep, backwards, optimizer_steps
from trainlint.facts.dataflow import formula_parts
from trainlint.facts.guards import guards
from trainlint.facts.source_code import place_of
from trainlint.findings import Place
from trainlint.frameworks.roles.core import Python
from trainlint.link.contexts import Guard, Loop, Node
from trainlint.link.events import Write
from trainlint.link.values import Call, Constant, Operation
from trainlint.remedies import Remedy
from trainlint.remedies.general import InsertStatement


def optimizer_place(step: OptimizerStep) -> Place | None:
    """Where a step names its optimizer, if that code can be repeated without effect."""
    call = step.call.syntax
    if not (isinstance(call, syntax.Call) and isinstance(call.callee, syntax.Attribute)):
        return None
    is_argument = step.call.receiver is not None and step.call.receiver is not step.optimizer
    named = root = next(iter(call.arguments), None) if is_argument else call.callee.base
    while isinstance(root, (syntax.Attribute, syntax.Subscript)):
        root = root.base
    return place_of(named, step.call) if named and isinstance(root, syntax.Name) else None


def clear_gradients(program: Program, step: OptimizerStep, loop: Loop) -> Remedy | None:
    """Clear before the `backward` that the step uses, or after the step where batches accumulate."""
    call, optimizer = step.call, optimizer_place(step)
    every, own = backwards(program, loop), _own_backwards(program, step, loop)
    if optimizer is None or not step.is_certain or len(own) != 1:
        return None
    backward, periodic = own[0], periodic_guards(program, call, loop)
    conditions = [guard for guard in guards(call, loop) if not backward.is_inside(guard)]
    if (
        not periodic
        and all(_tests_numbers(each, backward) for each in conditions)
        and _is_named_alike(program, backward, step)
    ):
        place, after = backward.place, False
    elif len(every) == 1 and conditions == periodic and isinstance(call.statement, syntax.Evaluate):
        place, after = call.place, True
    else:
        return None
    return InsertStatement(
        place=place,
        template="{0}.zero_grad()",
        parts=(optimizer,),
        after=after,
        safe=len(every) == 1,
        message=f"Clear the gradients {'after the step' if after else 'before `backward`'}",
    )


def _own_backwards(program: Program, step: OptimizerStep, loop: Loop) -> list[Call]:
    """The last run of `backward` calls before the step, with no other step among them."""
    earlier = [each for each in backwards(program, loop) if each.index < step.call.index]
    stepped = [
        each.call.index
        for each in optimizer_steps(program, loop)
        if earlier and each.call.index < earlier[-1].index
    ]
    return [each for each in earlier if each.index > max(stepped, default=-1)]


def _tests_numbers(guard: Guard, backward: Call) -> bool:
    """Whether it asks about this batch's results, as a test for an infinite loss does, and counts nothing."""
    start = backward.loops[-1].index
    parts = list(formula_parts([guard.test]))
    calls = [each for each in parts if isinstance(each, Call)]
    return bool(calls) and all(
        isinstance(each, (Operation, Constant))
        or (each in calls and each.index > start and Python.LENGTH not in each.roles)
        for each in parts
    )


def _is_named_alike(program: Program, backward: Node, step: OptimizerStep) -> bool:
    """Whether `backward` runs once before each step, where the step's spelling of its optimizer holds."""
    return (
        backward.frame is step.call.frame
        and backward.loops == step.call.loops
        and step.call.is_inside(backward.context.straight_from)
        and not any(
            isinstance(each, Write) and each.value is step.optimizer
            for each in program.between(backward, step.call)
        )
    )

"""What it does: Finds an optimizer that is stepped again and again with no clearing of its gradients between.

Why it is bad: `backward` adds to the gradients that are already there. Each update then uses the sum over
all earlier batches, which grows without end, so training swings or diverges.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Fix safety: Safe where each step has one `backward`. The gradients are cleared before it if every iteration
steps and no iterator or unknown call may have added to them. Otherwise they are cleared after the step and
the lines that log them, so that nothing accumulated is lost. Unsafe where the loop back-propagates another
loss, whose gradients may be meant to reach this step. There is no fix where other code may still read the
gradients, `backward` is passed as a value or is made by the step, the optimizer may lack `zero_grad`, or
the step is in a wrapper that the loop does not always use.

Limits: Nothing is reported if each step hands the optimizer or its model to unknown code that could clear
them. A logger, a checkpointer or a weight average could not.
"""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, grouped, remembered, route, rule, step
from trainlint.api.autograd import clears_gradients_of, gradient_accesses, gradient_changes
from trainlint.api.code import place_of
from trainlint.api.flow import ANYTHING, is_none, number, sources_of
from trainlint.api.libraries import last_name
from trainlint.api.objects import Maker, happens_in_unknown_code, is_hooked, made_by
from trainlint.api.order import (
    are_exclusive,
    can_span_iterations,
    guards,
    happens_between,
    is_in_generator,
    is_later,
    iteration_count,
    lies_between,
    repeating_loops,
    runs_every_iteration,
    runs_with,
)
from trainlint.api.roles import Gradients
from trainlint.api.trace import Call, Context, Entry, Exit, Loop, Node, Operation, Write
from trainlint.api.training import (
    OptimizerStep,
    backward_before,
    backwards,
    lasts_through,
    optimizer_steps,
    periodic_guards,
    steps_within_epoch,
    training_loops,
    weights_behind,
)
from trainlint.rules.training.missing_zero_grad.fix import clear_gradients, optimizer_code
from trainlint.rules.training.missing_zero_grad.optimizers import is_private_to_class, is_real_step

_BAD_NUMBERS = ("isfinite", "isinf", "isnan")


@rule("TL501", "missing-zero-grad", frameworks=("PyTorch",), fix="safe or unsafe")
def check(program: Program) -> Iterator[Report | Doubt]:
    for loop in training_loops(program):
        for update in loop.stored_gradient_steps if loop.driver_does(Gradients.CLEARS).never else ():
            repeaters = _repeaters(program, update)
            if (
                repeaters
                and is_real_step(program, update, repeaters[0])
                and not _may_be_cleared_between_steps(program, update, repeaters)
            ):
                yield _report(program, update, repeaters[0])
            elif not program.calls(Gradients.CLEARS) and (cause := _doubt(program, update, repeaters)):
                yield Doubt(update.call, cause, _message(program.name(update.optimizer)))


def _doubt(program: Program, update: OptimizerStep, repeaters: list[Context]) -> Cause | None:
    """What leaves `update` unreported in a program with no `zero_grad`, unless that is an unknown call."""
    entry = update.call.entry
    changes = [change for change in gradient_changes(program, entry) if not _only_rescales(program, change)]
    if Gradients.CLEARS in update.call.roles or any(map(_drops_gradient, changes)):
        return None
    if not repeaters:
        is_left = update.is_certain and entry.kind == "function" and not update.call.loops
        return Cause("unknown caller", entry) if is_left and backwards(program, entry) else None
    if changes:
        new = changes[0].value if isinstance(changes[0], Write) else None
        return Cause("unknown value", new if new and new.loops else changes[0])
    backward = backward_before(program, update.call, repeaters[0])
    is_plain = backward is not None and not backward.arguments  # an engine's `backward(loss)` may clear too
    is_unknown = is_plain and not is_real_step(program, update, repeaters[0])
    return Cause("unknown value", update.optimizer) if is_unknown else None


def _repeaters(program: Program, update: OptimizerStep) -> list[Context]:
    """What repeats `update` and a `backward`: loops, innermost first, or else a method's unknown callers."""
    call = update.call
    loops: list[Context] = [
        loop
        for loop in repeating_loops(program, call)
        if backwards(program, loop) and lasts_through(update.optimizer, loop)
        if iteration_count(program, loop) != 1 and can_span_iterations(program, call, call, loop)
    ]
    if loops or program.calls(Gradients.CLEARS):
        return loops
    return [call.entry] if backwards(program, call.entry) and is_private_to_class(update) else []


def _may_be_cleared_between_steps(program: Program, update: OptimizerStep, repeaters: list[Context]) -> bool:
    """Whether the gradients may be cleared on the way from one run of `update` to the next."""
    call, optimizer = update.call, update.optimizer
    if Gradients.CLEARS in call.roles:
        return True
    loop = repeaters[0] if isinstance(repeaters[0], Loop) else None
    # The way from a step that may come only once in its loop leads through the outer loops.
    is_frequent = loop and (runs_every_iteration(call, loop) or steps_within_epoch(program, call, loop))
    region = repeaters[0 if is_frequent else -1]
    nearby = [*program.calls(Gradients.CLEARS, inside=region), *_clearings_across_yield(program, call)]
    clearings = [
        clearing
        for clearing in nearby
        if clears_gradients_of(program, clearing, optimizer).possibly
        if not (loop and _only_discards(program, clearing, call, loop))
    ]
    if happens_between(program, call, call, clearings, around=loop).possibly:
        return True
    if clearings and not update.is_scaled and made_by(optimizer, Maker.UNKNOWN_CODE).possibly:
        return True  # this may be the branch for an optimizer that clears as it steps
    weights = weights_behind(program, optimizer, backwards(program, region)[0])
    return (
        happens_in_unknown_code(program, Gradients.CLEARS, region, on=weights, paired_with=call).possibly
        or is_hooked(program, optimizer).possibly
        or not all(
            _only_rescales(program, change) or _prepares_step(program, change, call, region)
            for change in gradient_changes(program, region)
        )
    )


def _only_discards(program: Program, clearing: Call, update: Call, loop: Loop) -> bool:
    """Whether `clearing` is on a side branch that drops gradients: those of a bad batch, or of a probe."""
    own = [guard for guard in guards(clearing, loop) if guard.kind != "exit" and not update.is_inside(guard)]
    if loop not in clearing.loops or not own or optimizer_steps(program, own[-1]):
        return False
    if own[0].kind == "handler":
        return True
    if inside := backwards(program, own[-1]):
        main = backward_before(program, update, loop)
        return main not in inside and is_later(clearing, inside[-1])
    is_skipped = any(end.keyword == "continue" for end in program.events(Exit, own[0]))
    tested = sources_of(
        program, [own[0].test], ANYTHING.stopping_at(lambda part: last_name(part) in _BAD_NUMBERS)
    )
    return (
        (is_skipped or any(last_name(part) in _BAD_NUMBERS for part in tested if part.is_inside(loop)))
        and are_exclusive(program, clearing, update)
        and set(own).isdisjoint(periodic_guards(program, clearing, loop))
    )


def _clearings_across_yield(program: Program, call: Call) -> list[Call]:
    """Those that may run in turns with `call`, because only one of the two is in a generator."""
    return _clearings_by_side(program).get((call.entry, not is_in_generator(call)), [])


@remembered
def _clearings_by_side(program: Program) -> dict[tuple[Entry, bool], list[Call]]:
    return grouped(((call.entry, is_in_generator(call)), call) for call in program.calls(Gradients.CLEARS))


def _only_rescales(program: Program, change: Node) -> bool:
    """Whether `change` scales or clips `.grad`. Any other may clear it, as `weight.grad = None` does."""
    match change:
        case Write(is_augmented=True, value=Operation(symbol="*" | "/", operands=[*_, factor])):
            return number(program, factor) != 0
        case Write(value=Call() as new) if not last_name(new).startswith(("zero", "empty", "new_")):
            return any(last_name(given) == change.target for given in new.given)  # `w.grad = reduce(w.grad)`
        case Call(given=given) if change.may_act_as(Gradients.RESCALES):
            return len(given) != 1 or number(program, given[0]) != 0
    return False


def _drops_gradient(change: Node) -> bool:
    if isinstance(change, Write):
        return is_none(change.value) or last_name(change.value).startswith("zeros")
    return last_name(change) in ("zero_", "fill_")


def _prepares_step(program: Program, change: Node, update: Call, region: Context) -> bool:
    """Whether `change`, just before `update`, drops the gradients of a few weights or averages them all."""
    backward = backward_before(program, update, region)
    if not (backward and lies_between(change, backward, update)) or program.calls(
        Gradients.CLEARS, inside=region
    ):
        return False
    if _drops_gradient(change):
        is_some = any(guard.kind == "branch" and not update.is_inside(guard) for guard in guards(change))
        return (
            is_some
            and runs_with(program, backward, update).always
            and runs_with(program, update, backward).always
        )
    reads = set(gradient_accesses(program, region))
    return isinstance(change, Write) and not reads.isdisjoint(
        sources_of(program, [change.value], ANYTHING.since(region))
    )


def _message(name: str) -> str:
    return f"Nothing clears the gradients of `{name}`, so those of earlier batches leak into each update"


def _report(program: Program, update: OptimizerStep, repeater: Context) -> Report:
    loop = repeater if isinstance(repeater, Loop) else None
    code = optimizer_code(update)
    name = program.text(place_of(code, update.call) if code else update.optimizer)
    return Report(
        update.call,
        _message(name),
        f"Call `{name}.zero_grad()` once for each step, before `backward` or after the step.",
        [
            *route(loop, update.call),
            step(backwards(program, repeater)[0], "this adds to the gradients"),
            step(update.call, "and this uses their sum so far"),
        ],
        fix=clear_gradients(program, update, loop) if loop else None,
        unless_imported=loop is None,
    )

"""What it does: Finds an optimizer or a learning-rate scheduler that training never steps. The scheduler
may be a composite, such as `SequentialLR`, of the project's own class, or a closure that sets the rate.
Also a step that one setting lacks, such as training without a `GradScaler`.

Why it is bad: Without the optimizer's step, the weights stay as they began, though gradients are computed.
Without the scheduler's, the learning rate keeps its first value, which is zero for many warm-ups.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scheduler = torch.optim.lr_scheduler.ExponentialLR(optimizer, gamma=0.5)
    for inputs, targets in batches:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()
        scheduler.step()

Limits: One that is handed to a trainer, or to unknown code that could step it, is taken to be stepped
there. A logger or a checkpointer could not. A spare one beside another that does the work is not reported,
unless training saves it or reads its rate.
"""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, grouped, remembered, route, rule, step
from trainlint.api.autograd import gradient_accesses
from trainlint.api.code import names_in, skipped_calls
from trainlint.api.flow import direct_uses, is_none, is_operation
from trainlint.api.libraries import last_name
from trainlint.api.objects import (
    Maker,
    calls_on,
    happens_in_unknown_code,
    held_by,
    is_returned_to_unknown_caller,
    is_shared,
    is_stored_in_unknown_object,
    known_changes,
    made_by,
    maker_of,
    may_be_same,
    objects,
    objects_in,
    overlap,
    unknown_calls,
    unknown_calls_given,
)
from trainlint.api.order import (
    are_alternatives,
    are_exclusive,
    earliest_after,
    frames_around,
    in_order,
    is_earlier,
    is_in_generator,
    is_in_method_of,
    is_later,
)
from trainlint.api.roles import Gradients, Graph, Is, Parameter, Schedule, Training
from trainlint.api.trace import Attribute, Call, Element, Entry, Frame, Item, Loop, Node, Value, Write
from trainlint.api.training import (
    backwards,
    calls_gradient_function,
    driven_model,
    is_held_by_trainer,
    is_made_like_optimizer,
    is_used_like_optimizer,
    models_of,
    optimizer_steps,
    optimizes_by_hand,
    schedulers_of,
    steps_of,
    training_loops,
    updates,
    weights_behind,
)
from trainlint.rules.training.never_stepped.branches import backwards_without_step
from trainlint.rules.training.never_stepped.other_schedulers import (
    dropped_by_hooks,
    idle_other_schedulers,
    possible_schedulers,
)

_MEASURES = ("isfinite", "isinf", "isnan", "norm", "vector_norm")
_SAME_NUMBERS = ("data", "detach", "float")
_CLEANING = ("all_reduce", "clamp_", "detach_", "div_", "mul_", "nan_to_num", "nan_to_num_", "zero_")
_MAY_BE_FLAT = ("constant", "lambda")  # such a schedule may stand for none, and so need no step
_GIVES_SCHEDULERS = "lr_schedulers"  # of a Lightning module
_DATA_ATTRIBUTES = ("defaults", "last_epoch", "param_groups")  # and not methods


@rule(
    "TL503",
    "never-stepped",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"),
    needs=("optimizer",),
)
def check(program: Program) -> Iterator[Report | Doubt]:
    for clearing in program.calls(Gradients.CLEARS):
        for optimizer in _optimizers_cleared_by(program, clearing):
            if _is_idle(program, optimizer) and (
                backward := _discarded_backward(program, optimizer, clearing)
            ):
                yield _report_optimizer(program, in_order(objects(optimizer))[0], backward)
    for optimizer in program.calls(Training.MAKES_OPTIMIZER):
        if _is_never_stepped(program, optimizer) and (backward := _unused_backward(program, optimizer)):
            yield _report_optimizer(program, optimizer, backward)
    yield from _branches_without_step(program)
    yield from _doubts_about_optimizers(program)
    for scheduler in program.calls(Schedule.MAKES):
        if scheduler in _inner_schedulers(program):
            continue
        if _is_never_stepped(program, scheduler) and (update := _unscheduled_step(program, scheduler)):
            yield _report_scheduler(program, scheduler, update)
        elif cause := _doubt(program, scheduler):
            yield Doubt(scheduler, cause, _idle_message(program, scheduler))
    decided = set()
    for own, stepped in idle_other_schedulers(program) if optimizer_steps(program) else ():
        left = is_returned_to_unknown_caller(program, own).cause
        if driven_model(own) or not (update := _step_after(program, own, stepped)):
            continue
        decided.add(own)
        if left and not _runs_all_training(program, own, stepped):
            yield Doubt(own, left, _idle_message(program, own))
        else:
            yield _report_scheduler(program, own, update)
    for made, stepped in possible_schedulers(program):
        if made not in decided and not driven_model(made) and _step_after(program, made, stepped):
            yield Doubt(made, Cause("unknown result", made), _idle_message(program, made))
    for dropped, update in dropped_by_hooks(program):
        yield _report_scheduler(program, dropped, update)


def _branches_without_step(program: Program) -> Iterator[Report]:
    for backward, update in backwards_without_step(program):
        loop = backward.loops[0]
        accesses = (
            read for read in gradient_accesses(program, loop) if not are_alternatives(program, read, backward)
        )
        weights = weights_behind(program, update.optimizer, backward)
        hidden = happens_in_unknown_code(program, Training.UPDATE, loop, on=weights, in_run_with=backward)
        if hidden.never and all(_only_measures(program, access) for access in accesses):
            name = program.name(update.optimizer)
            yield Report(
                backward,
                f"Nothing steps `{name}` on this branch, so its weights never change",
                "Apply the gradients with the optimizer on this branch too.",
                [
                    *route(backward.loops[-1], backward),
                    step(update.call, "this step is only for the other branch"),
                    step(backward, "so these gradients are never applied"),
                ],
            )


def _doubts_about_optimizers(program: Program) -> Iterator[Doubt]:
    """A loop clears something unknown and back-propagates, and nothing in sight uses the gradients."""
    for clearing in () if optimizer_steps(program) else program.calls(Gradients.CLEARS):
        cleared = clearing.receiver
        if not cleared or program.is_a(cleared, Is.MODEL) or _optimizers_cleared_by(program, clearing):
            continue
        if not driven_model(clearing) and (backward := _discarded_backward(program, cleared, clearing)):
            suspicion = f"Nothing steps `{program.name(cleared)}`, so its weights never change"
            yield Doubt(backward, Cause("unknown value", cleared), suspicion)


def _doubt(program: Program, scheduler: Call) -> Cause | None:
    """Where `scheduler` goes out of sight, if training goes on in sight and steps none that may be it."""
    optimizer = _optimizer_of(scheduler)
    if not optimizer or driven_model(scheduler):
        return None
    advanced = (made for call in program.calls(Schedule.ADVANCES) for made in objects(call.receiver or call))
    if any(
        Schedule.MAKES not in made.roles or made in schedulers_of(program, optimizer) for made in advanced
    ):
        return None
    if not (_is_idle(program, scheduler) and _step_after(program, scheduler, optimizer)):
        return None
    if not all(update.is_certain for update in optimizer_steps(program)):
        return None  # that `step()` is most likely the scheduler's
    stored = is_stored_in_unknown_object(program, scheduler)
    return stored.cause or is_returned_to_unknown_caller(program, scheduler).cause


def _idle_message(program: Program, scheduler: Value) -> str:
    name = (isinstance(scheduler, Call) and scheduler.name) or program.label(scheduler)
    return f"Nothing steps `{name}`, so the learning rate never follows it"


def _report_scheduler(program: Program, scheduler: Value, update: Call) -> Report:
    return Report(
        scheduler,
        _idle_message(program, scheduler),
        "Call its `step()` after each epoch, or after each update if it counts those.",
        [step(update, "training goes on here"), step(scheduler, "but this schedule never advances")],
        unless_imported=scheduler.entry.kind == "script",
    )


def _report_optimizer(program: Program, optimizer: Value, backward: Call) -> Report:
    return Report(
        backward,
        f"Nothing steps `{optimizer.name or program.label(optimizer)}`, so its weights never change",
        "Apply the gradients with the optimizer after they are computed.",
        [
            *route(backward.loops[-1], backward),
            step(backward, "gradients are computed here"),
            step(optimizer, "but this optimizer never applies them"),
        ],
        place=optimizer.place,
    )


@remembered
def _is_idle(program: Program, made: Value) -> bool:
    """Whether no known code steps the optimizer or scheduler `made`, or hands it to a framework."""
    return (
        all(
            call.roles.isdisjoint({Schedule.ADVANCES, Training.UPDATE})
            and (call.keeps_nothing or Training.LOADS_STATE in call.roles or _is_left_to_judge(call))
            for call in calls_on(program, made)
            if not _is_never_run(program, call, made)
        )
        and all(_is_never_run(program, call, made) for call in steps_of(program, made))
        and not any(_hands_over(program, user, made) for user in direct_uses(program, made))
    )


def _is_never_run(program: Program, call: Call, made: Value) -> bool:
    """Whether `call` is for another kind of scheduler, or in a method that nothing calls."""
    if Schedule.MAKES in made.roles and _is_for_another_kind(program, call, made):
        return True
    method = call.entry.function
    if not (method and method.owner and call.entry.kind == "function" and made.entry.kind == "script"):
        return False
    return is_shared(program, made).never and method.definition.name not in _unresolved_methods(
        program, made.entry
    )


def _is_for_another_kind(program: Program, event: Call, scheduler: Value) -> bool:
    """Whether the setting that picks `scheduler` rules out `event`."""
    may_be_flat = any(word in last_name(scheduler).lower() for word in _MAY_BE_FLAT)
    return not may_be_flat and are_alternatives(program, scheduler, event)


@remembered
def _unresolved_methods(program: Program, entry: Entry) -> set[str | None]:
    return {call.method for call in unknown_calls(program, entry, by=Maker.METHOD)}


def _is_left_to_judge(call: Call) -> bool:
    """Whether `call` is an unknown method, which `happens_in_unknown_code` decides on."""
    return maker_of(call) in Maker.UNKNOWN_CODE and driven_model(call) is None


def _hands_over(program: Program, user: Node, made: Value) -> bool:
    """Whether `user` lets a library step `made`: `model.compile(optimizer)`, `later(optimizer.step)`."""
    if isinstance(user, Attribute):
        return user.attribute not in _DATA_ATTRIBUTES and bool(unknown_calls_given(program, user))
    return (
        isinstance(user, Call)
        and maker_of(user) is Maker.DESCRIBED
        and user.result is None
        and user.row.gives is None
        and Schedule.MAKES not in user.roles
        and any(may_be_same(argument, made) for argument in user.kept_arguments)
    )


def _is_never_stepped(program: Program, made: Call) -> bool:
    """Whether the optimizer or scheduler `made` is idle, and neither unknown code nor a trainer steps it."""
    if not _is_idle(program, made):
        return False
    model = driven_model(made)
    if model is None:
        role = Schedule.ADVANCES if Schedule.MAKES in made.roles else Training.UPDATE
        return (
            not any(change.loops != made.loops for change in known_changes(program, made))
            and is_stored_in_unknown_object(program, made).never
            and (
                is_returned_to_unknown_caller(program, made).never
                or _runs_all_training(program, made, _optimizer_of(made))
            )
            and happens_in_unknown_code(program, role, on=made).never
        )
    if Schedule.MAKES not in made.roles or unknown_calls_given(program, made):
        return False
    returned = [frame.call.result for frame in frames_around(made) if frame.call.result]
    if not any(made in held_by(holder) for holder in (model, *returned[-1:])):
        return True
    # The trainer holds what a hook returns. It steps that itself, or hands it back through the model.
    stores = (write for write in program.events(Write) if write.owner and write.value is model)
    return (
        optimizes_by_hand(program, model).always
        and all(update.is_certain for update in optimizer_steps(program))
        and not any(
            _is_used(program, call) for call in calls_on(program, model) if call.method == _GIVES_SCHEDULERS
        )
        and not any(call.receiver is model for call in unknown_calls_given(program, model))
        and not any(
            is_in_method_of(event, model) for event in (*unknown_calls_given(program, model), *stores)
        )
    )


def _is_used(program: Program, schedulers: Call) -> bool:
    """Whether those that a trainer hands back may be stepped, here or in unknown code."""
    items = (use for use in direct_uses(program, schedulers) if isinstance(use, (Element, Item)))
    return bool(program.calls(Schedule.ADVANCES)) or any(
        is_shared(program, value).possibly for value in (schedulers, *items)
    )


def _runs_all_training(program: Program, scheduler: Value, optimizer: Value | None) -> bool:
    """Whether a caller gets no turn while `scheduler` is in use: one call makes it or runs all the epochs."""
    return optimizer is not None and any(
        loop.step_loop
        and (loop.epoch_loop or loop.at.entry is scheduler.entry)
        and not is_in_generator(loop.at)
        for loop in training_loops(program)
        if any(may_be_same(update.optimizer, optimizer) for update in loop.steps)
    )


def _parts_of(scheduler: Call) -> list[Call]:
    """The schedulers that one such as `SequentialLR` steps in turn."""
    parts = objects_in(filter(None, [scheduler.argument("schedulers")]))
    return [part for part in parts if isinstance(part, Call) and Schedule.MAKES in part.roles]


@remembered
def _inner_schedulers(program: Program) -> set[Call]:
    return {part for made in program.calls(Schedule.MAKES) for part in _parts_of(made)}


def _optimizer_of(scheduler: Call) -> Value | None:
    given = (made.argument(Parameter.OPTIMIZER) for made in (scheduler, *_parts_of(scheduler)))
    return next(filter(None, given), None)


def _optimizers_cleared_by(program: Program, clearing: Call) -> list[Value]:
    """The optimizers whose gradients `clearing` clears, directly or through their model."""
    cleared = clearing.receiver
    if cleared is None or not (targets := objects(cleared)):
        return []
    if is_held_by_trainer(cleared):
        return [cleared] if len(program.calls(Gradients.GIVES_OPTIMIZERS)) == 1 else []
    makers = [
        Training.MAKES_OPTIMIZER in made.roles or is_made_like_optimizer(program, made) for made in targets
    ]
    if (
        any(makers)
        and made_by(cleared, Maker.CALLER).never
        and all(is_earlier(made, clearing) for made in targets)
    ):
        return [cleared]
    if is_used_like_optimizer(program, cleared) and not is_in_generator(clearing):
        return [cleared]
    optimizers = _optimizers_by_models(program).get(frozenset(targets), ())
    return [optimizer for optimizer in optimizers if is_earlier(optimizer, clearing)]


@remembered
def _optimizers_by_models(program: Program) -> dict[frozenset[Value], list[Value]]:
    return grouped((models_of(program, made), made) for made in program.calls(Training.MAKES_OPTIMIZER))


def _discarded_backward(program: Program, optimizer: Value, clearing: Call) -> Call | None:
    """A `backward` in a loop with `clearing`, unless something other than `optimizer` uses its gradients."""
    loop = next((loop for loop in reversed(clearing.loops) if backwards(program, loop)), None)
    if loop is None or not all(
        _only_measures(program, access) for access in gradient_accesses(program, loop)
    ):
        return None
    backward, own = backwards(program, loop)[0], models_of(program, optimizer)
    for other in optimizer_steps(program, clearing.loops[0]):
        if not (other.is_certain or _may_be_optimizer(program, other.optimizer)):
            continue
        theirs = models_of(program, other.optimizer)
        if not (is_held_by_trainer(other.optimizer) or (own and theirs)) or overlap(own, theirs):
            return None  # another optimizer may be in charge of the same weights
    weights = weights_behind(program, optimizer, backward)
    return None if _may_be_stepped(program, optimizer, weights, clearing.loops[0], clearing) else backward


def _only_measures(program: Program, access: Node) -> bool:
    """Whether `access` to a `.grad` only tests, measures, clips or drops it, and so updates no weight."""
    if not isinstance(access, Value):
        return isinstance(access, Write) and is_none(access.value)
    return all(
        is_operation(use, "is", "is not")
        or last_name(use) in _MEASURES
        or (
            isinstance(use, Call)
            and use.is_discarded
            and use.subject is access
            and last_name(use) in _CLEANING
        )
        or (isinstance(use, Attribute) and use.attribute in _CLEANING)
        or (last_name(use) in _SAME_NUMBERS and _only_measures(program, use))
        for use in direct_uses(program, access)
    )


def _may_be_optimizer(program: Program, value: Value) -> bool:
    """False for what the code shows to be made without weights. As unknown code, it may still wrap one."""
    return any(not isinstance(made, Call) or is_made_like_optimizer(program, made) for made in objects(value))


def _unused_backward(program: Program, optimizer: Call) -> Call | None:
    """A call that computes gradients in a loop after `optimizer` is made, where nothing updates weights."""
    computed = _gradients_without_updates(program, optimizer.entry)
    repeated = next((call for call in computed if call.loops and is_later(call, optimizer)), None)
    if repeated is None or is_shared(program, repeated).possibly:
        return None
    weights = {optimizer, *models_of(program, optimizer)}
    return None if _may_be_stepped(program, optimizer, weights, repeated.loops[0]) else repeated


@remembered
def _gradients_without_updates(program: Program, entry: Entry) -> list[Call]:
    """The calls in `entry` that compute gradients, if nothing in the program updates any weights."""
    if optimizer_steps(program) or program.calls(Graph.ASSIGNS):
        return []
    if not all(_only_measures(program, access) for access in gradient_accesses(program, entry)):
        return []
    computed = [
        *program.calls(Training.BACKWARD, Gradients.RETURNS, inside=entry),
        *filter(calls_gradient_function, program.events(Call, entry)),
    ]
    return computed if set(updates(program)) <= set(computed) else []


def _may_be_stepped(
    program: Program, optimizer: Value, weights: set[Value], loop: Loop, clearing: Call | None = None
) -> bool:
    """Whether unknown code may update `weights`, or a constant has switched the step off."""
    hidden = happens_in_unknown_code(program, Training.UPDATE, loop, on=weights, paired_with=clearing)
    return hidden.possibly or _is_switched_off(program, optimizer, loop)


def _unscheduled_step(program: Program, scheduler: Call) -> Call | None:
    """A repeated step of the optimizer of `scheduler`, unless another scheduler or a setting is in charge."""
    optimizer = _optimizer_of(scheduler)
    if not optimizer:
        return None
    others = (made for made in schedulers_of(program, optimizer) if not _is_never_stepped(program, made))
    rivals = (other for other in others if not _is_for_another_kind(program, other, scheduler))
    if not all(_are_used_together(program, scheduler, other) for other in rivals):
        return None
    if not driven_model(scheduler) or optimizer_steps(program, scheduler.entry):
        return _step_after(program, scheduler, optimizer)
    by_trainer = program.calls(Training.UPDATE, inside=scheduler.entry)
    return next((call for call in by_trainer if Training.BACKWARD in call.roles), None)


def _are_used_together(program: Program, idle: Call, other: Call) -> bool:
    """Whether `idle` is no spare for `other`: training saves it or reads its rate."""
    return not are_exclusive(program, idle, other) and any(
        call.loops != idle.loops and call.receiver and objects(call.receiver) == {idle}
        for call in calls_on(program, idle)
    )


def _step_after(program: Program, scheduler: Value, optimizer: Value) -> Call | None:
    own_steps = [
        update.call
        for update in optimizer_steps(program)
        if update.call.loops
        and (may_be_same(update.optimizer, optimizer) or is_held_by_trainer(update.optimizer))
    ]
    call = next(earliest_after(own_steps, scheduler), None)
    return None if call is None or _is_switched_off(program, scheduler, call.loops[0]) else call


def _is_switched_off(program: Program, made: Value, loop: Loop) -> bool:
    """Whether a constant keeps `loop` from a call on `made`, as in `if USE_DECAY: scheduler.step()`.

    With `if scheduler: scheduler.step()` skipped, the name there holds something else.
    """
    contexts: list[Loop | Frame] = [loop, *program.events(Frame, loop)]
    skipped = (pair for context in contexts for pair in skipped_calls(program, context))
    made_elsewhere = {call.syntax for call in program.events(Call, loop)}  # as by `run(train=True)`
    names = {
        name
        for branch, call in skipped
        if call not in made_elsewhere
        for name in names_in(call) - names_in(branch.test)
    }
    held = objects(made)
    return bool(names) and any(
        write.target in names and write.value in held for write in program.events(Write)
    )

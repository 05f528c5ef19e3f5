"""What it does: Finds an optimizer or a learning-rate scheduler that training never steps. The scheduler
may be a composite, such as `SequentialLR`, of the project's own class, or a closure that sets the rate.
Also a DeepSpeed engine that is never stepped, a scheduler that is stepped only before training, and a step
that one setting lacks, such as training without a `GradScaler`. In Lightning, also an `optimizer_step` or
`lr_scheduler_step` that leaves out the step.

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
unless training saves it or reads its rate. Nor is a constant schedule. One that is only a formula in the
loop is not seen.
"""

from collections.abc import Iterator

from trainlint.api import (
    Answer,
    Cause,
    Doubt,
    Program,
    Report,
    always,
    grouped,
    maybe,
    remembered,
    route,
    rule,
    step,
)
from trainlint.api.autograd import gradient_accesses, holds_weights_of
from trainlint.api.code import names_in, skipped_calls, syntax
from trainlint.api.flow import direct_uses, number, stays_same_object
from trainlint.api.libraries import last_name
from trainlint.api.objects import (
    Maker,
    calls_on,
    flattened,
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
    source_made_by,
    unknown_calls,
    unknown_calls_given,
)
from trainlint.api.order import (
    are_alternatives,
    are_exclusive,
    earliest_after,
    frames_around,
    guards,
    in_order,
    is_earlier,
    is_in_generator,
    is_in_method_of,
    is_later,
    sets_outer_variable,
)
from trainlint.api.roles import Gradients, Graph, Is, Parameter, Schedule, Training
from trainlint.api.trace import (
    Attribute,
    Call,
    Element,
    Entry,
    Frame,
    Instance,
    Item,
    Loop,
    Node,
    Value,
    Write,
)
from trainlint.api.training import (
    OptimizerStep,
    backward_before,
    backwards,
    calls_gradient_function,
    constructions,
    driven_model,
    is_held_by_trainer,
    is_made_like_optimizer,
    is_used_like_optimizer,
    models_of,
    optimizer_steps,
    optimizes_by_hand,
    schedulers_of,
    steps_after,
    steps_of,
    training_loops,
    updates,
    weight_owners,
    weights_behind,
)
from trainlint.rules.training.never_stepped.branches import backwards_without_step
from trainlint.rules.training.never_stepped.other_schedulers import (
    dropped_by_hooks,
    idle_other_schedulers,
    possible_schedulers,
    possible_warm_ups,
    saved_beside_optimizer,
)
from trainlint.rules.training.never_stepped.other_updates import is_of_activation, updated_in_unknown_code
from trainlint.rules.training.never_stepped.overridden_hooks import hooks_without_step
from trainlint.rules.training.never_stepped.rates import (
    has_unknown_steps,
    is_flat,
    last_rate_reads,
    uncalled_rate_writes,
)
from trainlint.rules.training.shared.gradient_uses import may_update_weights

_MAY_BE_FLAT = ("constant", "lambda")  # such a schedule may stand for none, and so need no step
_GIVES_SCHEDULERS = "lr_schedulers"  # of a Lightning module
_OF_OPTIMIZERS = ("load_state_dict", "state_dict", "zero_grad")
_ONLY_SAVES = "register_for_checkpointing"  # of Accelerate, which keeps what it is given
_SETTING_UP = ("__init__", "add_param_group")
_DATA_ATTRIBUTES = ("defaults", "last_epoch", "param_groups")  # and not methods


@rule(
    "TL503",
    "never-stepped",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"),
    needs=("optimizer",),
    subjects=(Training.MAKES_OPTIMIZER, Schedule.MAKES, Schedule.ADVANCES),
)
def check(program: Program) -> Iterator[Report | Doubt]:
    for clearing in program.calls(Gradients.CLEARS):
        for optimizer in _optimizers_cleared_by(program, clearing):
            if _is_idle(program, optimizer):
                yield from _judge_cleared(program, optimizer, clearing)
    yield from _engines_without_step(program)
    yield from hooks_without_step(program)
    for optimizer in program.calls(Training.MAKES_OPTIMIZER):
        if _is_never_stepped(program, optimizer) and (backward := _unused_backward(program, optimizer)):
            yield _report_optimizer(program, optimizer, backward)
    yield from _branches_without_step(program)
    yield from _doubts_about_optimizers(program)
    for scheduler in program.calls(Schedule.MAKES):
        if scheduler in _inner_schedulers(program) or is_flat(scheduler):
            continue
        if _is_never_stepped(program, scheduler) and (update := _unscheduled_step(program, scheduler)):
            yield _report_scheduler(program, scheduler, update)
        elif cause := _doubt(program, scheduler) or _why_left_open(program, scheduler):
            yield Doubt(scheduler, cause, _idle_message(program, scheduler))
    decided = set()
    for own, stepped in idle_other_schedulers(program) if optimizer_steps(program) else ():
        left = is_returned_to_unknown_caller(program, own).cause
        if own in decided or driven_model(own) or not (update := _step_after(program, own, stepped)):
            continue
        decided.add(own)
        if left and not _runs_all_training(program, own, stepped):
            yield Doubt(own, left, _idle_message(program, own))
        else:
            yield _report_scheduler(program, own, update)
    for made, stepped in (*possible_schedulers(program), *saved_beside_optimizer(program)):
        if made not in decided and not driven_model(made) and _step_after(program, made, stepped):
            yield Doubt(
                made,
                Cause("unknown result", made.base if isinstance(made, Item) else made),
                _idle_message(program, made),
            )
    for warm_up in possible_warm_ups(program):
        yield Doubt(warm_up, Cause("unknown result", warm_up), _idle_message(program, warm_up))
    for write in uncalled_rate_writes(program):
        yield Doubt(write, Cause("unknown caller", write.entry), "Training never sets this learning rate")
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
        if hidden.never and not any(may_update_weights(program, access) for access in accesses):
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
        backward = None if driven_model(clearing) else _repeated_backward(program, clearing)
        if backward and not _is_updated_otherwise(program, cleared, clearing, backward).always:
            yield Doubt(backward, Cause("unknown value", cleared), _unchanged_message(program, cleared))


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
    if has_unknown_steps(program, optimizer):
        return None  # that `step()` is most likely the scheduler's
    stored = is_stored_in_unknown_object(program, scheduler)
    return stored.cause or is_returned_to_unknown_caller(program, scheduler).cause


def _why_left_open(program: Program, scheduler: Call) -> Cause | None:
    """Nothing steps `scheduler`, but another one is stepped for its optimizer, or a caller may step it."""
    optimizer = _optimizer_of(scheduler)
    if not (optimizer and _is_never_stepped(program, scheduler)):
        return None
    if _step_after(program, scheduler, optimizer):
        return Cause("purpose", scheduler)
    lone = (call for call in steps_of(program, optimizer) if call.entry.kind == "function" and not call.loops)
    return next((Cause("unknown caller", call.entry) for call in lone if not driven_model(call)), None)


def _idle_message(program: Program, scheduler: Value) -> str:
    name = (isinstance(scheduler, Call) and scheduler.name) or program.label(scheduler)
    return f"Nothing steps `{name}`, so the learning rate never follows it"


def _report_scheduler(program: Program, scheduler: Value, update: Call) -> Report:
    return Report(
        scheduler,
        _idle_message(program, scheduler),
        "Call its `step()` after each epoch, or after each update if it counts those.",
        [step(update, "training goes on here"), step(scheduler, "but this schedule never advances")],
        unless_imported=scheduler.entry.kind == "script" and scheduler in _held_by_globals(program),
    )


@remembered
def _held_by_globals(program: Program) -> set[Value]:
    """What a file that imports this one can reach, and so could step."""
    writes = (write for write in program.events(Write) if write.kind == "variable")
    values = {write.value for write in writes if write.frame is None or sets_outer_variable(write)}
    return {held for value in values for held in held_by(value)}


def _unchanged_message(program: Program, optimizer: Value) -> str:
    return f"Nothing steps `{optimizer.name or program.label(optimizer)}`, so its weights never change"


def _report_optimizer(program: Program, optimizer: Value, backward: Call) -> Report:
    return Report(
        backward,
        _unchanged_message(program, optimizer),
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
            if call.method not in _SETTING_UP and not _is_never_run(program, call, made)
        )
        and all(_is_never_run(program, call, made) for call in steps_of(program, made))
        and not any(_hands_over(program, user, made) for user in direct_uses(program, made))
    )


def _is_never_run(program: Program, call: Call, made: Value) -> bool:
    """Whether `call` is for another kind of scheduler, is over before training, or is in an unused method."""
    if Schedule.MAKES in made.roles and _is_for_another_kind(program, call, made):
        return True
    if Schedule.MAKES in made.roles and _only_catches_up(program, call, made):
        return True
    method = call.entry.function
    if not (method and method.owner and call.entry.kind == "function" and made.entry.kind == "script"):
        return False
    is_left_over = call.function is method  # and not what the method calls
    return (
        is_left_over or is_shared(program, made).never
    ) and method.definition.name not in _unresolved_methods(program, made.entry)


def _only_catches_up(program: Program, call: Call, scheduler: Value) -> bool:
    """Whether `call` advances `scheduler` only before training, as when a run is resumed."""
    optimizer = _optimizer_of(scheduler) if isinstance(scheduler, Call) else None
    if Schedule.ADVANCES not in call.roles or call.given or not optimizer or is_in_generator(call):
        return False
    steps = steps_of(program, optimizer)
    return bool(steps) and all(
        update.entry is call.entry is scheduler.entry and update.loops and is_earlier(call, update.loops[0])
        for update in steps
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
        and user.method != _ONLY_SAVES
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
            _is_used(program, call, made, returned[-1:])
            for call in calls_on(program, model)
            if call.method == _GIVES_SCHEDULERS
        )
        and not any(call.receiver is model for call in unknown_calls_given(program, model))
        and not any(
            is_in_method_of(event, model) for event in (*unknown_calls_given(program, model), *stores)
        )
    )


def _is_used(program: Program, schedulers: Call, made: Call, returned: list[Value]) -> bool:
    """Whether `made`, among those that a trainer hands back, may be stepped, here or in unknown code."""
    uses = direct_uses(program, schedulers)
    items = [use for use in uses if isinstance(use, (Element, Item))]
    if any(is_shared(program, value).possibly for value in (schedulers, *items)):
        return True
    listed = [found for found in flattened(returned) if Schedule.MAKES in found.roles]
    stepped = (call.receiver for call in program.calls(Schedule.ADVANCES))
    places = {
        number(program, one.key) if isinstance(one, Item) and _is_given_back(one.base) else None
        for one in stepped
    }
    is_in_order = made in listed and not any(map(guards, listed))
    return bool(places) and (
        not is_in_order or not places <= {*range(len(listed))} or listed.index(made) in places
    )


def _is_given_back(value: Value) -> bool:
    return isinstance(value, Call) and value.method == _GIVES_SCHEDULERS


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
        Training.MAKES_OPTIMIZER in made.roles
        or is_made_like_optimizer(program, made)
        or (isinstance(made, Instance) and program.is_a(made, Is.OPTIMIZER))
        for made in targets
    ]
    if (
        any(makers)
        and made_by(cleared, Maker.CALLER).never
        and all(is_earlier(made, clearing) for made in targets)
    ):
        return [cleared]
    if not is_in_generator(clearing) and (
        is_used_like_optimizer(program, cleared) or _is_cleared_beside_model(program, clearing, cleared)
    ):
        return [cleared]
    optimizers = {made for model in targets for made in _optimizers_by_model(program).get(model, ())}
    return [
        optimizer
        for optimizer in in_order(optimizers)
        if is_earlier(optimizer, clearing) and holds_weights_of(program, cleared, optimizer)
    ]


def _is_cleared_beside_model(program: Program, clearing: Call, cleared: Value) -> bool:
    """Whether `cleared` is unknown and is never run, while its loop does a part of a step for it.

    A loop that only clears and back-propagates may be timing a model. One that also clips, scales, or
    advances a schedule is training.
    """
    backward = _repeated_backward(program, clearing)
    if backward is None or program.kind(cleared) or driven_model(clearing):
        return False
    if any(call.method not in _OF_OPTIMIZERS for call in calls_on(program, cleared)):
        return False
    loop = backward.loops[-1]
    if any(may_be_same(call.callee, cleared) for call in program.events(Call, loop)):
        return False
    return bool(program.calls(Gradients.CLIPS, Schedule.ADVANCES, inside=loop)) or any(
        _has_own_turn(program, other, loop) for other in optimizer_steps(program, loop)
    )


@remembered
def _optimizers_by_model(program: Program) -> dict[Value, list[Value]]:
    unknown = (call for call in unknown_calls(program) if not (call.loops or call.is_discarded))
    optimizers = [
        *program.calls(Training.MAKES_OPTIMIZER),
        *(made for made in constructions(program) if program.is_a(made, Is.OPTIMIZER)),
        *(
            call
            for call in unknown
            if "optim" in last_name(call).lower() and is_made_like_optimizer(program, call)
        ),
    ]
    return grouped(
        (model, made)
        for made in optimizers
        for model in models_of(program, made) | weight_owners(program, made)
    )


def _judge_cleared(program: Program, optimizer: Value, clearing: Call) -> Iterator[Report | Doubt]:
    """`clearing` shows that `optimizer` is meant to train, but no known code steps it."""
    shown = in_order(objects(optimizer))[0]
    if (backward := _repeated_backward(program, clearing)) is None:
        entry = clearing.entry
        if entry.kind == "function" and backwards(program, entry) and not optimizer_steps(program, entry):
            yield Doubt(clearing, Cause("unknown caller", entry), _unchanged_message(program, shown))
        return
    updated = _is_updated_otherwise(program, optimizer, clearing, backward)
    if updated.never:
        yield _report_optimizer(program, shown, backward)
    elif updated.cause and updated.cause.reason != "unknown code":  # `explain` itself finds those calls
        yield Doubt(backward, updated.cause, _unchanged_message(program, shown))


def _repeated_backward(program: Program, clearing: Call) -> Call | None:
    """The `backward` that goes with `clearing`, in a loop with it."""
    loop = next((loop for loop in reversed(clearing.loops) if backwards(program, loop)), None)
    return backwards(program, loop)[0] if loop else None


def _is_updated_otherwise(program: Program, optimizer: Value, clearing: Call, backward: Call) -> Answer:
    """Whether something other than `optimizer` uses the gradients of `backward`."""
    if Training.UPDATE in clearing.roles:
        return always(clearing)  # an engine's `step()` clears what its own optimizer has just applied
    loop = next(loop for loop in reversed(clearing.loops) if loop in backward.loops)
    own = models_of(program, optimizer) or weight_owners(program, optimizer)
    for other in optimizer_steps(program, clearing.loops[0]):
        if not (other.is_certain or _may_be_optimizer(program, other.optimizer)):
            continue
        theirs = models_of(program, other.optimizer) or weight_owners(program, other.optimizer)
        if overlap(own, theirs):
            return always(other.call)  # another optimizer is in charge of the same weights
        if not (
            is_held_by_trainer(other.optimizer) or (own and theirs) or _has_own_turn(program, other, loop)
        ):
            return maybe("unknown value", other.optimizer)
    for access in gradient_accesses(program, loop):
        if may_update_weights(program, access) and not is_of_activation(program, access, own):
            if _sets_tensors(program, loop):
                return always(access)
            if not program.calls(Schedule.ADVANCES, inside=clearing.loops[0]):
                return maybe("purpose", access)  # the gradients may be all that the loop is for
    if _is_switched_off(program, optimizer, clearing.loops[0]):
        return always()
    weights = weights_behind(program, optimizer, backward)
    return updated_in_unknown_code(program, optimizer, weights, clearing.loops[0], clearing)


def _sets_tensors(program: Program, loop: Loop) -> bool:
    """Whether `loop` has something like `weight.data -= ...` or `weight.add_(...)`."""
    return (
        any(write.target == "data" for write in program.events(Write, loop))
        or any(
            write.is_augmented and isinstance(write.previous, Element)
            for write in program.events(Write, loop)
        )
        or any(call.method in ("add_", "sub_") for call in program.events(Call, loop))
    )


def _has_own_turn(program: Program, other: OptimizerStep, loop: Loop) -> bool:
    """Whether `other` has a clearing and a `backward` of its own, and another `backward` has no step."""
    is_cleared = any(
        may_be_same(call.receiver or call, other.optimizer)
        for call in program.calls(Gradients.CLEARS, inside=loop)
    )
    computed = backwards(program, loop)
    own = backward_before(program, other.call, loop)
    cleared_before = {
        next(earliest_after(computed, call), None) for call in program.calls(Gradients.CLEARS, inside=loop)
    }
    return is_cleared and any(
        backward is not own and backward in cleared_before and not steps_after(program, backward)
        for backward in computed
        if own and not are_exclusive(program, backward, own)
    )


def _engines_without_step(program: Program) -> Iterator[Report]:
    """An engine such as DeepSpeed's has its own optimizer, which only the engine's `step()` runs."""
    for backward in backwards(program):
        engine = backward.receiver
        if not (engine and backward.loops):
            continue
        is_known = Gradients.DIVIDES in backward.roles and program.is_a(engine, Is.MODEL)
        if not (is_known or _is_used_like_engine(program, engine, backward)):
            continue
        if any(call.may_act_as(Training.UPDATE) for call in calls_on(program, engine)):
            continue
        if (
            not optimizer_steps(program)
            and updated_in_unknown_code(program, engine, set(), backward.loops[0], None).never
        ):
            yield _report_optimizer(program, engine, backward)


def _is_used_like_engine(program: Program, engine: Value, backward: Call) -> bool:
    """Whether this run makes `engine`, which gets each loss in a loop that reads its learning rate."""
    loop = backward.loops[-1]
    return (
        len(backward.arguments) == 1
        and Gradients.DIVIDES not in backward.roles
        and (backward.entry.kind == "script" or not source_made_by(engine, Maker.CALLER))
        and stays_same_object(engine, loop).always
        and any(read.is_inside(loop) for read in last_rate_reads(program))
        and not program.calls(Training.UPDATE, Gradients.CLEARS, inside=backward.entry)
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
    loop = repeated.loops[0]
    hidden = happens_in_unknown_code(program, Training.UPDATE, loop, on=weights)
    return None if hidden.possibly or _is_switched_off(program, optimizer, loop) else repeated


@remembered
def _gradients_without_updates(program: Program, entry: Entry) -> list[Call]:
    """The calls in `entry` that compute gradients, if nothing in the program updates any weights."""
    if optimizer_steps(program) or program.calls(Graph.ASSIGNS):
        return []
    if any(may_update_weights(program, access) for access in gradient_accesses(program, entry)):
        return []
    computed = [
        *program.calls(Training.BACKWARD, Gradients.RETURNS, inside=entry),
        *filter(calls_gradient_function, program.events(Call, entry)),
    ]
    return computed if set(updates(program)) <= set(computed) else []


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


def _is_no_step(call: syntax.Call) -> bool:
    return isinstance(call.callee, syntax.Attribute) and call.callee.name in (*_OF_OPTIMIZERS, "unscale_")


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
        if call not in made_elsewhere and not _is_no_step(call)
        for name in names_in(call) - names_in(branch.test)
    }
    if not names:
        return False
    held, writes = objects(made), program.events(Write)
    names &= {write.target for write in writes if write.value in held}
    # A name that the loop itself gives only other values is another variable.
    own = grouped((write.target, write) for write in program.events(Write, loop) if write.target in names)
    return any(
        name not in own or any(may_be_same(write.value, made) for write in own[name]) for name in names
    )

"""Optimizers and schedulers that are made and then left idle."""

from trainlint.facts.backprop.clearing import handled_by_hand
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.frames import frames_around, is_in_method_of
from trainlint.facts.objects.aliases import calls_on, may_be_same, objects
from trainlint.facts.objects.changes import known_changes
from trainlint.facts.objects.escapes import escapes, is_shared, unknown_calls_given
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import held_by
from trainlint.facts.objects.relations import overlap
from trainlint.facts.objects.unknown_code import happens_in_unknown_code
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import names_in, skipped_calls
from trainlint.facts.training.drivers import driven_model, optimizes_by_hand
from trainlint.facts.training.optimizers import schedulers_of, steps_of
from trainlint.facts.training.steps import backwards, is_held_by_trainer, optimizer_steps
from trainlint.facts.training.updates import updates
from trainlint.facts.training.weights import models_of, weights_behind
from trainlint.frameworks.roles import Gradients, Graph, Parameter, Schedule, Tracing, Training
from trainlint.interpreter.contexts import Entry, Frame, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Value


@remembered
def is_idle(program: Program, made: Value) -> bool:
    """Whether no known code puts an optimizer or a scheduler to work, or hands it to a framework."""
    return (
        all(
            Schedule.ADVANCES not in call.roles
            and (call.keeps_nothing or Training.LOADS_STATE in call.roles)
            and Training.UPDATE not in call.roles
            for call in calls_on(program, made)
        )
        and not steps_of(program, made)
        and not any(
            _takes_over(user, made) or (isinstance(user, Attribute) and _is_passed_on(program, user))
            for user in direct_uses(program, made)
        )
    )


def _takes_over(user: Node, made: Value) -> bool:
    return (
        isinstance(user, Call)
        and maker_of(user) is Maker.DESCRIBED
        and user.result is None
        and user.row.gives is None
        and Schedule.MAKES not in user.roles
        and any(may_be_same(argument, made) for argument in user.kept_arguments)
    )


def _is_passed_on(program: Program, method: Attribute) -> bool:
    """Whether a bound method such as `optimizer.step` is itself an argument."""
    return bool(unknown_calls_given(program, method))


def has_only_known_uses(program: Program, made: Call) -> bool:
    """Whether neither unknown code nor a trainer can step the optimizer or scheduler `made`."""
    model = driven_model(made)
    if model is None:
        return not known_changes(program, made) and is_shared(program, made).never
    if Schedule.MAKES not in made.roles or unknown_calls_given(program, made):
        return False
    returned = [each.call.result for each in frames_around(made) if each.call.result]
    if not any(made in held_by(each) for each in (model, *returned[-1:])):
        return True
    # The trainer holds what a hook returns. It steps that itself, or hands it back through the model.
    return (
        optimizes_by_hand(program, model).always
        and all(step.is_certain for step in optimizer_steps(program))
        and not any(call.receiver is model for call in unknown_calls_given(program, model))
        and not any(is_in_method_of(event, model) for event in escapes(program, model))
    )


def cleared_for(program: Program, clear: Call) -> list[Value]:
    """The optimizers whose gradients a call clears, directly or through their model."""
    cleared = clear.receiver
    if cleared is None:
        return []
    if is_held_by_trainer(cleared):
        return [cleared] if len(program.calls(Gradients.GIVES_OPTIMIZERS)) == 1 else []
    targets = objects(cleared)
    if not targets:
        return []
    if all(Training.MAKES_OPTIMIZER in each.roles and each.index < clear.index for each in targets):
        return [cleared]
    return [each for each in _by_models(program).get(frozenset(targets), ()) if each.index < clear.index]


@remembered
def _by_models(program: Program) -> dict[frozenset[Value], list[Value]]:
    return grouped((models_of(program, made), made) for made in program.calls(Training.MAKES_OPTIMIZER))


def dropped_gradients(program: Program, optimizer: Value, clear: Call) -> Call | None:
    """A `backward` whose gradients each pass of a loop clears, while nothing steps their optimizer."""
    loop = next((each for each in reversed(clear.loops) if backwards(program, each)), None)
    if loop is None or handled_by_hand(program, loop) or not is_idle(program, optimizer):
        return None
    backward, own = backwards(program, loop)[0], models_of(program, optimizer)
    for step in optimizer_steps(program, clear.loops[0]):
        others = models_of(program, step.optimizer)
        if not (is_held_by_trainer(step.optimizer) or (own and others)) or overlap(own, others):
            return None  # another optimizer may be in charge of the same weights
    weights = weights_behind(program, optimizer, backward)
    return None if _may_be_stepped(program, optimizer, weights, clear.loops[0]) else backward


def unused_gradients(program: Program, optimizer: Call) -> Call | None:
    """A call that computes gradients again and again, in a run where nothing updates any weights."""
    computed = _gradients_without_updates(program, optimizer.entry)
    repeated = next((call for call in computed if call.loops and call.index > optimizer.index), None)
    if repeated is None or is_shared(program, repeated).possibly:
        return None
    weights = {optimizer, *models_of(program, optimizer)}
    return None if _may_be_stepped(program, optimizer, weights, repeated.loops[0]) else repeated


def _may_be_stepped(program: Program, optimizer: Value, weights: set[Value], loop: Loop) -> bool:
    """Whether unknown code may update `weights`, or a constant has switched the step off."""
    hidden = happens_in_unknown_code(program, Training.UPDATE, loop, on=weights)
    return hidden.possibly or _has_use_switched_off(program, optimizer, loop)


@remembered
def _gradients_without_updates(program: Program, entry: Entry) -> list[Call]:
    """The calls that compute gradients, if nothing updates any weights."""
    if optimizer_steps(program) or program.calls(Graph.ASSIGNS):
        return []
    computed = [
        *program.calls(Training.BACKWARD, Gradients.RETURNS, inside=entry),
        *(call for call in program.events(Call, entry) if Tracing.DIFFERENTIATES in call.callee.roles),
    ]
    is_all = computed and set(updates(program)) <= set(computed)
    return computed if is_all and not handled_by_hand(program, entry) else []


def scheduled_step(program: Program, scheduler: Call) -> Call | None:
    """A repeated step of the scheduler's optimizer, unless another scheduler or a setting is in charge."""
    optimizer = scheduler.argument(Parameter.OPTIMIZER)
    if optimizer is None:
        return None
    rivals = schedulers_of(program, optimizer) - {scheduler}
    if not all(is_idle(program, each) and has_only_known_uses(program, each) for each in rivals):
        return None
    for step in optimizer_steps(program):
        call = step.call
        is_later = call.index > scheduler.index and call.loops
        if is_later and (may_be_same(step.optimizer, optimizer) or is_held_by_trainer(step.optimizer)):
            return None if _has_use_switched_off(program, scheduler, call.loops[0]) else call
    by_trainer = program.calls(Training.UPDATE, inside=scheduler.entry) if driven_model(scheduler) else []
    return next((call for call in by_trainer if Training.BACKWARD in call.roles), None)


def _has_use_switched_off(program: Program, made: Value, loop: Loop) -> bool:
    """Whether a constant keeps the loop from a call that names it. A test of that name means another."""
    contexts: list[Loop | Frame] = [loop, *program.events(Frame, loop)]
    skipped = (pair for context in contexts for pair in skipped_calls(program, context))
    named = {name for branch, call in skipped for name in names_in(call) - names_in(branch.test)}
    held = objects(made)
    return bool(named) and any(each.target in named and each.value in held for each in program.events(Write))

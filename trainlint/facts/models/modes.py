"""Training and evaluation mode: which one a model is in when it runs."""

from trainlint.facts.api_names import MODE_ATTRIBUTE
from trainlint.facts.backprop.autograd import back_propagated
from trainlint.facts.constants import truth
from trainlint.facts.frames import frames_around
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import by_receiver, objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.objects.relations import overlap
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is, Mode, Tracing, Training
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Element, Value


def starts_evaluation(program: Program, call: Call) -> bool:
    return Mode.EVALUATION in call.roles or (
        Mode.SETS in call.roles and truth(program, call.argument("mode")) is False
    )


@remembered
def evaluation_starts(program: Program) -> list[Call]:
    return [call for call in program.calls(Mode.EVALUATION, Mode.SETS) if starts_evaluation(program, call)]


def last_switch(program: Program, model: Value, before: Node) -> Call | None:
    """The latest call that sets the mode of the model, or of one that holds it."""
    for call in reversed(program.calls(Mode.EVALUATION, Mode.SETS, inside=before.entry)):
        if call.index < before.index and call.receiver and objects(model) & held_by(call.receiver):
            return call
    return None


def may_start_training(program: Program, event: Node, model: Value) -> bool:
    """Whether it may put the model, or a part of it, in training mode."""
    if isinstance(event, Write):
        return event.sort == "attribute" and event.target == MODE_ATTRIBUTE
    if not (isinstance(event, Call) and event.receiver and event.may_act_as(Mode.SETS)):
        return False
    if starts_evaluation(program, event):
        return False
    switched = frozenset(objects(event.receiver))
    is_anonymous = any(
        isinstance(each, Element) or (isinstance(each, Call) and not each.api) for each in switched
    )
    return is_anonymous or overlap(switched, frozenset(objects(model)))


@remembered
def forwards_through(program: Program, model: Value) -> list[Call]:
    """The calls that run the model or a part of it, but not those inside each other."""
    by_object = _outer_forwards_by_object(program)
    found = {call for part in held_by(model) for call in by_object.get(part, ())}
    return sorted(found, key=lambda call: call.index)


@remembered
def _outer_forwards_by_object(program: Program) -> dict[Value, list[Call]]:
    return by_receiver(outer_forwards(program))


@remembered
def outer_forwards(program: Program) -> list[Call]:
    return [call for call in program.calls(Training.FORWARD) if not scopes(call, Training.FORWARD)]


def is_trained_through(program: Program, forward: Call) -> bool:
    """Whether gradients flow back through what it computes."""
    if scopes(forward, Tracing.DIFFERENTIATES):
        return True
    return forward in back_propagated(program) or forward in _around_back_propagated(program)


@remembered
def _around_back_propagated(program: Program) -> set[Value]:
    calls = (each for each in back_propagated(program) if isinstance(each, Call))
    return {scope.value for call in calls for scope in scopes(call, Training.FORWARD)}


def call_from_outside(forward: Call) -> Call:
    """The call by which code outside any model brings about this run of a layer."""
    frames = list(frames_around(forward, innermost_loop(forward)))
    return next((each.call for each in reversed(frames) if is_model_method(each)), forward)


def is_model_method(context: Node) -> bool:
    owner = context.function.owner if isinstance(context, Frame) else None
    return bool(owner and owner.kind and Is.MODEL in owner.kind.traits)

"""The calls that run a model, whether they train it, and the switches to evaluation mode."""

from collections.abc import Iterable
from itertools import islice

from trainlint.facts.answers import Answer
from trainlint.facts.call_stack import frames_around
from trainlint.facts.constants import truth
from trainlint.facts.flow.gradient_way import records_gradients
from trainlint.facts.gradients.autograd import back_propagated
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import calls_on, objects
from trainlint.facts.objects.contents import with_contents
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.guards import scopes
from trainlint.facts.order.paths import MOST_WEIGHED
from trainlint.facts.order.positions import latest_before
from trainlint.facts.order.states import is_in_state
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Is, Mode, Tracing, Training
from trainlint.interpreter.contexts import Entry, Frame, Node
from trainlint.interpreter.values import Call, Value


def starts_evaluation(program: Program, call: Call) -> bool:
    """Whether `call` is `model.eval()` or `model.train(False)`."""
    return Mode.EVALUATION in call.roles or (
        Mode.SETS in call.roles and truth(program, call.argument("mode")) is False
    )


def is_in_evaluation_mode(program: Program, model: Value, event: Node) -> Answer:
    """Whether the switches that are written before `event` leave `model` in evaluation mode there."""
    to_training, to_evaluation = mode_switches_before(program, model, event)
    return is_in_state(program, event, entered_by=to_evaluation, left_by=to_training, initially=False)


def mode_switches_before(program: Program, model: Value, event: Node) -> tuple[list[Call], list[Call]]:
    """The latest `train()` calls and `eval()` calls before `event`, of `model` or of one that holds it."""
    earlier = latest_before(_switches_in(program, event.entry), event)
    own = (call for call in earlier if call.receiver and objects(model) & held_by(call.receiver))
    by_mode = grouped((starts_evaluation(program, call), call) for call in islice(own, MOST_WEIGHED))
    return by_mode.get(False, []), by_mode.get(True, [])


@remembered
def _switches_in(program: Program, entry: Entry) -> list[Call]:
    return program.calls(Mode.EVALUATION, Mode.SETS, inside=entry)


@remembered
def outer_forwards(program: Program) -> list[Call]:
    """The calls of models and layers, less those that another model makes."""
    return [call for call in program.calls(Training.FORWARD) if not scopes(call, Training.FORWARD)]


def model_run_by(node: Node) -> Value | None:
    """The `model` of `model(x)`, which may also be a layer."""
    return node.receiver if isinstance(node, Call) and Training.FORWARD in node.roles else None


def models_run_in(nodes: Iterable[Node]) -> list[Value]:
    return list(filter(None, map(model_run_by, nodes)))


def forward_calls(program: Program, model: Value) -> list[Call]:
    """The calls that run `model`, in order."""
    return [call for call in calls_on(program, model) if Training.FORWARD in call.roles]


def is_trained_through(program: Program, forward: Call) -> bool:
    """Whether gradients flow back through what `forward` computes."""
    if scopes(forward, Tracing.DIFFERENTIATES):
        return True
    if records_gradients(program, forward) is False:  # though training may use a table that it caches
        return False
    return forward in back_propagated(program) or forward in _around_back_propagated(program)


@remembered
def _around_back_propagated(program: Program) -> set[Value]:
    reached = back_propagated(program)
    return {
        scope.value
        for call in reached
        if isinstance(call, Call)
        for scope in scopes(call, Training.FORWARD)
        if Training.FORWARD in call.roles or not _may_only_fill_cache(program, scope.value)
    }


@remembered
def _may_only_fill_cache(program: Program, forward: Value) -> bool:
    """Whether `forward` is in a loop with no `backward`, and no gradient reaches its inputs or results."""
    if not (isinstance(forward, Call) and forward.loops and forward.given):
        return False
    ends = with_contents([*forward.given, forward.result or forward])
    has_backward = program.calls(Training.BACKWARD, inside=forward.loops[-1])
    return not has_backward and back_propagated(program).isdisjoint(ends)


def call_from_outside(forward: Call) -> Call:
    """The call by which code outside any model leads to `forward`, a call of a layer."""
    frames = list(frames_around(forward, innermost_loop(forward)))
    return next((frame.call for frame in reversed(frames) if is_model_method(frame)), forward)


def is_model_method(context: Node) -> bool:
    owner = context.function.owner if isinstance(context, Frame) else None
    return bool(owner and owner.kind and Is.MODEL in owner.kind.traits)

"""Gradients that a step may get from elsewhere than the `backward` calls written in its loop."""

from trainlint.api import Program
from trainlint.api.autograd import attached_source, back_propagated, may_need_gradients
from trainlint.api.flow import ANYTHING, POSSIBLE_GRADIENT, formats_or_prints, sources_of
from trainlint.api.libraries import DATA_METHODS, RECORDING_NAMES, last_name
from trainlint.api.objects import Maker, flattened, maker_of, unknown_calls
from trainlint.api.order import called_context, events_in, is_earlier, is_later
from trainlint.api.roles import Is, Training
from trainlint.api.trace import Call, Function, Generator, Instance, Value
from trainlint.api.training import OptimizerStep, backwards


def may_get_other_gradients(program: Program, step: OptimizerStep, backward: Call) -> bool:
    """Whether an iterator or unknown code may add gradients between `step` and the next `backward`."""
    loop = backward.loops[-1]
    sources = sources_of(program, [loop.source] if loop.source else [], ANYTHING)
    return any(_may_iteration_add(program, source) for source in sources) or any(
        _may_back_propagate(program, call, is_after_step=is_later(call, backward))
        for call in unknown_calls(program, loop)
        if is_earlier(call, backward) or is_later(call, step.call)
    )


def _may_iteration_add(program: Program, source: Value) -> bool:
    """Whether taking the next item of `source` may run a `backward`."""
    match source:
        case Generator():
            body = called_context(program, source.call)
            calls = (event for event in events_in(program, body) if isinstance(event, Call))
            return bool(backwards(program, body)) or any(_may_back_propagate(program, call) for call in calls)
        case Instance() if not program.is_a(source, Is.MODEL):
            members = (owner.members.values.get(name) for owner in source.of.mro for name in DATA_METHODS)
            methods = (member for member in members if isinstance(member, Function))
            return any(may_need_gradients(program, method.definition) for method in methods)
        case Call() if _may_do_anything(source):
            return any(program.is_a(given, Is.MODEL) for given in flattened(source.given))
    return False


def _may_do_anything(call: Call) -> bool:
    return maker_of(call) in Maker.UNFAMILIAR and not formats_or_prints(call)


def _may_back_propagate(program: Program, call: Call, is_after_step: bool = False) -> bool:
    """Whether `call` is unknown code that gets a graph, other than to log it or to compute the loss."""
    if not _may_do_anything(call) or call in back_propagated(program) or last_name(call) in RECORDING_NAMES:
        return False
    return not program.is_a(call.receiver, Is.TENSOR) and any(
        _may_hold_graph(program, given, is_after_step) for given in flattened(call.given)
    )


def _may_hold_graph(program: Program, value: Value, is_after_step: bool) -> bool:
    """Whether `value` may be, or give, a tensor with a graph. After the step, that of the loss is freed."""
    used = back_propagated(program)
    if not is_after_step and (
        isinstance(value, Function) or (value.loops and (value in used or attached_source(program, value)))
    ):
        return True
    # What is computed under `no_grad` may still hold its inputs.
    sources = sources_of(program, [value], POSSIBLE_GRADIENT)
    forwards = (source for source in sources if Training.FORWARD in source.roles)
    return any(not (is_after_step and forward in used) for forward in forwards)

"""Tensors with a graph that go into a library's meter, or into what may be a meter."""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, route, step
from trainlint.api.autograd import attached_source, known_losses
from trainlint.api.libraries import words
from trainlint.api.objects import Maker, calls_on, maker_of, objects
from trainlint.api.order import frames_around, repeating_loops, runs_with
from trainlint.api.roles import Autograd, Is
from trainlint.api.trace import Call, Element, Item, Loop, Value
from trainlint.api.training import optimizer_steps
from trainlint.rules.retention.shared.stores import is_loop_of_steps, outlives_iterations, unknown_result_in

_OF_METERS = words("add push update")


def attached_meter_updates(program: Program) -> Iterator[Report | Doubt]:
    for call in program.in_loops(Call):
        is_meter = Autograd.ADDS_TO_TOTAL in call.roles
        if not (call.receiver and (is_meter or _may_be_of_meter(program, call))):
            continue
        source = next(filter(None, (attached_source(program, given) for given in call.given)), None)
        unknown = (
            unknown_result_in(program, call.given[0]) if is_meter and call.given and not source else None
        )
        source = source or unknown or (None if is_meter else _spread_losses(program, call))
        loop = source and _loop_adding_up(program, call, call.receiver, source)
        if not (source and loop):
            continue
        message = f"`{program.label(call)}` links the autograd graphs of all steps, so memory grows"
        if unknown or not is_meter:
            cause = Cause("unknown result", unknown) if unknown else Cause("unknown code", call)
            yield Doubt(call, cause, message)
            continue
        yield Report(
            call,
            message,
            "Add `.item()` of a scalar, or `.detach()` of a tensor.",
            [
                *route(loop, call, "each pass of this loop is a step"),
                step(source, "this computes a tensor with a graph"),
                step(call, "the meter adds it to its sum, still attached"),
            ],
            covers=[source, loop],
        )


def _spread_losses(program: Program, call: Call) -> Value | None:
    """The `outputs` of `meters.update(**outputs)`, if they hold a loss and `call` gets an entry as it is."""
    if not any(isinstance(given, (Element, Item)) for given in call.given):
        return None
    spread = (given for frame in frames_around(call) if frame.call.spread for given in frame.call.given)
    holders = known_losses(program).holders
    return next((given for given in spread if not holders.isdisjoint({given, *objects(given)})), None)


def _may_be_of_meter(program: Program, call: Call) -> bool:
    return (
        call.method in _OF_METERS
        and call.is_discarded
        and maker_of(call) is Maker.METHOD
        and not program.is_a(call.receiver, Is.MODEL, Is.OPTIMIZER, Is.TENSOR)
    )


def _loop_adding_up(program: Program, call: Call, meter: Value, source: Value) -> Loop | None:
    """The loop of steps that `meter` outlives, unless it is reset with each addition or optimizer step."""
    for loop in repeating_loops(program, call):
        if is_loop_of_steps(program, loop, source) and outlives_iterations(program, meter, loop):
            own = (other for other in calls_on(program, meter) if loop in other.loops)
            resets = [other for other in own if Autograd.RESETS_TOTAL in other.roles]
            ends = [call, *(update.call for update in optimizer_steps(program, loop))]
            return None if any(runs_with(program, resets, end).always for end in ends) else loop
    return None

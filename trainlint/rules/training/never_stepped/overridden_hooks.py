"""Lightning hooks that take the place of the trainer's own step, and make none."""

from collections.abc import Iterator

from trainlint.api import Program, Report, step
from trainlint.api.autograd import gradient_accesses
from trainlint.api.code import names_in
from trainlint.api.objects import Maker, maker_of, unknown_calls
from trainlint.api.roles import Schedule, Training
from trainlint.api.trace import Call, Frame, Write
from trainlint.api.training import driven_model, optimizes_by_hand
from trainlint.rules.training.shared.gradient_uses import may_update_weights

# For each hook, the place of what it should step among its parameters, and what is lost without that.
_HOOKS = {
    "optimizer_step": (3, "its weights never change"),
    "lr_scheduler_step": (1, "the learning rate never follows it"),
}


def hooks_without_step(program: Program) -> Iterator[Report]:
    for frame in program.events(Frame):
        hook = frame.function.definition
        if hook.name not in _HOOKS or frame.frame is not None:
            continue
        place, harm = _HOOKS[hook.name]
        named = [given.name for given in hook.parameters if given.passing == "position"]
        model = next(map(driven_model, program.events(Call, frame)), None)
        if (
            model
            and named[place:]
            and optimizes_by_hand(program, model).never
            and not _may_step(program, frame)
        ):
            yield Report(
                frame.call,
                f"`{hook.name}` never steps `{named[place]}`, so {harm}",
                "Call its `step` here, or remove the hook.",
                [step(frame.call, "the trainer calls this in place of its own step")],
            )


def _may_step(program: Program, frame: Frame) -> bool:
    hook, writes = frame.function.definition, program.events(Write, frame)
    return (
        not names_in(hook).isdisjoint({"step", hook.name})
        or bool(program.calls(Training.UPDATE, Schedule.ADVANCES, inside=frame))
        or any(call.receiver or call.given for call in unknown_calls(program, frame))
        or any(may_update_weights(program, access) for access in gradient_accesses(program, frame))
        or any(write.kind == "attribute" and maker_of(write.value) is Maker.CALLER for write in writes)
        or (hook.name != "optimizer_step" and any(write.owner for write in writes))  # it may set the rate
    )

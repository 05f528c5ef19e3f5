"""Engines, such as DeepSpeed's, that run the backward pass and are never stepped."""

from collections.abc import Iterator

from trainlint.api import Program, Report
from trainlint.api.flow import stays_same_object
from trainlint.api.objects import Maker, calls_on, source_made_by
from trainlint.api.roles import Gradients, Is, Training
from trainlint.api.trace import Call, Value
from trainlint.api.training import backwards, optimizer_steps
from trainlint.rules.training.never_stepped.other_updates import updated_in_unknown_code
from trainlint.rules.training.never_stepped.rates import last_rate_reads
from trainlint.rules.training.never_stepped.wording import report_optimizer


def engines_without_step(program: Program) -> Iterator[Report]:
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
            yield report_optimizer(program, engine, backward)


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

"""Make once the optimizer that a loop keeps replacing."""

from collections.abc import Iterator
from dataclasses import replace

from trainlint.facts.backprop.optimizers import steps_of, trained_by
from trainlint.facts.backprop.phases import is_carried_by, state_reloads
from trainlint.facts.dataflow import direct_uses, is_same_each_pass, origins
from trainlint.facts.frames import running_function
from trainlint.facts.guards import repeating_loops
from trainlint.facts.libraries import is_plain_function
from trainlint.facts.loops import is_short, only_counts
from trainlint.facts.objects import calls_on
from trainlint.facts.program import Program
from trainlint.frameworks.keras.layers import FREEZING_SWITCH
from trainlint.frameworks.pytorch.gradients import TRACKING_SWITCH
from trainlint.frameworks.roles.core import Python, Training
from trainlint.frameworks.roles.reuse import Rate
from trainlint.link.contexts import Loop
from trainlint.link.events import Write
from trainlint.link.values import Call, Carried, Container, Value
from trainlint.remedies import Remedy
from trainlint.remedies.general import FirstOf
from trainlint.remedies.reuse import BuildOnce, Setting
from trainlint.repairs.expressions import argument_syntax
from trainlint.repairs.reuse.builders import events_of, inert_calls, outermost_builder
from trainlint.repairs.reuse.hoisting import cached, hoisted
from trainlint.repairs.reuse.variation import ingredients, varies

_SETTERS = {
    Rate.IN_GROUPS: 'for {2} in {0}.param_groups:\n    {2}["lr"] = {1}',
    Rate.IN_ATTRIBUTE: "{0}.learning_rate = {1}",
    # A compiled step does not see what `set_data` writes after its first run.
    Rate.IN_PARAMETER: (
        "{mindspore.ops.assign}({0}.learning_rate, {mindspore.Tensor}({1}, {mindspore.float32}))"
    ),
}
_FREEZING = (TRACKING_SWITCH, FREEZING_SWITCH)


def make_optimizer_once(program: Program, call: Call, loop: Loop) -> Remedy | None:
    """`call` makes the optimizer, or the first state of a functional one, on each pass of `loop`."""
    trained = trained_by(program, call)
    if _freezes(program, loop) or _is_handed_on(program, call):
        return None
    loops = [loop]
    for outer in list(repeating_loops(program, call))[1:]:
        # Further out, a loop counts epochs only if it goes on with the same weights.
        if len(loops) > 1 or not _counts_epochs(program, call, loop, outer, trained):
            break
        loops.insert(0, outer)
    units = dict.fromkeys([outermost_builder(program, call, loops[0]), call])
    return FirstOf(remedies=tuple(each for unit in units for each in _remedies(program, call, unit, loops)))


def _counts_epochs(program: Program, call: Call, loop: Loop, outer: Loop, trained: list[Value]) -> bool:
    holds_steps = any(
        len(each.loops) == len(loop.open_loops) for each in steps_of(program, call.receiver or call)
    )
    keeps_weights = all(is_same_each_pass(each, outer) or is_carried_by(each, outer) for each in trained)
    return (
        holds_steps
        and keeps_weights
        and only_counts(outer)
        and not is_short(program, outer)
        and not state_reloads(program, outer, [call, *trained])
        and not _freezes(program, outer)
    )


def _remedies(program: Program, call: Call, unit: Value, loops: list[Loop]) -> Iterator[Remedy]:
    loop, trained = loops[0], trained_by(program, call)
    starts_state = Training.STARTS_STATE in call.roles
    rate = call.argument("lr", "learning_rate")
    setting = _rate_setting(program, call, rate) if rate and unit is call else None
    is_changing = bool(rate and varies(program, ingredients([rate], loop), loops))
    if is_changing and not setting:
        return
    carried = [each for each in trained if isinstance(each, Carried)] if starts_state else []
    inner = (
        [each for each in events_of(program, unit) if isinstance(each, Call)]
        if isinstance(unit, Call)
        else []
    )
    without = [
        *carried,
        *(each for each in trained if is_same_each_pass(each, loop)),
        *([rate] if rate else []),
    ]
    if varies(program, ingredients([unit, *inner], loop, without), loops):
        return
    common = BuildOnce(
        built=(unit.place,),
        name="optimizer_state" if starts_state else "optimizer",
        inert=inert_calls(program, loop, running_function(unit)),
        rebound=frozenset(),
        rate=setting if is_changing else None,
        safe=False,
        message="Make the optimizer once" + (", and set the learning rate on it" if is_changing else ""),
    )
    if hoist := hoisted(program, common, [unit], loops):
        yield replace(hoist, starts_state=starts_state)
    if (
        not starts_state
        and not _freezes(program, None, since=call.index)
        and (cache := cached(program, common, [unit], loops, trained))
    ):
        # Another caller may pass another rate, which must not start another optimizer.
        is_given = (
            rate and setting and rate.syntax.span != setting.span and program.is_a(call, Rate.IN_GROUPS)
        )
        yield replace(cache, rate=setting) if is_given else cache


def _rate_setting(program: Program, call: Call, rate: Value) -> Setting | None:
    written = argument_syntax(call, rate)
    weights = call.argument("params")
    has_own_rates = weights and any(
        isinstance(each, Container)
        and each.collection == "dict"
        and ("lr" in each.entries.values or not each.is_exact)
        for each in origins([weights], lambda each: not isinstance(each, Call))
    )
    is_schedule = isinstance(rate, Container) or (isinstance(rate, Call) and not is_plain_function(rate))
    template = next((code for trait, code in _SETTERS.items() if program.is_a(call, trait)), None)
    if (
        not (written and template)
        or has_own_rates
        or (is_schedule and not program.is_a(call, Rate.IN_GROUPS))
    ):
        return None
    return Setting(written.span, template)


def _freezes(program: Program, loop: Loop | None, since: int = 0) -> bool:
    """Whether the loop, or else the program, changes which weights train. A new optimizer follows that."""
    writes = [each for each in program.events(Write, loop) if each.target in _FREEZING]
    return any(each.index > since for each in (*program.calls(Training.FREEZES, inside=loop), *writes))


def _is_handed_on(program: Program, optimizer: Call) -> bool:
    """Whether something, such as a scheduler or a wrapper, may count on getting a new one."""
    if Training.STARTS_STATE in optimizer.roles:
        return False
    known = {Training.UPDATE, Training.USES_OPTIMIZER, Python.HARMLESS}
    for user in direct_uses(program, optimizer):
        if isinstance(user, Call):
            takes_it = user.row.returns and any(
                Training.FITS in each.roles for each in calls_on(program, user)
            )
            if user.row.gives or (user.roles.isdisjoint(known) and not takes_it):
                return True
    return False

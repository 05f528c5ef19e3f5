"""Make once the optimizer that a loop keeps replacing."""

from collections.abc import Iterator
from dataclasses import replace

from trainlint import syntax
from trainlint.autofix.codemods import FirstOf
from trainlint.autofix.planning import Codemod
from trainlint.facts.api_names import words
from trainlint.facts.expressions import argument_syntax
from trainlint.facts.flow.dataflow import is_same_each_pass, origins
from trainlint.facts.frames import running_function
from trainlint.facts.libraries import is_plain_function
from trainlint.facts.loops import is_short, only_counts
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program
from trainlint.facts.training.optimizers import steps_of, trained_by
from trainlint.facts.versions.eras import keras_builds_graphs, suggests_old_keras
from trainlint.frameworks.roles import Parameter, Rate, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Carried, Container, Function, Instance, Unknown, Value
from trainlint.rules.rebuilding.optimizer_in_loop.phases import is_carried_by, state_reloads
from trainlint.rules.rebuilding.shared.builders import events_of, inert_calls, outermost_builder
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Setting
from trainlint.rules.rebuilding.shared.hoisting import hoisted, kept_on_self
from trainlint.rules.rebuilding.shared.optimizer_uses import (
    adds_weights,
    conversions,
    freezes,
    has_lazy_layers,
    is_adjusted,
    is_handed_on,
    is_in_model,
    loses_changed_weights,
    meets_other_weights,
    outlives_its_weights,
    picks_by_gradient,
    reads_first_rate,
    replaces_weights,
    serves_several_models,
)
from trainlint.rules.rebuilding.shared.sharing import fillings
from trainlint.rules.rebuilding.shared.variation import ingredients, reads_changed_tensor, varies

# Optimizers that need no `lr` in any version. `SGD` long required one.
_HAVE_DEFAULT_RATE = words(
    """optim.Adadelta optim.Adagrad optim.Adam optim.Adamax optim.AdamW
    optim.NAdam optim.RAdam optim.RMSprop""",
    "torch",
)

_SETTERS = {
    Rate.IN_GROUPS: 'for {2} in {0}.param_groups:\n    {2}["lr"] = {1}',
    Rate.IN_ATTRIBUTE: "{0}.learning_rate = {1}",
    # A compiled step does not see what `set_data` writes after its first run.
    Rate.IN_PARAMETER: (
        "{mindspore.ops.assign}({0}.learning_rate, {mindspore.Tensor}({1}, {mindspore.float32}))"
    ),
}


def make_optimizer_once(program: Program, call: Call, loop: Loop) -> Codemod | None:
    """`call` makes the optimizer, or the first state of a functional one, on each pass of `loop`."""
    trained = trained_by(program, call)
    if (
        freezes(program, loop)
        or adds_weights(program, loop)
        or is_handed_on(program, call)
        or is_adjusted(program, call)
        or picks_by_gradient(program, call, loop)
        or replaces_weights(program, loop)
        or any(guards(each, loop) for each in conversions(program, trained, loop))
    ):
        return None
    loops = [loop]
    for outer in list(repeating_loops(program, call))[1:]:
        # Further out, a loop counts epochs only if it goes on with the same weights.
        if len(loops) > 1 or not _counts_epochs(program, call, loop, outer, trained):
            break
        loops.insert(0, outer)
    units = dict.fromkeys([outermost_builder(program, call, loops[0]), call])
    return FirstOf(codemods=tuple(each for unit in units for each in _codemods(program, call, unit, loops)))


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
        and not freezes(program, outer)
        and not adds_weights(program, outer)
    )


def _codemods(program: Program, call: Call, unit: Value, loops: list[Loop]) -> Iterator[Codemod]:
    loop, trained = loops[0], trained_by(program, call)
    starts_state = Training.STARTS_STATE in call.roles
    rate = call.argument(Parameter.LEARNING_RATE)
    setting = _rate_setting(program, call, rate, loop) if rate and unit is call else None
    rate_parts = ingredients([rate] if rate else [], loop)
    is_changing = varies(program, rate_parts, loops) or reads_changed_tensor(program, rate_parts, loop)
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
    made = ingredients([unit, *inner], loop, without)
    if varies(program, made, loops) or loses_changed_weights(call, carried):
        return
    if not starts_state and meets_other_weights(program, call, loops):
        return
    common = BuildOnce(
        built=(unit.place,),
        name="optimizer_state" if starts_state else "optimizer",
        inert=inert_calls(program, loop, running_function(unit)),
        rebound=frozenset(),
        rate=setting if is_changing else None,
        fillings=fillings(program, made, loop, running_function(unit)),
        safe=False,
        message="Make the optimizer once" + (", and set the learning rate on it" if is_changing else ""),
    )
    if loop not in running_function(unit).loops and serves_several_models(program, call, loop):
        return
    is_converted_first = any(each.index < call.index for each in conversions(program, trained, loop))
    if not (is_converted_first or has_lazy_layers(program)) and (
        hoist := hoisted(program, common, [unit], loops)
    ):
        yield replace(hoist, starts_state=starts_state)
    # A Keras model or a MindSpore cell would take the optimizer for a part of itself.
    is_adopted = not program.is_a(call, Rate.IN_GROUPS) and is_in_model(program, unit)
    if starts_state or is_adopted or outlives_its_weights(program, call, trained):
        return
    if cache := kept_on_self(program, common, unit, loop, trained):
        # Another caller may pass another rate, which must not start another optimizer.
        is_given = (
            rate and setting and rate.syntax.span != setting.span and program.is_a(call, Rate.IN_GROUPS)
        )
        yield replace(cache, rate=setting if is_given else cache.rate)


def _rate_setting(program: Program, call: Call, rate: Value, loop: Loop) -> Setting | None:
    written = argument_syntax(call, rate)
    weights = call.argument(Parameter.WEIGHTS)
    has_own_rates = weights and any(
        isinstance(each, Container)
        and each.collection == "dict"
        and ("lr" in each.entries.values or not each.is_exact)
        for each in origins([weights], lambda each: not isinstance(each, Call))
    )
    is_schedule = any(
        isinstance(each, (Container, Instance, Function))
        or (isinstance(each, Call) and not is_plain_function(each))
        for each in options(rate)
    )
    # Old versions of Keras read another attribute, and new ones ignore its keyword.
    is_old_keras = program.is_a(call, Rate.IN_ATTRIBUTE) and (
        "lr" in call.keywords or keras_builds_graphs(program) or suggests_old_keras(program)
    )
    template = next((code for trait, code in _SETTERS.items() if program.is_a(call, trait)), None)
    if (
        not (written and template)
        or has_own_rates
        or is_old_keras
        or reads_first_rate(program, call)
        or (is_schedule and not program.is_a(call, Rate.IN_GROUPS))
    ):
        return None
    has_default = program.is_a(call, Rate.IN_ATTRIBUTE) or call.api in _HAVE_DEFAULT_RATE
    is_bound_before = (
        isinstance(rate, Carried)
        and rate.loop is loop
        and call.frame is loop.frame
        and isinstance(written, syntax.Name)
        and written.name == rate.key
        and not any(is_none(each) or isinstance(each, Unknown) for each in options(rate.initial))
    )
    return Setting(written.span, template, has_default, is_bound_before)

"""Whether the passes of a loop carry one run on, or each start a phase that deserves a new optimizer."""

from trainlint.facts.api_names import GRADIENT_FLAG, STORAGE_ATTRIBUTE
from trainlint.facts.backprop.losses import all_losses
from trainlint.facts.flow.dataflow import (
    carries_numbers,
    changes_with,
    is_pass_value,
    is_same_each_pass,
    origins,
)
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.loops import is_short, only_counts
from trainlint.facts.objects.aliases import may_be_same, objects
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program
from trainlint.facts.training.optimizers import trained_by
from trainlint.facts.training.updates import has_data_of_its_own, loops_hidden_in
from trainlint.frameworks.roles import Data, Training, Weights
from trainlint.interpreter.alternatives import stands_for
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Carried, Element, Item, Value


def keeps_training(program: Program, call: Call, loop: Loop, steps: list[Call]) -> bool:
    """Whether the passes that remake an optimizer are steps or epochs of one run. `steps` are its own."""
    depth = max(len(each.loops) + loops_hidden_in(program, each) for each in steps) - len(loop.open_loops)
    own_guards = set(guards(call, loop)).difference(guards(steps[0], loop))
    is_occasional = any(
        guard.sort == "branch" and varies_with(program, guard.test, loop).possibly for guard in own_guards
    )
    trained = trained_by(program, call)
    if is_short(program, loop) or depth > 1 or is_occasional or not trained:
        return False
    if depth == 1 and (
        has_data_of_its_own(program, loop)
        or _trains_on_fixed_data(program, steps[0].loops[-1])
        or _may_be_reset_before(program, call, loop, trained)
    ):
        return False
    if state_reloads(program, loop, [call, *trained]) or _is_remade_in(program, loop, trained):
        return False
    return all(is_same_each_pass(each, loop) or is_carried_by(each, loop) for each in trained)


def state_reloads(program: Program, loop: Loop, subjects: list[Value]) -> list[Node]:
    """The calls in the loop that load or reset the state of any of these, or of something unknown."""
    wanted = set().union(*map(objects, subjects))
    return [
        call
        for call in program.calls(Training.LOADS_STATE, inside=loop)
        if call.receiver is None
        or not wanted.isdisjoint(objects(call.receiver))
        or not is_same_each_pass(call.receiver, loop)
    ]


def _is_remade_in(program: Program, loop: Loop, models: list[Value]) -> bool:
    """Whether each pass overwrites their weights by hand, gives them new layers, or unfreezes others."""
    wanted = set().union(*map(objects, models))

    def is_theirs(part: Value | None) -> bool:
        wholes = origins(
            [part] if part else [], lambda each: loop in each.loops and carries_numbers(program, each)
        )
        return any(not wanted.isdisjoint(objects(each)) for each in wholes)

    writes = program.events(Write, loop)
    changed = [write.owner for write in writes if Training.MAKES_WEIGHTS in write.value.roles]
    changed += [
        write.owner for write in writes if write.target == STORAGE_ATTRIBUTE and not is_theirs(write.value)
    ]
    changed += [
        call.receiver
        for call in program.calls(Weights.COPIES_IN, Weights.INITIALIZES_IN_PLACE, inside=loop)
        if not any(map(is_theirs, call.given))
    ]
    thawed = [write.owner for write in writes if write.target == GRADIENT_FLAG]
    thawed += [call.receiver for call in program.calls(Training.FREEZES, inside=loop)]
    return any(map(is_theirs, changed)) or any(each and changes_with(each, loop) for each in thawed)


def _may_be_reset_before(program: Program, optimizer: Call, loop: Loop, models: list[Value]) -> bool:
    """Whether the pass first hands a model to code that is out of sight, and wants nothing back."""
    return any(
        each and may_be_same(each, model)
        for call in program.events(Call, loop)
        if call.is_opaque and call.is_discarded and call.index < optimizer.index
        for each in (call.receiver, *call.given)
        for model in models
    )


def _trains_on_fixed_data(program: Program, loop: Loop) -> bool:
    """Whether every pass takes the same input, so that each is an epoch."""

    def brings_data(value: Value) -> bool:
        is_fetched = isinstance(value, Call) and value.is_opaque and (value.api or value.receiver)
        is_drawn = not value.roles.isdisjoint({Data.RANDOM, Data.NEXT_ITEM})
        is_yielded = isinstance(value, (Element, Item)) and stands_for(value) is not None
        return is_pass_value(value, loop) or (
            loop in value.loops and bool(is_fetched or is_drawn or is_yielded)
        )

    losses = all_losses(program, loop)
    behind = origins(losses, lambda each: loop in each.loops)
    return bool(losses) and only_counts(loop) and not any(map(brings_data, behind))


def is_carried_by(weights: Value, loop: Loop) -> bool:
    """Whether each pass starts from the weights that the last one made, as functional code has it."""
    return any(isinstance(each, Carried) and each.loop is loop for each in origins([weights], _is_part_of))


def _is_part_of(value: Value) -> bool:
    return isinstance(value, (Attribute, Item)) and stands_for(value) is None

"""Whether a loop's iterations continue one run, or each start a phase that deserves a new optimizer."""

from trainlint.api import Program
from trainlint.api.autograd import all_losses
from trainlint.api.flow import (
    ANYTHING,
    NUMBERS,
    PART_OF,
    direct_options,
    inputs,
    is_alias,
    is_loop_variable,
    options,
    sources_of,
    stays_same_object,
    varies_with,
)
from trainlint.api.libraries import GRADIENT_FLAG, STORAGE_ATTRIBUTE
from trainlint.api.objects import Maker, changed_by_unknown_code, maker_of, may_be_same, unknown_calls
from trainlint.api.order import (
    guards,
    has_few_iterations,
    is_counting_loop,
    iterates_over_items,
    those_between,
)
from trainlint.api.roles import Data, Training, Weights
from trainlint.api.trace import Call, Carried, Element, Item, Loop, Value, Write
from trainlint.api.training import loops_hidden_in, trained_by, updates
from trainlint.rules.rebuilding.optimizer_in_loop.members import is_lasting_member


def continues_one_run(program: Program, making: Call, loop: Loop, steps: list[Call]) -> bool:
    """Whether the iterations of `loop`, each `making` an optimizer for `steps`, are steps or epochs."""
    depth, trained = max(depth_in(program, loop, step) for step in steps), trained_by(program, making)
    is_occasional = any(
        guard.kind == "branch" and varies_with(program, guard.test, loop).possibly
        for guard in set(guards(making, loop)).difference(guards(steps[0], loop))
    )
    if has_few_iterations(program, loop) or depth > 1 or is_occasional or not trained:
        return False
    if depth == 1 and (
        _has_data_of_its_own(program, loop)
        or _trains_on_fixed_data(program, steps[0].loops[-1])
        or _may_be_reset_before(program, making, loop, trained)
    ):
        return False
    return keeps_weights(program, making, loop) and not _remakes_weights(program, loop, trained)


def revisits_members(program: Program, making: Call, members: Loop, outer: Loop, steps: list[Call]) -> bool:
    """Whether the steps or epochs of `outer` come back to each model that `members` is `making` one for.

    A member that trains on batches of its own may be a client of federated learning, which starts afresh.
    """
    depth, trained = max(depth_in(program, members, step) for step in steps), trained_by(program, making)
    if depth > 1 or not trained or has_few_iterations(program, outer):
        return False
    if not set(guards(making, outer)) <= set(guards(steps[0], outer)):
        return False
    if depth == 1:
        batches = steps[0].loops[-1]
        is_shared_data = (
            batches is not members and batches.source and varies_with(program, batches.source, members).never
        )
        if not is_shared_data or _has_data_of_its_own(program, outer):
            return False
    return (
        all(is_lasting_member(program, model, members, outer) for model in trained)
        and not program.calls(Training.LOADS_STATE, inside=outer)
        and not _may_be_reset_before(program, making, outer, trained)
        and not _remakes_weights(program, outer, trained)
    )


def depth_in(program: Program, loop: Loop, step: Call) -> int:
    """The number of loops between `loop` and `step`, with those inside `fit`: 0 for a loop of steps."""
    return len(step.loops) + loops_hidden_in(program, step) - len(loop.open_loops)


def keeps_weights(program: Program, making: Call, loop: Loop) -> bool:
    """Whether each iteration of `loop` trains the last one's weights, and loads no state over them."""
    trained = trained_by(program, making)
    reloads = any(
        call.receiver is None
        or any(may_be_same(call.receiver, own) for own in (making, *trained))
        or not stays_same_object(call.receiver, loop).always
        for call in program.calls(Training.LOADS_STATE, inside=loop)
    )
    return not reloads and all(
        stays_same_object(weights, loop).always or _is_carried_by(program, weights, loop)
        for weights in trained
    )


def _is_carried_by(program: Program, weights: Value, loop: Loop) -> bool:
    """Whether each iteration gets `weights` from the last, as in `params = apply_updates(params, ...)`."""
    wholes = sources_of(program, [weights], PART_OF.stopping_at(is_alias))
    return any(isinstance(whole, Carried) and whole.loop is loop for whole in wholes)


def _remakes_weights(program: Program, loop: Loop, models: list[Value]) -> bool:
    """Whether `loop` overwrites the weights of `models` by hand, adds layers, or unfreezes others in turn."""

    def is_from_models(part: Value | None) -> bool:
        sources = sources_of(program, [part] if part else [], NUMBERS.inside(loop))
        return any(may_be_same(source, model) for source in sources for model in models)

    writes = program.events(Write, loop)
    overwritten = [
        write.owner
        for write in writes
        if Training.MAKES_WEIGHTS in write.value.roles
        or (write.target == STORAGE_ATTRIBUTE and not is_from_models(write.value))
    ]
    overwritten += [
        call.receiver
        for call in program.calls(Weights.COPIES_IN, Weights.INITIALIZES_IN_PLACE, inside=loop)
        if not any(map(is_from_models, call.given))
    ]
    switched = [write.owner for write in writes if write.target == GRADIENT_FLAG]
    switched += [call.receiver for call in program.calls(Training.FREEZES, inside=loop)]
    return any(map(is_from_models, overwritten)) or any(
        layer and varies_with(program, layer, loop).always for layer in switched
    )


def _may_be_reset_before(program: Program, making: Call, loop: Loop, models: list[Value]) -> bool:
    """Whether an iteration starts with an unknown call such as `reinitialize(model)`."""
    procedures = [
        call for call in those_between(unknown_calls(program, loop), None, making) if call.is_discarded
    ]
    return any(changed_by_unknown_code(program, model, procedures).possibly for model in models)


def _has_data_of_its_own(program: Program, loop: Loop) -> bool:
    """Whether each iteration of `loop` trains on another data set, as with `for task in ...: data[task]`."""
    if iterates_over_items(loop):
        return True
    taking_data = (
        update for update in updates(program, loop) if update.roles & {Training.BACKWARD, Training.FITS}
    )
    data = set(
        sources_of(
            program, (given for update in taking_data for given in inputs(update)), ANYTHING.inside(loop)
        )
    )
    return any(
        item.loops[-1] is loop
        and is_loop_variable(item.key, loop)
        and stays_same_object(item.base, loop).always
        and not data.isdisjoint([item, *options(item)])
        for item in program.events(Item, loop)
    )


def _trains_on_fixed_data(program: Program, loop: Loop) -> bool:
    """Whether every iteration of `loop` takes the same input, so that each is an epoch."""

    def brings_data(value: Value) -> bool:
        is_fetched = maker_of(value) in Maker.UNKNOWN_CODE & ~(Maker.CALLABLE | Maker.UNFOLLOWED)
        is_drawn = not value.roles.isdisjoint({Data.RANDOM, Data.NEXT_ITEM})
        is_yielded = isinstance(value, (Element, Item)) and direct_options(value) is not None
        return is_loop_variable(value, loop) or (
            loop in value.loops and (is_fetched or is_drawn or is_yielded)
        )

    losses = all_losses(program, loop)
    sources = sources_of(program, losses, ANYTHING.inside(loop))
    return bool(losses) and is_counting_loop(loop) and not any(map(brings_data, sources))

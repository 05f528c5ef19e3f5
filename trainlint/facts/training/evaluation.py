"""Loops that run a model on one batch after another, and train nothing."""

from collections.abc import Iterator

from trainlint.facts.answers import Answer, always, maybe
from trainlint.facts.flow.gradient_way import POSSIBLE_GRADIENT
from trainlint.facts.flow.invariance import stays_same_object, varies_with
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING, Way
from trainlint.facts.gradients.autograd import backward_methods
from trainlint.facts.libraries import package_of
from trainlint.facts.loops import has_few_iterations, is_counting_loop, iterated, iteration_count
from trainlint.facts.models.modes import is_model_method
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.agreement import can_run
from trainlint.facts.order.guards import guards, is_type_test
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.accumulation import periodic_guards
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.updates import loops_hidden_in, updates
from trainlint.frameworks.roles import Data, Gradients, Is, Python
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import (
    Call,
    Carried,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Slice,
    Value,
)

_DRAWS = frozenset({Data.RANDOM, Data.NEXT_ITEM})
_FEW_SAMPLES = 16  # as many as a figure shows


def evaluation_loops_around(program: Program, run: Call) -> Iterator[tuple[Loop, Answer]]:
    """The loops that feed batches to `run`, a call of a model, and train nothing; innermost first.

    The answer is whether the loop evaluates: always if it goes over a data set, and maybe if it only counts.
    """
    for loop in _loops_repeating(program, run):
        if loop.kind == "evaluation step":
            yield loop, always(loop)
        elif not _reads_data(program, run, loop):
            continue
        elif _goes_over_held_out_data(program, loop, run):
            yield loop, always(loop)
        elif not _is_part_of_step(program, loop):
            yield loop, maybe("unknown value", loop.source or loop)


def inference_loop_around(program: Program, run: Call) -> Loop | None:
    """The innermost loop that repeats `run` and trains nothing, wherever its input comes from.

    A rollout, a look at a few samples and a search inside a training step are left out.
    """
    for loop in _loops_repeating(program, run):
        parts = _parts_of_input(program, run, loop)
        is_preview = _is_preview(program, loop, parts) and not _draws_batches(program, loop, parts)
        if not (is_preview or _is_part_of_step(program, loop) or _is_rollout(program, run, loop, parts)):
            return loop
    return None


def _loops_repeating(program: Program, run: Call) -> Iterator[Loop]:
    """The loops that call the model of `run` again and again, up to the first that may train."""
    model = run.receiver or run.callee
    for loop in reversed(run.loops):
        if loop.kind == "evaluation step":
            yield loop
        if loop.kind not in ("for", "while", "comprehension") or _may_train(program, loop):
            return
        picks_model = any(is_type_test(guard.test) for guard in guards(run, loop))  # `hasattr(net, "module")`
        is_repeated = stays_same_object(model, loop).always and (
            picks_model or repeats_in(program, run, loop)
        )
        if is_repeated and not has_few_iterations(program, loop):
            yield loop


def _draws_batches(program: Program, loop: Loop, parts: list[Value]) -> bool:
    """Whether `loop` calls `next`, or gets its input from a call that does not depend on the counter."""
    return bool(program.calls(Data.NEXT_ITEM, inside=loop)) or any(
        loop in part.loops
        and maker_of(part) in Maker.UNFAMILIAR
        and not varies_with(program, part, loop).always
        for part in parts
    )


def _is_rollout(program: Program, run: Call, loop: Loop, parts: list[Value]) -> bool:
    """Whether the result of `run` leaves PyTorch, as an action does, and so decides the next input."""
    way = ANYTHING.inside(loop).in_one_iteration(loop)
    result = run.result or run
    states = [
        part.following for part in parts if isinstance(part, Carried) and part.loop is loop and part.following
    ]
    if result in sources_of(program, states, POSSIBLE_GRADIENT.inside(loop).in_one_iteration(loop)):
        return False
    # An unknown environment may take the action in one call, and give the observation in another.
    observed = {identity(part.receiver) for part in parts if isinstance(part, Call) and part.receiver}
    actions = [
        call
        for call in program.events(Call, loop)
        if call.receiver and maker_of(call) is Maker.METHOD and identity(call.receiver) in observed
    ]
    outside = [
        step
        for step in sources_of(program, [*states, *actions], way)
        if Gradients.LEAVES_TENSORS in step.roles
        or package_of(step) == "builtins"
        or (maker_of(step) in Maker.UNFAMILIAR and step is not run)
    ]
    return result in sources_of(program, outside, way)


@remembered
def _may_train(program: Program, loop: Loop) -> bool:
    """A step that training shares with evaluation may have its update under a flag that is off here."""
    steps = (step.call for step in optimizer_steps(program, loop))
    return any(
        can_run(program, event)
        for event in (*updates(program, loop), *steps, *backward_methods(program, loop))
    )


def _reads_data(program: Program, run: Call, loop: Loop) -> bool:
    """Whether the input comes from a data set, and not from the last iteration, as in a rollout."""
    varies = any(varies_with(program, given, loop).always for given in run.given)
    if varies and not is_counting_loop(loop):
        return True
    parts = _parts_of_input(program, run, loop)
    is_drawn = any(loop in part.loops and not part.roles.isdisjoint(_DRAWS) for part in parts)
    if not (varies or is_drawn) or (not is_drawn and _is_preview(program, loop, parts)):
        return False
    counters = [part for part in parts if isinstance(part, Carried) and part.loop is loop]
    return all(isinstance(counter.initial, Constant) for counter in counters) or any(
        isinstance(part, Item)
        and stays_same_object(part.base, loop).always
        and varies_with(program, part.key, loop).always
        for part in parts
    )


def _parts_of_input(program: Program, run: Call, loop: Loop) -> list[Value]:
    way = ANYTHING.inside(loop).stopping_at(lambda part: isinstance(part, Carried))
    return sources_of(program, run.given, way)


def _is_preview(program: Program, loop: Loop, parts: list[Value]) -> bool:
    """Whether `loop` picks a few single samples. `parts` are what the input is made from."""
    count = iteration_count(program, loop)
    is_sliced = any(isinstance(part, Slice) and varies_with(program, part, loop).always for part in parts)
    return count is not None and count <= _FEW_SAMPLES and not is_sliced


def _is_one_sample(program: Program, run: Call, loop: Loop) -> bool:
    """Whether the input is made a batch of one by a list around it, as in `torch.tensor([state])`."""
    return any(
        isinstance(part, Container) and part.is_exact and len(part.contents) == 1 and loop in part.loops
        for part in _parts_of_input(program, run, loop)
    )


def _is_part_of_step(program: Program, loop: Loop) -> bool:
    """Whether `loop` counts inside each training step, as a search for an action does."""
    outer = next((outer for outer in reversed(loop.loops) if updates(program, outer)), None)
    return (
        outer is not None
        and is_counting_loop(loop)
        and _is_loop_of_steps(program, outer)
        and not periodic_guards(program, loop, outer)
    )


def _is_loop_of_steps(program: Program, loop: Loop) -> bool:
    """Whether `loop` has an update that is in no inner loop, not even one inside `fit`."""
    return any(
        update.loops[-1] is loop and not loops_hidden_in(program, update) for update in updates(program, loop)
    )


def _goes_over_held_out_data(program: Program, loop: Loop, run: Call) -> bool:
    """Whether `loop` reads a loader, or iterates over items every so many steps, or after all training."""
    if _reads_loader(program, loop):
        return True
    if loop.kind != "for" or is_counting_loop(loop) or any(map(is_model_method, loop.chain())):
        return False
    if _is_one_sample(program, run, loop):
        return False
    if loop.loops:
        outer = loop.loops[-1]
        is_between_steps = not _is_loop_of_steps(program, outer) or (
            bool(periodic_guards(program, loop, outer)) and not _is_over_part_of_batch(program, loop, outer)
        )
        return bool(updates(program, outer)) and is_between_steps
    trained = updates(program, loop.entry)
    return bool(trained) and is_earlier(trained[-1], loop)


def goes_over_part_of_batch(program: Program, loop: Loop) -> bool:
    """Whether `loop` takes the samples of the batch that the training step around it has."""
    outer = loop.loops[-1] if loop.loops else None
    if outer is None or is_counting_loop(outer) or _reads_loader(program, loop):
        return False
    return _is_loop_of_steps(program, outer) and _is_over_part_of_batch(program, loop, outer)


def _is_over_part_of_batch(program: Program, loop: Loop, steps: Loop) -> bool:
    source = iterated(loop)
    elements = sources_of(program, [source] if source else [], ANYTHING.inside(steps).in_one_iteration(steps))
    return any(isinstance(element, Element) and element.loop is steps for element in elements)


def _reads_loader(program: Program, loop: Loop) -> bool:
    """Whether `loop` goes over a loader, or over what wraps one, as `logger.log_every(loader)` does."""
    source = iterated(loop)
    wrapped = sources_of(program, [source], _WRAPPED) if source and not is_counting_loop(loop) else []
    return any(program.is_a(value, Is.LOADER) for value in wrapped)


def _wrapped_by(_: Program, source: Value) -> list[Value]:
    if isinstance(source, Generator):
        return source.call.given
    is_wrapper = isinstance(source, Call) and source.roles.isdisjoint({Data.NEXT_ITEM, Python.LENGTH})
    return source.given if isinstance(source, Call) and is_wrapper else []


_WRAPPED = Way(_wrapped_by)

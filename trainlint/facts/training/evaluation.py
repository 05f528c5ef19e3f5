"""Loops that run a model on one batch after another, and train nothing."""

from collections.abc import Iterator

from trainlint.facts.answers import Answer, always, maybe
from trainlint.facts.flow.invariance import stays_same_object, varies_with
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.gradients.autograd import backward_methods
from trainlint.facts.loops import has_few_iterations, is_counting_loop, iterated
from trainlint.facts.models.modes import is_model_method
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.facts.training.accumulation import periodic_guards
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.updates import loops_hidden_in, updates
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Call, Carried, Constant, Item


def evaluation_loops_around(program: Program, run: Call) -> Iterator[tuple[Loop, Answer]]:
    """The loops that feed batches to `run`, a call of a model, and train nothing; innermost first.

    The answer is whether the loop evaluates: always if it goes over a data set, and maybe if it only counts.
    """
    model = run.receiver
    for loop in reversed(run.loops) if model else ():
        if loop.kind == "evaluation step":
            yield loop, always(loop)
        if loop.kind not in ("for", "while", "comprehension") or updates(program, loop):
            return
        if optimizer_steps(program, loop) or backward_methods(program, loop):
            return
        is_repeated = model and stays_same_object(model, loop).always and repeats_in(program, run, loop)
        if not is_repeated or has_few_iterations(program, loop) or not _reads_data(program, run, loop):
            continue
        if _goes_over_held_out_data(program, loop):
            yield loop, always(loop)
        elif not _is_part_of_step(program, loop):
            yield loop, maybe("unknown value", loop.source or loop)


def _reads_data(program: Program, run: Call, loop: Loop) -> bool:
    """Whether the input comes from a data set, and not from the last iteration, as in a rollout."""
    if not any(varies_with(program, given, loop).always for given in run.given):
        return False
    if not is_counting_loop(loop):
        return True
    parts = sources_of(
        program, run.given, ANYTHING.inside(loop).stopping_at(lambda part: isinstance(part, Carried))
    )
    counters = [part for part in parts if isinstance(part, Carried) and part.loop is loop]
    return all(isinstance(counter.initial, Constant) for counter in counters) or any(
        isinstance(part, Item)
        and stays_same_object(part.base, loop).always
        and varies_with(program, part.key, loop).always
        for part in parts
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


def _goes_over_held_out_data(program: Program, loop: Loop) -> bool:
    """Whether `loop` reads a loader, or iterates over items after an epoch or after all training."""
    if program.is_a(iterated(loop), Is.LOADER):
        return True
    if loop.kind != "for" or is_counting_loop(loop) or any(map(is_model_method, loop.chain())):
        return False
    if loop.loops:
        return bool(updates(program, loop.loops[-1])) and not _is_loop_of_steps(program, loop.loops[-1])
    trained = updates(program, loop.entry)
    return bool(trained) and is_earlier(trained[-1], loop)

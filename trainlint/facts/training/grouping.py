"""Which updates make up one training loop."""

from collections.abc import Container

from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.contents import objects_in
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.drivers import is_trainers_call, trainer_does
from trainlint.facts.training.steps import backward_before, step_made_by
from trainlint.facts.training.updates import only_computes_gradients, updates
from trainlint.frameworks.roles import Training
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call


def updates_by_place(program: Program) -> dict[Context | Call, list[Node]]:
    """For each loop of steps, call of `fit`, or entry with a step outside any loop, its own updates."""
    real = [update for update in updates(program) if _is_real(program, update)]
    places = {step: _place_of(program, step) for step in real if not only_computes_gradients(step)}
    with_steps, with_gradients = set(places.values()), set()
    for gradient in filter(only_computes_gradients, real):
        # With no step around it, the step is missing or in unknown code.
        if place := innermost_place(with_steps, gradient) or innermost_loop(gradient):
            places[gradient] = place
            with_gradients.add(place)
    for update, at in places.items():
        if isinstance(at, Context) and at not in with_gradients and (step := step_made_by(program, update)):
            # A step after the inner loop, for the batches that are left over, belongs to that loop.
            backward = backward_before(program, step.call, at)
            places[update] = places.get(backward, at) if backward else at
    return grouped((places[update], update) for update in real if update in places)


def innermost_place(places: Container[Node], node: Node) -> Context | None:
    """The innermost loop around `node`, or else its entry, that is among `places`."""
    return next((place for place in (*reversed(node.loops), node.entry) if place in places), None)


def _is_real(program: Program, update: Node) -> bool:
    """False for what a trainer does around a callback, and after a hook that optimizes by hand."""
    return not is_trainers_call(update) or trainer_does(program, update, Training.BACKWARD).possibly


def _place_of(program: Program, step: Node) -> Context | Call:
    """The innermost loop around `step`, less one that only goes over the optimizers or the weights."""
    if isinstance(step, Call) and Training.FITS in step.roles:
        return step
    own = step_made_by(program, step)
    targets = [own.optimizer] if own else [step.owner, step.key] if isinstance(step, Write) else []
    for loop in reversed(step.loops):
        picks_target = any(target and varies_with(program, target, loop).always for target in targets)
        if own and loop.source and not picks_target:  # each class in a mixed list is a call of its own
            picks_target = not objects(own.optimizer).isdisjoint(objects_in([loop.source]))
        if not picks_target or _computes_gradients(program, loop):
            return loop
    return step.entry


@remembered
def _computes_gradients(program: Program, loop: Loop) -> bool:
    return any(map(only_computes_gradients, updates(program, loop)))

"""The way of a gradient from a loss back to the weights, and where it is cut."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.api_names import AUXILIARY_FLAG, GRADIENT_FLAG
from trainlint.facts.backprop.autograd import freezes_weights
from trainlint.facts.backprop.clearing import handled_by_hand
from trainlint.facts.backprop.losses import loss_of
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import carries_numbers, origins
from trainlint.facts.flow.gradient_way import ARITHMETIC, GRADIENT, passes_gradient, records_gradients
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import NUMBERS
from trainlint.facts.loops import innermost_loop
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.objects.unknown_code import (
    happens_in_unknown_code,
)
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.optimizers import owners_of
from trainlint.facts.training.steps import optimizer_steps
from trainlint.facts.training.weights import models_of
from trainlint.frameworks.roles import Autograd, Gradients, Is, Parameter, Tracing, Training
from trainlint.interpreter.alternatives import stands_for
from trainlint.interpreter.values import Attribute, Call, Instance, Item, Operation, Tuple, Unknown, Value


@dataclass(frozen=True)
class Objective:
    """A value that is differentiated, with the models that are to learn from it."""

    at: Call
    loss: Value
    trained: frozenset[Value]
    argument: Value | None = None  # the weights, where a gradient function takes them as its argument


@dataclass(frozen=True)
class GradientCut:
    objective: Objective
    at: Call  # where the numbers leave the graph
    source: Value  # the run of a model, or the weights, that they come from


def gradient_cuts(program: Program) -> Iterator[GradientCut]:
    """Where a loss depends on weights that it cannot train, because the numbers leave the graph."""
    if not program.calls(Gradients.LEAVES_TENSORS, Gradients.NEW_TENSOR):
        return
    for objective in _objectives(program):
        if cut := _dead_term(program, objective) or _dead_model(program, objective):
            yield cut


@remembered
def _objectives(program: Program) -> list[Objective]:
    found = [
        Objective(call, loss, _trained_at(program, call))
        for call in program.calls(Training.BACKWARD, Gradients.RETURNS)
        if (loss := loss_of(call))
    ]
    return [*found, *_of_gradient_functions(program), *_left_to_trainers(program)]


def _of_gradient_functions(program: Program) -> Iterator[Objective]:
    for call in program.events(Call) if program.calls(Tracing.DIFFERENTIATES) else ():
        wrapper = call.callee
        if not (
            isinstance(wrapper, Call) and Tracing.DIFFERENTIATES in wrapper.roles and call.callback_results
        ):
            continue
        result = call.callback_results[0]
        loss = result.items[0] if isinstance(result, Tuple) and result.items else result
        if call.arguments and len(wrapper.arguments) == 1 and set(wrapper.keywords) <= {AUXILIARY_FLAG}:
            yield Objective(call, loss, frozenset(held_by(call.arguments[0])), call.arguments[0])
        else:
            yield Objective(call, loss, _trained_at(program, call))


def _trained_at(program: Program, call: Call) -> frozenset[Value]:
    if sources := call.argument("sources"):
        return frozenset(each for owner in owners_of(program, sources) for each in objects(owner))
    if Training.UPDATE in call.roles:  # a trainer's, for a hook of the model
        return frozenset(
            each for made in program.calls(Training.MAKES_OPTIMIZER) for each in models_of(program, made)
        )
    around = innermost_loop(call) or call.entry
    optimizers = [each.optimizer for each in optimizer_steps(program, around)]
    optimizers += [each.receiver for each in program.calls(Training.UPDATE, inside=around) if each.receiver]
    return frozenset(model for each in optimizers for model in models_of(program, each))


def _left_to_trainers(program: Program) -> Iterator[Objective]:
    """The outputs of the models that a framework's own loop trains."""
    for fit in program.calls(Training.FITS):
        trainer = fit.receiver
        if isinstance(trainer, Call) and trainer.callback_results:
            optimizer = trainer.argument(Parameter.OPTIMIZER)
            trained = models_of(program, optimizer) if optimizer else frozenset()
            yield Objective(fit, trainer.callback_results[0], trained)


def _dead_term(program: Program, objective: Objective) -> GradientCut | None:
    """A loss, or a term that is added to it, from which no gradient reaches anything."""
    for term in origins([objective.loss], lambda each: isinstance(each, Operation) and each.symbol == "+"):
        path = sources_of(program, [term], _INTACT)
        if any(_may_learn(program, each, objective) for each in path):
            continue
        for cut in _cuts_on(program, objective, term, smoothly=term is not objective.loss):
            if term is objective.loss or not _is_deliberate_stop(cut.at):
                return cut
    return None


def _is_deliberate_stop(copy: Call) -> bool:
    """Whether it only puts numbers that were detached on purpose into a new tensor."""
    first = copy.subject
    return (
        Gradients.NEW_TENSOR in copy.roles
        and first is not None
        and (isinstance(first, Attribute) or Autograd.DETACHES in first.roles)
    )


def _may_learn(program: Program, value: Value, objective: Objective) -> bool:
    """Whether this part of a path may have a use for a gradient."""
    if not objects(value).isdisjoint(objective.trained):
        return True
    if isinstance(value, Operation):  # an unknown operand may be a weight
        return any(
            _is_unseen(program, each)
            or (value.symbol != "-" and isinstance(each, Item) and not stands_for(each))
            for each in value.operands
        )
    if not isinstance(value, Call):
        return False
    if GRADIENT_FLAG in value.keywords or Training.FREEZES in value.roles:
        is_copy = Gradients.NEW_TENSOR in value.roles or Training.FREEZES in value.roles
        return not is_copy or bool(handled_by_hand(program, objective.at.entry))
    if (
        not _leaves_graph(value)
        and value.arguments
        and _is_unseen(program, value.arguments[0])
        and Autograd.KEEPS_GRAPH in value.roles
    ):
        return True  # a prediction from out of sight; a target would come second
    if value.is_opaque:  # it may be a model, unless it only works on a tensor or on the copy
        return not (program.is_a(value.receiver, Is.TENSOR) or any(map(_is_copy, value.given)))
    return not value.roles.isdisjoint({Training.FORWARD, Training.MAKES_WEIGHTS})


def _is_unseen(program: Program, value: Value) -> bool:
    return (
        isinstance(value, (Unknown, Attribute))
        and stands_for(value) is None
        and number(program, value, or_default=True) is None
    )


def _dead_model(program: Program, objective: Objective) -> GradientCut | None:
    """A trained layer that feeds this loss through a cut, and no loss in any other way."""
    if objective.argument or not objective.trained or freezes_weights(program):
        return None
    trained = {part for each in objective.trained for part in held_by(each)}
    around = objective.at.loops[0] if objective.at.loops else objective.at.entry
    for cut in _cuts_on(program, objective, objective.loss):
        layers = objects(
            cut.source.receiver if isinstance(cut.source, Call) and cut.source.receiver else cut.source
        )
        if (
            not _is_deliberate_stop(cut.at)
            and layers <= trained
            and layers.isdisjoint(_reached(program))
            and not any(map(_is_stateless, layers))
            and not handled_by_hand(program, around)
            and happens_in_unknown_code(program, Training.BACKWARD, around, on=layers).never
        ):
            return cut
    return None


def _is_stateless(layer: Value) -> bool:
    is_stock = isinstance(layer, Call) and not layer.is_opaque
    return is_stock and not any(
        Training.MAKES_WEIGHTS in each.roles or isinstance(each, Instance) for each in origins([layer])
    )


@remembered
def _reached(program: Program) -> set[Value]:
    """The models and layers that some gradient may reach."""
    losses = [each.loss for each in _objectives(program)]
    found = sources_of(program, losses, _INTACT)
    return {part for each in found if program.is_a(each, Is.MODEL) for part in held_by(each)}


def _cuts_on(
    program: Program, objective: Objective, loss: Value, *, smoothly: bool = True
) -> Iterator[GradientCut]:
    """The ends of a loss's path behind which lie the weights or a model's recorded result."""

    def is_source(value: Value) -> bool:
        return value is objective.argument if objective.argument else Training.FORWARD in value.roles

    way = _COMPUTED.stopping_at(
        lambda value: is_source(value) or (smoothly and not _is_smooth(program, value))
    )

    def computed_from(*values: Value) -> list[Value]:
        return sources_of(program, values, way)

    path = sources_of(program, [loss], _INTACT)
    ends = [each for each in path if isinstance(each, Call) and _leaves_graph(each)]
    if not any(map(is_source, computed_from(*ends))):  # one search, where each end would take its own
        return
    start = objective.at.index if objective.argument else -1  # a copy made before the call is a constant
    for end in ends:
        behind = computed_from(end)
        for source in filter(is_source, behind):
            exits = (each for each in behind if Gradients.LEAVES_TENSORS in each.roles)
            at = next((each for each in exits if source in computed_from(each)), end)
            is_recorded = records_gradients(program, source) is not False
            if isinstance(at, Call) and _is_copy(at) and at.index > start and is_recorded:
                yield GradientCut(objective, at, source)


def _is_copy(value: Value) -> bool:
    return not value.roles.isdisjoint({Gradients.LEAVES_TENSORS, Gradients.NEW_TENSOR})


def _leaves_graph(call: Call) -> bool:
    """Whether it copies numbers, or works on such a copy outside the framework."""
    return _is_copy(call) or (
        call.api is not None and Autograd.DETACHES in call.roles and call.row.returns is None
    )


def _without_index(program: Program, value: Value) -> list[Value]:
    return [value.base] if isinstance(value, Item) and carries_numbers(program, value) else []


_INTACT = GRADIENT.stopping_at(_is_copy)
_COMPUTED = NUMBERS.also(_without_index)


def _is_smooth(program: Program, value: Value) -> bool:
    if isinstance(value, Operation):
        return value.symbol in ARITHMETIC
    if isinstance(value, Call) and (
        Gradients.DISCRETE in value.roles or (value.is_opaque and not value.api and not value.method)
    ):
        return False
    if isinstance(value, Call) and value.is_opaque and value.receiver and value.given:
        return False  # another object, such as an environment, works on them
    if isinstance(value, Item) and Autograd.ALSO_INDICES in value.base.roles:
        return passes_gradient(program, value)
    return carries_numbers(program, value)

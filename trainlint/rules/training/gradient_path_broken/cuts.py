"""The losses of a program, and the copies that cut them off from a model."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TypeGuard

from trainlint.api import Program, remembered
from trainlint.api.autograd import freezes_weights, gradient_accesses, loss_of, may_have_weights
from trainlint.api.flow import (
    ARITHMETIC,
    GRADIENT,
    NUMBERS,
    Way,
    carries_numbers,
    direct_options,
    direct_uses,
    find_source,
    inputs,
    is_setting,
    may_be_instance,
    number,
    passes_gradient,
    records_gradients,
    sources_of,
)
from trainlint.api.libraries import AUXILIARY_FLAG, GRADIENT_ATTRIBUTES, GRADIENT_FLAG
from trainlint.api.objects import Maker, happens_in_unknown_code, held_by, maker_of, objects, unpacked
from trainlint.api.order import is_later
from trainlint.api.roles import Autograd, Gradients, Is, Parameter, Training
from trainlint.api.trace import Attribute, Call, Container, Item, Operation, Tuple, Unknown, Value
from trainlint.api.training import gradient_function_calls, models_of, owners_of, training_loop_around

COPYING = (Gradients.LEAVES_TENSORS, Gradients.NEW_TENSOR)

TERMS = Way(lambda program, value: _terms_of(program, value))
UNTIL_COPY = GRADIENT.also(lambda _, value: inputs(value) if _is_alias(value) else []).stopping_at(
    lambda value: copies_numbers(value)
)
_WITHOUT_INDICES = NUMBERS.also(
    lambda program, value: [value.base] if isinstance(value, Item) and carries_numbers(program, value) else []
)


@dataclass(frozen=True)
class Objective:
    """A loss that is differentiated, with the models that are to learn from it."""

    at: Call
    loss: Value
    trained: frozenset[Value]
    weights: Value | None = None  # in `jax.grad(loss)(weights)`


@dataclass(frozen=True)
class Cut:
    copy: Call  # where the numbers leave the graph
    source: Value  # the call of a model, or the weights, that they come from


@remembered
def objectives(program: Program) -> list[Objective]:
    """Those of `backward` calls and tapes, of gradient functions, and of the models that a trainer fits."""
    found = [
        Objective(call, loss, _trained_at(program, call))
        for call in program.calls(Training.BACKWARD, Gradients.RETURNS)
        if (loss := loss_of(call))
    ]
    for call in gradient_function_calls(program):
        if isinstance(wrapper := call.callee, Call) and call.callback_results:
            loss = next(iter(unpacked(call.callback_results[0])), call.callback_results[0])
            if call.arguments and len(wrapper.arguments) == 1 and set(wrapper.keywords) <= {AUXILIARY_FLAG}:
                found.append(Objective(call, loss, frozenset(held_by(call.arguments[0])), call.arguments[0]))
            else:
                found.append(Objective(call, loss, _trained_at(program, call)))
    for fit in program.calls(Training.FITS):
        if isinstance(trainer := fit.receiver, Call) and trainer.callback_results:
            optimizer = trainer.argument(Parameter.OPTIMIZER)
            trained = models_of(program, optimizer) if optimizer else frozenset()
            found.append(Objective(fit, trainer.callback_results[0], trained))
    return found


def _trained_at(program: Program, call: Call) -> frozenset[Value]:
    """The models and tensors that `call` computes gradients for."""
    if sources := call.argument("sources"):  # of `tape.gradient`
        return frozenset(model for owner in owners_of(program, sources) for model in objects(owner))
    loop = training_loop_around(program, call)
    optimizers = loop.optimizers if loop and call.is_inside(loop.body) else []
    return frozenset(model for optimizer in optimizers for model in models_of(program, optimizer))


def _terms_of(program: Program, value: Value) -> list[Value]:
    """What is added up in `value`, also where the sum is then scaled, as in `(a + b) / steps`."""
    match value:
        case Operation(symbol="+"):
            return value.operands
        case Operation(symbol="/", operands=[left, right]) if is_fixed_number(program, right):
            return [left]
        case Operation(symbol="*", operands=[left, right]):
            return (
                [right]
                if is_fixed_number(program, left)
                else [left]
                if is_fixed_number(program, right)
                else []
            )
        case Call(subject=Value() as subject) if Gradients.AMPLIFIES in value.roles:
            return value.given[:1] or [subject]
    return []


def is_fixed_number(program: Program, value: Value) -> bool:
    return is_setting(program, value) or number(program, value, or_default=True) is not None


def cut_of_whole_term(program: Program, objective: Objective) -> Cut | None:
    """The cut that leaves the loss, or a term that is added to it, with no gradient for anything."""

    def learns(program: Program, source: Value) -> bool:
        return may_learn(program, source, objective)

    for term in sources_of(program, [objective.loss], TERMS):
        if find_source(program, term, UNTIL_COPY, learns):
            continue
        is_whole_loss = term is objective.loss
        for cut in cuts_of(program, objective, term, only_smooth=not is_whole_loss):
            if is_whole_loss or not is_deliberate(cut.copy):
                return cut
    return None


def cut_of_whole_layer(program: Program, objective: Objective) -> Cut | None:
    """The cut through which a trained layer feeds this loss, where it feeds no loss in any other way."""
    if objective.weights or not objective.trained or freezes_weights(program):
        return None
    trained = {part for model in objective.trained for part in held_by(model)}
    region = objective.at.loops[0] if objective.at.loops else objective.at.entry
    for cut in cuts_of(program, objective, objective.loss, only_smooth=True):
        layers = objects((cut.source.receiver if isinstance(cut.source, Call) else None) or cut.source)
        if (
            not is_deliberate(cut.copy)
            and layers <= trained
            and layers.isdisjoint(layers_with_gradients(program))
            and all(may_have_weights(program, layer) for layer in layers)
            and not gradient_accesses(program, region)
            and happens_in_unknown_code(program, Training.BACKWARD, region, on=layers).never
        ):
            return cut
    return None


def cuts_of(program: Program, objective: Objective, loss: Value, only_smooth: bool) -> Iterator[Cut]:
    """The copies at which the gradient of `loss` ends, and whose numbers come from a model or its weights.

    With `only_smooth`, they must come by a computation that could have had a gradient.
    """

    def is_source(value: Value) -> bool:
        if objective.weights:
            return value is objective.weights
        return Training.FORWARD in value.roles or value in _unknown_models_behind(program, objective.loss)

    way = (smooth_way(program) if only_smooth else _WITHOUT_INDICES).stopping_at(is_source)
    ends = list(filter(_is_outside_graph, sources_of(program, [loss], UNTIL_COPY)))
    if not any(map(is_source, sources_of(program, ends, way))):  # one search, before one for each end
        return
    for end in ends:
        behind = sources_of(program, [end], way)
        for source in filter(is_source, behind):
            exits = (value for value in behind if Gradients.LEAVES_TENSORS in value.roles)
            copy = next((value for value in exits if source in sources_of(program, [value], way)), end)
            if (
                not (isinstance(copy, Call) and copies_numbers(copy))
                or records_gradients(program, source) is False
            ):
                continue
            # To a gradient function, a copy that was made before its call is a constant.
            if not objective.weights or is_later(copy, objective.at):
                yield Cut(copy, source)


@remembered
def _unknown_models_behind(program: Program, loss: Value) -> set[Value]:
    """The calls of unknown objects, such as `critic(x)`, that the gradient of `loss` does reach."""
    return {call for call in sources_of(program, [loss], UNTIL_COPY) if maker_of(call) is Maker.CALLABLE}


def copies_numbers(value: Value) -> bool:
    return not value.roles.isdisjoint(COPYING) and not _is_alias(value)


def is_number_of_tensor(value: Value | None) -> TypeGuard[Call]:
    return isinstance(value, Call) and (value.method == "item" or value.api == "builtins.float")


def _is_alias(value: Value) -> bool:
    """Whether `value` is like `torch.Tensor(output)`. Given a list, that call copies."""
    return (
        isinstance(value, Call)
        and Gradients.ALIASES_TENSOR in value.roles
        and not any(may_be_instance(given, Container, Tuple) for given in value.given)
    )


def _is_outside_graph(value: Value) -> bool:
    """Whether `value` is a call that copies numbers, or that works on them outside the framework."""
    return isinstance(value, Call) and (
        copies_numbers(value)
        or (bool(value.api) and Autograd.DETACHES in value.roles and value.row.returns is None)
    )


def is_deliberate(copy: Call) -> bool:
    """As in `torch.tensor(output.detach())` or `Variable(output.data)`."""
    given = copy.subject
    if isinstance(given, Attribute):  # unless it is a field of an output, as in `model(x).logits`
        is_detached = given.attribute == "data" or not isinstance(given.base, Call)
    else:
        is_detached = given is not None and Autograd.DETACHES in given.roles
    return is_detached and Gradients.NEW_TENSOR in copy.roles


def smooth_way(program: Program) -> Way:
    """Back through the computations that could have had a gradient, inside the framework or not."""
    return _WITHOUT_INDICES.stopping_at(lambda value: not _is_smooth(program, value))


def _is_smooth(program: Program, value: Value) -> bool:
    """Whether `value` could have a derivative with respect to its inputs, unlike an `argmax`."""
    match value:
        case Operation():
            return value.symbol in ARITHMETIC
        case Call() if Gradients.DISCRETE in value.roles:
            return False
        case Call() if value.may_act_as(Autograd.KEEPS_GRAPH) and value.guessed_roles:
            return True
        case Call() if maker_of(value) in Maker.UNKNOWN_CODE and (
            not (value.api or value.method) or (value.receiver and value.given)
        ):
            return False  # another object, such as an environment, works on the numbers
        case Item() if Autograd.ALSO_INDICES in value.base.roles:
            return passes_gradient(program, value)
    return carries_numbers(program, value)


def may_learn(program: Program, value: Value, objective: Objective) -> bool:
    """Whether `value`, which a gradient reaches, may have a use for it."""
    if not objects(value).isdisjoint(objective.trained):
        return True
    if isinstance(value, Operation):  # an unknown operand may be a weight
        return any(
            _may_be_tensor_from_outside(program, operand)
            or (value.symbol != "-" and isinstance(operand, Item) and not direct_options(operand))
            for operand in value.operands
        )
    if not isinstance(value, Call):
        return False
    if GRADIENT_FLAG in value.keywords or Training.FREEZES in value.roles:
        is_copy = Gradients.NEW_TENSOR in value.roles or Training.FREEZES in value.roles
        if is_copy and any(isinstance(given, Call) and given.method == "item" for given in value.given):
            uses = direct_uses(program, value)  # only its own gradient could be passed on by hand
            return any(isinstance(use, Attribute) and use.attribute in GRADIENT_ATTRIBUTES for use in uses)
        return not is_copy or bool(gradient_accesses(program, objective.at.entry))
    predictions = value.arguments[:1] if Autograd.KEEPS_GRAPH in value.roles else []  # a target comes second
    if not _is_outside_graph(value) and any(
        _may_be_tensor_from_outside(program, given) for given in predictions
    ):
        return True
    if (
        maker_of(value) in Maker.UNKNOWN_CODE
    ):  # it may be a model, unless it only works on a tensor or on the copy
        return not (program.is_a(value.receiver, Is.TENSOR) or any(map(copies_numbers, value.given)))
    return not value.roles.isdisjoint({Training.FORWARD, Training.MAKES_WEIGHTS})


def _may_be_tensor_from_outside(program: Program, value: Value) -> bool:
    is_unknown = isinstance(value, (Unknown, Attribute)) and direct_options(value) is None
    return is_unknown and number(program, value, or_default=True) is None


@remembered
def layers_with_gradients(program: Program) -> set[Value]:
    """The models and layers that the gradient of any loss may reach."""
    sources = sources_of(program, [objective.loss for objective in objectives(program)], UNTIL_COPY)
    return {part for source in sources if program.is_a(source, Is.MODEL) for part in held_by(source)}

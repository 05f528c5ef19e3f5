"""Copies that weigh a stored tensor, or are its target, as returns weigh saved log-probabilities."""

from trainlint.api import Program
from trainlint.api.flow import (
    NUMBERS,
    carries_numbers,
    direct_options,
    inputs,
    is_operation,
    reached_by,
    sources_of,
)
from trainlint.api.libraries import GRADIENT_FLAG, last_name, words
from trainlint.api.objects import Maker, maker_of
from trainlint.api.roles import Is, Training
from trainlint.api.trace import Attribute, Call, Container, Value
from trainlint.rules.training.gradient_path_broken.cuts import UNTIL_COPY, is_fixed_number
from trainlint.rules.training.gradient_path_broken.lost_terms import backward_passes
from trainlint.rules.training.gradient_path_broken.summands import is_loss_result

_PRODUCTS = words("bmm dot einsum inner matmul mm mul multiply")


def stored_partner(program: Program, copy: Value) -> Value | None:
    """What may bring a graph of its own into the term of a loss that `copy` goes into."""
    fed = set(reached_by(program, [copy], NUMBERS))
    for loss in (loss for _, loss in backward_passes(program) if loss in fed):
        reached = sources_of(program, [loss], UNTIL_COPY)
        partners = [partner for value in reached if value in fed for partner in _partners(value, fed)]
        # `backward` fails on a loss with no graph. If the code shows none, what is stored has to bring it.
        shows_graph = any(_starts_graph(value, copy) for value in reached)
        for part in sources_of(program, partners, UNTIL_COPY):
            if _is_filled_elsewhere(part) or (not shows_graph and _is_unknown_field(program, part)):
                return part
        # Many losses are symmetric, so the target may come first, as in `mse_loss(copy, net.activations)`.
        seconds = [second for value in reached if value in fed for second in _second_input(value, fed)]
        for part in sources_of(program, seconds, UNTIL_COPY):
            if _is_field_of_model(program, part):
                return part
    return None


def _second_input(value: Value, fed: set[Value]) -> list[Value]:
    seconds = value.arguments[1:2] if isinstance(value, Call) and is_loss_result(value) else []
    return [second for second in seconds if second not in fed]


def _is_field_of_model(program: Program, value: Value) -> bool:
    """Unlike a field of a batch, it may be an output that a hook or a forward pass has kept."""
    return (
        isinstance(value, Attribute)
        and program.is_a(value.base, Is.MODEL)
        and _is_unknown_field(program, value)
    )


def _partners(value: Value, fed: set[Value]) -> list[Value]:
    """The other factors of a product, or the prediction of a loss."""
    if is_operation(value, "*", "@") or (isinstance(value, Call) and last_name(value) in _PRODUCTS):
        return [factor for factor in inputs(value) if factor not in fed]
    predictions = value.arguments[:1] if isinstance(value, Call) and is_loss_result(value) else []
    return [prediction for prediction in predictions if prediction not in fed]


def _starts_graph(value: Value, copy: Value) -> bool:
    is_of_step = all(map(value.is_inside, copy.loops[:1]))  # unlike the call that builds a model
    return isinstance(value, Call) and (
        GRADIENT_FLAG in value.keywords
        or not value.roles.isdisjoint({Training.FORWARD, Training.FREEZES})
        or (maker_of(value) is Maker.CALLABLE and is_of_step and not is_loss_result(value))
    )


def _is_filled_elsewhere(value: Value) -> bool:
    """Nobody multiplies by a list that stays empty."""
    return isinstance(value, Container) and not inputs(value)


def _is_unknown_field(program: Program, value: Value) -> bool:
    return (
        isinstance(value, Attribute)
        and direct_options(value) is None
        and carries_numbers(program, value)
        and not is_fixed_number(program, value)
    )

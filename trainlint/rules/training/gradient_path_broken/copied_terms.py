"""Terms of a loss in which a tensor with a graph is copied, as by `torch.tensor(output)` or `.item()`."""

from collections.abc import Iterator

from trainlint.api import Cause, Program
from trainlint.api.autograd import attached_source, back_propagated, gradient_accesses
from trainlint.api.flow import inputs, records_gradients, sources_of
from trainlint.api.libraries import GRADIENT_FLAG
from trainlint.api.objects import Maker, maker_of, objects
from trainlint.api.order import are_exclusive, guards, is_type_test
from trainlint.api.roles import Autograd, Gradients, Training
from trainlint.api.trace import Call, Container, Operation, Tuple, Unknown, Value
from trainlint.rules.training.gradient_path_broken.cuts import (
    TERMS,
    UNTIL_COPY,
    Cut,
    Objective,
    copies_numbers,
    is_deliberate,
    is_number_of_tensor,
)


def copied_terms(program: Program, objective: Objective) -> Iterator[tuple[Cut, Cause | None]]:
    """Each copy that leaves its term with no gradient, with the unknown code that may yet give it one."""
    reached = sources_of(program, [objective.loss], UNTIL_COPY)
    cuts = {
        copy: cut
        for copy in reached
        if (cut := _copy_of_attached(program, copy)) and not are_exclusive(program, copy, objective.at)
    }
    if not cuts:
        return
    for term in sources_of(program, [objective.loss], _ALL_TERMS):
        parts = [] if _ALL_TERMS.behind(program, term) else _parts_of(program, term)
        if not any(_learns(program, part, objective) for part in parts):
            doubt = next(filter(None, (_unknown_learner(program, part) for part in parts)), None)
            yield from ((cuts.pop(part), doubt) for part in parts if part in cuts)


def _copy_of_attached(program: Program, copy: Value) -> Cut | None:
    if not (isinstance(copy, Call) and copies_numbers(copy)):
        return None
    if GRADIENT_FLAG in copy.keywords and gradient_accesses(program, copy.entry):
        return None  # its gradient may be passed on by hand
    if Gradients.NEW_TENSOR in copy.roles and is_number_of_tensor(number := _copied_by(copy)):
        copy = number
    elif not (Gradients.NEW_TENSOR in copy.roles or is_number_of_tensor(copy)):
        return None
    copied = _copied_by(copy)
    if is_number_of_tensor(copy) and copied in back_propagated(program):
        return None  # an offset, as in `loss - loss.item()`
    if is_deliberate(copy) or any(is_type_test(guard.test) for guard in guards(copy, copy.frame)):
        return None  # as under `if not torch.is_tensor(loss):`
    source = _model_behind(program, copied) if copied else None
    return Cut(copy, source) if source else None


def _copied_by(copy: Call) -> Value | None:
    """In `x.new_tensor(y)`, that is `y`."""
    return next(iter(copy.given), copy.receiver)


def _parts_of(program: Program, value: Value) -> list[Value]:
    """All that the gradient of `value` may reach."""
    way = UNTIL_COPY.stopping_at(lambda part: records_gradients(program, part) is False)
    return sources_of(program, [value], way)


def _model_behind(program: Program, value: Value) -> Value | None:
    forwards = (part for part in _parts_of(program, value) if Training.FORWARD in part.roles)
    sources = (attached_source(program, part) for part in (value, *forwards))
    return next(filter(None, sources), None)


def _summands(program: Program, value: Value) -> list[Value]:
    """Also through `sum(terms)`, `terms.mean()` and a factor that is no tensor with a graph."""
    match value:
        case (
            Call(api="builtins.sum" | "torch.stack" | "torch.sum" | "torch.mean")
            | Call(method="mean" | "sum")
        ):
            return [value.subject] if value.subject else []
        case Container() | Tuple():
            return inputs(value)
        case Operation(symbol="*" | "/"):
            attached = [factor for factor in value.operands if _model_behind(program, factor)]
            is_scaled = len(attached) == 1 and not any(
                copies_numbers(part)
                for factor in value.operands
                if factor not in attached
                for part in sources_of(program, [factor], UNTIL_COPY)
            )
            return attached if is_scaled and (value.symbol == "*" or attached[0] is value.operands[0]) else []
    return []


_ALL_TERMS = TERMS.also(_summands)


def _learns(program: Program, value: Value, objective: Objective) -> bool:
    if records_gradients(program, value) is False or copies_numbers(value):
        return False
    return (
        not value.roles.isdisjoint({Training.MAKES_WEIGHTS, Training.FREEZES})
        or (isinstance(value, Call) and GRADIENT_FLAG in value.keywords)
        or (Training.FORWARD in value.roles and bool(attached_source(program, value)))
        or not objects(value).isdisjoint(objective.trained)
    )


def _unknown_learner(program: Program, value: Value) -> Cause | None:
    if records_gradients(program, value) is False:
        return None
    if Training.FORWARD in value.roles or (maker_of(value) in Maker.UNFAMILIAR and value.loops):
        return Cause("unknown result", value)
    operands = inputs(value) if isinstance(value, Operation) or Autograd.KEEPS_GRAPH in value.roles else []
    is_argument = any(isinstance(operand, Unknown) for operand in operands)
    return Cause("unknown caller", value.entry) if is_argument and not value.entry.caller_is_known else None

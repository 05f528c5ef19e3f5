"""Methods that no seen code calls, and that return a loss which they have made a plain number."""

import re
from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, step
from trainlint.api.flow import GRADIENT, inputs, is_operation, records_gradients, sources_of
from trainlint.api.objects import with_contents
from trainlint.api.order import guards, is_type_test
from trainlint.api.roles import Gradients, Mode, Training
from trainlint.api.trace import Call, Entry, Value
from trainlint.rules.training.gradient_path_broken.cuts import UNTIL_COPY, is_number_of_tensor
from trainlint.rules.training.gradient_path_broken.rebuilt_losses import NAMES_A_LOSS, is_loss

_ONLY_MEASURES = re.compile(r"(^|_)(e?val|test|metric|log_|report)")


def lost_terms(program: Program) -> Iterator[Report | Doubt]:
    for entry in program.trace.entries:
        if entry.result is None or not _computes_losses(program, entry):
            continue
        returned = sources_of(program, with_contents([entry.result]), _INTO_RESULT)
        live = set(returned)
        for copy in filter(is_number_of_tensor, returned):
            losses = _losses_behind(program, copy.subject, entry)
            if not losses or not live.isdisjoint(losses) or records_gradients(program, copy) is False:
                continue
            if any(is_type_test(guard.test) for guard in guards(copy)):
                continue
            message = (
                f"No gradient flows back through `{program.text(copy)}`, so no model learns from this loss"
            )
            if use := next((use for use in returned if _takes_for_tensor(program, use, copy, entry)), None):
                yield Report(
                    copy,
                    message,
                    "Keep the computation in the framework's own tensor operations.",
                    [
                        step(losses[0], "this computes a loss"),
                        step(copy, "only its number is kept"),
                        step(use, "and is returned as if it had a history"),
                    ],
                )
            else:
                yield Doubt(copy, Cause("unknown caller", entry), message)


def _is_wrapped_number(value: Value) -> bool:
    return Gradients.NEW_TENSOR in value.roles and any(map(is_number_of_tensor, inputs(value)))


_INTO_RESULT = GRADIENT.also(lambda _, value: inputs(value) if _is_wrapped_number(value) else []).stopping_at(
    is_number_of_tensor
)


def _computes_losses(program: Program, entry: Entry) -> bool:
    """Whether `entry` is the `forward` or a loss method of a model or a criterion."""
    function = entry.function
    if entry.caller_is_known or function is None or function.owner is None:
        return False
    name, kind = function.definition.name, function.owner.kind
    return (
        bool((kind and kind.is_a("torch.Module")) or function.owner.foreign_bases)
        and (name == "forward" or bool(NAMES_A_LOSS.search(name)))
        and not _ONLY_MEASURES.search(name)
        and not program.calls(Training.BACKWARD, Mode.EVALUATION, inside=entry)
    )


def _losses_behind(program: Program, value: Value | None, entry: Entry) -> list[Value]:
    """The calls of loss functions in `entry` that a gradient of `value` would reach."""
    sources = sources_of(program, [value] if value else [], UNTIL_COPY.stopping_at(_calls_loss))
    return [source for source in sources if _calls_loss(source) and source.is_inside(entry)]


def _calls_loss(value: Value) -> bool:
    if not isinstance(value, Call):
        return False
    criterion = value.receiver if value.method == "__call__" else value.callee
    return is_loss(value) or bool(criterion and is_loss(criterion))


def _takes_for_tensor(program: Program, use: Value, copy: Call, entry: Entry) -> bool:
    """Whether `use` makes a tensor of `copy` again, or adds it to a loss that has its graph."""
    if _is_wrapped_number(use):
        return copy in inputs(use)
    return (
        is_operation(use, "+")
        and copy in sources_of(program, [use], _INTO_RESULT.stopping_at(_calls_loss))
        and bool(_losses_behind(program, use, entry))
    )

"""Set the attribute that was meant, unless the program relies on the weights as they were."""

from trainlint.api import Program, remembered
from trainlint.api.code import place_of, syntax
from trainlint.api.fixes import Codemod, Combined, ReplaceExpression, ReplaceStatement
from trainlint.api.flow import COMPARISONS, NUMBERS, is_operation, options, records_gradients, truth
from trainlint.api.libraries import (
    FREEZING_SWITCH,
    GRADIENT_FLAG,
    HOST_ONLY_METHOD,
    OUTPUT_PREFIXES,
    last_name,
    package_of,
)
from trainlint.api.networks import is_weight, tensor_changed_by
from trainlint.api.objects import by_receiver
from trainlint.api.order import happens_after, happens_before
from trainlint.api.roles import Host, Training
from trainlint.api.trace import Call, Constant, Node, Operation, Value, Write
from trainlint.rules.training.misspelt_attribute.freezing import attached_sources, may_fail_once_frozen
from trainlint.rules.training.misspelt_attribute.misspellings import Misspelling, Setting

_TESTS = (*COMPARISONS, "not", "in", "not in", "is", "is not", "isinstance")


def correct_attribute(program: Program, found: Misspelling) -> Codemod | None:
    write, meant, statement = found.write, found.meant, found.write.statement
    if not (isinstance(statement, syntax.Assign) and statement.targets == [write.syntax]):
        return None
    if not _is_harmless(program, found):
        return None
    value, owner = place_of(statement.value, write), (found.owner_place,)
    is_bool = all(map(_is_bool, options(write.value)))  # PyTorch refuses anything else for a switch
    if not isinstance(meant, Setting):
        return ReplaceStatement(
            place=write.place,
            template=meant.instead.format(owner="{1}", value="{0}" if is_bool else "bool({0})"),
            parts=(value, *owner),
            safe=False,
            message="Use the setting that the framework reads",
        )
    edits = [ReplaceExpression(place=write.place, template=f"{{1}}.{meant.name}", parts=owner)]
    edits += [] if is_bool else [ReplaceExpression(place=value, template="bool({0})")]
    return Combined(codemods=tuple(edits), safe=False, message=f"Set `{meant.name}`")


def _is_harmless(program: Program, found: Misspelling) -> bool:
    write, meant = found.write, found.meant
    if any(isinstance(value, Constant) and not _is_bool(value) for value in options(write.value)):
        return False
    if isinstance(meant, Setting):
        # PyTorch refuses the switch on computed and on integer tensors.
        if meant.name == GRADIENT_FLAG and not is_weight(program, found.owner):
            return False
    elif not meant.is_drop_in:
        return False
    if truth(program, write.value) is not False:
        setting = meant.name if isinstance(meant, Setting) else meant.instead
        if (
            GRADIENT_FLAG in setting
            and happens_after(program, _needing_frozen_weights(program), write).possibly
        ):
            return False
        if FREEZING_SWITCH in setting and _may_step_before_and_after(program, write):
            return False
    return not may_fail_once_frozen(program, write)


def _is_bool(value: Value) -> bool:
    return is_operation(value, *_TESTS) or (isinstance(value, Constant) and isinstance(value.value, bool))


def _may_step_before_and_after(program: Program, unfreezing: Write) -> bool:
    """A Keras optimizer refuses the weights that it did not get in its first step."""
    steps = (call for call in program.calls(Training.UPDATE) if Training.FITS not in call.roles)
    return any(
        happens_before(program, own_steps, unfreezing).possibly
        and happens_after(program, own_steps, unfreezing).possibly
        for own_steps in by_receiver(steps).values()
    )


@remembered
def _needing_frozen_weights(program: Program) -> list[Node]:
    """The events that fail on a tensor which needs a gradient: `weight += 1`, `model(x).numpy()`."""
    return [
        event
        for event in (*program.events(Call), *program.events(Operation), *program.events(Write))
        if _changes_a_weight(program, event) or _gives_output_to_numpy(program, event)
        if records_gradients(program, event) is not False
    ]


def _changes_a_weight(program: Program, event: Node) -> bool:
    """Functions such as `init.zeros_(weight)` turn off autograd themselves."""
    if isinstance(event, Call) and (not event.receiver or last_name(event).startswith(GRADIENT_FLAG)):
        return False
    changed = tensor_changed_by(event)
    return changed is not None and is_weight(program, changed)


def _gives_output_to_numpy(program: Program, call: Node) -> bool:
    """Whether `call` converts a weight, or something that is computed from weights, to a NumPy array."""
    if not isinstance(call, Call) or package_of(call).startswith("torch"):
        return False
    if call.method == HOST_ONLY_METHOD and call.receiver:
        tensors = [call.receiver]
    elif Host.ARRAY_FUNCTION in call.roles or (call.api or "").startswith(OUTPUT_PREFIXES):
        tensors = call.given
    else:
        return False
    sources = attached_sources(program, tensors, NUMBERS)
    return any(Training.FORWARD in source.roles or is_weight(program, source) for source in sources)

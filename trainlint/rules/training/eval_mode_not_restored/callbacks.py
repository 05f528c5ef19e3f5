"""Lightning callbacks that leave the module they are given in evaluation mode."""

from trainlint.api import Program
from trainlint.api.flow import records_gradients
from trainlint.api.objects import Maker, calls_on, maker_of, unknown_calls_given
from trainlint.api.order import is_later, scopes
from trainlint.api.roles import Autograd, Tracing
from trainlint.api.trace import Call, Element, Node, Value
from trainlint.rules.training.eval_mode_not_restored.setters import mode_setters

_LIGHTNING = ("lightning", "pytorch-lightning")


def is_undone_by_trainer(program: Program, switch: Node) -> bool:
    """Lightning restores the mode after its own validation. Before 2.2, it then always called `train()`."""
    if any(Autograd.NO_GRAD in scope.roles for scope in scopes(switch, Tracing.RUNS_HOOK)):
        return True
    if any(loop.kind == "step" for loop in switch.loops):  # the next step comes before any validation
        return False
    declared = (program.declarations.declared(name, program.path) for name in _LIGHTNING)
    return any(found and found.versions.within("<2.2") for found in declared)


def evaluation_left_on(program: Program, switch: Call, model: Value) -> Call | None:
    """The evaluation that follows `switch` in a callback's hook, if no hook switches `model` back."""
    owner = switch.entry.result if switch.entry.kind == "hooks" else None
    kind = program.kind(owner) if owner else None
    if not (kind and kind.is_a("lightning.Callback")) or is_undone_by_trainer(program, switch):
        return None
    is_hooks_argument = isinstance(model, Element) and model.loop.kind in ("epoch", "step")
    if not is_hooks_argument or any(setter.entry is switch.entry for setter in mode_setters(program)):
        return None
    uses = (*calls_on(program, model), *unknown_calls_given(program, model))
    later = [call for call in uses if is_later(call, switch) and maker_of(call) is not Maker.DESCRIBED]
    # Unknown code that gets the model may switch it back, unless it is only asked for a result.
    results = [call for call in later if not call.is_discarded and records_gradients(program, call) is False]
    if any(call not in results and model in call.given for call in later):
        return None
    runs = (call for call in program.events(Call, switch.context) if call.callee is model)
    return next(iter(results), None) or next((run for run in runs if is_later(run, switch)), None)

"""What it does: Finds an evaluation loop that records gradients which nothing uses.

Why it is bad: Each batch keeps all its activations for a `backward` that never comes, so evaluation takes
far more memory than it needs. `model.eval()` does not stop the recording.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    model.eval()
    total = 0.0
    for inputs, targets in batches:
        outputs = model(inputs)
        total += torch.nn.functional.mse_loss(outputs, targets).item()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    model.eval()
    total = 0.0
    with torch.no_grad():
        for inputs, targets in batches:
            outputs = model(inputs)
            total += torch.nn.functional.mse_loss(outputs, targets).item()

Fix safety: Safe, since neither the loop nor a later reader of its results needs a gradient. A loop that also
trains, under a test such as `if phase == "train":`, gets `torch.set_grad_enabled` with that test. Unsafe for
a comprehension, or a loop over a generator, where the scope covers more than the loop. There is no fix where
a hook, layer or data set of the project uses gradients, where a later `backward` may use what a hook stored,
where an unknown library is called or holds the model, where the model is unpickled or imported by name, or
where a transformer or attention layer may be masked or adapted. Nor is there one where training could reuse
what the loop computed (a view of a weight, a cache, an unknown decorator, a layer that stores tensors,
`autocast` around the loop), or for a loop with an `else`, or of over 40 lines (12 if it plots or saves).

Limits: A loop counts as evaluation if the model is in evaluation mode, if the batches come from a
`DataLoader`, or if it goes over data between epochs or after training. In a function that the project never
calls, the unknown caller may have turned gradients off, so nothing is reported.
"""

from collections.abc import Iterator

from trainlint.api import Program, Report, route, rule, step
from trainlint.api.autograd import attached_source
from trainlint.api.flow import POSSIBLE_GRADIENT, records_gradients, uses_of
from trainlint.api.flow import passes_gradient as passes_gradient
from trainlint.api.flow import reached_by as reached_by
from trainlint.api.networks import (
    call_from_outside,
    is_in_evaluation_mode,
    is_trained_through,
    outer_forwards,
)
from trainlint.api.objects import is_returned_to_unknown_caller, unknown_calls_given
from trainlint.api.order import scopes
from trainlint.api.roles import Autograd, Is, Training
from trainlint.api.trace import Call, Loop, Value, Write
from trainlint.api.training import evaluation_loops_around
from trainlint.rules.retention.eval_without_no_grad.fix import stop_recording
from trainlint.rules.retention.shared.graph_readers import attached_results
from trainlint.rules.retention.shared.stores import may_be_back_propagated


@rule(
    "TL206",
    "eval-without-no-grad",
    frameworks=("PyTorch",),
    fix="safe or unsafe",
    yields_to=("TL201", "TL203"),
)
def check(program: Program) -> Iterator[Report]:
    reported: set[Loop] = set()
    for forward in outer_forwards(program):
        if not (forward.loops and reported.isdisjoint(forward.loops) and _records_in_vain(program, forward)):
            continue
        loop, result = _evaluation_loop(program, forward), forward.result or forward
        source = attached_source(program, result) if loop else None
        if not (loop and source and loop in source.loops) or _may_be_trained_on(program, result, loop):
            continue
        reported.add(loop)
        shown = call_from_outside(forward)
        yield Report(
            shown,
            f"`{program.label(shown)}` records gradients that evaluation never uses, which wastes memory",
            "Run the loop under `torch.no_grad()`.",
            [
                *route(loop, shown, "this loop trains nothing"),
                step(shown, "but this builds an autograd graph"),
            ],
            covers=[source, loop],
            fix=stop_recording(program, loop.site),
        )


def _records_in_vain(program: Program, forward: Call) -> bool:
    return (
        Autograd.KEEPS_GRAPH in forward.roles
        and records_gradients(program, forward) is True
        and not is_trained_through(program, forward)
    )


def _evaluation_loop(program: Program, forward: Call) -> Loop | None:
    """Where the data leaves open whether a loop evaluates, the model's mode decides."""
    model = forward.receiver
    for loop, evaluates in evaluation_loops_around(program, forward):
        if evaluates.always or (model and is_in_evaluation_mode(program, model, forward).on_some_path):
            return loop
    return None


def _may_be_trained_on(program: Program, result: Value, loop: Loop) -> bool:
    """Whether `result` is stored for a later loss, returned, or given to unknown code with an optimizer."""
    writes = (use for use in uses_of(program, [result], POSSIBLE_GRADIENT) if isinstance(use, Write))
    stores = (write for write in writes if write.kind != "variable" and not scopes(write, Training.FORWARD))
    if any(may_be_back_propagated(program, write, loop) for write in stores):
        return True
    attached = attached_results(program, result)
    takers = (call for value in attached for call in unknown_calls_given(program, value))
    return any(is_returned_to_unknown_caller(program, value).possibly for value in attached) or any(
        program.is_a(given, Is.OPTIMIZER) for call in takers for given in call.given
    )

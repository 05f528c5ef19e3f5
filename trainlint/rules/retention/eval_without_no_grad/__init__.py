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
`DataLoader`, or if it goes over data between epochs or after training. Where no caller is in sight, one may
have turned gradients off, so nothing is reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.models.modes import call_from_outside
from trainlint.registry import rule
from trainlint.rules.retention.eval_without_no_grad.evaluation import recorded_evaluations
from trainlint.rules.retention.eval_without_no_grad.evaluation_fix import stop_recording


@rule(
    "TL206",
    "eval-without-no-grad",
    frameworks=("PyTorch",),
    fix="safe or unsafe",
    yields_to=("TL201", "TL203"),
)
def check(program: Program) -> Iterator[Report]:
    for found in recorded_evaluations(program):
        loop, shown = found.loop, call_from_outside(found.forward)
        yield Report(
            shown,
            f"`{program.label(shown)}` records gradients that evaluation never uses, which wastes memory",
            "Run the loop under `torch.no_grad()`.",
            [
                *route(loop, shown, "this loop trains nothing"),
                step(shown, "but this builds an autograd graph"),
            ],
            covers=[found.source, loop],
            fix=stop_recording(program, loop),
        )

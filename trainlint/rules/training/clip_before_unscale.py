"""What it does: Finds gradients that are clipped while a `GradScaler` still has them scaled.

Why it is bad: The scaler multiplies the gradients by a large factor, 65,536 at first. They are clipped at that
size, and `scaler.step` then divides them by the factor, so the real limit is that many times too small. SGD all
but stops learning. Adam hides the fault in a small model, and takes shorter steps in a large one.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for batch in torch.randn(100, 8, 4):
        optimizer.zero_grad()
        loss = (model(batch) - 3).square().mean()
        scaler.scale(loss).backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    scaler = torch.amp.GradScaler("cpu")
    for batch in torch.randn(100, 8, 4):
        optimizer.zero_grad()
        loss = (model(batch) - 3).square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimizer)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        scaler.step(optimizer)
        scaler.update()
"""

from collections.abc import Iterator

from trainlint.api import Program, Report, rule, step
from trainlint.api.flow import GRADIENT, comes_from
from trainlint.api.order import happens_between
from trainlint.api.roles import Gradients, Parameter
from trainlint.api.training import training_loops


@rule("TL532", "clip-before-unscale", frameworks=("PyTorch",))
def check(program: Program) -> Iterator[Report]:
    for loop in training_loops(program):
        for clip in loop.calls(Gradients.CLIPS):
            backward = loop.backward_before(clip)
            if loop.scaler is None or backward is None or Gradients.UNSCALES in clip.roles:
                continue
            loss = backward.argument(Parameter.LOSS)
            is_scaled = any(comes_from(program, loss, s, GRADIENT).on_some_path for s in loop.calls(Gradients.AMPLIFIES))
            if is_scaled and happens_between(program, backward, clip, Gradients.UNSCALES).never:
                yield Report(
                    clip,
                    f"The gradients are clipped while `{program.name(loop.scaler)}` has them scaled",
                    "Call `unscale_(optimizer)` first.",
                    [step(backward, "the gradients are scaled"), step(clip, "they are clipped here")],
                )

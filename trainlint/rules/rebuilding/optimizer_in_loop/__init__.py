"""What it does: Finds a stateful optimizer that is made anew each step or epoch for the same weights.

Why it is bad: Each new optimizer forgets the running averages of the last. Adam made on every step moves
each weight by the learning rate, whatever its gradient, and momentum never builds up.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    for inputs, targets in batches:
        optimizer = torch.optim.Adam(model.parameters())
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Fix safety: Unsafe, because the optimizer now keeps its state, which changes training, and some resets are
deliberate. It moves before the loop, and a changing rate is set on it. A method that a loop calls keeps it on
`self`. There is no fix in a plain function that a loop calls, where a `try` or a setting may protect it, or
if the loop freezes, adds, resizes or swaps weights, adjusts each new optimizer, or hands it to a scheduler or
a wrapper. Nor is it moved if it needs a rate that only the loop works out, or if some Keras layers
are called on only some steps.

Limits: A loop that holds whole runs of epochs, that goes over tasks or settings, or that reloads, adds or
unfreezes weights in each iteration, is taken to start a new phase on purpose.
"""

from collections.abc import Iterator

from trainlint.api import Program, Report, route, rule, step, those_inside
from trainlint.api.order import repeating_loops
from trainlint.api.roles import Parameter, Training
from trainlint.api.training import keeps_state, steps_of
from trainlint.rules.rebuilding.optimizer_in_loop.fix import make_optimizer_once
from trainlint.rules.rebuilding.optimizer_in_loop.phases import continues_one_run, depth_in


@rule(
    "TL101",
    "optimizer-in-loop",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"),
    fix="unsafe",
    yields_to=("TL102", "TL103", "TL105", "TL202"),
    needs=("caller",),
    takes_loops_from_tests=True,
)
def check(program: Program) -> Iterator[Report]:
    for call in program.calls(Training.MAKES_OPTIMIZER, Training.STARTS_STATE):
        loop = next(repeating_loops(program, call), None)
        optimizer = call.argument(Parameter.OPTIMIZER) or call.receiver or call
        if loop is None or not keeps_state(program, optimizer):
            continue
        steps = those_inside(steps_of(program, call.receiver or call), loop)
        if steps and continues_one_run(program, call, loop, steps):
            shown = optimizer if loop in optimizer.loops else call
            period = "epoch" if depth_in(program, loop, steps[0]) else "step"
            yield Report(
                shown,
                f"`{program.label(shown)}` starts afresh on every {period}, "
                "so the optimizer keeps losing its state",
                "Make the optimizer once, before the loop, and set a changing learning rate on it.",
                [*route(loop, call), step(call, "its state is reset here"), step(steps[0], "and used here")],
                covers=[call, *steps],
                fix=make_optimizer_once(program, call, loop),
            )

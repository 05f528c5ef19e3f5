"""What it does: Finds an early-stopping counter that grows when the score does not improve, and that an
improvement does not set back.

Why it is bad: Patience means bad epochs in a row. Without the reset, the odd noisy epochs add up over the
whole run, and training stops while the model is still getting better.

Example:
    import torch

    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    x = torch.ones(8, 1)
    best, stale = float("inf"), 0
    for epoch in range(40):
        loss = (model(x) - 5).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        noise = 90 if epoch % 4 == 3 else 0
        error = loss.item() + noise
        if error < best:
            best = error
        else:
            stale += 1
        if stale >= 3:
            break

Use instead:
    import torch

    model = torch.nn.Linear(1, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.02)
    x = torch.ones(8, 1)
    best, stale = float("inf"), 0
    for epoch in range(40):
        loss = (model(x) - 5).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        noise = 90 if epoch % 4 == 3 else 0
        error = loss.item() + noise
        if error < best:
            best = error
            stale = 0
        else:
            stale += 1
        if stale >= 3:
            break

Fix safety: Unsafe, because training then runs longer, and a limit on all bad epochs may be deliberate. The
fix needs a counter that starts at 0, in the function that notes the best score. The stop may then never come,
so there is no fix if it is the only way out, or if later code needs a value or a file that only it makes. Nor
is there one unless each index, divisor, power, argument and schedule that follows the epoch is known to hold
up to the last epoch, and each list that grows with the epochs reaches only code that takes any length. A
branch on the epoch may only print literals and bound names, with no format. If it runs in the first epoch, as
`epoch % k == 0` does from 0, it may also log, or save to a plain file name or into a folder that the program
has made.

Limits: A counter whose branch also changes the learning rate or reloads weights is a budget of such cuts,
and is not reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.experiments.patience import is_budget_of_restarts, is_never_reset, patience_counters
from trainlint.registry import rule
from trainlint.rules.training.patience_never_reset.patience import reset_on_improvement


@rule(
    "TL514",
    "patience-never-reset",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
    fix="unsafe",
)
def check(program: Program) -> Iterator[Report]:
    for patience in patience_counters(program):
        if is_never_reset(program, patience) and not is_budget_of_restarts(program, patience):
            name = patience.cell.name or program.text(patience.count)
            yield Report(
                patience.count,
                f"An improvement does not reset `{name}`, so scattered bad epochs stop training early",
                f"Set `{name}` back to its first value where the score improves.",
                [
                    step(patience.contest.test, "the score is compared with the best one here"),
                    step(patience.count, "each failure to improve is counted"),
                    step(patience.limit[0], "and the total stops training"),
                ],
                fix=reset_on_improvement(program, patience),
            )

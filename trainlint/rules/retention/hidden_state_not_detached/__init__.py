"""What it does: Finds recurrent state that one training step hands to the next while it is still attached.

Why it is bad: The next `backward` runs back into the graph of the step before, which has been freed, and
raises an error. With `retain_graph=True` each step runs through all earlier ones, so time and memory grow.

Example:
    import torch

    model = torch.nn.GRU(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    state = None
    for inputs, targets in batches:
        outputs, state = model(inputs, state)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(outputs, targets).backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.GRU(4, 1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    state = None
    for inputs, targets in batches:
        outputs, state = model(inputs, state)
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(outputs, targets).backward()
        state = state.detach()
        optimizer.step()

Fix safety: Unsafe. Detaching carries the state's numbers on, which is right only if each batch continues
the one before. For unrelated batches, reset the state instead. There is no fix where the state's form is
unknown, where it may still be `None`, where the first state is learnt or comes from an encoder, or where a
later loss, hook or read of `.grad` needs its graph.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.loops import innermost_loop
from trainlint.facts.order.repetition import repeats_in
from trainlint.frameworks.roles import Training
from trainlint.registry import rule
from trainlint.rules.retention.hidden_state_not_detached.recurrence import attached_states
from trainlint.rules.retention.hidden_state_not_detached.recurrence_fix import detach_state


@rule("TL204", "hidden-state-not-detached", frameworks=("PyTorch",), fix="unsafe")
def check(program: Program) -> Iterator[Report]:
    for backward in program.calls(Training.BACKWARD):
        loop = innermost_loop(backward)
        if loop is None or not repeats_in(program, backward, loop):
            continue
        if found := attached_states(program, backward):
            writes = sorted(found, key=lambda each: each.index)
            first = writes[0]
            yield Report(
                first,
                f"`{program.text(first)}` still holds this step's autograd graph in the next step, so "
                "`backward` fails or keeps growing",
                "Detach the state between steps, or reset it.",
                [
                    *route(loop, first, "each pass of this loop is a step"),
                    step(found[first], "the state goes through the model"),
                    step(first, "and is kept here, still attached"),
                ],
                fix=detach_state(program, writes, backward),
            )

"""What it does: Finds a list, dict or buffer that outlives the step and receives tensors that still hold
their autograd graph.

Why it is bad: Each stored tensor keeps its step's graph alive. After `backward` that is a slow leak. Where
nothing back-propagates, as in evaluation, it is every activation of every step.

Example:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    losses = []
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss)

Use instead:
    import torch

    model = torch.nn.Linear(4, 1)
    optimizer = torch.optim.Adam(model.parameters())
    losses = []
    for inputs, targets in batches:
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())

Fix safety: Safe, since no gradient flows through what is stored. The fix takes `.item()` of a scalar that is
only read as a number, and `.detach()` of any other tensor. It tests for a tensor where the value may be a
plain number or `None`, and detaches a helper's argument at the call. There is no fix where later code may use
the graph or `.grad`, or where the value may be a tuple or a dict of unknown form.

Limits: A container that the loop empties again, that keeps at most 16 items, or that is later back-propagated
through is not reported. Where no caller is in sight and the function does not back-propagate itself, a caller
may have turned gradients off, so nothing is reported.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.flow.dataflow import changes_with
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.source_code import receiver_place
from trainlint.registry import rule
from trainlint.rules.retention.shared.detaching import detach_stored
from trainlint.rules.retention.shared.stores import (
    accumulated,
    is_bounded,
    is_needed_later,
    is_run_of_steps,
    outlives_iterations,
    stored_source,
    writes_that_may_retain,
)


@rule("TL201", "tensor-list-across-steps", frameworks=("PyTorch",), fix="safe")
def check(program: Program) -> Iterator[Report]:
    for write in writes_that_may_retain(program):
        if write.sort not in ("append", "item") or write.owner is None or accumulated(write):
            continue
        source = stored_source(program, write, [write.value])
        if source is None:
            continue
        for loop in repeating_loops(program, write):
            if (
                is_run_of_steps(program, loop, source)
                and (write.key is None or changes_with(write.key, loop))
                and outlives_iterations(program, write.owner, loop)
                and not is_bounded(program, write.owner, loop)
                and not is_needed_later(program, write, loop)
            ):
                written = receiver_place(write)
                holder = program.text(written) if written else program.name(write.owner)
                yield Report(
                    write,
                    f"`{holder}` keeps the autograd graph of every step alive, so memory grows",
                    "Store `.item()` of a scalar, or `.detach()` of a tensor.",
                    [
                        *route(loop, write, "each pass of this loop is a step"),
                        step(source, "this computes a tensor with a graph"),
                        step(write, "it is stored here, still attached"),
                    ],
                    covers=[source, loop],
                    fix=detach_stored(program, write),
                )
                break

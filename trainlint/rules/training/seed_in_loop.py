"""What it does: Finds a global random generator that is set back to one seed while a model trains.

Why it is bad: After each reset the generator gives the same numbers again, so every epoch or step gets the
same batch order, dropout masks and noise. The reset often hides in a helper that draws a fixed preview:
`torch.manual_seed(0)` returns a generator, but it is the global one.

Example:
    import torch

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        noise = torch.randn(8, 4)
        loss = (model(noise) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        preview = torch.randn(1, 4, generator=torch.manual_seed(0))

Use instead:
    import torch

    model = torch.nn.Linear(4, 4)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for epoch in range(4):
        noise = torch.randn(8, 4)
        loss = (model(noise) - noise).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        preview = torch.randn(1, 4, generator=torch.Generator().manual_seed(0))

Limits: Training must be seen to draw from the generator. A PyTorch training loader that comes from an unknown
caller is taken to shuffle.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, route, step
from trainlint.facts.experiments.seeding import (
    continues_one_run,
    has_fixed_seed,
    is_undone,
    repeated_draw,
    starts_a_stage,
    yields_batches,
)
from trainlint.facts.order.repetition import repeating_loops
from trainlint.frameworks.roles import Seeds
from trainlint.registry import rule


@rule("TL511", "seed-in-loop", frameworks=("TensorFlow", "Keras", "PyTorch", "MindSpore", "NumPy"))
def check(program: Program) -> Iterator[Report]:
    reported = set()  # a helper that seeds three generators is one cause
    for seeding in program.calls(*Seeds):
        for loop in repeating_loops(program, seeding):
            if loop in reported:
                break
            if not has_fixed_seed(program, seeding, loop) or is_undone(program, seeding, loop):
                break
            is_one_run = continues_one_run(program, loop) and not starts_a_stage(program, seeding, loop)
            if (is_one_run or yields_batches(program, loop)) and (
                draw := repeated_draw(program, seeding, loop)
            ):
                reported.add(loop)
                yield Report(
                    seeding,
                    f"`{program.text(seeding)}` resets the global generator during training, "
                    "so the same random numbers come again and again",
                    "Seed once before the loop, and give what needs fixed numbers a generator of its own.",
                    [
                        *route(loop, seeding, "this loop goes on while one model trains"),
                        step(seeding, "the seed is the same each time"),
                        step(draw, "training draws from the generator here"),
                    ],
                )
                break

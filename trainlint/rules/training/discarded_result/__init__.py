"""What it does: Finds a call that only returns a changed copy, such as `tensor.to`, `Dataset.shuffle` or
`array.at[i].set`, when its result is dropped. In graph mode, it finds an assignment that is never run.

Why it is bad: The statement does nothing. The program goes on with the tensor that was not moved or
clipped, or the data set that was not shuffled, often without any error.

Example:
    import torch

    noise = torch.randn(100)
    for step in range(3):
        noise.clamp(-0.5, 0.5)
        largest = noise.max()

Use instead:
    import torch

    noise = torch.randn(100)
    for step in range(3):
        noise = noise.clamp(-0.5, 0.5)
        largest = noise.max()

Fix safety: Unsafe, because the call then takes effect, and the program may have come to rely on its not doing
so. Only a variable that later code of the same function reads, or a tensor's `data`, is assigned. There is no
fix where later code may need the original: if the call changes the shape or the type, may broadcast, copies a
weight, may gain a gradient, gives a result that is then changed in place, parts from a view that is written
to, or cuts a tensor off from a `backward` that follows. New values must reach only code that takes any
number, such as arithmetic, a model or `print`.

Limits: Models and some batch objects move in place, so `to` is reported only for what is known to be a
tensor. A line that may be there to display a value, as in a notebook, is not reported. Nor is a dropped
reshape: where one was needed, the program fails at once.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.source_code import place_of
from trainlint.registry import rule
from trainlint.rules.training.discarded_result.discards import discards, unrun_assignments
from trainlint.rules.training.discarded_result.discards_fix import keep_result


@rule(
    "TL507",
    "discarded-result",
    frameworks=("TensorFlow", "PyTorch", "JAX", "MindSpore", "NumPy"),
    fix="unsafe",
    yields_to=("TL517",),
)
def check(program: Program) -> Iterator[Report]:
    for discard in discards(program):
        call, later = discard.call, discard.later_use
        name = program.text(place_of(discard.code, call))
        # A place has no entry, so the finding stands even on a branch that the known callers skip.
        yield Report(
            call.place,
            f"The result of `{program.label(call)}` is dropped, so `{name}` stays as it was",
            f"Keep it: `{name} = {program.text(call)}`.",
            [
                step(call, "this makes a changed copy"),
                *([step(later, "this uses the original")] if later else []),
            ],
            fix=keep_result(program, discard),
        )
    for call in unrun_assignments(program):
        yield Report(
            call,
            f"`{program.label(call)}` only builds an op, which nothing runs, so the variable keeps its value",
            "Build the op once and run it in the session, or use `variable.load(value, session)`.",
            [step(call, "the op is dropped here")],
        )

"""What it does: Finds a generator that gathers a batch in a list, yields it, and never empties the list.

Why it is bad: Each batch also holds all the earlier ones, so steps get slower and the first rows are trained
on again and again. If the generator waits for an exact length, it yields one batch and then no more.

Example:
    import numpy as np

    def batches(rows, size):
        batch = []
        for row in rows:
            batch.append(row)
            if len(batch) >= size:
                yield np.array(batch)

Use instead:
    import numpy as np

    def batches(rows, size):
        batch = []
        for row in rows:
            batch.append(row)
            if len(batch) >= size:
                yield np.array(batch)
                batch = []

Limits: A list that is yielded after every item is taken to be a history that is meant to grow.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.registry import rule
from trainlint.rules.batches.batch_buffer_not_cleared.buffers import growing_buffers


@rule(
    "TL307",
    "batch-buffer-not-cleared",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore", "Theano", "NumPy"),
)
def check(program: Program) -> Iterator[Report]:
    for found in growing_buffers(program):
        name = program.name(found.buffer)
        effect = (
            "no batch follows the first" if found.is_stuck else "each batch also holds all the earlier ones"
        )
        yield Report(
            found.handed,
            f"`{name}` is never emptied after it is yielded, so {effect}",
            f"Start a new list for `{name}` after each batch.",
            [
                step(found.buffer, "the list is made here, once"),
                step(found.append, "rows are added here"),
                step(found.handed, "and all of them are yielded here"),
            ],
        )

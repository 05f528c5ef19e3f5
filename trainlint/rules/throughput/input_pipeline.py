"""What it does: Finds training data that is read from files with no workers, no prefetch or a serial `map`.

Why it is bad: The step waits while each batch is read and decoded, and nothing is read while the step runs.

Example:
    import numpy as np
    import torch

    class Clips(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return np.load(paths[index])

    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for clips in torch.utils.data.DataLoader(Clips(), batch_size=8):
        optimizer.zero_grad()
        model(clips).square().mean().backward()
        optimizer.step()

Use instead:
    import numpy as np
    import torch

    class Clips(torch.utils.data.Dataset):
        def __len__(self):
            return len(paths)

        def __getitem__(self, index):
            return np.load(paths[index])

    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for clips in torch.utils.data.DataLoader(Clips(), batch_size=8, num_workers=2):
        optimizer.zero_grad()
        model(clips).square().mean().backward()
        optimizer.step()

Limits: Data that is already in memory is not reported. Recent versions of `tf.data` add some prefetching and
parallelism by themselves, so measure the gain. The idle accelerator needs a GPU to show.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.datasets.pipelines import feeds, method_place, upstream
from trainlint.facts.datasets.throughput import reads_files_in_step, streamed_stages, trained_on
from trainlint.frameworks.roles import Data, Pipeline
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.values import Call
from trainlint.registry import rule


@rule("TL605", "input-pipeline", frameworks=("TensorFlow", "Keras", "PyTorch"), opt_in=True)
def check(program: Program) -> Iterator[Report]:
    for loader in program.calls(Data.MAKES_LOADER):
        if reads_files_in_step(program, loader) and feeds(program, loader):
            fault = f"`{program.name(loader)}` has no workers, so training waits while each batch is read"
            yield _report(program, loader, fault, "Pass `num_workers`.")
    for dataset in trained_on(program) if program.calls(Pipeline.SOURCE) else ():
        stages = streamed_stages(program, dataset)
        if stages and not any(Pipeline.PREFETCHES in each.roles for each in stages):
            fault = "This pipeline never prefetches, so training waits while each batch is read"
            yield _report(program, dataset, fault, "End it with `prefetch(tf.data.AUTOTUNE)`.")
        for stage in upstream(program, dataset, until=Pipeline.CACHES) if stages else ():
            if isinstance(stage, Call) and _is_serial(stage):
                fault = f"`{program.text(method_place(stage))}` uses one thread, so training waits for it"
                yield _report(program, stage, fault, "Pass `num_parallel_calls=tf.data.AUTOTUNE`.")


def _is_serial(stage: Call) -> bool:
    is_default = is_none(stage.argument("num_parallel_calls")) and not stage.spread
    return is_default and Pipeline.SERIAL_BY_DEFAULT in stage.roles


def _report(program: Program, call: Call, message: str, advice: str) -> Report:
    place = method_place(call)
    witness = [
        step(place, "the data is prepared here"),
        step(feeds(program, call)[0].update, "and trained on here"),
    ]
    return Report(call, message, advice, witness, place=place)

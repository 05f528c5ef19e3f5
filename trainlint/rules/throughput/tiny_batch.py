"""What it does: Finds training on batches of one row.

Why it is bad: Every row pays for a whole step: the launches, the update and the Python around them. An
accelerator sits mostly idle, and the gradients are as noisy as they can be.

Example:
    import torch

    loader = torch.utils.data.DataLoader(dataset, batch_size=1)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch

    loader = torch.utils.data.DataLoader(dataset, batch_size=32)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Limits: The default of a command-line option counts as its value. Some models need batches of one, which is
why the rule is opt-in. The number of steps can be seen anywhere; the idle accelerator needs a GPU to show.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.facts.api_names import COLLATING_KEYWORD
from trainlint.facts.constants import number
from trainlint.facts.datasets.pipelines import Feed, downstream, feeds, method_place, upstream
from trainlint.facts.training.loop import training_loop_around
from trainlint.frameworks.roles import Data, Parameter, Pipeline, Training
from trainlint.interpreter.alternatives import is_none
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call
from trainlint.registry import rule


@rule("TL603", "tiny-batch", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"), opt_in=True)
def check(program: Program) -> Iterator[Report]:
    for call, update in _single_row_batches(program):
        place = method_place(call)
        yield Report(
            call,
            f"`{program.text(place)}` makes training batches of one row, so every row costs a whole step",
            "Raise the batch size as far as memory allows, and adjust the learning rate.",
            [
                step(place, "the batch size is 1"),
                *([] if update is call else [step(update, "each batch is trained on here")]),
            ],
            place=place,
        )


def _single_row_batches(program: Program) -> Iterator[tuple[Call, Node]]:
    """The calls that make training batches of one row, each with the update that gets them."""
    for fit in program.calls(Training.FITS):
        if number(program, fit.argument(Parameter.BATCH_SIZE), or_default=True) == 1:
            yield fit, fit
    for call in program.calls(Pipeline.BATCHES, Data.MAKES_LOADER):
        if _has_one_row(program, call):
            feed = next((each for each in feeds(program, call) if _steps_each_batch(program, each)), None)
            if feed:
                yield call, feed.update


def _has_one_row(program: Program, call: Call) -> bool:
    size = call.argument(Parameter.BATCH_SIZE)
    if Data.MAKES_LOADER in call.roles:
        if not is_none(call.argument("batch_sampler")):
            return False
        if size is None:  # a data set with a `collate_fn` often makes whole batches itself
            return not call.spread and COLLATING_KEYWORD not in call.keywords
    else:
        others = (*upstream(program, call)[1:], *downstream(program, call))
        if any(not each.roles.isdisjoint({Pipeline.BATCHES, Pipeline.UNBATCHES}) for each in others):
            return False
    return number(program, size, or_default=True) == 1


def _steps_each_batch(program: Program, feed: Feed) -> bool:
    loop = training_loop_around(program, feed.update)
    return loop is None or loop.accumulates.never

"""How fast a pipeline can feed training: the size of its batches, and the work that it does ahead."""

from collections.abc import Iterator

from trainlint.facts.api_names import COLLATING_KEYWORD
from trainlint.facts.constants import number
from trainlint.facts.datasets.pipelines import Feed, calls_made_by, downstream, feeds, upstream
from trainlint.facts.flow.dataflow import changes_with
from trainlint.facts.objects.aliases import member_of
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Is, Parameter, Pipeline, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Function, Instance, Value


def single_row_batches(program: Program) -> Iterator[tuple[Call, Node]]:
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
    """False where gradients are accumulated over several batches."""
    loop = feed.loop
    return loop is None or any(
        Training.BACKWARD not in update.roles
        and not any(changes_with(guard.test, loop) for guard in guards(update, loop))
        for update in updates(program, loop)
    )


def reads_files_in_step(program: Program, loader: Call) -> bool:
    """Whether it opens files in the training process itself, having no workers."""
    workers, dataset = loader.argument("num_workers"), loader.argument(Parameter.ROWS)
    has_none = number(program, workers) == 0 if workers else not loader.spread
    return has_none and dataset is not None and _reads_files(program, dataset)


def _reads_files(program: Program, dataset: Value) -> bool:
    for each in options(dataset):
        whole = getattr(each, "base", each)  # of a part of a split
        if isinstance(whole, Call) and Pipeline.WRAPS in whole.roles and whole.subject:
            return _reads_files(program, whole.subject)
        if isinstance(each, Instance):
            return _opens_files(program, member_of(each.of, "__getitem__"))
    return all({Pipeline.SOURCE, Pipeline.READS_FILES} <= each.roles for each in options(dataset))


def _opens_files(program: Program, function: Value | None) -> bool:
    calls = calls_made_by(program, function) if isinstance(function, Function) else None
    return any(Pipeline.READS_FILES in call.roles for call in calls or ())


def streamed_stages(program: Program, dataset: Value) -> list[Value]:
    """The stages of a pipeline that is all in sight and reads files, but only when a batch is asked for."""
    if not program.is_a(dataset, Pipeline.NEEDS_PREFETCH):
        return []
    stages = upstream(program, dataset)
    if not all(
        isinstance(each, Call) and (Pipeline.SOURCE in each.roles or program.is_a(each.receiver, Is.DATASET))
        for each in stages
    ):
        return []
    reads_files = any(
        Pipeline.READS_FILES in each.roles or _opens_files(program, each.argument(Parameter.CALLBACK))
        for each in stages
        if isinstance(each, Call)
    )
    return stages if reads_files else []


def trained_on(program: Program) -> list[Call]:
    """The last stages of the pipelines that training reads."""
    read = [each for each in program.events(Call) if program.is_a(each, Is.DATASET) and feeds(program, each)]
    return [each for each in read if not any(feeds(program, later) for later in downstream(program, each))]

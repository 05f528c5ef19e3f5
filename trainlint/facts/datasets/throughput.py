"""How fast a pipeline can feed training: the work that it does ahead."""

from trainlint.facts.constants import number
from trainlint.facts.datasets.pipelines import calls_made_by, downstream, feeds, upstream
from trainlint.facts.objects.aliases import member_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Is, Parameter, Pipeline
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Function, Instance, Value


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

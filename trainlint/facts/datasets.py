"""Input pipelines: their stages, and the training that reads from them.

In `source.map(decode).batch(32)`, `map` and `batch` are stages, and `source` is upstream of both.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import truth
from trainlint.facts.flow.dataflow import inputs, is_alias
from trainlint.facts.flow.searches import reached_by, sources_of, uses_of
from trainlint.facts.flow.ways import ANYTHING, Way
from trainlint.facts.graph_mode.graphs import graph_runs
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.training.updates import calls_gradient_function, may_train, updates
from trainlint.frameworks.roles import Data, Is, Parameter, Pipeline, Python, Training
from trainlint.interpreter.alternatives import is_none, options
from trainlint.interpreter.contexts import Frame, Loop, Node, Scope
from trainlint.interpreter.values import Call, Function, Generator, Instance, Item, Value


@dataclass(frozen=True)
class Feed:
    """Training that reads a data set, as `model.fit(dataset)` and `for batch in dataset: ...` do."""

    update: Node
    loop: Loop | None = None  # the `for` loop over the data set, if there is one


def previous_stage(program: Program, dataset: Value) -> list[Value]:
    """A step for a `Way`: from a stage to its receiver, and from a part of a split to the split."""
    match dataset:
        case Item(base=whole) if any(Pipeline.SPLITS in call.roles for call in options(whole)):
            return [whole]
        case Call(receiver=Value() as receiver) if program.is_a(receiver, Is.DATASET):
            return [receiver] if program.is_a(dataset, Is.DATASET) or Pipeline.SPLITS in dataset.roles else []
    return []


def wrapped_iterable(iterable: Value) -> Value | None:
    """`rows`, if `iterable` is `enumerate(rows)`, `tqdm(rows)`, `list(rows)` or the like."""
    if isinstance(iterable, Call) and (
        iterable.api == "builtins.enumerate" or Python.SAME_ITEMS in iterable.roles
    ):
        return iterable.subject
    return None


def loader_inside(program: Program, value: Value) -> Call | None:
    """The call of the library's constructor, if `value` is of the project's subclass of a loader."""
    return _loaders_by_instance(program).get(value)


@remembered
def _loaders_by_instance(program: Program) -> dict[Value, Call]:
    loaders = program.calls(Data.MAKES_LOADER)
    return {loader.receiver: loader for loader in loaders if isinstance(loader.receiver, Instance)}


def _iterated_arguments(program: Program, iterable: Value) -> list[Value]:
    if isinstance(iterable, Generator):  # the `__iter__` of a loader's subclass
        function, owners = iterable.call.function, iterable.call.arguments[:1]
        is_own = function and function.definition.name == "__iter__"
        return [owner for owner in owners if is_own and loader_inside(program, owner)]
    if not isinstance(iterable, Call):
        return list(filter(None, [loader_inside(program, iterable)]))
    if iterable.api == "builtins.zip":
        return iterable.arguments
    source = iterable.subject if Data.FRESH_ITERATOR in iterable.roles else wrapped_iterable(iterable)
    return [source] if source else []


_STAGES = Way(previous_stage)
_ITERATED = _STAGES.also(_iterated_arguments)
# Unlike `_STAGES`, this also leads from `first.concatenate(second)` to `second`.
_STAGE_INPUTS = Way(lambda program, stage: inputs(stage) if previous_stage(program, stage) else [])


def upstream_stages(program: Program, dataset: Value, until: Pipeline | None = None) -> list[Value]:
    """`dataset` and its stages and sources on any branch, last first, up to a stage with the role `until`."""
    found = sources_of(program, [dataset], _STAGES.stopping_at(lambda stage: until in stage.roles))
    return [stage for stage in found if not is_alias(stage)]


def downstream_stages(program: Program, dataset: Value) -> list[Call]:
    """The stages that are built on `dataset`."""
    return [stage for stage in reached_by(program, [dataset], _STAGE_INPUTS)[1:] if isinstance(stage, Call)]


def iterated_sources(program: Program, iterable: Value) -> list[Value]:
    """The data sets, stages and loaders that a loop over `iterable` reads."""
    return sources_of(program, [iterable], _ITERATED)


def is_left_on(program: Program, switch: Value | None) -> bool:
    """Whether `switch`, an argument that is true by default, is omitted or certainly true."""
    return is_none(switch) or truth(program, switch) is True


def reshuffles(program: Program, stage: Value) -> bool:
    """Whether `stage` certainly gives its rows in a new order each time that it is iterated."""
    if not isinstance(stage, Call) or stage.spread:
        return False
    if Pipeline.RESHUFFLES in stage.roles:
        return is_left_on(program, stage.argument("reshuffle_each_iteration"))
    if Pipeline.SHUFFLES_UNLESS_TOLD in stage.roles:
        return is_none(stage.argument("sampler")) and is_left_on(program, stage.argument("shuffle"))
    return Data.MAKES_LOADER in stage.roles and truth(program, stage.argument("shuffle")) is True


def feeds_of(program: Program, dataset: Value) -> list[Feed]:
    """The training that reads `dataset`, directly or through later stages."""
    return _feeds_by_source(program).get(dataset, [])


@remembered
def _feeds_by_source(program: Program) -> dict[Value, list[Feed]]:
    return grouped(
        (source, feed) for data, feed in _feeds(program) if data for source in iterated_sources(program, data)
    )


def _feeds(program: Program) -> Iterator[tuple[Value | None, Feed]]:
    """Each feed, with the data that it is given."""
    for fit in program.calls(Training.FITS):
        yield fit.argument(Parameter.ROWS), Feed(fit)
    for loop in program.events(Loop):
        if loop.source and (trained := updates(program, loop)):
            yield loop.source, Feed(min(trained, key=calls_gradient_function), loop)
    for draw in program.calls(Data.NEXT_ITEM):
        if draw.loops and (trained := updates(program, draw.loops[-1])):
            users = set(uses_of(program, [draw.result or draw], ANYTHING))
            if fed := [
                update for update in trained if update in users and not calls_gradient_function(update)
            ]:
                yield draw.subject, Feed(fed[0])
    back_to_datasets = ANYTHING.stopping_at(lambda value: program.is_a(value, Is.DATASET))
    for run in graph_runs(program):
        if may_train(program, run) and (fetches := run.argument("fetches")):
            sources = sources_of(program, [fetches], back_to_datasets)
            yield from ((source, Feed(run)) for source in sources if program.is_a(source, Is.DATASET))


def callback_calls(program: Program, stage: Call) -> list[Call]:
    """The known calls that `decode` makes, for a `stage` such as `dataset.map(decode)`."""
    if scope := _map_scopes(program).get(stage):
        return program.events(Call, scope)
    # The callback was not followed here, as when the receiver only later turned out to be a data set.
    callback = stage.argument(Parameter.CALLBACK)
    functions = options(callback) if callback else []
    return [call for function in functions for call in calls_made_by(program, function) or ()]


def calls_made_by(program: Program, function: Value | None) -> list[Call] | None:
    """The calls under `function` where it was first followed, or `None` if it never was."""
    frame = _first_frames(program).get(function.definition) if isinstance(function, Function) else None
    return program.events(Call, frame) if frame else None


@remembered
def _map_scopes(program: Program) -> dict[Value, Scope]:
    return {scope.value: scope for scope in program.events(Scope) if Pipeline.MAPS in scope.roles}


@remembered
def _first_frames(program: Program) -> dict[object, Frame]:
    return {frame.function.definition: frame for frame in reversed(program.events(Frame))}

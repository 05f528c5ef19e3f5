"""How the processes of a distributed run share out the data."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.api_names import COLLATING_KEYWORD, ENVIRONMENT, SAMPLER_PARAMETERS
from trainlint.facts.constants import constant, truth
from trainlint.facts.datasets.pipelines import Feed, calls_made_by, downstream, drawn_from, feeds
from trainlint.facts.flow.dataflow import inputs, is_same_each_pass, origins
from trainlint.facts.objects.aliases import member_of
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.order.guards import guards
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Chance, Data, Draws, Is, Parameter, Pipeline, Ranks, Role
from trainlint.interpreter.alternatives import identity, is_none, options
from trainlint.interpreter.contexts import Frame, Loop, Node
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Constant,
    Element,
    Function,
    Instance,
    Item,
    Operation,
    Unknown,
    Value,
)

_DATA_PARALLEL_MODE = "data_parallel"  # in either case, as text or as a member of `ParallelMode`
# They may pick the rows of a batch.
_CHOOSING_PARAMETERS = (*SAMPLER_PARAMETERS, "generator", COLLATING_KEYWORD)
_LOADER_DRAWS = Draws.TORCH  # the generator that `Chance.DRIVES_LOADERS` seeds
_READS_ENVIRONMENT = (ENVIRONMENT, "os.getenv")


@dataclass(frozen=True)
class Duplication:
    """A loader that gives every rank the same batches."""

    loader: Call
    feed: Feed
    wrapper: Call
    seed: Call | None  # what makes the ranks shuffle alike, if they shuffle


def duplications(program: Program) -> Iterator[Duplication]:
    yield from _in_loaders(program)
    modes = program.calls(Ranks.SETS_MODE)
    if modes := [each for each in modes if _is_data_parallel(program, each.argument("parallel_mode"))]:
        yield from _in_sources(program, modes)


def _is_data_parallel(program: Program, mode: Value | None) -> bool:
    given = constant(program, mode)
    name = mode.qualified.rpartition(".")[2] if isinstance(mode, Api) else given and given.value
    return str(name).lower() == _DATA_PARALLEL_MODE


def _in_sources(program: Program, modes: list[Call]) -> Iterator[Duplication]:
    """Sources that shard themselves when they are given `num_shards`."""
    sources = program.calls(Pipeline.SHUFFLES_UNLESS_TOLD)
    if any(each.spread or each.argument("num_shards", "sampler") or each.arguments[2:] for each in sources):
        return
    for source in sources:
        stages = [source, *downstream(program, source)]
        fed = feeds(program, source)
        mode = next((each for each in modes if not are_exclusive(program, source, each)), None)
        if not fed or mode is None or _depends_on_rank(program, list(stages)):
            continue
        if source.subject is None or any(_may_differ(program, each) for each in origins([source.subject])):
            continue
        is_in_order = truth(program, source.argument("shuffle")) is False and not any(
            Pipeline.RESHUFFLES in each.roles or Pipeline.SPLITS in each.roles for each in stages
        )
        seed = None if is_in_order else _common_seed(program, source, Pipeline.PINS_ORDER)
        if is_in_order or seed:
            yield Duplication(source, fed[0], mode, seed)


def _in_loaders(program: Program) -> Iterator[Duplication]:
    if not program.calls(Ranks.SHARES_GRADIENTS) or program.calls(Ranks.SAMPLER, Ranks.MANAGES_LOADER):
        return
    for loader in program.calls(Data.MAKES_LOADER):
        dataset = loader.argument(Parameter.ROWS)
        chosen = (loader.argument(name) for name in _CHOOSING_PARAMETERS)
        if loader.spread or dataset is None or not all(map(is_none, chosen)):
            continue
        shuffle, seed = loader.argument("shuffle"), None
        if not is_none(shuffle) and truth(program, shuffle) is not False:
            seed = _common_seed(program, loader)
            if seed is None:
                continue
        if not _is_alike_on_all_ranks(program, dataset):
            continue
        for feed in feeds(program, loader):
            run = _wrappers_run_in(program, feed.loop) if feed.loop else []
            wrapper = next((each for each in run if _trains_whole_batches(program, feed, each, loader)), None)
            if wrapper:
                yield Duplication(loader, feed, wrapper, seed)
                break


def _wrappers_run_in(program: Program, loop: Loop) -> list[Call]:
    called = {each for call in program.events(Call, loop) for each in options(call.callee)}
    wrappers = [each for each in called if isinstance(each, Call) and Ranks.SHARES_GRADIENTS in each.roles]
    return sorted(wrappers, key=lambda each: each.index)


def _common_seed(program: Program, draw: Node, role: Role = Chance.DRIVES_LOADERS) -> Call | None:
    seeds = [each for each in program.calls(role) if each.entry is draw.entry]
    for call in seeds:
        seed = call.subject
        if seed is None or _depends_on_rank(program, [seed]) or isinstance(seed, Operation):
            return None
        if not (
            constant(program, seed) or (isinstance(seed, Attribute) and program.is_a(seed.base, Is.OPTIONS))
        ):
            return None
    return next((each for each in seeds if each.context.straight_from is each.entry), None)


def _trains_whole_batches(program: Program, feed: Feed, wrapper: Call, loader: Call) -> bool:
    loop = feed.loop
    if loop is None or loop.source is None or are_exclusive(program, wrapper, loader):
        return False
    sources = [each for each in drawn_from(program, loop.source) if program.is_a(each, Is.LOADER)]
    if any(each is not loader for source in sources for each in options(source)):
        return False
    runs = [call for call in program.events(Call, loop) if wrapper in options(call.callee)]
    if not runs or not is_same_each_pass(wrapper, loop):
        return False
    picks = [item.key for item in program.events(Item, loop)]
    tests = [each.test for each in guards(runs[0], loop)]
    is_from_loader = any(isinstance(each, Element) and each.loop is loop for each in origins(runs[0].given))
    return is_from_loader and not _depends_on_rank(program, [*picks, *tests])


@remembered
def _rank_values(program: Program) -> set[Value]:
    """What the program passes where a rank goes, and so may differ between the processes."""
    calls = program.calls(Ranks.IDENTIFIES)
    given = [each for call in calls for each in call.given]
    given += [each for call in program.calls(Ranks.SHARES_GRADIENTS) for each in call.keywords.values()]
    found = origins(given, lambda each: not isinstance(each, (Attribute, Item)) or options(each) != [each])
    return {*calls, *(identity(each) for each in found if not isinstance(each, (Constant, Api)))}


def _depends_on_rank(program: Program, values: list[Value]) -> bool:
    return any(
        identity(each) in _rank_values(program) or _reads_environment(each) for each in origins(values)
    )


def _reads_environment(value: Value) -> bool:
    return isinstance(value, Api) and value.qualified.startswith(_READS_ENVIRONMENT)


def _is_alike_on_all_ranks(program: Program, dataset: Value) -> bool:
    """Whether it is certainly the whole data set, with the same row at each index in every process."""
    for each in options(dataset):
        if isinstance(each, Unknown):  # an argument from before there were ranks
            is_parameter = isinstance(each.syntax, syntax.Parameter) and not each.entry.caller_is_known
            is_alike = is_parameter and any(call.entry is each.entry for call in program.calls(Ranks.JOINS))
        elif isinstance(each, Instance):
            is_alike = _is_plain_class(program, each)
        elif isinstance(each, Call) and not each.roles.isdisjoint({Pipeline.SOURCE, Pipeline.WRAPS}):
            is_alike = Pipeline.SPLITS_AT_RANDOM not in each.roles and not any(
                _may_differ(program, part) for part in origins(inputs(each)) if Pipeline.PAIRS in each.roles
            )
            if Pipeline.WRAPS in each.roles and each.subject:
                is_alike = is_alike and _is_alike_on_all_ranks(program, each.subject)
        else:
            is_alike = False
        if not is_alike or _depends_on_rank(program, [each]):
            return False
    return True


def _may_differ(program: Program, node: Node) -> bool:
    if isinstance(node, Unknown):
        return node.default is None
    if _LOADER_DRAWS in node.roles and (seed := _common_seed(program, node)) and seed.index < node.index:
        return False
    if not node.roles.isdisjoint({Data.RANDOM, Data.SHUFFLED, Data.SHUFFLES_IN_PLACE, Ranks.IDENTIFIES}):
        return True
    return isinstance(node, Call) and node.is_opaque and node.api is None and node.receiver is None


def _is_plain_class(program: Program, dataset: Instance) -> bool:
    fetch, build = member_of(dataset.of, "__getitem__"), member_of(dataset.of, "__init__")
    if (
        member_of(dataset.of, "__iter__")
        or not isinstance(fetch, Function)
        or not isinstance(build, Function)
    ):
        return False
    frames = (each for each in program.events(Frame) if each.function is build)
    frame = next((each for each in frames if each.call.arguments[:1] == [dataset]), None)
    fetching = calls_made_by(program, fetch)
    if frame is None or fetching is None:
        return False
    calls = [*program.events(Call, frame), *fetching]
    given = [*frame.call.given[1:], *(each for call in calls for each in inputs(call))]
    return not _depends_on_rank(program, given) and not any(
        _may_differ(program, each) for each in (*calls, *origins(frame.call.given[1:]))
    )

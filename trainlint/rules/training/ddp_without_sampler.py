"""What it does: Finds distributed training in which every rank reads the same batches, under
`DistributedDataParallel` or FSDP, and a `DistributedSampler` that the training loader never gets.

Why it is bad: The ranks average identical gradients. The run costs as many devices as it has ranks, and
learns what one of them would have learnt alone.

Example:
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    dataset = TensorDataset(torch.load("x.pt"), torch.load("y.pt"))
    loader = DataLoader(dataset, batch_size=8)
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Use instead:
    import torch
    from torch.utils.data import DataLoader, DistributedSampler, TensorDataset

    dataset = TensorDataset(torch.load("x.pt"), torch.load("y.pt"))
    loader = DataLoader(dataset, batch_size=8, sampler=DistributedSampler(dataset))
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for inputs, targets in loader:
        optimizer.zero_grad()
        torch.nn.functional.mse_loss(model(inputs), targets).backward()
        optimizer.step()

Limits: Where no sampler is made, a loader that shuffles is reported only if all ranks set the same seed, and
a data set that unknown code makes is taken to be sharded already. In MindSpore's data-parallel mode, the
fault is a source with no `num_shards`. Horovod, JAX and TensorFlow's strategies are not covered.
"""

import re
from collections.abc import Iterable, Iterator

from trainlint.api import Cause, Doubt, Program, Report, grouped, remembered, rule, step
from trainlint.api.code import syntax, walk
from trainlint.api.data import (
    calls_made_by,
    downstream_stages,
    epoch_samplers,
    feeds_of,
    iterated_sources,
    readings_for_training,
    samplers_of,
)
from trainlint.api.flow import (
    ANYTHING,
    CONTENTS,
    constant,
    find_source,
    formats_or_prints,
    inputs,
    is_alias,
    is_none,
    options,
    sources_of,
    stays_same_object,
    truth,
    uses_of,
)
from trainlint.api.libraries import COLLATING_KEYWORD, ENVIRONMENT, SAMPLER_PARAMETERS, names_framework_member
from trainlint.api.networks import construction_of
from trainlint.api.objects import (
    Maker,
    identity,
    is_left_to_others,
    maker_of,
    member_of,
    objects,
    wrappers_around,
)
from trainlint.api.order import are_exclusive, first_of, guards, happens_before, in_order
from trainlint.api.roles import Chance, Data, Draws, Effect, Is, Parameter, Pipeline, Python, Ranks, Role
from trainlint.api.trace import (
    Api,
    Attribute,
    Call,
    Constant,
    Element,
    Function,
    Instance,
    Item,
    Loop,
    Node,
    Operation,
    Unknown,
    Value,
)

_DIFFERS_BY_PROCESS = {Data.RANDOM, Data.SHUFFLED, Data.SHUFFLES_IN_PLACE, Ranks.IDENTIFIES}
_RANK_WORDS = re.compile(r"rank|world_size|replicas|shard|process_index", re.IGNORECASE)


def _constructor_arguments(program: Program, made: Value) -> list[Value]:
    frame = construction_of(program, made) if isinstance(made, Instance) else None
    return frame.call.given[1:] if frame else []


_MAKING = ANYTHING.also(_constructor_arguments)


@rule("TL518", "ddp-without-sampler", frameworks=("PyTorch", "MindSpore"))
def check(program: Program) -> Iterator[Report | Doubt]:
    if program.calls(Ranks.SHARES_GRADIENTS, Ranks.SAMPLER) and not program.calls(Ranks.MANAGES_LOADER):
        yield from _pytorch_loaders(program)
    if modes := [call for call in program.calls(Ranks.SETS_MODE) if _sets_data_parallel(program, call)]:
        yield from _mindspore_sources(program, modes)


def _report(program: Program, data: Call, averaging: Call, seeding: Call | None, update: Node) -> Report:
    return Report(
        data,
        f"`{program.name(data)}` gives every rank the same batches, so all but one are wasted",
        "Give the loader a `DistributedSampler`, and call its `set_epoch` each epoch."
        if Data.MAKES_LOADER in data.roles
        else "Pass `num_shards` and `shard_id`.",
        [
            step(averaging, "the ranks average their gradients"),
            *([step(seeding, "they all shuffle with this seed")] if seeding else []),
            step(data, "nothing here depends on the rank"),
            step(update, "the batches are trained on here"),
        ],
    )


def _pytorch_loaders(program: Program) -> Iterator[Report | Doubt]:
    for loader in program.calls(Data.MAKES_LOADER):
        dataset, shuffle = loader.argument(Parameter.ROWS), loader.argument("shuffle")
        samplers = [
            given for given in map(loader.argument, SAMPLER_PARAMETERS) if given and not is_none(given)
        ]
        if loader.spread or any(_may_deal_by_rank(program, sampler) for sampler in samplers):
            continue
        if report := _sampler_left_out(program, loader):
            yield report
            continue
        if dataset is None or _may_collate_by_rank(program, loader):
            continue
        may_shuffle = not is_none(shuffle) and truth(program, shuffle) is not False
        seeding = _common_seeding(program, loader, Chance.DRIVES_LOADERS) if may_shuffle else None
        if samplers or (may_shuffle and not (seeding and is_none(loader.argument("generator")))):
            continue
        for feed in feeds_of(program, loader):
            if feed.loop and (wrapper := _ddp_fed_whole_batches(program, loader, feed.loop)):
                report = _report(program, loader, wrapper, seeding, feed.update)
                if _is_same_on_all_ranks(program, dataset):
                    yield report
                elif not _may_deal_by_rank(program, dataset):
                    yield Doubt(loader, Cause("unknown value", dataset), report.message)
                break


def _may_deal_by_rank(program: Program, part: Value) -> bool:
    """Whether a sampler or data set is made from a rank, or its class asks for one."""
    made = [source for source in sources_of(program, [part], _MAKING) if isinstance(source, Instance)]
    classes = (ancestor.definition for each in made for ancestor in each.of.mro if ancestor.definition)
    return any(_RANK_WORDS.search(name) for code in classes for name in _words_in(code)) or any(
        _may_be_rank(program, source) for source in sources_of(program, [part], _MAKING)
    )


def _words_in(code: syntax.Class) -> set[str]:
    return {part.name for part in walk(code) if isinstance(part, (syntax.Name, syntax.Attribute))}


def _sampler_left_out(program: Program, loader: Call) -> Report | None:
    """A sampler for the data set of `loader` shows that this is whole, however it is made."""
    dataset = loader.argument(Parameter.ROWS)
    spare = (
        made
        for rows in (objects(dataset) if dataset else ())
        for made in _spare_samplers(program).get(rows, ())
    )
    # The caller that was followed may be the one for a single process, while a launcher makes the other call.
    sampler = first_of(
        made
        for made in spare
        if all(map(made.is_inside, guards(loader))) or not are_exclusive(program, made, loader)
    )
    reading = next(readings_for_training(program, loader), None) if sampler else None
    if sampler is None or reading is None or is_left_to_others(program, sampler).possibly:
        return None
    return Report(
        loader,
        f"`{program.name(loader)}` never gets `{program.text(sampler)}`, "
        "so every rank goes over all the rows",
        "Pass it as `sampler`.",
        [
            step(sampler, "this would deal the rows out to the ranks"),
            step(loader, "this does not get it"),
            step(reading, "the batches are read for training here"),
        ],
    )


@remembered
def _spare_samplers(program: Program) -> dict[Value, list[Call]]:
    """For each data set, where distributed samplers are made for it that nothing draws from."""

    def may_draw(use: Node, sampler: Value) -> bool:
        if not isinstance(use, Call):
            return isinstance(use, Element)
        if use.frame and use.frame.call.arguments[:1] == [sampler]:  # as in its own `super().__init__()`
            return False
        is_followed = use.function or isinstance(use.result, Instance)
        return not (is_followed or use.roles & {Ranks.SETS_EPOCH, Python.LENGTH} or formats_or_prints(use))

    passed = {
        sampler for loader in program.calls(Data.MAKES_LOADER) for sampler in samplers_of(program, loader)
    }
    return grouped(
        (rows, sampler.made)
        for sampler in epoch_samplers(program).values()
        if sampler.is_distributed and sampler.dataset and sampler not in passed
        if not any(may_draw(use, sampler.value) for use in uses_of(program, [sampler.value], CONTENTS))
        for rows in objects(sampler.dataset)
    )


def _may_collate_by_rank(program: Program, loader: Call) -> bool:
    """A library's collator pads and stacks. The project's own may pick rows."""
    collate = loader.argument(COLLATING_KEYWORD)
    if collate is None or is_none(collate):
        return False
    maker = collate.callee if isinstance(collate, Call) else collate
    return not names_framework_member(maker) or _depends_on_rank(program, [collate])


def _ddp_fed_whole_batches(program: Program, loader: Call, loop: Loop) -> Call | None:
    """What distributes the model that gets the batches of `loop`, if those come only from `loader`."""
    sources = iterated_sources(program, loop.source) if loop.source else []
    if any(set(options(source)) != {loader} for source in sources if program.is_a(source, Is.LOADER)):
        return None
    if _depends_on_rank(program, (item.key for item in program.events(Item, loop))):
        return None  # as in `inputs[rank::world_size]`
    # `fully_shard(model)` changes the model in place.
    in_place = [call for call in program.calls(Ranks.SHARES_GRADIENTS) if not call.row.wraps and call.subject]
    sharded = grouped((model, call) for call in in_place for model in objects(call.given[0]))
    first_calls = {
        wrapper: call
        for call in reversed(program.events(Call, loop))
        for wrapper in (
            *wrappers_around(call.callee),
            *(made for model in objects(call.callee) for made in sharded.get(model, ())),
        )
        if Ranks.SHARES_GRADIENTS in wrapper.roles
    }
    for wrapper in in_order(first_calls):
        forward = first_calls[wrapper]
        if are_exclusive(program, wrapper, loader) or not stays_same_object(wrapper, loop).always:
            continue
        behind = sources_of(program, forward.given, ANYTHING)
        gets_batch = any(isinstance(source, Element) and source.loop is loop for source in behind)
        if gets_batch and not _depends_on_rank(program, (guard.test for guard in guards(forward, loop))):
            return wrapper
    return None


def _is_same_on_all_ranks(program: Program, dataset: Value | None) -> bool:
    """Whether `dataset` is certainly whole, with the same row at each index in every process."""
    return dataset is not None and all(
        _is_made_alike(program, candidate) and not _depends_on_rank(program, [candidate])
        for candidate in options(dataset)
    )


def _is_made_alike(program: Program, dataset: Value) -> bool:
    match dataset:
        case Unknown(syntax=syntax.Parameter()) if not dataset.entry.caller_is_known:
            # The caller made it before this function joined the process group, so without a rank.
            return bool(program.calls(Ranks.JOINS, inside=dataset.entry))
        case Instance():
            return _is_deterministic_class(program, dataset)
        case Item(base=splits, key=Constant(value=str())):
            return _is_same_on_all_ranks(program, splits)
        case Call(receiver=Value() as whole) if Effect.ONLY_RETURNS in dataset.roles:
            return _keeps_rows_alike(program, dataset) and _is_same_on_all_ranks(program, whole)
        case Call() if dataset.roles & {Pipeline.SOURCE, Pipeline.WRAPS}:
            if Pipeline.PAIRS in dataset.roles and _may_differ(program, inputs(dataset)):
                return False
            wrapped = dataset.subject if Pipeline.WRAPS in dataset.roles else None
            is_whole = Pipeline.SPLITS_AT_RANDOM not in dataset.roles
            return is_whole and (wrapped is None or _is_same_on_all_ranks(program, wrapped))
    return False


def _keeps_rows_alike(program: Program, stage: Call) -> bool:
    """Whether a stage such as `rows.map(f)` or `rows.shuffle(seed=1)` picks the same rows on every rank."""
    if Effect.RUNS_CALLBACK in stage.roles:
        return True
    is_fixed = not stage.spread and all(constant(program, argument) for argument in stage.given)
    return is_fixed and (stage.method != "shuffle" or not is_none(stage.argument("seed")))


def _is_deterministic_class(program: Program, dataset: Instance) -> bool:
    """Whether making `dataset` and fetching its rows were followed, and use no rank and no chance."""
    frame = construction_of(program, dataset)
    fetch = member_of(dataset.of, "__iter__") or member_of(dataset.of, "__getitem__")
    if frame is None or not isinstance(fetch, Function) or _may_deal_by_rank(program, dataset):
        return False
    home = program if fetch.context.path == program.path else program.follow(fetch.context.path)
    fetching = calls_made_by(home, fetch)
    if fetching is None:
        return False
    making = program.events(Call, frame)
    wrapped = [given for given in frame.call.given[1:] if _is_same_on_all_ranks(program, given)]
    arguments = [given for given in frame.call.given[1:] if given not in wrapped]
    # Around a data set that is whole, a tokenizer or a transform leaves the rows as they are.
    transforms = [call for call in fetching if wrapped and maker_of(call) is Maker.CALLABLE]
    return not (
        _depends_on_rank(program, [*arguments, *(given for call in making for given in inputs(call))])
        or _depends_on_rank(home, (given for call in fetching for given in inputs(call)))
        or _may_differ(program, arguments)
        or any(_is_source_of_difference(program, call) for call in making)
        or any(_is_source_of_difference(home, call) for call in fetching if call not in transforms)
    )


def _sets_data_parallel(program: Program, call: Call) -> bool:
    """The mode is text, in either case, or a member of `ParallelMode`."""
    mode = call.argument("parallel_mode")
    text = constant(program, mode)
    name = mode.qualified.rpartition(".")[2] if isinstance(mode, Api) else text and text.value
    return str(name).lower() == "data_parallel"


def _mindspore_sources(program: Program, modes: list[Call]) -> Iterator[Report]:
    sources = program.calls(Pipeline.SHUFFLES_UNLESS_TOLD)
    if any(call.spread or call.argument("num_shards", "sampler") or call.arguments[2:] for call in sources):
        return
    for source in sources:
        stages, feeds = [source, *downstream_stages(program, source)], feeds_of(program, source)
        mode = next((mode for mode in modes if not are_exclusive(program, source, mode)), None)
        if not (feeds and mode and source.subject):
            continue
        if _depends_on_rank(program, stages) or _may_differ(program, [source.subject]):
            continue
        may_shuffle = truth(program, source.argument("shuffle")) is not False or any(
            stage.roles & {Pipeline.RESHUFFLES, Pipeline.SPLITS} for stage in stages
        )
        seeding = _common_seeding(program, source, Pipeline.PINS_ORDER) if may_shuffle else None
        if seeding or not may_shuffle:
            yield _report(program, source, mode, seeding, feeds[0].update)


def _common_seeding(program: Program, draw: Node, role: Role) -> Call | None:
    """The unconditional call with `role` that seeds `draw`, if every such seed is equal on all ranks."""

    def is_equal_on_all_ranks(seed: Value | None) -> bool:
        if seed is None or isinstance(seed, Operation) or _depends_on_rank(program, [seed]):
            return False
        is_option = isinstance(seed, Attribute) and program.is_a(seed.base, Is.OPTIONS)
        return is_option or constant(program, seed) is not None

    seedings = [call for call in program.calls(role) if call.entry is draw.entry]
    if not all(is_equal_on_all_ranks(call.subject) for call in seedings):
        return None
    return next((call for call in seedings if call.context.straight_from is call.entry), None)


def _may_differ(program: Program, values: Iterable[Value]) -> bool:
    """Whether anything that `values` come from may differ between the processes."""
    return any(find_source(program, value, ANYTHING, _is_source_of_difference) for value in values)


def _is_source_of_difference(program: Program, value: Value) -> bool:
    if isinstance(value, Unknown):
        return value.default is None
    seeding = _common_seeding(program, value, Chance.DRIVES_LOADERS) if Draws.TORCH in value.roles else None
    if seeding and happens_before(program, seeding, value).always:
        return False
    return bool(value.roles & _DIFFERS_BY_PROCESS) or maker_of(value) in Maker.CALLABLE | Maker.UNFOLLOWED


def _depends_on_rank(program: Program, values: Iterable[Value]) -> bool:
    return any(find_source(program, value, ANYTHING, _may_be_rank) for value in values)


def _may_be_rank(program: Program, value: Value) -> bool:
    reads_environment = isinstance(value, Api) and value.qualified.startswith((ENVIRONMENT, "os.getenv"))
    return reads_environment or identity(value) in _rank_values(program)


@remembered
def _rank_values(program: Program) -> set[Value]:
    """The calls that give a rank, and what the program passes where a rank goes."""
    calls = program.calls(Ranks.IDENTIFIES)
    passed = [argument for call in calls for argument in call.given]
    passed += [option for call in program.calls(Ranks.SHARES_GRADIENTS) for option in call.keywords.values()]
    # `args.rank` is a rank, but the rest of `args` is not.
    way = ANYTHING.stopping_at(lambda value: isinstance(value, (Attribute, Item)) and not is_alias(value))
    found = sources_of(program, passed, way)
    return {
        *calls,
        *epoch_samplers(program),
        *(identity(value) for value in found if not isinstance(value, (Constant, Api))),
    }

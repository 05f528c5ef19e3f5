"""Samplers that deal rows out to the ranks, the loaders that get them, and the training that reads those."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint import syntax
from trainlint.facts.datasets import feeds_of, iterated_sources
from trainlint.facts.fetching import fetches_of, methods_of
from trainlint.facts.flow.dataflow import search
from trainlint.facts.flow.searches import sources_of, uses_of
from trainlint.facts.flow.ways import ANYTHING, NUMBERS
from trainlint.facts.libraries import row_of
from trainlint.facts.library_names import SAMPLER_PARAMETERS, words
from trainlint.facts.loops import innermost_loop
from trainlint.facts.models.layers import construction_of
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.seeding import global_draws
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Draws, Parameter, Pipeline, Ranks
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Yield
from trainlint.interpreter.values import Call, Class, Instance, Item, Value
from trainlint.syntax.traversal import walk

# A loader runs a sampler's `__iter__`, so that is not followed, and only the names in it can be read.
_SEEDING = words("Random RandomState default_rng manual_seed seed")
_PURE = words("abs hash int")
_REORDERING = words("choice multinomial permutation randperm sample set_epoch shuffle")


@dataclass(frozen=True)
class Sampler:
    """A `DistributedSampler`, or an object of the project that seeds its order with the epoch likewise."""

    made: Call
    value: Value

    @property
    def dataset(self) -> Value | None:
        return self.made.argument(Parameter.ROWS, "dataset") or self.made.subject

    @property
    def is_distributed(self) -> bool:
        return not isinstance(self.value, Instance) or _extends_distributed(self.value.of)


@remembered
def epoch_samplers(program: Program) -> dict[Value, Sampler]:
    """The samplers whose order only `set_epoch` changes."""
    found: dict[Value, Sampler] = {call: Sampler(call, call) for call in program.calls(Ranks.SAMPLER)}
    for call in program.events(Call) if program.calls(Data.MAKES_LOADER) else ():
        if isinstance(call.callee, Class) and _is_seeded_by_epoch(program, call.callee):
            # A call of an inherited constructor has no `result`.
            made = (
                each
                for each in call.callee.instances
                if each.syntax is call.syntax and each.context is call.context
            )
            found |= {instance: Sampler(call, instance) for instance in made}
    return found


def _extends_distributed(of: Class) -> bool:
    return any(Ranks.SAMPLER in row_of(base).roles for base in of.foreign_bases)


@remembered
def _is_seeded_by_epoch(_: Program, of: Class) -> bool:
    """Whether `__iter__` or `set_epoch` seeds the order with the epoch, and nothing else moves it on."""
    methods, is_subclass = methods_of(of), _extends_distributed(of)
    iterating, setter = methods.get("__iter__"), methods.get("set_epoch")
    if iterating is None or not (setter or is_subclass):
        return iterating is None and is_subclass
    each_pass, each_epoch = (
        _with_helpers(iterating, methods),
        _with_helpers(setter, methods) if setter else [],
    )
    read = {name for method in each_pass for name in _attributes_in(method)}
    stored = {name for method in each_epoch for name in _attributes_set_in(method)} or {"epoch"}
    moved = {name for method in each_pass for name in _attributes_set_in(method)}
    if "set_epoch" in read or stored & moved:
        return False
    if not read & _REORDERING and not any(map(_names_reordering, each_pass)):
        is_ordered_by_setter = any(_attributes_in(method) & _SEEDING for method in each_epoch)
        if (is_subclass and "__iter__" in read) or (is_ordered_by_setter and read & stored):
            return True
    return bool(read & stored and read & _SEEDING)


def _with_helpers(method: syntax.Function, methods: dict[str, syntax.Function]) -> list[syntax.Function]:
    """`method`, and the other `methods` that it may call."""
    return list(search([method], lambda each: filter(None, map(methods.get, _attributes_in(each)))))


def _names_reordering(method: syntax.Function) -> bool:
    return any(isinstance(code, syntax.Name) and code.name in _REORDERING for code in walk(method))


def seeds_each_pass_alike(sampler: Value | None) -> bool:
    """Whether the project's `sampler` seeds each pass from its settings, and keeps no position."""
    iterating = methods_of(sampler.of).get("__iter__") if isinstance(sampler, Instance) else None
    if iterating is None or _attributes_set_in(iterating):
        return False
    seeds = [
        [part for seed in (*code.arguments, *(value for _, value in code.keywords)) for part in walk(seed)]
        for code in walk(iterating)
        if isinstance(code, syntax.Call) and isinstance(code.callee, syntax.Attribute)
        if code.callee.name in _SEEDING
    ]
    drawn = {  # as in `seed = int(torch.randint(...))`
        target.name
        for code in walk(iterating)
        if isinstance(code, syntax.Assign) and syntax.Call in map(type, walk(code.value))
        for target in code.targets
        if isinstance(target, syntax.Name)
    }

    def may_change(part: syntax.Syntax) -> bool:
        if isinstance(part, syntax.Call):
            return not (isinstance(part.callee, syntax.Name) and part.callee.name in _PURE)
        return isinstance(part, syntax.Name) and part.name in drawn

    return bool(seeds) and all(parts and not any(map(may_change, parts)) for parts in seeds)


def may_reorder(method: syntax.Function) -> bool:
    return bool(_attributes_in(method) & _REORDERING)


def _attributes_in(method: syntax.Function) -> set[str]:
    return {code.name for code in walk(method) if isinstance(code, syntax.Attribute)}


def _attributes_set_in(method: syntax.Function) -> set[str]:
    targets: list[syntax.Syntax] = []
    for code in walk(method):
        if isinstance(code, (syntax.Assign, syntax.Augment)):
            targets += code.targets if isinstance(code, syntax.Assign) else [code.target]
    return {target.name for target in targets if isinstance(target, syntax.Attribute)}


def _wrapped_by_instance(program: Program, wrapper: Value) -> list[Value]:
    """The arguments of one of the project's samplers, unless it has a say in the order."""
    if not (isinstance(wrapper, Instance) and (construction := construction_of(program, wrapper))):
        return []
    methods = (method for name, method in methods_of(wrapper.of).items() if name != "set_epoch")
    return [] if any(map(may_reorder, methods)) else construction.call.given[1:]


_THROUGH_WRAPPERS = ANYTHING.stopping_at(
    lambda value: isinstance(value, Call) and Pipeline.WRAPS not in value.roles
).also(_wrapped_by_instance)


@remembered
def samplers_of(program: Program, loader: Call) -> list[Sampler]:
    """The `epoch_samplers` that `loader` gets on any branch, also as in `BatchSampler(sampler, 8)`."""
    samplers = epoch_samplers(program)
    given = filter(None, map(loader.argument, SAMPLER_PARAMETERS))
    return [samplers[found] for found in sources_of(program, given, _THROUGH_WRAPPERS) if found in samplers]


def streams_of(program: Program, loader: Call) -> list[Sampler]:
    """The data sets of `loader` that are their own samplers, and have no other chance in their order."""
    samplers, rows = epoch_samplers(program), loader.argument(Parameter.ROWS)
    streams = [
        each for each in (options(rows) if rows else ()) if isinstance(each, Instance) and each in samplers
    ]
    return [
        samplers[stream]
        for stream in streams
        if (fetches := fetches_of(program, stream.of))
        if not any(
            draw.is_inside(fetch.frame) for fetch in fetches for draw in global_draws(fetch.home, *Draws)
        )
    ]


def readings_for_training(program: Program, loader: Call) -> Iterator[Loop | Call | Yield]:
    """The loops and iterators over `loader` that train, or that yield its batches to training."""
    yield from (feed.loop for feed in feeds_of(program, loader) if feed.loop)
    for iterator in _iterators_by_source(program).get(loader, ()):
        if feeds_of(program, iterator) or _is_relayed_to_training(program, iterator):
            yield iterator
    for yielding in _yields_by_source(program).get(loader, ()):
        if not set(uses_of(program, [yielding.value], NUMBERS)).isdisjoint(updates(program)):
            yield yielding if _delegates(yielding) else yielding.loops[-1]


def _is_relayed_to_training(program: Program, iterator: Call) -> bool:
    """Whether a generator or a prefetcher draws from `iterator` again and again, for training."""
    draws = [draw for draw in _draws_by_source(program).get(iterator, ()) if draw.loops and draw.frame]
    return not set(uses_of(program, draws, NUMBERS)).isdisjoint(updates(program))


@remembered
def _draws_by_source(program: Program) -> dict[Value, list[Call]]:
    return grouped(
        (source, draw)
        for draw in program.calls(Data.NEXT_ITEM)
        if draw.subject
        for source in iterated_sources(program, draw.subject)
    )


@remembered
def _iterators_by_source(program: Program) -> dict[Value, list[Call]]:
    iterators = program.calls(Data.FRESH_ITERATOR)
    return grouped((source, call) for call in iterators for source in iterated_sources(program, call))


@remembered
def _yields_by_source(program: Program) -> dict[Value, list[Yield]]:
    return grouped(
        (source, yielding)
        for yielding in program.events(Yield)
        if (stream := _stream_of(yielding))
        for source in iterated_sources(program, stream)
    )


def _delegates(yielding: Yield) -> bool:
    return isinstance(yielding.syntax, syntax.Yield) and yielding.syntax.delegates


def _stream_of(yielding: Yield) -> Value | None:
    """`rows` in `yield from rows`, and in `for row in rows: yield row`."""
    if _delegates(yielding):
        return yielding.value.base if isinstance(yielding.value, Item) else None
    loop = innermost_loop(yielding)
    return loop.source if loop else None

"""List what values come from, and what comes from them, on any branch and iteration."""

from collections.abc import Callable, Iterable, Iterator

from trainlint.facts.flow.dataflow import formats_or_prints, is_alias, reachable, search, users_of
from trainlint.facts.flow.ways import ANYTHING, Way
from trainlint.facts.program import Program, grouped, remembered
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Element, Item, Value

SourceTest = Callable[[Program, Value], bool]


def sources_of(program: Program, values: Iterable[Value], way: Way) -> list[Value]:
    """`values` and all that they may come from, nearest first."""
    return list(_sources(program, values, way))


def is_source_of(program: Program, source: Value, value: Value, way: Way) -> bool:
    """Whether `source` is among `sources_of`. The search ends as soon as it is found."""
    return source in _sources(program, [value], way)


def _sources(program: Program, values: Iterable[Value], way: Way) -> Iterator[Value]:
    queue = list(dict.fromkeys(values))
    seen, behind = set(queue), way.behind
    for current in queue:
        yield current
        for source in behind(program, current):
            if source not in seen:
                seen.add(source)
                queue.append(source)


def first_sources_of(program: Program, values: Iterable[Value], way: Way) -> list[Value]:
    """Those of `sources_of` that come from nothing further."""
    return [source for source in sources_of(program, values, way) if not way.behind(program, source)]


def find_source(program: Program, value: Value, way: Way, is_wanted: SourceTest) -> Value | None:
    """One of `sources_of` that passes `is_wanted`.

    No search repeats the work of one that found nothing, as long as `way` and `is_wanted` are constants.
    """
    dead_ends = _dead_ends(program, way, is_wanted)
    pending, seen = [value], {value}
    while pending:
        current = pending.pop()
        if current in dead_ends:
            continue
        if is_wanted(program, current):
            return current
        for source in way.behind(program, current):
            if source not in seen:
                seen.add(source)
                pending.append(source)
    dead_ends |= seen
    return None


@remembered
def _dead_ends(_program: Program, _way: Way, _is_wanted: SourceTest) -> set[Value]:
    return set()


def reached_by(program: Program, values: Iterable[Value], way: Way) -> list[Value]:
    """`values` and all that may come from them, nearest first."""
    taken_from: dict[Value, set[Value]] = {}

    def takers(value: Value) -> Iterable[Value]:
        users = [user for user in users_of(program, value) if isinstance(user, Value)]
        results = (part for user in users if isinstance(user, Call) for part in users_of(program, user))
        for user in (*users, *(part for part in results if isinstance(part, Item))):
            if user not in taken_from:
                taken_from[user] = set(way.behind(program, user))
            if value in taken_from[user]:
                yield user

    return reachable(values, takers)


def uses_of(program: Program, values: Iterable[Value], way: Way) -> list[Node]:
    """The calls, operations, reads, containers, writes and yields that take anything in `reached_by`."""
    users = (user for value in reached_by(program, values, way) for user in users_of(program, value))
    return [user for user in dict.fromkeys(users) if not is_alias(user)]


def dependents_of(program: Program, values: Iterable[Value], way: Way) -> set[Node]:
    """All of `reached_by` and `uses_of` together."""
    reached = reached_by(program, values, way)
    return {*reached, *(user for value in reached for user in users_of(program, value))}


@remembered
def computed_from(program: Program, value: Value) -> set[Node]:
    """`value` and all that depends on it, other than what only formats or prints it."""
    dependents = dependents_of(program, [value], ANYTHING.stopping_at(formats_or_prints))
    return {node for node in dependents if node is value or not formats_or_prints(node)}


def readers_of(program: Program, values: Iterable[Value], way: Way) -> set[Node]:
    """All of `dependents_of`, and the same for whatever is taken out of a container among them.

    For a list, that includes `items[-1]`, the variable of `for item in items`, and `show(*items)`.
    """
    starts: set[Node] = set(values)

    def next_readers(node: Node) -> list[Node]:
        if not (isinstance(node, Value) and (node in starts or way.behind(program, node))):
            return []
        return [*users_of(program, node), *_taken_out(program).get(node, ())]

    return set(search(starts, next_readers))


@remembered
def _taken_out(program: Program) -> dict[Value, list[Value]]:
    """For each container, the readers that `users_of` lists under its contents instead."""
    reads = (*program.events(Item), *program.trace.derived)
    pairs: list[tuple[Value, Value]] = [(read.base, read) for read in reads if isinstance(read, Item)]
    pairs += [(read.source, read) for read in reads if isinstance(read, Element)]
    spreading = (call for call in program.events(Call) if call.function and call.spread)
    return grouped([*pairs, *((spread, call) for call in spreading for spread in call.keywords.values())])

"""List what values come from, and what comes from them, on any branch and iteration."""

from collections.abc import Iterable

from trainlint.facts.flow.dataflow import is_stand_in, reachable, users_of
from trainlint.facts.flow.ways import Way
from trainlint.facts.program import Program
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call, Item, Value


def sources_of(program: Program, values: Iterable[Value], way: Way) -> list[Value]:
    """`values` and all that they may come from, nearest first."""
    return reachable(values, lambda value: way.behind(program, value))


def first_sources_of(program: Program, values: Iterable[Value], way: Way) -> list[Value]:
    """Those of `sources_of` that come from nothing further."""
    return [source for source in sources_of(program, values, way) if not way.behind(program, source)]


def earliest_form(program: Program, value: Value, way: Way) -> Value:
    """Go back from `value` until the way ends or forks: by `ALL_ROWS`, from `table.values` to `table`."""

    def only_source(form: Value) -> list[Value]:
        behind = list(way.behind(program, form))
        return behind if len(behind) == 1 else []

    return reachable([value], only_source)[-1]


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
    return [user for user in dict.fromkeys(users) if not is_stand_in(user)]

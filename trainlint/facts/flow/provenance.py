"""Whether one value comes from another: always, never or maybe."""

from collections.abc import Callable, Iterable
from itertools import pairwise

from trainlint.facts.answers import NEVER, Answer, Cause, always, maybe
from trainlint.facts.flow.dataflow import inputs, is_alias, path_to, search
from trainlint.facts.flow.ways import Way
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.order.positions import is_earlier, last_of
from trainlint.facts.program import Program, grouped, remembered
from trainlint.interpreter.alternatives import direct_options, identity, options
from trainlint.interpreter.contexts import Guard, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Container,
    Element,
    Item,
    Operation,
    Unknown,
    Value,
)

_Source = Value | Callable[[Value], bool]

# For each value, what it directly comes from, with the cause of any doubt about that link.
_Links = dict[Value, dict[Value, Cause | None]]


def comes_from(program: Program, value: Value, source: _Source, way: Way) -> Answer:
    """Whether `value` comes from `source`, which is a value or a test of values.

    Always means on every branch and iteration. The path runs from the source to `value`.
    """
    is_source = source if callable(source) else _is_same_as(source)
    links: _Links = {}

    def follow(current: Value) -> Iterable[Value]:
        links[current] = {} if is_source(current) else _links_of(program, current, way)
        return links[current]

    search([value], follow)
    _allow_for_later_stores(program, links)
    users = grouped((behind, user) for user in links for behind in links[user])
    if found := [current for current in links if is_source(current)]:
        answer = _answer(value, found, links, users)
        if not answer.never:
            return answer
    if not callable(source) and is_alias(source):
        alternatives = set(map(identity, options(source)))
        answer = comes_from(program, value, lambda current: identity(current) in alternatives, way)
        if answer.always and len(alternatives) > 1:
            return Answer(cause=_fork(source), path=answer.path)
        if answer.path:
            return answer
    for current in search([value], links.__getitem__):
        if is_unknown_call(current) and callable(source) and not way.stops_at(current):
            return maybe("unknown code", current)
        if not links[current] and not way.stops_at(current) and _may_be(current, source):
            return maybe("unknown value", current)
    return NEVER


def _is_same_as(source: Value) -> Callable[[Value], bool]:
    wanted = identity(source)
    return lambda value: identity(value) is wanted


def _links_of(program: Program, value: Value, way: Way) -> dict[Value, Cause | None]:
    if way.stops_at(value):
        return {}
    links: dict[Value, Cause | None] = dict.fromkeys(direct_options(value) or way.step(program, value))
    if not links and is_unknown_call(value):
        links = dict.fromkeys(inputs(value), Cause("unknown code", value))
    if way.crosses_unknown_code and not isinstance(value, Container):
        for stored, events in _stores(program).get(identity(value), {}).items():
            is_call = isinstance(events[0], Call)
            links.setdefault(stored, Cause("unknown code" if is_call else "unknown value", events[0]))
    return links


@remembered
def _stores(program: Program) -> dict[Value, dict[Value, list[Node]]]:
    """For each object, what is put into it and where: `rows.append(x)`, `table[i] = x`, `memory.push(x)`."""
    puts: list[tuple[Value, Value, Node]] = [
        (write.owner, write.value, write)
        for write in program.events(Write)
        if write.owner and write.kind != "attribute"
    ]
    for call in program.events(Call):
        if is_unknown_call(call) and call.is_discarded and call.receiver:
            puts += [(call.receiver, argument, call) for argument in call.given]
    by_owner = grouped((identity(owner), (stored, event)) for owner, stored, event in puts)
    return {owner: grouped(stores) for owner, stores in by_owner.items()}


def _allow_for_later_stores(program: Program, links: _Links) -> None:
    """A container lists all that it ever holds. Doubt or drop what may not be in it when it is read."""
    readers = grouped((held, user) for user in links for held in links[user] if isinstance(held, Container))
    for container in [value for value in links if isinstance(value, Container)]:
        users = readers.get(container, [])
        is_timed = all(isinstance(user, (Call, Operation)) for user in users)
        reader = last_of(users) if is_timed else None
        for content, stores in _stores(program).get(container, {}).items():
            if content in links[container]:
                answers = [_is_stored_for(reader, store, container) for store in stores]
                if all(answer.never for answer in answers):
                    del links[container][content]
                elif not any(answer.always for answer in answers):
                    links[container][content] = next(answer.cause for answer in answers if answer.maybe)


def _is_stored_for(reader: Value | None, store: Node, container: Container) -> Answer:
    if reader and is_earlier(reader, store) and reader.entry is store.entry:
        repeats = [loop for loop in store.loops if loop in reader.loops and loop not in container.loops]
        return maybe("loop", repeats[-1]) if repeats else NEVER
    for guard in store.chain():
        if isinstance(guard, Guard) and not (reader or container).is_inside(guard):
            return maybe("branch", guard)
    return always(store)


def _answer(value: Value, found: list[Value], links: _Links, users: dict[Value, list[Value]]) -> Answer:
    """The best path from any of `found` to `value`, and what leaves it in doubt."""

    def path_over(is_open: Callable[[Value, Value], bool]) -> list[Value]:
        reached = search(
            found, lambda behind: [user for user in users.get(behind, ()) if is_open(behind, user)]
        )
        return path_to(value, reached) if value in reached else []

    def is_shown(behind: Value, user: Value) -> bool:
        doubt = links[user][behind]
        return doubt is None or doubt.reason in ("branch", "loop")

    uncertain = _uncertain(found, links, users)
    if path := path_over(lambda behind, user: user not in uncertain and links[user][behind] is None):
        return always(*_without_aliases(path))
    shown = path_over(is_shown)
    path = shown or path_over(lambda behind, user: True)
    for behind, user in pairwise(path):
        doubt = links[user][behind] or (_fork(user) if user in uncertain and is_alias(user) else None)
        if doubt and (shown or not is_shown(behind, user)):
            return Answer(cause=doubt, path=_without_aliases(path))
    return NEVER


def _uncertain(found: list[Value], links: _Links, users: dict[Value, list[Value]]) -> set[Value]:
    """The values that can do without all of `found`. A choice can if one side can, a sum if all terms can.

    A cycle alone proves nothing, so `x` always comes from its first value in a loop of `x = x * 2`.
    """
    reached = search(found, lambda behind: users.get(behind, ()))
    certain_links = {user: list(links[user].values()).count(None) for user in links}

    def spoilt_by(behind: Value) -> Iterable[Value]:
        for user in users.get(behind, ()):
            if links[user][behind] is None:
                certain_links[user] -= 1
                if not certain_links[user] or user in forks:
                    yield user

    forks = set(filter(is_alias, links))
    spoilt = [value for value in links if value not in reached or (links[value] and not certain_links[value])]
    return set(search(spoilt, spoilt_by))


def _fork(stand_in: Value) -> Cause:
    return Cause("loop" if isinstance(stand_in, (Carried, Element)) else "branch", stand_in)


def _without_aliases(path: list[Value]) -> tuple[Value, ...]:
    return (path[0], *(value for value in path[1:] if not is_alias(value)))


def _may_be(end: Value, source: _Source) -> bool:
    """Whether `end` is a parameter or the like, and its unknown maker could have had `source`."""
    if not _is_from_outside(end):
        return False
    return callable(source) or _is_from_outside(source) or source.entry is not end.entry


def _is_from_outside(value: Value) -> bool:
    while isinstance(value, (Attribute, Item, Element)):
        value = value.source if isinstance(value, Element) else value.base
    return isinstance(value, Unknown)

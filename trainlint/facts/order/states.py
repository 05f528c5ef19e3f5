"""The state of an object at an event, from the events that set it."""

from collections.abc import Iterator
from itertools import chain

from trainlint.facts.answers import Answer, maybe
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.agreement import Formula, can_all_hold, condition_of, negation
from trainlint.facts.order.guards import guards
from trainlint.facts.order.paths import (
    MOST_WEIGHED,
    What,
    find_events,
    have_known_order,
    no_exit_taken,
    raises_between,
    separating_generator,
)
from trainlint.facts.order.positions import in_order, latest_before, made_before
from trainlint.facts.program import Program, those_inside
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Call, Instance, Value


def is_in_state(
    program: Program,
    at: Node,
    entered_by: What,
    left_by: What,
    on: Value | None = None,
    initially: bool | None = None,
) -> Answer:
    """Whether the last to run before `at` is one of `entered_by`, and not one of `left_by`.

    `initially` is the state in which `on` is made, if that is known. The path of the answer has the
    events that may be the last. Where a later iteration differs from the first, it is "maybe: loop".
    """
    entering = find_events(program, entered_by, on)
    doubts = find_events(program, left_by, on)
    doubts |= {event: doubt for event, doubt in entering.items() if not doubt or event not in doubts}
    entering = {event: doubt for event, doubt in entering.items() if not doubt}
    origins = objects(on) if on else set()
    is_new = bool(origins) and all(isinstance(origin, (Call, Instance)) for origin in origins)
    loops = [loop for loop in at.loops if not is_new or any(made_before(origin, loop) for origin in origins)]

    last: dict[Node | None, Loop | None] = {}
    for event, loop in _last_events(program, at, in_order(doubts), loops):
        if event and (doubt := doubts[event]):
            return maybe(doubt, event, event)
        if event and (generator := separating_generator(event, at)):
            return maybe("generator", generator, event)
        if len(last) > MOST_WEIGHED:
            return maybe("limit", at)
        last[event] = loop
    if None in last:
        if on and not (is_new and all(have_known_order(origin, at) for origin in origins)):
            return maybe("unknown value" if at.entry.caller_is_known else "unknown caller", on)
        if initially is None:
            return maybe("unknown value", on or at)

    states = {event: event in entering if event else initially for event in last}
    path = tuple(filter(None, last))
    if len(set(states.values())) < 2:
        return Answer(always=any(states.values()), never=not any(states.values()), path=path)
    if len({states[event] for event, loop in last.items() if loop is None}) < 2:
        return maybe("loop", next(filter(None, last.values())), *path)
    return maybe("branch", next((guard for event in path for guard in guards(event)), at), *path)


def _last_events(
    program: Program, at: Node, events: list[Node], loops: list[Loop]
) -> Iterator[tuple[Node | None, Loop | None]]:
    """Each event that may be the last before `at`, with the loop whose previous iteration ran it, if any.

    The event is `None` for a path that has none of `events`.
    """
    generators = (
        event for event in events if separating_generator(event, at) and have_known_order(event, at)
    )
    yield from ((event, None) for event in generators if event.index < at.index)
    given = [condition_of(program, at)]
    earlier = (event for event in latest_before(events, at) if have_known_order(event, at))
    for event in chain(earlier, [None]):
        while loops and not (event and loops[-1] in event.loops):
            loop = loops.pop()
            previous = [*given, *no_exit_taken(program, loop, loop)]
            for other in reversed(those_inside(events, loop)):
                if _may_be_last(previous, condition_of(program, other, loop)):
                    yield other, loop
        if event is None or (
            not raises_between(program, event, at) and _may_be_last(given, condition_of(program, event))
        ):
            yield event, None
            if event and at.is_inside(event.context):
                return  # it is certain to have run, however many conditions the two share
        if not can_all_hold(given):
            return


def _may_be_last(given: list[Formula], condition: Formula) -> bool:
    """Whether `condition` can hold. If so, `given` is narrowed to the paths on which it does not."""
    is_possible = can_all_hold([*given, condition])
    if is_possible:
        given.append(negation(condition))
    return is_possible

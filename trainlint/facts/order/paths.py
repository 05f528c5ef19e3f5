"""What happens before, after and between events, on every path or on some.

`what` is a role, an event, or several of either. Of the calls with a role, `on` keeps those that get that
object, as receiver or argument. With `on`, unknown code that can reach the object turns never into maybe.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Generic

from trainlint.facts.answers import NEVER, Answer, Reason, always, any_of, maybe
from trainlint.facts.call_stack import frames_around
from trainlint.facts.flow.dataflow import formula_parts
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.unknown_code import unknown_calls
from trainlint.facts.order.agreement import (
    Formula,
    are_exclusive,
    can_all_hold,
    condition_of,
    negation,
    passes_test_again,
)
from trainlint.facts.order.guards import guards
from trainlint.facts.order.positions import (
    earliest_after,
    events_between,
    in_order,
    made_after,
    those_between,
)
from trainlint.facts.order.repetition import exits_from, loops_going_on_after
from trainlint.facts.program import N, Program, remembered
from trainlint.frameworks.roles import Python, Role
from trainlint.interpreter.contexts import Frame, Loop, Node, TryBody
from trainlint.interpreter.events import Exit
from trainlint.interpreter.values import Operation, Value

What = Role | Node | Iterable[Role | Node]
Doubts = dict[Node, Reason | None]  # events, each with why it may not be what was asked for

MOST_WEIGHED = 24  # events or exits in one question, which keeps a long chain of branches cheap


@dataclass(frozen=True)
class ControlPath(Generic[N]):
    """From one event to the next run of another."""

    start: Node
    end: N
    loop: Loop | None  # the one in whose next iteration it ends

    def includes(self, event: Node) -> bool:
        """Whether `event` lies on this path, on any branch."""
        is_after, is_before = self.start.index < event.index, event.index < self.end.index
        return self.loop in event.loops and (is_after or is_before) if self.loop else is_after and is_before

    def events(self, program: Program) -> list[Node]:
        """All the events that the path `includes`, in the order in which they run."""
        if self.loop is None:
            return events_between(program, self.start, self.end)
        rest = program.trace.events[self.start.index + 1 : self.loop.end]
        return rest + events_between(program, self.loop, self.end)


def runs_with(program: Program, what: What, other: Node, on: Value | None = None) -> Answer:
    """Whenever `other` runs, does `what` run too, earlier or later, in the same iteration?"""
    doubts = find_events(program, what, on)
    return _weigh(program, other, doubts, doubts)


def happens_before(program: Program, what: What, event: Node, on: Value | None = None) -> Answer:
    """Whenever `event` runs, has `what` run? If only an earlier iteration can have run it: "maybe: loop"."""
    doubts = find_events(program, what, on)
    earlier = [other for other in reversed(doubts) if other.index < event.index]
    answer = _weigh(program, event, earlier, doubts)
    return answer if answer.on_some_path else any_of([answer, *_in_other_order(program, event, doubts, True)])


def happens_after(program: Program, what: What, event: Node, on: Value | None = None) -> Answer:
    """Whenever `event` runs, does `what` follow? If only a later iteration can run it: "maybe: loop"."""
    doubts = find_events(program, what, on)
    answer = _weigh(program, event, [other for other in doubts if other.index > event.index], doubts)
    return (
        answer if answer.on_some_path else any_of([answer, *_in_other_order(program, event, doubts, False)])
    )


def happens_between(
    program: Program, start: Node, end: Node, what: What, on: Value | None = None, around: Loop | None = None
) -> Answer:
    """Does `what` run after `start` and before `end`? The path may lead into the next iteration of a loop.

    The path is the shortest, or leads into the next iteration of `around`. `start` may be `end`.
    Where no path leads from `start` to `end`, as between the arms of an `if`, the answer is never.
    """
    if not have_known_order(start, end):
        return maybe("unknown caller", end.entry)
    if generator := separating_generator(start, end):
        return maybe("generator", generator)
    path = ControlPath(start, end, around) if around else _shortest_path(program, start, end)
    if path is None:
        return NEVER
    doubts = find_events(program, what, on)
    doubts = {event: doubt for event, doubt in doubts.items() if event is not start and event is not end}
    answer = _weigh(program, start, filter(path.includes, doubts), doubts, path)
    if answer.on_some_path:
        return answer
    # Further iterations come in between if `end` is in a loop of its own, or does not run with each `start`.
    is_paired = runs_with(program, start, end).always or runs_with(program, end, start).always
    if path.loop and can_all_hold(
        [condition_of(program, end), negation(condition_of(program, end, path.loop))]
    ):
        is_paired = False
    loops = [loop for loop in end.loops if not (is_paired and loop in start.loops)]
    answers = [answer]
    for event, doubt in doubts.items():
        if (generator := separating_generator(event, start)) and generator.index < end.index:
            answers.append(maybe("generator", generator, event))
        elif loop := next((loop for loop in loops if can_span_iterations(program, event, end, loop)), None):
            answers.append(maybe(doubt, event, event) if doubt else maybe("loop", loop, event))
    return any_of(answers)


def path_to_next(program: Program, start: Node, ends: list[N]) -> ControlPath[N] | None:
    """The path to the first of the ordered `ends` that can run after `start`."""
    later = next((end for end in earliest_after(ends, start) if _can_both_run(program, start, end)), None)
    for loop in loops_going_on_after(program, start):
        if later and loop in later.loops:
            break
        end = next((end for end in ends if can_span_iterations(program, start, end, loop)), None)
        if end and not _is_on_last_iteration(start, loop):
            return ControlPath(start, end, loop)
    return ControlPath(start, later, None) if later else None


def find_events(program: Program, what: What, on: Value | None) -> Doubts:
    """The events that may be `what`, in order."""
    asked = [what] if isinstance(what, (Role, Node)) else list(what)
    roles: list[Role | None] = [wanted for wanted in asked if isinstance(wanted, Role)]
    doubts = Doubts()
    for doing in (roles or [None]) if on else ():
        doubts.update(dict.fromkeys(unknown_calls(program, on=on, doing=doing), "unknown code"))
    for wanted in asked:
        doubts.update({wanted: None} if isinstance(wanted, Node) else _calls_with(program, wanted, on))
    return {event: doubts[event] for event in in_order(doubts)}


@remembered
def _calls_with(program: Program, role: Role, on: Value | None) -> Doubts:
    if on is None:
        return dict.fromkeys(program.calls(role))
    wanted, found = objects(on), Doubts()
    for call in program.calls(role):
        given = [objects(value) for value in (call.receiver, *call.given) if value]
        if any(not wanted.isdisjoint(candidates) for candidates in given):
            found[call] = None if wanted in given else "unknown value"
    return found


def _weigh(
    program: Program,
    anchor: Node,
    events: Iterable[Node],
    doubts: Doubts,
    path: ControlPath[Node] | None = None,
) -> Answer:
    """Whether one of `events` runs, given that `anchor` does and that the end of `path` is reached."""
    if not doubts:
        return NEVER
    loop = path.loop if path else None
    given = [condition_of(program, anchor)]
    if path:
        given += [condition_of(program, path.end, loop), *(no_exit_taken(program, loop) if loop else ())]
    answer, possible, missed = NEVER, [], []
    for event in events:
        condition = condition_of(program, event, loop if event.index < anchor.index else None)
        if not have_known_order(event, anchor):
            found = maybe(doubts[event] or "unknown caller", event, event)
        elif not can_all_hold([*given, condition]) or (not loop and raises_between(program, anchor, event)):
            continue
        elif doubt := doubts[event]:
            found = maybe(doubt, event, event)
        elif generator := separating_generator(event, anchor):
            found = maybe("generator", generator, event)
        else:
            possible.append(event)
            missed.append(negation(condition))
            if not can_all_hold([*given, *missed]):  # as when both arms of an `if` do it
                return always(*(possible if can_all_hold([*given, missed[-1]]) else [event]))
            if len(possible) > MOST_WEIGHED:
                break
            found = maybe("branch", next(iter(guards(event)), event), event)
        answer = any_of([answer, found])
    return answer


def _in_other_order(program: Program, anchor: Node, doubts: Doubts, before: bool) -> Iterable[Answer]:
    """The maybes of events that may run before `anchor`, or after, wherever the trace has them."""
    for event, doubt in doubts.items():
        first, second = (event, anchor) if before else (anchor, event)
        if not have_known_order(event, anchor):
            yield maybe(doubt or "unknown caller", event, event)
        elif generator := separating_generator(event, anchor):
            yield maybe(doubt or "generator", generator, event)
        elif loop := next(
            (loop for loop in anchor.loops if can_span_iterations(program, first, second, loop)), None
        ):
            yield maybe(doubt, event, event) if doubt else maybe("loop", loop, event)


def _shortest_path(program: Program, start: Node, end: Node) -> ControlPath[Node] | None:
    if start.index < end.index and _can_both_run(program, start, end):
        return ControlPath(start, end, None)
    loop = next(
        (loop for loop in reversed(start.loops) if can_span_iterations(program, start, end, loop)), None
    )
    return ControlPath(start, end, loop) if loop else None


def _can_both_run(program: Program, first: Node, second: Node) -> bool:
    return not (are_exclusive(program, first, second) or raises_between(program, first, second))


def can_span_iterations(program: Program, first: Node, second: Node, loop: Loop) -> bool:
    """Whether one iteration of `loop` can run `first`, and a later one `second`."""
    return (loop in first.loops and loop in second.loops) and can_all_hold(
        [condition_of(program, first), *no_exit_taken(program, loop), condition_of(program, second, loop)]
    )


@remembered
def no_exit_taken(program: Program, loop: Loop, other_iteration_of: Loop | None = None) -> list[Formula]:
    """What held in an iteration of `loop` that another one follows: no exit or flag ended the loop."""
    exits = (event for event in exits_from(program, loop) if not _may_be_caught(event, loop))
    return [passes_test_again(program, loop, other_iteration_of)] + [
        negation(condition_of(program, event, other_iteration_of))
        for event in islice(exits, MOST_WEIGHED)
        if event.loops[-1] is loop
    ]


def raises_between(program: Program, one: Node, other: Node) -> bool:
    """Whether the earlier event is certain to lead to a `raise` or `sys.exit()` before the later one."""
    first, last = in_order([one, other])
    return any(
        event.entry is first.entry
        and not _may_be_caught(event, last)
        # A method that only raises, with code after its call, is overridden somewhere.
        and (event.frame is last.frame or not all(map(last.is_inside, guards(event))))
        and not can_all_hold([condition_of(program, first), negation(condition_of(program, event))])
        for event in those_between(_raises(program), first, last)[:MOST_WEIGHED]
    )


@remembered
def _raises(program: Program) -> list[Exit]:
    return [event for event in program.events(Exit) if event.keyword == "raise"]


def _may_be_caught(event: Exit, before: Node) -> bool:
    attempts = (context for context in event.chain() if isinstance(context, TryBody))
    return event.keyword == "raise" and not all(map(before.is_inside, attempts))


def have_known_order(one: Node, other: Node) -> bool:
    """Whether the trace has them in their real order. It is not known when an entry function is called."""
    first, last = (one, other) if one.index < other.index else (other, one)
    is_top_level = first.entry.kind == "script" and last.entry.kind == "import"
    return first.entry is last.entry or first.entry.kind == "import" or is_top_level


def separating_generator(one: Node, other: Node) -> Frame | None:
    """A generator that runs one of the events, at times that its consumer picks, and not the other."""
    for inner, outer in ((one, other), (other, one)):
        for frame in frames_around(inner):
            if frame.function.definition.is_generator and made_after(outer, frame):
                return frame
    return None


def _is_on_last_iteration(node: Node, loop: Loop) -> bool:
    """Whether `node` waits for a count to reach a multiple of a length, as at the end of an epoch."""
    parts = formula_parts(guard.test for guard in guards(node, loop))
    return any(
        isinstance(part, Operation) and part.symbol == "%" and Python.LENGTH in part.operands[-1].roles
        for part in parts
    )

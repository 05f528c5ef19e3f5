"""The order in which the code was followed. It ignores branches and back edges, which `paths` knows."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import TypeVar

from trainlint.facts.program import N, Program
from trainlint.interpreter.contexts import Context, Frame, Node, Scope
from trainlint.interpreter.values import Call

T = TypeVar("T")

_position = attrgetter("index")


def is_earlier(node: Node, other: Node) -> bool:
    return node.index < other.index


def is_later(node: Node, other: Node) -> bool:
    return node.index > other.index


def lies_between(node: Node, first: Node, last: Node) -> bool:
    return first.index < node.index < last.index


def made_before(value: Node, context: Context) -> bool:
    """Whether `value` was there when the loop or call `context` began, as what a loop iterates over is."""
    return value.index <= context.index


def made_since(context: Context) -> Callable[[Node], bool]:
    """A test for what is made inside or after `context`, to bound a search."""
    return lambda value: value.index > context.index


def made_after(value: Node, context: Context) -> bool:
    """Whether `value` is made once `context` has ended. For the time in between, see `Node.is_inside`."""
    return value.index > context.index and not value.is_inside(context)


def positioned_at(event: Node, made_up: N) -> N:
    """Give `made_up`, a node that the trace lacks, the context and the position of `event`."""
    made_up.context, made_up.index = event.context, event.index
    return made_up


def in_order(nodes: Iterable[N]) -> list[N]:
    return sorted(nodes, key=_position)


def in_order_of(records: Iterable[T], event: Callable[[T], Node]) -> list[T]:
    """`records`, in the order of the `event` of each."""
    return sorted(records, key=lambda record: event(record).index)


def first_of(nodes: Iterable[N]) -> N | None:
    return min(nodes, key=_position, default=None)


def last_of(nodes: Iterable[N]) -> N | None:
    return max(nodes, key=_position, default=None)


def those_between(events: list[N], first: Node | None, last: Node | None) -> list[N]:
    """Those of the ordered `events` that come after `first` and before `last`. `None` sets no bound."""
    start = bisect_right(events, first.index, key=_position) if first else 0
    return events[start : bisect_left(events, last.index, key=_position) if last else None]


def latest_before(events: list[N], node: Node) -> Iterator[N]:
    """Those of the ordered `events` that come before `node`, nearest first."""
    return (events[at] for at in reversed(range(bisect_left(events, node.index, key=_position))))


def earliest_after(events: list[N], node: Node) -> Iterator[N]:
    """Those of the ordered `events` that come after `node`, nearest first."""
    return (events[at] for at in range(bisect_right(events, node.index, key=_position), len(events)))


def events_between(program: Program, first: Node | None, last: Node | None) -> list[Node]:
    """The events of every class after `first` and before `last`. `None` sets no bound."""
    return those_between(program.trace.events, first, last)


def events_before(program: Program, node: Node) -> Iterator[Node]:
    """The events of every class before `node`, nearest first."""
    return latest_before(program.trace.events, node)


def events_after(program: Program, node: Node) -> Iterator[Node]:
    """The events of every class after `node`, nearest first."""
    return earliest_after(program.trace.events, node)


def events_in(program: Program, context: Context) -> list[Node]:
    return program.trace.events[context.index + 1 : context.end]


def called_context(program: Program, call: Call) -> Context:
    """The frame of a followed call, or the scope in which the call of a wrapper runs its function."""
    inside = program.trace.events[call.index + 1]
    assert isinstance(inside, (Frame, Scope))
    return inside

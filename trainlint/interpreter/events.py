"""Events that are neither values nor contexts, and the trace that holds them all."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any, Literal, TypeVar

from trainlint import syntax
from trainlint.interpreter.contexts import Context, Entry, Node
from trainlint.interpreter.switches import Decisions
from trainlint.interpreter.values import Api, Attribute, Cells, Class, Item, Value

N = TypeVar("N", bound=Node)


class Write(Node):
    """A name, an attribute or an item is set, or an item is added to a container."""

    LINKS = ("value", "owner", "key", "previous")

    owner: Value | None = None  # the object or container; none for a variable
    target: str | None = None  # the name of the variable or attribute
    key: Value | None = None  # of an item
    cells: Cells | None = None  # with `slot`, the cell written, where that is known
    slot: Hashable = None
    previous: Value | None = None  # what the cell held
    is_augmented = False

    def __init__(self, kind: Literal["variable", "attribute", "item", "append"], value: Value) -> None:
        self.kind = kind
        self.value = value


class Removal(Node):
    """Items leave a container, through `del` or a method."""

    LINKS = ("owner",)

    def __init__(self, owner: Value, empties: bool) -> None:
        self.owner = owner
        self.empties = empties


class Exit(Node):
    """A `return`, `break`, `continue` or `raise`. `leaves` is the frame or loop that it ends or restarts."""

    LINKS = ("value",)

    def __init__(self, keyword: str, leaves: Context, value: Value | None) -> None:
        self.keyword = keyword
        self.leaves = leaves
        self.value = value


class Yield(Node):
    """A `yield` of `value`."""

    LINKS = ("value",)

    def __init__(self, value: Value) -> None:
        self.value = value


class Assertion(Node):
    """An `assert` of `test`."""

    LINKS = ("test",)

    def __init__(self, test: Value) -> None:
        self.test = test


class Reference(Node):
    """The followed file uses a library's name, or any file imports one."""

    def __init__(self, api: Api, is_import: bool) -> None:
        self.api = api
        self.is_import = is_import


@dataclass
class Trace:
    """All that following the file at `path` recorded."""

    path: str
    events: list[Node] = field(default_factory=list)
    derived: list[Value] = field(default_factory=list)  # values with links that are not events
    entries: list[Entry] = field(default_factory=list)
    classes: list[Class] = field(default_factory=list)  # defined by the followed file
    imported: set[str] = field(default_factory=set)  # the project's files that it imports
    corrections: dict[Value, Value] = field(default_factory=dict)  # what values turned out to be
    # For each `state.count` in a loop that may replace `state`, the value in the first iteration.
    first_fields: dict[Attribute | Item, Value] = field(default_factory=dict)
    # For each function that was followed in full, the entries that led to it.
    reached: dict[tuple[str, int], set[Entry]] = field(default_factory=dict)
    decisions: Decisions = field(default_factory=dict)  # for the test of each branch
    holds_tests: bool = False  # the file is a test module, and its function entries are tests
    never_entered: list[syntax.Function] = field(default_factory=list)  # of the followed file, such as tests
    # For a call that was followed into some of its possible callees, the other ones.
    unfollowed_callees: dict[syntax.Syntax, list[Value]] = field(default_factory=dict)
    # The reads of an attribute that was found on only some of the objects that it may be read from.
    partly_resolved: set[syntax.Syntax] = field(default_factory=set)

    def events_of(self, event_class: type[N]) -> list[N]:
        """The events of one class, in order. This is cached, so ask only once the trace is complete."""
        return self.events_by_class.get(event_class, [])

    @cached_property
    def events_by_class(self) -> dict[type[Node], list[Any]]:
        return _by_class(self.events)

    @cached_property
    def derived_by_class(self) -> dict[type[Node], list[Any]]:
        return _by_class(self.derived)

    def dismantle(self) -> None:
        """Break the trace's reference cycles, which frees it twice as fast as the garbage collector."""
        for node in chain(self.events, self.derived):
            node.__dict__.clear()
        self.events.clear()
        self.derived.clear()
        self.__dict__.clear()


def _by_class(nodes: Iterable[Node]) -> dict[type[Node], list[Any]]:
    grouped = defaultdict(list)
    for node in nodes:
        grouped[type(node)].append(node)
    return grouped

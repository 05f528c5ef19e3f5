"""The forms in which framework knowledge is written down.

`functions` describes callables by qualified name, and a `Kind` describes the objects that they return.
Several rows may describe one callable: their roles add up, and the most specific row sets each other field.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Literal, TypedDict

from trainlint.frameworks.roles import Role

if TYPE_CHECKING:
    from typing_extensions import Unpack


# What a call returns in place of a new object: its receiver, its first argument, or all its arguments.
Gives = Literal["receiver", "first", "arguments"]
# What calling a wrapper returns: the wrapped function's result, that and a gradient, or something else.
Wraps = Literal["result", "result and gradient", "other"]
# How often a framework calls a hook. "index" is once for each index below the object's length.
Period = Literal["run", "epoch", "step", "evaluation step", "index"]


class Fields(TypedDict, total=False):
    returns: Kind
    signature: str
    gives: Gives
    wraps: Wraps
    calls: str
    forwards: str
    note: str


@dataclass(frozen=True)
class Row:
    roles: frozenset[Role] = frozenset()
    returns: Kind | None = None
    signature: str = ""  # names of the leading parameters, so that `Call.argument` finds them by position
    gives: Gives | None = None
    wraps: Wraps | None = None  # the first argument is a callable, which runs when the result is called
    calls: str = ""  # parameters that take a function, which this call runs
    forwards: str = ""  # the method of a subclass that this method runs
    note: str = ""  # words for messages

    def refined(self, other: Row) -> Row:
        changes = {name: value for name, value in vars(other).items() if value}
        return replace(self, **{**changes, "roles": self.roles | other.roles})


NO_ROW = Row()


@dataclass
class Rows:
    """Rows by name. The last part of a name may be `*` for any one part, or `**` for any parts."""

    declared: dict[str, list[tuple[Row, frozenset[str]]]] = field(default_factory=dict)

    def add(self, names: list[str], row: Row, excluding: list[str]) -> None:
        entry = (row, frozenset(excluding))
        for name in names:
            self.declared.setdefault(name, []).append(entry)

    def find(self, name: str, found: Row = NO_ROW) -> Row:
        parts = name.split(".")
        patterns = [".".join([*parts[:depth], "**"]) for depth in range(1, len(parts))]
        for pattern in (*patterns, ".".join([*parts[:-1], "*"]), name):
            for row, excluded in self.declared.get(pattern, ()):
                if name not in excluded:
                    found = row if found is NO_ROW else found.refined(row)
        return found


@dataclass(frozen=True)
class Hook:
    """Methods that a framework calls on instances of a subclass, in the order declared."""

    names: tuple[str, ...]
    every: Period
    inside: frozenset[Role]  # the framework runs them in a scope with these roles
    then: frozenset[Role]  # and does this with their result


class Kind:
    """A sort of object that a framework makes. It has all that its `parent` has."""

    def __init__(self, name: str, *traits: Role, parent: Kind | None = None) -> None:
        self.name = name
        self.lineage: tuple[Kind, ...] = (*parent.lineage, self) if parent else (self,)  # oldest first
        self.traits: set[Role] = {*traits, *(parent.traits if parent else ())}
        self.item: Kind | None = parent.item if parent else None  # of its subscripts and elements
        self.arithmetic: Kind | None = parent.arithmetic if parent else None  # of operators applied to it
        self.method_rows = Rows()
        self.attribute_kinds: dict[str, Kind] = {}
        self.hooks: list[Hook] = []

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def is_a(self, name: str) -> bool:
        return any(each.name == name for each in self.lineage)

    def holding(self, item: Kind) -> Kind:
        self.item = item
        return self

    def array(self) -> Kind:
        """Declare that subscripts and operators give this same kind."""
        self.item = self.arithmetic = self
        return self

    def methods(self, names: str, *roles: Role, excluding: str = "", **fields: Unpack[Fields]) -> None:
        """Describe methods; `__call__` is a call of the object itself."""
        self.method_rows.add(names.split(), Row(frozenset(roles), **fields), excluding.split())

    def attributes(self, names: str, kind: Kind) -> None:
        self.attribute_kinds.update(dict.fromkeys(names.split(), kind))

    def evidence(self, *uses: str) -> None:
        """An object of unknown origin is of this kind if it gets all the methods of one of `uses`.

        `run(feed_dict)` stands for a call of `run` with that keyword.
        """
        EVIDENCE.extend((frozenset(use.split()), self) for use in uses)

    def hook(
        self,
        names: str,
        every: Period,
        inside: tuple[Role, ...] = (),
        then: tuple[Role, ...] = (),
    ) -> None:
        self.hooks.append(Hook(tuple(names.split()), every, frozenset(inside), frozenset(then)))


UNKNOWN_OBJECT = Kind("object of unknown kind")  # its methods apply only where no kind is known
EVERY_OBJECT = Kind("object")  # its methods apply whatever the kind

FUNCTIONS = Rows()
ALIASES: dict[str, str] = {}
EVIDENCE: list[tuple[frozenset[str], Kind]] = []
PACKAGES: set[str] = set()
TRAINING_WORDS: set[str] = set()
WRAPPED_ATTRIBUTES: set[str] = set()  # where wrappers of models keep the model


def functions(module: str, names: str, *roles: Role, excluding: str = "", **fields: Unpack[Fields]) -> None:
    """Describe the functions and classes `names` of each of the modules in `module`."""
    row = Row(frozenset(roles), **fields)
    for prefix in module.split():
        qualified = [f"{prefix}.{name}" for name in names.split()]
        FUNCTIONS.add(qualified, row, [f"{prefix}.{name}" for name in excluding.split()])


def alias(canonical: str, others: str) -> None:
    """Read each of the dotted names `others` as `canonical`. Their parents are already canonical."""
    ALIASES.update(dict.fromkeys(others.split(), canonical))


def packages(names: str) -> None:
    """Declare top-level names that always mean the framework, whatever a project calls its own files."""
    PACKAGES.update(names.split())


def training_words(names: str) -> None:
    """Declare names that show a file to be about training, so that its calls are followed further."""
    TRAINING_WORDS.update(names.split())

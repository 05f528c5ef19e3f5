"""The catalogue's records: a `Row` describes a function or method, and a `Kind` a type of object."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from types import MappingProxyType
from typing import TYPE_CHECKING, Literal

from trainlint.frameworks.roles import Parameter, Role

if TYPE_CHECKING:
    from trainlint.frameworks.catalogue import Catalogue

# What a call may do with its arguments beyond its roles. With "arguments" it may hold on to them or change
# them, but only as its model says; with "anything" they are as good as handed to unknown code.
Keeps = Literal["nothing", "arguments", "anything"]
# What a call returns in place of a new object: its receiver, its first argument, or all its arguments.
Gives = Literal["receiver", "first", "arguments"]
# What calling a wrapper returns: the wrapped function's result, that and a gradient, or something else.
Wraps = Literal["result", "result and gradient", "other"]
# How often a framework calls a hook. "index" is once for each index below the object's length.
Period = Literal["run", "epoch", "step", "evaluation step", "index"]

RECEIVER = "self"  # stands for the receiver among the parameters of a method


@dataclass(frozen=True, eq=False)
class Row:
    """All that the models say of one function or method."""

    roles: frozenset[Role] = frozenset()
    keeps: Keeps | tuple[str, ...] = "anything"  # a tuple is "arguments" for these parameters alone
    returns: Kind | None = None
    signature: tuple[str, ...] = ()  # the leading parameters, which may be given by position
    parameters: Mapping[Parameter, tuple[str, ...]] = field(default_factory=lambda: MappingProxyType({}))
    gives: Gives | None = None
    wraps: Wraps | None = None  # the first argument is a callable, which runs when the result is called
    forwards: str = ""  # the method of a subclass that this method runs
    note: str = ""  # a word whose meaning one of the roles gives


NO_ROW = Row()


@dataclass(frozen=True)
class Hook:
    """Methods that a framework calls on instances of a subclass, in this order."""

    names: tuple[str, ...]
    every: Period
    inside: frozenset[Role]  # the framework runs them in a scope with these roles
    then: frozenset[Role]  # and does this with their result


@dataclass(frozen=True, eq=False, repr=False)
class Kind:
    """A type of object that a library makes. It has the traits, hooks and members of its ancestors."""

    name: str  # such as "torch.Module"
    title: str  # such as "PyTorch module"
    ancestry: tuple[str, ...]  # the names of its ancestors, oldest first, and its own
    traits: frozenset[Role]
    hooks: tuple[Hook, ...]
    _item: str | None
    _parts: tuple[str, ...]
    _arithmetic: str | None
    _catalogue: Catalogue

    def __repr__(self) -> str:
        return f"<{self.name}>"

    def is_a(self, name: str) -> bool:
        return name in self.ancestry

    def method(self, name: str) -> Row:
        """The row of a method. `__call__` is a call of the object itself."""
        return self._catalogue.method(self, name)

    @cached_property
    def item(self) -> Kind | None:
        """The kind of `x[i]` and of the items that iterating over `x` gives."""
        return self._catalogue.kind(self._item) if self._item else None

    def part(self, position: object) -> Kind | None:
        """The kind of `x[position]`, which in a tuple may differ from place to place."""
        if isinstance(position, int) and 0 <= position < len(self._parts):
            return self._catalogue.kind(self._parts[position])
        return self.item

    @cached_property
    def arithmetic(self) -> Kind | None:
        """The kind of `x + y` and of other operators' results."""
        return self._catalogue.kind(self._arithmetic) if self._arithmetic else None

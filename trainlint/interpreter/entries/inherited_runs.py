"""Find the inherited methods that run a subclass's overrides in a loop, as a base trainer's `fit` does.

A subclass that is chosen by name has no visible caller. Its `step` is still judged in that loop.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import lru_cache

from trainlint import syntax
from trainlint.interpreter.values import Class
from trainlint.syntax.traversal import walk


@dataclass
class _Uses:
    """What some methods do with `self`."""

    reads: set[str] = field(default_factory=set)  # attributes and methods
    sets: set[str] = field(default_factory=set)
    has_loop: bool = False

    def include(self, other: "_Uses") -> None:
        self.reads |= other.reads
        self.sets |= other.sets
        self.has_loop |= other.has_loop


class Methods:
    """The methods of a class and its bases, with what each does with `self` as it is written."""

    def __init__(self, of: Class) -> None:
        self._direct: dict[str, _Uses] = {}
        for ancestor in reversed(of.mro):
            for member in ancestor.definition.body if ancestor.definition else ():
                if type(member) is syntax.Function:
                    overridden, uses = self._direct.get(member.name), _Uses()
                    uses.include(_uses_of(member))
                    if overridden and member.name in uses.reads:  # through `super()`
                        uses.include(overridden)
                    self._direct[member.name] = uses
        called = {read for name, uses in self._direct.items() for read in uses.reads if read != name}
        self._public = [
            name for name in self._direct if name not in called and (name == "__call__" or name[:2] != "__")
        ]

    def runs_of(self, overrides: Iterable[str]) -> list[str]:
        """The methods that no other calls, and that lead to a loop and to any of `overrides`."""
        reached = ((name, self._with_callees(name)) for name in self._public)
        return [name for name, uses in reached if uses.has_loop and not uses.reads.isdisjoint(overrides)]

    def preparing(self, run: str) -> list[str]:
        """The methods, such as `setup`, that set what `run` reads and neither it nor the constructor sets."""
        uses = self._with_callees(run)
        missing = uses.reads - uses.sets - self._with_callees("__init__").sets
        return [name for name in self._public if not missing.isdisjoint(self._with_callees(name).sets)]

    def _with_callees(self, name: str) -> _Uses:
        total, pending, seen = _Uses(), [name], {name}
        while pending:
            if uses := self._direct.get(pending.pop()):
                total.include(uses)
                pending += uses.reads - seen
                seen |= uses.reads
        return total


@lru_cache(256)  # a base is read once for all of its subclasses
def _uses_of(method: syntax.Function) -> _Uses:
    uses = _Uses()
    own = method.parameters[0].name if method.parameters else None
    assigned: set[syntax.Syntax] = set()
    for part in walk(method):
        match part:
            case syntax.Repeat():
                uses.has_loop = True
            case syntax.Assign():
                assigned.update(part.targets)
            case syntax.Display() if part in assigned:
                assigned.update(part.items)
            case syntax.Attribute(base=syntax.Name(name=name) | syntax.Call(callee=syntax.Name(name=name))):
                if name in (own, "super"):
                    (uses.sets if part in assigned else uses.reads).add(part.name)
    return uses

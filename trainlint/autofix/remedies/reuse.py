"""Remedies that build something once where it was built on every pass of a loop."""

from dataclasses import dataclass, field
from typing import Literal

from trainlint.autofix.remedies import Remedy
from trainlint.findings import Place, Span

# How a local name enters the key of a cache: itself, its items, or the text of the settings read from it.
KeyPart = Literal["whole", "items", "text"]


@dataclass(frozen=True)
class Run:
    """A call that runs a graph."""

    span: Span
    feed_position: int  # of its `feed_dict` parameter
    session: Span | None  # none for the default session


@dataclass(frozen=True)
class Feed:
    """An expression that changes, so that a placeholder takes its place."""

    span: Span
    name: str
    dtype: str | Span  # the name of a type, or a tensor that has it
    runs: tuple[Run, ...]


@dataclass(frozen=True)
class Setting:
    """An argument that is set on the reused object, which is `{0}` in the template. The value is `{1}`."""

    span: Span
    template: str
    has_default: bool  # the object can be made without it
    is_bound_before: bool = False  # it is a variable that has its first value before the loop


@dataclass(frozen=True)
class Filling:
    """A change to a list or a dict that each pass makes anew. It has to go wherever the making goes."""

    made: Span
    change: Span | None  # none if it is written in a caller


@dataclass(frozen=True, kw_only=True)
class BuildOnce(Remedy):
    """Take the expressions `built`, which lie in one function, out of the passes that repeat them.

    The statements that they need go with them, if all their calls are among the `inert` ones.
    """

    built: tuple[Place, ...]
    name: str  # for what has none yet
    inert: frozenset[Span]  # the calls that only build
    rebound: frozenset[str]  # outer names, and attributes with a leading dot, that do not stay as they are
    tensorflow: str | None = None  # the module that holds the graph API, if this is about a graph
    feeds: tuple[Feed, ...] = ()
    unused: tuple[Span, ...] = ()  # arguments that change, but that the callee never reads
    savers: tuple[Span, ...] = ()  # calls that make a checkpoint saver
    rate: Setting | None = None  # a learning rate that changes
    fillings: frozenset[Filling] = frozenset()
    unbroken: frozenset[Span] = frozenset()  # inner loops that move whole or not at all


@dataclass(frozen=True, kw_only=True)
class Hoist(BuildOnce):
    """Build before a loop of the same function."""

    loop: Span
    passable: frozenset[Span] = frozenset()  # the `try` statements whose handlers are not there for it
    may_be_skipped: bool = False  # the loop may end without having built it
    starts_state: bool = False  # it makes the first value of something that the loop then carries
    slots_run: Run | None = None  # a run in the session that has to initialise new variables
    initializer: Span | None = None  # the run that initialises all variables before the loop


@dataclass(frozen=True, kw_only=True)
class Cache(BuildOnce):
    """Build in place, the first time only, and keep the result."""

    loop: Span | None = None  # if it is in the same function, so that the cache can stand before it
    # The local names that are stable and hashable.
    keys: dict[str, KeyPart] = field(default_factory=dict, hash=False)
    owner: str | None = None  # the name of `self`, if that is one object throughout
    slots_run: Run | None = None  # as for `Hoist`


@dataclass(frozen=True, kw_only=True)
class LoadVariable(Remedy):
    """Turn a run of nothing but a new assignment into a call of the variable's `load`."""

    run: Place
    assignment: Span
    variable: Span
    value: Span
    session: Span | None


@dataclass(frozen=True, kw_only=True)
class KeepInSlots(Remedy):
    """Keep in one variable per weight what is stored, as a tensor, in `store`."""

    store: Place
    shaped: Span  # a tensor with the shape of the state
    is_weight: bool  # it is the weight itself, and not its gradient
    tensorflow: str
    starts_at_zero: bool  # if not, a branch for the first step has to show that it does
    only_builds: bool  # its function does nothing but return the update
    changing: frozenset[str]  # the names, and attributes with a leading dot, that may differ between calls

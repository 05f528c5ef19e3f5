"""What `Hoist` and `Cache` are told about the code that they move."""

from dataclasses import dataclass
from typing import Literal

from trainlint.api import Place, Span
from trainlint.api.cst import Outline
from trainlint.api.fixes import Codemod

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
    """A change to a list or a dict that each iteration makes anew. It has to go wherever the making goes."""

    made: Span
    change: Span | None  # none if it is written in a caller


@dataclass(frozen=True, kw_only=True)
class BuildOnce(Codemod):
    """Take the expressions `built`, which lie in one function, out of the loop that repeats them.

    The statements that they need go with them, if all their calls are among the `inert` ones.
    """

    built: tuple[Place, ...]
    name: str  # for what has none yet
    inert: frozenset[Span]  # the calls that only build
    own_names: tuple[tuple[Span, str], ...] = ()  # for each of several such expressions
    rebound: frozenset[str] = frozenset()  # outer names, and attributes with a leading dot, that change
    tensorflow: str | None = None  # the module that holds the graph API, if this is about a graph
    feeds: tuple[Feed, ...] = ()
    unused: tuple[Span, ...] = ()  # arguments that change, but that the callee never reads
    savers: tuple[Span, ...] = ()  # calls that make a checkpoint saver
    rate: Setting | None = None  # a learning rate that changes
    fillings: frozenset[Filling] = frozenset()
    unbroken: frozenset[Span] = frozenset()  # inner loops that move whole or not at all

    def shows_earlier_value(self, outline: Outline, name: str) -> bool:
        """Whether other code relies on what the variable `name` holds before it is built."""
        return False

"""How a codemod declines."""

from typing import TypeVar

_T = TypeVar("_T")


class Unfixable(Exception):
    """A precondition cannot be shown, so the finding keeps its advice and gets no fix."""


def require(condition: object, reason: str) -> None:
    if not condition:
        raise Unfixable(reason)


def expect(node: object, kind: type[_T], reason: str) -> _T:
    """`node`, which has to be a `kind`."""
    if not isinstance(node, kind):
        raise Unfixable(reason)
    return node

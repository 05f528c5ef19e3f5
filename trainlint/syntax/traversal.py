"""Go through the records inside a record."""

from collections.abc import Iterator
from functools import lru_cache

from msgspec.structs import astuple

from trainlint import syntax

_WALKS_KEPT = 8192  # every script that imports a module asks about the same definitions


def walk(code: syntax.Syntax) -> Iterator[syntax.Syntax]:
    """`code` and all the statements and expressions inside it."""
    return iter(_parts(code))


@lru_cache(_WALKS_KEPT)
def _parts(code: syntax.Syntax) -> list[syntax.Syntax]:
    found = []
    pending: list[object] = [code]
    while pending:
        part = pending.pop()
        if isinstance(part, syntax.Syntax):
            found.append(part)
            pending += astuple(part)[2:]  # without its file and number
        elif isinstance(part, (list, tuple)):
            pending += part
    return found

"""Go through the records inside a record."""

from collections.abc import Iterator

from trainlint import syntax


def walk(code: syntax.Syntax) -> Iterator[syntax.Syntax]:
    """`code` and all the statements and expressions inside it."""
    pending: list[object] = [code]
    while pending:
        part = pending.pop()
        if isinstance(part, syntax.Syntax):
            yield part
            pending += [getattr(part, name) for name in part.__struct_fields__]
        elif isinstance(part, (list, tuple)):
            pending += part

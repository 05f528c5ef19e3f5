"""Show a changed file as a unified diff; a notebook, cell by cell."""

import codecs
from collections.abc import Iterator
from difflib import unified_diff
from itertools import islice

from trainlint.sources import Source, read_source


def diff(name: str, before: bytes, after: bytes) -> Iterator[tuple[str, str]]:
    """Each line and its line end. For a script in UTF-8, they make a patch that `patch -p0` applies."""
    old, new = read_source(name, before), read_source(name, after)
    if not old.cells:
        yield from _hunks(name, _script_lines(old, before), _script_lines(new, after))
    for one, other in zip(old.cells, new.cells, strict=True):
        lines = ([line + "\n" for line in cell.lines] for cell in (one, other))
        yield from _hunks(f"{name}:cell {one.number}", *lines)


def _script_lines(source: Source, data: bytes) -> list[str]:
    ends = ["\r\n" if line.endswith(b"\r\n") else "\n" for line in data.splitlines(keepends=True)]
    written = source.shown_lines(None)
    if written[-1]:
        ends[-1] = ""
    lines = [line + end for line, end in zip(written, ends, strict=False)]
    if data.startswith(codecs.BOM_UTF8) and lines:
        lines[0] = "\ufeff" + lines[0]
    return lines


def _hunks(name: str, old: list[str], new: list[str]) -> Iterator[tuple[str, str]]:
    if old != new:
        # `patch` takes a name to end at the first space unless a tab follows it.
        end = "\t\n" if " " in name and ":cell " not in name else "\n"
        yield from ((f"--- {name}", end), (f"+++ {name}", end))
    for line in islice(unified_diff(old, new), 2, None):
        text = line.rstrip("\r\n")
        yield text, line[len(text) :] or "\n"
        if text == line:
            yield "\\ No newline at end of file", "\n"

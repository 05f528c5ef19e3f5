"""The file patterns of `exclude` and `per-file-ignores`, read as Ruff reads them."""

import fnmatch
import glob
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

_CHOICE = re.compile(r"\{(?P<options>[^{}]*,[^{}]*)\}|(?<![^/])\*\*/")


class Globs:
    """A pattern matches a base name anywhere, or a path from `base`. A `*` crosses folders."""

    def __init__(self, patterns: Iterable[str], base: Path) -> None:
        plain = [expanded for pattern in patterns for expanded in _spell_out(pattern.replace("\\", "/"))]
        folder = glob.escape(base.as_posix())
        self._names = _any_of(pattern.rstrip("/") for pattern in plain)
        self._paths = _any_of(
            posixpath.normpath(pattern if Path(pattern).is_absolute() else posixpath.join(folder, pattern))
            for pattern in plain
        )

    def match(self, path: str) -> bool:
        """`path` is absolute, with forward slashes."""
        return bool(self._names.match(path.rpartition("/")[2]) or self._paths.match(path))


def _spell_out(pattern: str) -> Iterator[str]:
    """Expand `{a,b}` and `**/`, which `fnmatch` lacks."""
    choice = _CHOICE.search(pattern)
    if choice is None:
        yield pattern
        return
    for option in choice["options"].split(",") if choice["options"] else ("", "*/"):
        yield from _spell_out(pattern[: choice.start()] + option + pattern[choice.end() :])


def _any_of(patterns: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, patterns)) or "(?!)")

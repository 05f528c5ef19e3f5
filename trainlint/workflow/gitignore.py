"""What git ignores.

pathspec's regexes also match all that is under a folder, where git judges each entry by itself. So every
pattern and path here gets one more segment, which marks its end and says whether it is a folder.
"""

from __future__ import annotations

import os
import re
import string
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

_FOLDER, _FILE, _EITHER = "/\0d", "/\0f", "/\0?"

# pathspec hands brackets to `re` as they are, so they are taken out of a pattern and translated here.
_ESCAPE_OR_BRACKETS = re.compile(
    r"\\.|\[([!^]|(?![!^]))((?:\]|(?!\]))(?:\[:\w*:\]|\\.|(?!\[:\w*:\])[^\]\\])*)\]"
)
_MEMBER = re.compile(r"\[:(\w*):\]|\\?(.)(?:-\\?(.))?")
_BRACKETS = "\uffff"  # stands for them meanwhile; Unicode keeps it for such uses
_CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": r" \t",
    "cntrl": r"\x01-\x1f\x7f",
    "digit": "0-9",
    "graph": "!-~",
    "lower": "a-z",
    "print": " -~",
    "punct": re.escape(string.punctuation),
    "space": r" \t\n\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}


class _File:
    """One file's patterns, joined into two regexes: a walk asks about thousands of paths."""

    def __init__(self, lines: list[str], base: str) -> None:
        self._base = base
        self._lines = lines
        by_name: dict[int, str] = {}
        by_path: dict[int, str] = {}
        for index, line in enumerate(lines):
            glob = line.rstrip().removeprefix("!")
            if glob.strip("/") and not line.startswith("#"):
                (by_path if "/" in glob.rstrip("/") else by_name)[index] = glob
        self._names, self._paths = _last_of(by_name), _last_of(by_path)

    def verdict(self, path: str, name: str) -> bool | None:
        """Whether the last matching line ignores `path`. None if no line matches."""
        matches = self._names.match(name), self._paths.match(path[len(self._base) :])
        indexes = [int(match.lastgroup[1:]) for match in matches if match and match.lastgroup]
        return not self._lines[max(indexes)].startswith("!") if indexes else None


@dataclass(frozen=True)
class GitIgnore:
    """The files in force in one folder, the nearest first. Paths are relative to the project root."""

    files: tuple[_File, ...] = ()

    def reading(self, file: Path, base: str) -> GitIgnore:
        """Add the patterns of `file`, which start from `base` (empty, or ending in a slash)."""
        if not (os.path.isfile(file) and os.access(file, os.R_OK)):
            return self
        lines = file.read_text("utf-8-sig", "surrogateescape").split("\n")
        return GitIgnore((_File(lines, base), *self.files))

    def ignores(self, path: str, is_folder: bool) -> bool:
        end = _FOLDER if is_folder else _FILE
        verdicts = (file.verdict(path + end, path.rpartition("/")[2] + end) for file in self.files)
        return next((verdict for verdict in verdicts if verdict is not None), False)


def _last_of(globs: Mapping[int, str]) -> re.Pattern[str]:
    """A regex whose matching group is named for the last line that matches."""
    choices = (f"(?P<_{index}>{_regex(glob)})" for index, glob in reversed(list(globs.items())))
    return re.compile("|".join(choices) or "(?!)")


def _regex(glob: str) -> str:
    from pathspec import GitIgnoreSpec

    brackets: list[str] = []

    def set_aside(match: re.Match[str]) -> str:
        if match[2] is None:
            return match[0]
        brackets.append(_one_of(match[2], negated=bool(match[1])))
        return _BRACKETS

    body = "/" + _ESCAPE_OR_BRACKETS.sub(set_aside, glob.replace(_BRACKETS, "?").strip("/"))
    if body.endswith("/**"):
        body += "/*"  # what is inside the folder, but not the folder
    try:
        [pattern] = GitIgnoreSpec.from_lines([body + (_FOLDER if glob.endswith("/") else _EITHER)]).patterns
    except (ValueError, re.error):
        return "(?!)"  # git skips a malformed line too
    if pattern.regex is None:
        return "(?!)"
    pieces = re.sub(r"\(\?P<\w+>", "(?:", pattern.regex.pattern).split(_BRACKETS)
    return "".join(piece + after for piece, after in zip(pieces, [*brackets, ""], strict=True))


def _one_of(members: str, *, negated: bool) -> str:
    """The regex for what is between brackets, such as `a-f[:digit:]`. It never matches a slash."""
    ranges = ""
    for name, first, last in _MEMBER.findall(members):
        if first:
            ranges += f"{re.escape(first)}-{re.escape(max(first, last))}"
        elif name in _CLASSES:
            ranges += _CLASSES[name]
        else:
            return "(?!)"
    return f"(?!/)[{'^' * negated}{ranges}]"

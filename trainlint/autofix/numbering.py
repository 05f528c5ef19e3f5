"""Number the names that fixes bring in, so that fixes which were planned apart can land together."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from itertools import chain, count

from trainlint.findings import Edit, Fix, NewName

_WORD = re.compile(r"\w+")


def numbered(stem: str) -> Iterator[str]:
    """The names to try, in order: `key`, `key_2`, `key_3` and so on."""
    return chain([stem], (f"{stem}_{n}" for n in count(2)))


class Numbering:
    """Gives each fix of a round the names that it would get if those before it had been applied."""

    def __init__(self, text_of: Callable[[str], str]) -> None:
        self._words = cache(lambda path: frozenset(_WORD.findall(text_of(path))))
        self._given: set[tuple[str, str]] = set()
        self._untried: dict[tuple[str, str], Iterator[str]] = {}

    def edits_of(self, fix: Fix) -> tuple[Edit, ...] | None:
        """The edits of `fix`, with its new names numbered. None if one is taken and cannot be renamed."""
        written = {(edit.place.path, word) for edit in fix.edits for word in _WORD.findall(edit.text)}
        used = [new for new in fix.new_names if (new.path, new.name) in written]
        clashes = [new for new in used if (new.path, new.name) in self._given]
        # A word that a comment or a string has too cannot be told from the name in the text of an edit.
        if any(new.stem is None or new.name in self._words(new.path) for new in clashes):
            return None
        self._given.update((new.path, new.name) for new in used)
        renamed = {(new.path, new.name): self._next_name(new) for new in clashes}
        return tuple(_renamed(edit, renamed) for edit in fix.edits) if renamed else fix.edits

    def _next_name(self, taken: NewName) -> str:
        path, stem = taken.path, taken.stem or taken.name
        untried = self._untried.setdefault((path, stem), numbered(stem))
        in_file = self._words(path)
        name = next(name for name in untried if (path, name) not in self._given and name not in in_file)
        self._given.add((path, name))
        return name


def _renamed(edit: Edit, names: dict[tuple[str, str], str]) -> Edit:
    return Edit(edit.place, _WORD.sub(lambda word: names.get((edit.place.path, word[0]), word[0]), edit.text))

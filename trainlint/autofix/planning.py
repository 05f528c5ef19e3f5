"""The base of all codemods, and the draft that they work on."""

from collections.abc import Callable
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable
from trainlint.autofix.toolkit.editor import Editor
from trainlint.findings import Edit, Fix, NewName, Place
from trainlint.sources import Source


class Draft:
    """The edits of one fix, in any number of files."""

    def __init__(self, read: Callable[[str], Source]) -> None:
        self.read = read
        self._editors: dict[str, Editor] = {}
        self._places: set[Place] = set()

    def editor(self, place: Place) -> Editor:
        """The editor of the file that a place is in."""
        self._places.add(place)
        if place.path not in self._editors:
            self._editors[place.path] = Editor(self.read(place.path))
        return self._editors[place.path]

    def edits(self) -> tuple[Edit, ...]:
        return tuple(edit for path in sorted(self._editors) for edit in self._editors[path].edits())

    def new_names(self) -> tuple[NewName, ...]:
        editors = sorted(self._editors.items())
        return tuple(NewName(path, *each) for path, editor in editors for each in editor.new_names.items())

    def sites(self) -> tuple[Place, ...]:
        """The places that codemods have asked to edit, and the statements that new code is put beside."""
        anchors = (
            Place(path, (each.lineno, each.col_offset, each.lineno, each.col_offset))
            for path, editor in self._editors.items()
            for each in editor.anchors
        )
        return tuple(sorted(self._places.union(anchors)))


@dataclass(frozen=True, kw_only=True)
class Codemod:
    """Of nested codemods, only the outermost one's fields after `message` count."""

    safe: bool
    message: str
    # The rule has looked at each run of the edited code in this trace, also those that have no finding.
    suits_every_run: bool = False
    # Top-level variables or attributes that change in form. An importer's read of one rules the fix out.
    alters: frozenset[str] = frozenset()
    # The call that reads a file whose contents change. Any other file that makes it rules the fix out.
    file_reader: str | None = None

    def apply(self, draft: Draft) -> None:
        """Make the change in `draft`, or raise `Unfixable`."""
        raise NotImplementedError

    def plan(self, read: Callable[[str], Source]) -> Fix | None:
        """The edits that the codemod makes, or None when it cannot be shown that they are right."""
        draft = Draft(read)
        try:
            self.apply(draft)
            edits = draft.edits()
        except (Unfixable, RecursionError):
            return None
        return Fix(self.safe, self.message, edits, draft.sites(), draft.new_names()) if edits else None

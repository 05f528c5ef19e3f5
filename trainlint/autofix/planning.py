"""The base class of all fixes, and the draft in which they make their changes."""

from collections.abc import Callable
from dataclasses import dataclass

from libcst import CSTLogicError, CSTValidationError

from trainlint.autofix.drafts.file import FileDraft
from trainlint.autofix.errors import Unfixable
from trainlint.findings import Fix, NewName, Place
from trainlint.sources import Source
from trainlint.syntax.trees import tree_of


@dataclass(frozen=True, kw_only=True)
class Codemod:
    """A change to LibCST's tree that mends a finding.

    Where codemods are nested, only the outermost one's fields count, so the inner ones leave them out.
    """

    safe: bool = False
    message: str = ""
    # The rule has looked at each run of the edited code in this trace, also those that have no finding.
    suits_every_run: bool = False
    # Top-level variables or attributes that change in form. An importer's read of one rules the fix out.
    alters: frozenset[str] = frozenset()
    # The call that reads a file whose contents change. Any other file that makes it rules the fix out.
    file_reader: str | None = None

    def apply(self, draft: "Draft") -> None:
        """Make the change in `draft`, or raise `Unfixable`. Each subclass defines this."""
        raise NotImplementedError

    def plan(self, read: Callable[[str], Source]) -> Fix | None:
        """The edits that this codemod makes. None if it declines or changes nothing."""
        draft = Draft(read)
        try:
            self.apply(draft)
            return draft.as_fix(self.safe, self.message)
        except (Unfixable, RecursionError, CSTLogicError, CSTValidationError):
            return None


class Draft:
    """The changes of one fix, in any number of files."""

    def __init__(self, read: Callable[[str], Source]) -> None:
        self.read = read
        self._files: dict[str, FileDraft] = {}
        self._places: set[Place] = set()

    def file(self, place: Place) -> FileDraft:
        """The draft of the file that `place` is in. The engine checks who else runs the code at `place`."""
        self._places.add(place)
        if place.path not in self._files:
            self._files[place.path] = FileDraft(tree_of(self.read(place.path)))
        return self._files[place.path]

    def as_fix(self, safe: bool, message: str) -> Fix | None:
        files = sorted(self._files.items())
        edits = tuple(edit for _, file in files for edit in file.edits())
        starts = ((path, file.outline.start(anchor)) for path, file in files for anchor in file.anchors)
        sites = self._places.union(Place(path, (*start, *start)) for path, start in starts)
        names = tuple(NewName(path, *name) for path, file in files for name in file.new_names.items())
        return Fix(safe, message, edits, tuple(sorted(sites)), names) if edits else None

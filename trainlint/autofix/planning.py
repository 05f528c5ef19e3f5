"""Run the codemod that is registered for a remedy."""

import importlib
import pkgutil
from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

from trainlint.autofix import codemods
from trainlint.autofix.errors import Unfixable
from trainlint.autofix.remedies import Remedy
from trainlint.autofix.remedies.general import FirstOf
from trainlint.autofix.toolkit.editor import Editor
from trainlint.findings import Edit, Fix, NewName, Place
from trainlint.sources import Source

_R = TypeVar("_R", bound=Remedy)
_Codemod = Callable[[_R, "Draft"], None]

_registered: dict[type[Remedy], _Codemod[Any]] = {}


class Draft:
    """The edits of one fix, in any number of files."""

    def __init__(self, read: Callable[[str], Source]) -> None:
        self._read = read
        self._editors: dict[str, Editor] = {}
        self._places: set[Place] = set()

    def editor(self, place: Place) -> Editor:
        """The editor of the file that a place is in."""
        self._places.add(place)
        if place.path not in self._editors:
            self._editors[place.path] = Editor(self._read(place.path))
        return self._editors[place.path]

    def carry_out(self, remedy: Remedy) -> None:
        if isinstance(remedy, FirstOf):
            possible = next((each for each in remedy.remedies if plan(each, self._read)), None)
            if possible is None:
                raise Unfixable("none of the remedies can be carried out")
            self.carry_out(possible)
        else:
            _codemods()[type(remedy)](remedy, self)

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


def codemod(kind: type[_R]) -> Callable[[_Codemod[_R]], _Codemod[_R]]:
    """Register the function that carries out one kind of remedy. It declines by raising `Unfixable`."""

    def register(function: _Codemod[_R]) -> _Codemod[_R]:
        _registered[kind] = function
        return function

    return register


def plan(remedy: Remedy, read: Callable[[str], Source]) -> Fix | None:
    """The edits that carry out a remedy, or None when it cannot be shown that they are right."""
    if isinstance(remedy, FirstOf):
        return next(filter(None, (plan(each, read) for each in remedy.remedies)), None)
    draft = Draft(read)
    try:
        draft.carry_out(remedy)
        edits = draft.edits()
    except (Unfixable, RecursionError):
        return None
    return Fix(remedy.safe, remedy.message, edits, draft.sites(), draft.new_names()) if edits else None


@cache
def _codemods() -> dict[type[Remedy], _Codemod[Any]]:
    for module in pkgutil.iter_modules(codemods.__path__):
        importlib.import_module(f"{codemods.__name__}.{module.name}")
    return _registered

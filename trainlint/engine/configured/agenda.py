"""Pick which of a script's configurations to follow next."""

from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass
from functools import cache, reduce

from trainlint.engine.configured.selections import Selection
from trainlint.engine.configured.shipped import Shipped
from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.interpreter.configuration import Route
from trainlint.interpreter.values import Call

_WEIGHT_OF_PART = 0.2  # a new trainer at the top counts for more than a few new parts inside it
_SELECTING_KEYS = ("_target_", "class_path")  # others are learnt from the traces

_Name = tuple[tuple[str, ...], str]  # a string that chooses code, and the keys that lead to it


@dataclass(frozen=True, eq=False)
class Variant:
    """The configuration `shipped` for the call `load`, and the defaults for all others."""

    load: Call
    routes: frozenset[Route]  # of `load`, and of the calls that other branches make in its place
    shipped: Shipped


class Agenda:
    """Hands out only the variants that choose other code than those before them, the most novel first."""

    def __init__(
        self, workspace: Workspace, program: Program, variants: list[Variant], keys: Set[str]
    ) -> None:
        self._workspace = workspace
        self._path = program.path
        self._texts = {
            one: [(keys, setting.text) for keys, setting in one.shipped.setting.texts()] for one in variants
        }
        self._keys = {*_SELECTING_KEYS, *keys}
        self._done: list[Variant] = []
        self._side: set[tuple[str, ...]] = {("name",)}  # the keys that have led to a side part, or to a label
        self._main: set[tuple[str, ...]] = set()  # and to a main part
        self._matters = cache(self._may_matter)

    def done(self, variant: Variant, chosen: Sequence[Selection], main: Iterable[Selection]) -> None:
        self._done.append(variant)
        self._keys.update(one.keys[-1] for one in chosen)
        self._side.update(one.keys for one in chosen)
        self._main.update(one.keys for one in main)

    def next(self) -> Variant | None:
        followed = {(one.routes, self._names(one)) for one in self._done}
        seen = {name for _, names in followed for name in names}
        novelty = {
            one: (
                not self.changes_only_side_parts(one),
                sum(_WEIGHT_OF_PART ** len(keys) for keys, _ in names - seen),
            )
            for one in self._texts
            if (one.routes, names := self._names(one)) not in followed
        }
        return max(novelty, key=novelty.__getitem__, default=None)

    def changes_only_side_parts(self, variant: Variant) -> bool:
        """Whether some variant with the same models, losses, optimizers and trainer has been followed."""
        names = self._main_names(variant)
        return any(one.routes == variant.routes and self._main_names(one) == names for one in self._done)

    def _main_names(self, variant: Variant) -> set[_Name]:
        return {name for name in self._names(variant) if name[0] in self._main or name[0] not in self._side}

    def _names(self, variant: Variant) -> frozenset[_Name]:
        return frozenset(
            (keys, text)
            for keys, text in self._texts[variant]
            if keys[-1] in self._keys and self._matters(text)
        )

    def _may_matter(self, name: str) -> bool:
        """False for a library's name that is neither an object that rules know nor has a role: a logger."""
        package, *members = name.split(".")
        if not members or self._workspace.find_package(package, self._path, False) is not None:
            return True
        catalogue = self._workspace.catalogue
        row = catalogue.function(reduce(catalogue.canonical, members, catalogue.canonical("", package)))
        return bool(row.roles or row.returns)

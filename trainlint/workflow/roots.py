"""Find the root of the project that a folder belongs to."""

import os
import re
import sys
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from trainlint.dependencies import is_dependency_file
from trainlint.sources import is_python, read_file
from trainlint.workflow.discovery import Discovery, is_checkable
from trainlint.workflow.settings import SETTINGS_FILE, SettingsTree

_IMPORT = re.compile(
    r"^[ \t]*(?:from[ \t]+([\w.]+)[ \t]+import[\s(]+(\w*)|import[ \t]+([\w., \t]+))", re.MULTILINE
)

_Import = tuple[str, ...]  # the parts of a dotted name


def find_roots(folders: Collection[Path], settings: SettingsTree) -> dict[Path, Path]:
    """The project root of each of `folders`.

    That is its `marked_root`, or else the outermost folder that is given or that imports link a given one to.
    """
    marked = {folder: marked_root(folder) for folder in folders}
    unmarked = {folder for folder, root in marked.items() if root is None}
    outermost = {folder for folder in unmarked if unmarked.isdisjoint(folder.parents)}
    finder = _RootFinder(outermost, settings)
    roots: set[Path] = set()
    for folder in sorted(outermost):
        if roots.isdisjoint(folder.parents):
            roots.add(finder.outermost(folder))
    return {
        folder: root or next(above for above in reversed((folder, *folder.parents)) if above in roots)
        for folder, root in marked.items()
    }


def marked_root(folder: Path) -> Path | None:
    """The nearest git root, else the nearest folder with a `pyproject.toml`."""
    upwards = (folder, *folder.parents)
    marks = (above for mark in (".git", SETTINGS_FILE) for above in upwards if os.path.exists(above / mark))
    return next(marks, None)


def is_shared_folder(folder: Path) -> bool:
    """Whether `folder` holds unrelated projects, as `/`, the home and the temporary folder do."""
    from tempfile import gettempdir

    places = (os.path.expanduser("~"), gettempdir())
    real = folder.resolve()
    return real == real.parent or any(Path(place).resolve().is_relative_to(real) for place in places)


class _RootFinder:
    """Decides whether a given folder and a parent are one project, by imports and dependency files."""

    def __init__(self, given: Collection[Path], settings: SettingsTree) -> None:
        self._given = given
        self._settings = settings
        self._given_under = Counter(above for folder in given for above in (folder, *folder.parents))

    def outermost(self, folder: Path) -> Path:
        """The outermost parent that is one project with `folder`, or else `folder` itself.

        Only parents up to the working folder, and common parents of given paths, are considered.
        """
        parents = [
            parent
            for child, parent in pairwise((folder, *folder.parents))
            if parent.is_relative_to(Path.cwd()) or self._given_under[parent] > self._given_under[child]
        ]
        if not parents:
            return folder
        discovery = Discovery(folder, self._settings)
        discovery.walk(folder)
        imports = _outside_imports(folder, discovery.files)
        declares = any(map(is_dependency_file, discovery.files))
        linked = (
            parent for parent in reversed(parents) if self._is_same_project(folder, parent, imports, declares)
        )
        return next(linked, folder)

    def _is_same_project(self, folder: Path, parent: Path, imports: set[_Import], declares: bool) -> bool:
        tops = {parent / parts[0] for parts in imports if _is_module(parent, parts)}
        if is_shared_folder(parent):
            return any(top in self._given_under and not folder.is_relative_to(top) for top in tops)
        files = _files_in(parent)
        own_top = folder.relative_to(parent).parts[0]
        return bool(
            tops
            or "__init__.py" in files
            or (not declares and any(map(is_dependency_file, files)))
            or any(parts[0] == own_top and _is_module(parent, parts) for parts in _imports_of(parent, files))
            or any(  # as after `sys.path.append("../lib")`
                _common_parent(folder, other) == parent
                for parts in imports
                for other in self._holders.get(parts[0] + ".py", ())
            )
        )

    @cached_property
    def _holders(self) -> dict[str, list[Path]]:
        """The given folders that hold a file of each name."""
        holders = defaultdict(list)
        for folder in self._given:
            for name in _files_in(folder):
                holders[name].append(folder)
        return holders


def _common_parent(folder: Path, other: Path) -> Path | None:
    return next((parent for parent in folder.parents if parent in other.parents), None)


def _outside_imports(folder: Path, files: Collection[str]) -> set[_Import]:
    """The imports of `files` that cannot refer to one of those files."""
    own = {name.removesuffix(".py") for path in files for name in path.split("/")}
    return {parts for parts in _imports_of(folder, files) if parts[0] not in own}


def _imports_of(folder: Path, files: Iterable[str]) -> Iterator[_Import]:
    """A relative import counts without its dots."""
    for path in filter(is_python, files):
        for origin, member, modules in _IMPORT.findall(read_file(folder, path, {}).text):
            for dotted in [f"{origin}.{member}"] if origin else modules.split(","):
                parts = tuple(re.findall(r"\w+", dotted.partition(" as ")[0]))
                if parts and parts[0] not in sys.stdlib_module_names:
                    yield parts


def _is_module(base: Path, parts: _Import) -> bool:
    """A bare folder does not count: a clone called `transformers` is not what `import transformers` means."""
    stems = (os.path.join(base, *parts[: end + 1]) for end in range(len(parts)))
    return any(os.path.isfile(stem + ending) for stem in stems for ending in (".py", "/__init__.py"))


def _files_in(folder: Path) -> list[str]:
    try:
        return list(filter(is_checkable, os.listdir(folder)))
    except OSError:
        return []

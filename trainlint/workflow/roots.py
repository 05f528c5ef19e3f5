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
    """Without a mark, a root is the outermost folder that is given or that a given one is tied to."""
    marked = {folder: marked_root(folder) for folder in folders}
    unmarked = {folder for folder, root in marked.items() if root is None}
    outermost = {folder for folder in unmarked if unmarked.isdisjoint(folder.parents)}
    ties = _Ties(outermost, settings)
    roots: set[Path] = set()
    for folder in sorted(outermost):
        if roots.isdisjoint(folder.parents):
            roots.add(ties.outermost(folder))
    return {
        folder: root or next(each for each in reversed((folder, *folder.parents)) if each in roots)
        for folder, root in marked.items()
    }


def marked_root(folder: Path) -> Path | None:
    """The nearest git root, else the nearest folder with a `pyproject.toml`."""
    upwards = (folder, *folder.parents)
    marks = (each for mark in (".git", SETTINGS_FILE) for each in upwards if os.path.exists(each / mark))
    return next(marks, None)


def is_common_ground(folder: Path) -> bool:
    """Whether it holds everybody's files, as `/`, the home folder and the temporary folder do."""
    from tempfile import gettempdir

    places = (os.path.expanduser("~"), gettempdir())
    real = folder.resolve()
    return real == real.parent or any(Path(each).resolve().is_relative_to(real) for each in places)


class _Ties:
    """What binds the given folders to their parents. A parent with no tie may hold unrelated projects."""

    def __init__(self, given: Collection[Path], settings: SettingsTree) -> None:
        self._given = given
        self._settings = settings
        self._given_under = Counter(each for folder in given for each in (folder, *folder.parents))

    def outermost(self, folder: Path) -> Path:
        """In question are the parents up to the working folder, and those where given paths meet."""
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
        tied = (each for each in reversed(parents) if self._is_tied(folder, each, imports, declares))
        return next(tied, folder)

    def _is_tied(self, folder: Path, parent: Path, imports: set[_Import], declares: bool) -> bool:
        tops = {parent / each[0] for each in imports if _is_module(parent, each)}
        if is_common_ground(parent):
            return any(top in self._given_under and not folder.is_relative_to(top) for top in tops)
        files = _files_in(parent)
        own_top = folder.relative_to(parent).parts[0]
        return bool(
            tops
            or "__init__.py" in files
            or (not declares and any(map(is_dependency_file, files)))
            or any(each[0] == own_top and _is_module(parent, each) for each in _imports_of(parent, files))
            or any(  # as after `sys.path.append("../lib")`
                _meeting(folder, other) == parent
                for each in imports
                for other in self._holders.get(each[0] + ".py", ())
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


def _meeting(folder: Path, other: Path) -> Path | None:
    return next((each for each in folder.parents if each in other.parents), None)


def _outside_imports(folder: Path, files: Collection[str]) -> set[_Import]:
    """What the files import, but for the names that they may find among themselves."""
    own = {name.removesuffix(".py") for path in files for name in path.split("/")}
    return {each for each in _imports_of(folder, files) if each[0] not in own}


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

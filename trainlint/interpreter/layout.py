"""Resolve imports to the project's files, as Python would for a script that is run from its own folder."""

import posixpath
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property


class Layout:
    """Which modules exist. A module is given as its `.py` file, or as its folder if it has no such file."""

    def __init__(self, files: Iterable[str], src: Iterable[str] = ()) -> None:
        self._files = frozenset(path for path in files if path.endswith(".py"))
        self._folders = frozenset(folder for path in self._files for folder in _folders_above(path))
        self._src = [*("" if folder == "." else folder for folder in src), "src"]
        self._packages: dict[tuple[str, str, bool], str | None] = {}  # the same for all files of a folder

    def find_member(self, folder: str, name: str) -> str | None:
        """The module `name` in a folder, or with no name the folder's own."""
        stem = f"{folder}/{name}".strip("/")
        package = f"{stem}/__init__.py".lstrip("/")
        if package in self._files:
            return package
        if name and stem + ".py" in self._files:
            return stem + ".py"
        return stem if stem in self._folders else None

    def find_package(self, name: str, importer: str, edits_path: bool) -> str | None:
        """The module that `import name` means in the file `importer`."""
        if name not in self._names:
            return None
        folder, _, file = importer.rpartition("/")
        question = name, importer if file == f"{name}.py" else folder, edits_path
        if question not in self._packages:
            self._packages[question] = self._search(name, importer, edits_path)
        return self._packages[question]

    def files_under(self, folder: str) -> tuple[str, ...]:
        """The modules in `folder`, at any depth. The root is the folder ""."""
        prefix = f"{folder}/" if folder else ""
        return tuple(sorted(path for path in self._files if path.startswith(prefix)))

    def _search(self, name: str, importer: str, edits_path: bool) -> str | None:
        above = list(_folders_above(importer))
        outside = [folder for folder in above if f"{folder}/__init__.py".lstrip("/") not in self._files]
        if name in sys.stdlib_module_names:
            found = self.find_member(above[0], name) if above[0] in outside else None
            return found if found in self._files else None
        # A package's own folder comes last: only its scripts, and Python 2, import from there.
        roots = [*outside, *self._src, *above]
        candidates = [found for root in roots if (found := self.find_member(root, name))]
        # `from model import Net` in `utils/model.py` means another module, if there is one.
        if candidates := [module for module in candidates if module != importer] or candidates:
            return next((module for module in candidates if module in self._files), candidates[0])
        elsewhere = self._by_name.get(name, []) if edits_path else []
        return elsewhere[0] if len(elsewhere) == 1 else None

    @cached_property
    def _names(self) -> frozenset[str]:
        return frozenset([*self._by_name, *map(posixpath.basename, self._folders)])

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        modules: dict[str, list[str]] = {}
        for path in self._files:
            stem = path.removesuffix(".py").removesuffix("/__init__")
            modules.setdefault(posixpath.basename(stem), []).append(path)
        return modules


def folder_of(module: str) -> str | None:
    """The folder that holds a module's submodules, if it is a package."""
    folder, _, name = module.rpartition("/")
    if name == "__init__.py":
        return folder
    return None if module.endswith((".py", ".ipynb")) else module


def folder_above(path: str, levels: int) -> str:
    """The folder `levels` above `path`; 1 gives the folder that holds it."""
    for _ in range(levels):
        path = path.rpartition("/")[0]
    return path


def _folders_above(path: str) -> Iterator[str]:
    while path:
        path = folder_above(path, 1)
        yield path


def is_test_file(path: str) -> bool:
    """Whether `path` has a name that test runners collect. An evaluation script may have one too."""
    stem = posixpath.basename(path).removesuffix(".py")
    return stem.startswith("test_") or stem.endswith("_test")

"""Find a module's files on the search paths, and parse them with astroid.

astroid's own imports and inference are never used: they search `sys.path`, and load some compiled modules.
"""

import warnings
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from astroid import nodes
from astroid.builder import AstroidBuilder
from astroid.exceptions import AstroidBuildingError
from astroid.manager import AstroidManager

_SOURCE_SUFFIXES = (".py", ".pyi")  # the stub comes second, since only the code shows re-exports truly
_COMPILED_SUFFIXES = (".so", ".pyd")


class _Manager(AstroidManager):  # type: ignore[misc]
    def cache_module(self, module: nodes.Module) -> None:
        """astroid's cache is global and keyed by name, which two releases of one library share."""


class _Builder(AstroidBuilder):  # type: ignore[misc]
    """Builds trees and scopes, without the steps in which astroid would look into other modules."""

    def add_from_names_to_locals(self, node: nodes.ImportFrom, global_name: Collection[str]) -> None:
        """A star import is filed under the name `*`."""
        for name, alias in node.names:
            node.scope().set_local(alias or name, node)

    def delayed_assattr(self, node: nodes.AssignAttr) -> None:
        """`a.b = c` would need inference of `a`."""


@dataclass(frozen=True)
class ModuleFiles:
    name: str
    sources: tuple[Path, ...]  # its code and its stub, if it has them
    folders: tuple[Path, ...]  # where its submodules are, if it is a package

    @cached_property
    def trees(self) -> list[nodes.Module]:
        """The trees of those `sources` that parse."""
        return [tree for path in self.sources if (tree := _parse(path, self.name))]


def find_module(name: str, folders: Sequence[Path]) -> ModuleFiles | None:
    """The files of the module `name`, whose last part is looked for in `folders` as Python would."""
    stem = name.rpartition(".")[2]
    if not stem.isidentifier():
        return None
    namespace = tuple(folder / stem for folder in folders if (folder / stem).is_dir())
    for folder in folders:
        if sources := _sources(folder / stem, "__init__"):
            return ModuleFiles(name, sources, (folder / stem,))
        sources = _sources(folder, stem)
        if sources or any(path.suffix in _COMPILED_SUFFIXES for path in folder.glob(f"{stem}.*")):
            return ModuleFiles(name, sources, ())
    return ModuleFiles(name, (), namespace) if namespace else None


def module_names(folders: Sequence[Path]) -> list[str]:
    """The last names of the modules and packages that may be in `folders`."""
    paths = (path for folder in folders for path in folder.glob("[!.]*"))
    stems = {path.stem for path in paths if path.suffix in _SOURCE_SUFFIXES or path.is_dir()}
    return sorted(stem for stem in stems if not stem.startswith("__"))


def _sources(folder: Path, stem: str) -> tuple[Path, ...]:
    return tuple(path for suffix in _SOURCE_SUFFIXES if (path := folder / (stem + suffix)).is_file())


def _parse(path: Path, name: str) -> nodes.Module | None:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # such as invalid escapes, which are the library's business
            return _Builder(_Manager(), apply_transforms=False).file_build(str(path), name)
    except (AstroidBuildingError, RecursionError):
        return None

"""Group the given paths into projects."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from trainlint.engine.request import BUILT_IN_MODELS
from trainlint.frameworks.catalogue import Catalogue
from trainlint.frameworks.reading import ModelError
from trainlint.sources.configurations import is_configuration
from trainlint.workflow.discovery import Discovery, is_checkable
from trainlint.workflow.errors import UserError
from trainlint.workflow.roots import find_roots, is_shared_folder, marked_root
from trainlint.workflow.settings import Settings, SettingsTree


@dataclass(frozen=True)
class Project:
    """The files under one root that are analysed together. Paths are relative, with forward slashes."""

    root: Path
    files: tuple[str, ...]
    targets: frozenset[str]  # the files given, and those under the folders given
    settings: SettingsTree
    all_settings: frozenset[Settings]  # each governs some folder of the project
    warnings: tuple[str, ...]
    configurations: tuple[str, ...]  # the YAML, JSON and TOML files

    @property
    def codes(self) -> frozenset[str]:
        """The rules that are selected somewhere in the project."""
        return frozenset(code for settings in self.all_settings for code in settings.codes)

    @property
    def src(self) -> tuple[str, ...]:
        folders = {absolute(folder) for settings in self.all_settings for folder in settings.src}
        inside = (folder for folder in folders if self.root in folder.parents)
        return tuple(sorted(folder.relative_to(self.root).as_posix() for folder in inside))

    def catalogue(self) -> Catalogue:
        """The built-in models with the project's own. Raises `UserError` if one of those is wrong."""
        tables = sorted((settings.models, settings.harmless_calls) for settings in self.all_settings)
        files = tuple(dict.fromkeys(absolute(file) for models, _ in tables for file in models))
        harmless = tuple(sorted({pattern for _, patterns in tables for pattern in patterns}))
        try:
            return Catalogue(files, harmless) if files or harmless else BUILT_IN_MODELS
        except ModelError as error:
            raise UserError(str(error)) from None

    def settings_of(self, path: str) -> Settings:
        return self.settings.of((self.root / path).parent)


def find_projects(paths: Iterable[Path], settings: SettingsTree, *, force_exclude: bool) -> list[Project]:
    """Group `paths` by their roots. A path that is not a folder counts as a file, even if missing."""
    folders = {path: path if path.is_dir() else path.parent for path in map(absolute, paths)}
    roots = find_roots(set(folders.values()), settings)
    given: dict[Path, list[Path]] = {}
    for path, folder in folders.items():
        given.setdefault(roots[folder], []).append(path)
    return [_project(root, given[root], settings, force_exclude) for root in sorted(given)]


def absolute(path: Path) -> Path:
    """`path` made absolute, without resolving symbolic links, so that files keep their names."""
    return Path(os.path.abspath(path))


def _project(root: Path, given: list[Path], settings: SettingsTree, force_exclude: bool) -> Project:
    discovery = Discovery(root, settings)
    given = [path for path in given if not (force_exclude and discovery.is_excluded(path))]
    folders = [path for path in given if path.is_dir()]
    files = {path.relative_to(root).as_posix() for path in given if not path.is_dir()}
    prefixes = tuple(map(discovery.prefix, folders))
    if given and (marked_root(root) or not is_shared_folder(root)):
        discovery.walk(root)
    for folder in folders:
        discovery.walk(folder)
    targets = files | {path for path in discovery.files if path.startswith(prefixes)}
    for path in files:
        discovery.walk((root / path).parent)  # a file in an excluded folder needs its neighbours too
    return Project(
        root,
        tuple(
            sorted(
                discovery.files | {path for path in files if is_checkable(path) or not is_configuration(path)}
            )
        ),
        frozenset(targets),
        settings,
        frozenset(discovery.settings_met),
        tuple(
            f"Cannot read the folder {root / prefix}: {cause}"
            for prefix, cause in sorted(discovery.unreadable.items())
            if prefix.startswith(prefixes)
        ),
        tuple(sorted(discovery.configurations)),
    )

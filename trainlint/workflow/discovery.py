"""Find a project's files."""

import os
from collections.abc import Collection
from functools import cache
from pathlib import Path
from typing import NamedTuple

from trainlint.dependencies import is_dependency_file
from trainlint.sources.configurations import JSON, is_configuration
from trainlint.workflow.generated import Folder, is_generated_entry, is_generated_folder
from trainlint.workflow.gitignore import GitIgnore
from trainlint.workflow.settings import SETTINGS_FILE, Settings, SettingsTree
from trainlint.workflow.tracked import Tracked

_CODE_SUFFIXES = (".py", ".pyw", ".ipynb")
_MOST_JSON_FILES = 100  # a folder with more holds a data set, and not settings


def is_checkable(path: str) -> bool:
    return path.endswith(_CODE_SUFFIXES) or is_dependency_file(path)


def is_read(path: str) -> bool:
    """Whether the file at `path` is checked, or may be followed as a configuration."""
    return is_configuration(path) or is_checkable(path)


class _Inherited(NamedTuple):
    """What a folder inherits from its parents."""

    siblings: Collection[str]
    settings: Settings
    ignored: GitIgnore
    tracked: Tracked
    is_ignored: bool = False  # so only what git tracks in it counts


class Discovery:
    """Collects the files under one root, as paths relative to it."""

    def __init__(self, root: Path, settings: SettingsTree) -> None:
        self._root = root
        self._root_prefix = root.as_posix().rstrip("/") + "/"
        self._settings = settings
        self._walked: set[str] = set()
        self._tracked = Tracked(root, "", is_read)
        self._names_in = cache(self._entries)  # for exclusions, which ask about one folder many times
        self.files: set[str] = set()
        self.configurations: set[str] = set()
        self.unreadable: dict[str, str] = {}  # folder: cause
        self.settings_met: set[Settings] = set()

    def prefix(self, folder: Path) -> str:
        """What the paths of the files under `folder` start with."""
        return "" if folder == self._root else folder.relative_to(self._root).as_posix() + "/"

    def is_excluded(self, path: Path) -> bool:
        """Whether exclusions, as opposed to `.gitignore`, keep a walk from the root away from `path`."""
        for entry in reversed((path, *path.parents)):
            if self._root not in entry.parents:
                continue
            siblings, prefix = self._names_in(self.prefix(entry.parent)), self.prefix(entry)
            if is_generated_entry(entry.name, siblings) or self._settings.of(entry.parent).excludes(
                entry.as_posix()
            ):
                return True
            if entry.is_dir() and is_generated_folder(Folder(prefix[:-1], self._names_in(prefix), siblings)):
                return True
        return False

    def walk(self, folder: Path) -> None:
        """Add the files under `folder`, even if it is itself excluded. Links to folders are not followed."""
        start = self.prefix(folder)
        if start in self._walked:
            return
        pending = [
            (start, _Inherited((), self._settings.of(folder), self._ignored_above(folder), self._tracked))
        ]
        while pending:
            prefix, (siblings, settings, ignored, tracked, is_ignored) = pending.pop()
            entries = self._entries(prefix)
            if prefix != start and is_generated_folder(Folder(prefix[:-1], entries, siblings)):
                continue
            if not is_ignored:  # else a walk that starts here finds more
                self._walked.add(prefix)
            if SETTINGS_FILE in entries:
                settings = self._settings.of(self._root / prefix)
            if ".gitignore" in entries:
                ignored = ignored.reading(self._root / prefix / ".gitignore", prefix)
            if prefix and ".git" in entries:
                tracked = Tracked(self._root, prefix, is_read)
            self.settings_met.add(settings)
            holds_data = sum(name.endswith(JSON) for name in entries) > _MOST_JSON_FILES
            for name, is_folder in entries.items():
                path = prefix + name
                if (
                    (holds_data and name.endswith(JSON))
                    or not (is_folder or is_read(path))
                    or is_generated_entry(name, entries)
                    or settings.excludes(self._root_prefix + path)
                ):
                    continue
                matches = is_ignored or ignored.ignores(path, is_folder)
                if matches and path not in tracked:
                    continue
                if is_folder:
                    pending.append((path + "/", _Inherited(entries, settings, ignored, tracked, matches)))
                    continue
                if is_checkable(path):
                    self.files.add(path)
                if is_configuration(path):
                    self.configurations.add(path)

    def _entries(self, prefix: str) -> dict[str, bool]:
        try:
            with os.scandir(self._root_prefix + prefix) as entries:
                return {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        except OSError as error:
            self.unreadable[prefix] = str(error.strerror)
            return {}

    def _ignored_above(self, folder: Path) -> GitIgnore:
        ignored = GitIgnore().reading(self._root / ".git/info/exclude", "")
        for parent in reversed(folder.parents):
            if parent.is_relative_to(self._root):
                ignored = ignored.reading(parent / ".gitignore", self.prefix(parent))
        return ignored

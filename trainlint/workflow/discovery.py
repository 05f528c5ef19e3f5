"""Find a project's files."""

import os
from pathlib import Path

from trainlint.dependencies import is_dependency_file
from trainlint.workflow.gitignore import GitIgnore
from trainlint.workflow.settings import SETTINGS_FILE, Settings, SettingsTree

_CODE_SUFFIXES = (".py", ".pyw", ".ipynb")

_SKIPPED_FOLDERS = frozenset(
    {
        *(".bzr", ".git", ".hg", ".svn"),
        *(".direnv", ".eggs", ".nox", ".pixi", ".pyenv", ".tox", ".venv", "venv"),
        *("__pypackages__", "dist-packages", "node_modules", "site-packages"),
        *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".trainlint_cache", "__pycache__"),
        *(".ipynb_checkpoints", "__MACOSX", "_build", "dist"),
    }
)
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def is_checkable(path: str) -> bool:
    return path.endswith(_CODE_SUFFIXES) or is_dependency_file(path)


def _is_skipped(name: str, path: str, is_folder: bool) -> bool:
    if is_folder:
        return name in _SKIPPED_FOLDERS
    # macOS leaves a binary `._train.py` beside each file that it copies.
    return not is_checkable(path) or name.startswith("._")


class Discovery:
    """Collects the files under one root, as paths relative to it."""

    def __init__(self, root: Path, settings: SettingsTree) -> None:
        self._root = root
        self._root_prefix = root.as_posix().rstrip("/") + "/"
        self._settings = settings
        self._walked: set[str] = set()
        self.files: set[str] = set()
        self.unreadable: dict[str, str] = {}  # folder: cause
        self.settings_met: set[Settings] = set()

    def prefix(self, folder: Path) -> str:
        """What the paths of the files under `folder` start with."""
        return "" if folder == self._root else folder.relative_to(self._root).as_posix() + "/"

    def is_excluded(self, path: Path) -> bool:
        """Whether exclusions, as opposed to `.gitignore`, keep a walk from the root away from `path`."""
        return any(
            each.name in _SKIPPED_FOLDERS
            or self._settings.of(each.parent).excludes(each.as_posix())
            or any(os.path.exists(each / marker) for marker in _ENVIRONMENT_MARKERS)
            for each in reversed((path, *path.parents))
            if self._root in each.parents
        )

    def walk(self, folder: Path) -> None:
        """Add the files under `folder`, even if it is itself excluded. Links to folders are not followed."""
        start = self.prefix(folder)
        if start in self._walked:
            return
        pending = [(start, self._settings.of(folder), self._ignored_above(folder))]
        while pending:
            prefix, settings, ignored = pending.pop()
            entries = self._entries(prefix)
            if prefix != start and any(marker in entries for marker in _ENVIRONMENT_MARKERS):
                continue
            self._walked.add(prefix)
            if SETTINGS_FILE in entries:
                settings = self._settings.of(self._root / prefix)
            if ".gitignore" in entries:
                ignored = ignored.reading(self._root / prefix / ".gitignore", prefix)
            self.settings_met.add(settings)
            for name, is_folder in entries.items():
                path = prefix + name
                if (
                    _is_skipped(name, path, is_folder)
                    or settings.excludes(self._root_prefix + path)
                    or ignored.ignores(path, is_folder)
                ):
                    continue
                if is_folder:
                    pending.append((path + "/", settings, ignored))
                else:
                    self.files.add(path)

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

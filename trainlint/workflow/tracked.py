"""List the files that git tracks, as `.gitignore` does not apply to them."""

import os
import posixpath
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

_SUBMODULE_MODE = "160000"
_TIMEOUT_SECONDS = 20

# A repository's own configuration can name programs. Reading the index starts a file system monitor,
# and in a partial clone it may start a fetch.
_LIST_INDEX = ("--no-pager", "-c", "core.fsmonitor=", "ls-files", "--stage", "-z")
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}


class Tracked:
    """The `wanted` files of the repository at `prefix` under `root`. Git is asked when first needed."""

    def __init__(self, root: Path, prefix: str, wanted: Callable[[str], bool]) -> None:
        self._repository = root / prefix
        self._prefix = prefix
        self._wanted = wanted

    def __contains__(self, path: str) -> bool:
        """Whether `path`, from the root, is such a file or a submodule, or a folder that leads to one."""
        return path.removeprefix(self._prefix) in self._paths

    @cached_property
    def _paths(self) -> set[str]:
        paths: set[str] = set()
        for mode, path in _index(self._repository):
            if mode == _SUBMODULE_MODE or self._wanted(path):
                while path and path not in paths:
                    paths.add(path)
                    path = posixpath.dirname(path)
        return paths


def _index(repository: Path) -> Iterator[tuple[str, str]]:
    """The mode and path of each entry. There are none where git is missing or refuses."""
    if not os.path.exists(repository / ".git"):
        return
    import shutil
    import subprocess

    git = shutil.which("git")
    if git is None or not os.path.isabs(git):  # found in the working folder, so it may be the project's
        return
    # A hook inherits variables such as GIT_INDEX_FILE, which may be about another repository.
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith("GIT_CONFIG")
    }
    environment |= {**_NO_FETCHING, "GIT_CEILING_DIRECTORIES": str(repository.resolve().parent)}
    try:
        listing = subprocess.check_output(
            [git, "-C", repository, *_LIST_INDEX],
            env=environment,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=_TIMEOUT_SECONDS,
        )
    except (OSError, subprocess.SubprocessError):
        return
    for entry in os.fsdecode(listing).split("\0")[:-1]:
        yield entry.partition(" ")[0], entry.partition("\t")[2]

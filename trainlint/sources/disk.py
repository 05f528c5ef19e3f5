"""Read a project's files from disk, or from the contents that stand in for them."""

import errno
import stat
from collections.abc import Mapping
from pathlib import Path

from trainlint.sources.reading import read_source, size_problem
from trainlint.sources.source import Source


def read_bytes(root: Path, path: str, overlays: Mapping[str, bytes]) -> bytes:
    """The contents of `path`. Raises OSError with a `strerror`, also for a pipe or a huge file."""
    if path in overlays:
        return overlays[path]
    status = (root / path).stat()
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", path)
    if problem := size_problem(path, status.st_size):
        raise OSError(errno.EFBIG, problem, path)
    return (root / path).read_bytes()


def read_file(root: Path, path: str, overlays: Mapping[str, bytes]) -> Source:
    """The file at `path`. One that cannot be read gives a source with a problem, never an exception."""
    try:
        return read_source(path, read_bytes(root, path, overlays))
    except OSError as error:
        return Source.unreadable(path, f"Cannot read the file: {error.strerror}")

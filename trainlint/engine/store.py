"""The cache folder, which holds named blobs. A bad blob is a cache miss, never a wrong result.

Each blob is signed with a key made from this installation's own files. So a blob that is damaged, comes
from another build, or was shipped in a cloned repository is simply absent.
"""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Collection
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import TypeVar

import msgspec

import trainlint
from trainlint.syntax import File

T = TypeVar("T")

_LIBRARIES = ("libcst", "msgspec", "packaging", "tomli", "yaml")  # their versions affect results
_SIGNATURE_BYTES = 16
_DIGEST = re.compile("[0-9a-f]{32}")


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def encode(value: object) -> bytes | None:
    """`value` as MessagePack, or None if it holds invalid Unicode, a huge integer or too deep a tree."""
    try:
        return msgspec.msgpack.encode(value, enc_hook=_leave_out)
    except (UnicodeError, OverflowError, RecursionError):
        return None


def _leave_out(value: object) -> None:
    if type(value) is not File:
        raise NotImplementedError(type(value))


@cache
def _build_key() -> bytes:
    files = [spec.origin for name in _LIBRARIES if (spec := find_spec(name)) and spec.origin]
    for folder, folders, names in os.walk(trainlint.__path__[0]):
        folders[:] = [name for name in folders if name != "__pycache__"]
        files += [os.path.join(folder, name) for name in names if name.endswith((".py", ".toml"))]
    # Some installers give all files one modification time, but none can set the time of change.
    statuses = {path: os.stat(path) for path in sorted(files)}
    stamps = [
        (path, status.st_size, status.st_mtime_ns, status.st_ctime_ns) for path, status in statuses.items()
    ]
    return hashlib.sha256(ascii((sys.version, stamps)).encode()).digest()


class Store:
    """Reads and writes signed blobs in `folder`. With no folder, it stores nothing."""

    def __init__(self, folder: Path | None) -> None:
        self._folder = None if folder is None or folder.is_symlink() else folder

    def load(self, name: str, form: type[T], file: File | None = None) -> T | None:
        """The blob `name` decoded as `form`, or None. A summary's records get `file`, which is not stored."""
        path = self._folder and self._folder / name
        try:
            blob = path.read_bytes() if path and path.is_file() else b""
            signature, payload = blob[:_SIGNATURE_BYTES], blob[_SIGNATURE_BYTES:]
            if signature != _sign(name, payload):
                return None
            return msgspec.msgpack.decode(payload, type=form, dec_hook=lambda _type, _stored: file)
        except (OSError, RecursionError, msgspec.DecodeError):
            return None

    def save(self, name: str, value: object) -> None:
        """Write `value` as the blob `name`, atomically, as two runs may save at once."""
        if self._folder is None or (payload := encode(value)) is None:
            return
        # Named like a digest, so that `keep_only` clears away what a killed run leaves.
        scratch = self._folder / digest(os.urandom(16))
        with contextlib.suppress(OSError):
            self._create(self._folder)
            try:
                with scratch.open("xb") as file:
                    file.write(_sign(name, payload) + payload)
                os.replace(scratch, self._folder / name)
            except OSError:
                os.unlink(scratch)

    def keep_only(self, digests: Collection[str]) -> None:
        """Delete the blobs that are named by a digest other than `digests`."""
        if self._folder is None:
            return
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):
                if name not in digests and _DIGEST.fullmatch(name):
                    (self._folder / name).unlink(missing_ok=True)

    @staticmethod
    def _create(folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        with contextlib.suppress(FileExistsError), (folder / ".gitignore").open("x") as file:
            file.write("*\n")


def _sign(name: str, payload: bytes) -> bytes:
    return hashlib.sha256(_build_key() + name.encode() + payload).digest()[:_SIGNATURE_BYTES]

"""The results of earlier runs, for as long as all that they depended on is unchanged."""

import posixpath
from functools import cached_property

from msgspec import Raw, Struct, msgpack

from trainlint.dependencies import is_dependency_file
from trainlint.engine.request import Request
from trainlint.engine.results import FileResult, Inputs
from trainlint.engine.store import Store, digest, encode
from trainlint.interpreter.layout import Layout
from trainlint.sources import read_bytes


class _Entry(Struct, array_like=True):
    """Its bulk is decoded only when it is asked for, as a run on one file asks for few."""

    layout: str  # digests of the lists of files that it is known to fit
    dependency_files: str
    digests: dict[str, str]
    checked: Raw


def content_digest(path: str, data: bytes) -> str:
    """The same bytes are read differently as a script, a notebook or a dependency file."""
    return digest(ascii((posixpath.splitext(path)[1], is_dependency_file(path))).encode() + data)


class ResultCache:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._store = Store(request.cache_dir)
        self._name = "results-" + digest(
            " ".join([request.catalogue.digest, *sorted(request.codes)]).encode()
        )
        self._digests: dict[str, str] = {}
        self._layout_digest = digest(ascii((request.files, request.src)).encode())
        old = self._store.load(self._name, dict[str, _Entry]) or {}
        self._entries = {path: old[path] for path in request.files if path in old}
        self._is_changed = len(self._entries) != len(old)

    def get(self, path: str) -> FileResult | None:
        entry = self._entries.get(path)
        if entry is None or any(self._digest(read) != wanted for read, wanted in entry.digests.items()):
            return None
        result, inputs = msgpack.decode(entry.checked, type=tuple[FileResult, Inputs])
        if entry.layout != self._layout_digest:
            if not self._fits_layout(entry, inputs):
                return None
            self.put(result, inputs)
        return result

    def put(self, result: FileResult, inputs: Inputs) -> None:
        checked = None if result.errors or not self._request.cache_dir else encode((result, inputs))
        if checked:
            entry = _Entry(self._layout_digest, self._dependency_files, inputs.digests, Raw(checked))
            self._entries[result.path] = entry
            self._is_changed = True

    def save(self) -> None:
        """Unsaved buffers and trial fixes are not what the next run will find on disk."""
        if self._is_changed and not self._request.overlays:
            self._store.save(self._name, self._entries)
            entries = self._entries.values()
            self._store.keep_only({each for entry in entries for each in entry.digests.values()})

    def _fits_layout(self, entry: _Entry, inputs: Inputs) -> bool:
        """Whether the files that have come and gone since make no difference to it."""
        return (
            (not inputs.uses_declarations or entry.dependency_files == self._dependency_files)
            and all(self._layout.find_package(*asked) == answer for asked, answer in inputs.packages.items())
            and all(self._layout.find_member(*asked) == answer for asked, answer in inputs.members.items())
        )

    @cached_property
    def _dependency_files(self) -> str:
        return digest(ascii([path for path in self._request.files if is_dependency_file(path)]).encode())

    @cached_property
    def _layout(self) -> Layout:
        return Layout(self._request.files, self._request.src)

    def _digest(self, path: str) -> str:
        if path not in self._digests:
            try:
                data = read_bytes(self._request.root, path, self._request.overlays)
                self._digests[path] = content_digest(path, data)
            except OSError as error:
                self._digests[path] = str(error.strerror)
        return self._digests[path]

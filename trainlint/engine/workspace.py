"""A project's files as one process sees them, with a record of what each check has asked for."""

from functools import lru_cache
from typing import TYPE_CHECKING

from trainlint.dependencies import is_dependency_file
from trainlint.engine.cache import content_digest
from trainlint.engine.request import Request
from trainlint.engine.results import Inputs
from trainlint.engine.store import Store
from trainlint.interpreter.layout import Layout
from trainlint.sources import Source, is_python, read_bytes, read_file
from trainlint.sources.configurations.settings import Setting
from trainlint.syntax import File, Summary

if TYPE_CHECKING:
    from trainlint.dependencies.declarations import Declarations

_SUMMARIES_KEPT = 400
_SOURCES_KEPT = 32
_DOCUMENTS_KEPT = 600


class Workspace:
    """Reads and summarises files for the interpreter, and records each check's `Inputs` for the cache."""

    def __init__(self, request: Request) -> None:
        self.inputs = Inputs()
        self.catalogue = request.catalogue
        self._request = request
        self._store = Store(request.cache_dir)
        self._layout = Layout(request.files, request.src)
        self._file = lru_cache(_SOURCES_KEPT)(self._read_file)
        self._summary = lru_cache(_SUMMARIES_KEPT)(self._summarise)
        self._document = lru_cache(_DOCUMENTS_KEPT)(self._parse_document)
        self._declared: Declarations | None = None
        self._declaring: dict[str, str] = {}  # the digests of the files that `_declared` has read

    def take_inputs(self) -> Inputs:
        """The files and import lookups that have been used since the last call."""
        inputs, self.inputs = self.inputs, Inputs()
        if inputs.uses_declarations:
            inputs.digests = self._declaring | inputs.digests
        return inputs

    def read(self, path: str) -> Source:
        digest, source = self._file(path)
        self._note(path, digest)
        return source

    def summary(self, path: str) -> Summary:
        digest, summary = self._summary(path)
        self._note(path, digest)
        return summary

    def configurations(self) -> tuple[str, ...]:
        self.inputs.uses_configurations = True
        return self._request.configurations

    def document(self, path: str) -> Setting | None:
        """What the configuration file at `path` holds, or None if that is unknown."""
        digest, setting = self._document(path)
        self._note(path, digest)
        return setting

    def find_package(self, name: str, importer: str, edits_path: bool) -> str | None:
        found = self.inputs.packages[name, importer, edits_path] = self._layout.find_package(
            name, importer, edits_path
        )
        return found

    def find_member(self, folder: str, name: str) -> str | None:
        found = self.inputs.members[folder, name] = self._layout.find_member(folder, name)
        return found

    def files_under(self, folder: str) -> tuple[str, ...]:
        found = self.inputs.folders[folder] = self._layout.files_under(folder)
        return found

    def declarations(self) -> "Declarations":
        self.inputs.uses_declarations = True
        if self._declared is None:
            from trainlint.dependencies.declarations import Declarations

            paths = [path for path in self._request.files if is_dependency_file(path)]
            self._declared = Declarations(paths, self._read_declaring)
        return self._declared

    def _note(self, path: str, digest: str) -> None:
        if self.inputs.digests.setdefault(path, digest) != digest:
            self.inputs.digests[path] = "changed during the check"

    def _read_declaring(self, path: str) -> Source:
        self._declaring[path], source = self._file(path)
        return source

    def _read_file(self, path: str) -> tuple[str, Source]:
        root, overlays = self._request.root, self._request.overlays
        try:
            data = read_bytes(root, path, overlays)
        except OSError as error:
            return str(error.strerror), read_file(root, path, overlays)
        return content_digest(path, data), read_file(root, path, {path: data})

    def _parse_document(self, path: str) -> tuple[str, Setting | None]:
        from trainlint.sources.configurations.parsing import parse_configuration  # PyYAML is slow to import

        digest, source = self._file(path)
        return digest, parse_configuration(source)

    def _summarise(self, path: str) -> tuple[str, Summary]:
        digest, source = self._file(path)
        file = File(source)
        if not source.text or not is_python(path):
            return digest, Summary([], {}, False, frozenset(), frozenset(), source.problems)
        summary = self._store.load(digest, Summary, file)
        if summary is None:
            summary = file.tree.summarise()
            if path not in self._request.overlays:
                self._store.save(digest, summary)
        return digest, summary

"""What the interpreter needs to know about the project's other files."""

from typing import Protocol

from trainlint.frameworks.catalogue import Catalogue
from trainlint.sources import Source
from trainlint.syntax import Summary


class Project(Protocol):
    """A source of file summaries and of import resolution. See `Layout` for the `find_` methods."""

    catalogue: Catalogue

    def read(self, path: str) -> Source: ...

    def summary(self, path: str) -> Summary: ...

    def find_package(self, name: str, importer: str, edits_path: bool) -> str | None: ...

    def find_member(self, folder: str, name: str) -> str | None: ...

    def files_under(self, folder: str) -> tuple[str, ...]: ...

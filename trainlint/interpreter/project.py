"""What following one file may ask about the others."""

from typing import Protocol

from trainlint.frameworks.catalogue import Catalogue
from trainlint.syntax import Summary


class Project(Protocol):
    """`Layout` explains the questions about modules."""

    catalogue: Catalogue

    def summary(self, path: str) -> Summary: ...

    def find_package(self, name: str, importer: str, edits_path: bool) -> str | None: ...

    def find_member(self, folder: str, name: str) -> str | None: ...

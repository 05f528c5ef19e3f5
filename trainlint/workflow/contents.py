"""The few files that are read again after the analysis: those with findings."""

from collections.abc import Mapping
from pathlib import Path

from trainlint.findings import Place
from trainlint.sources import Source, read_file
from trainlint.workflow.statements import Statement, Statements


class Contents:
    """Reads and parses each file once, when it is first needed."""

    def __init__(self, root: Path, overlays: Mapping[str, bytes]) -> None:
        self.root = root
        self._overlays = overlays
        self._sources: dict[str, Source] = {}
        self._statements: dict[str, Statements] = {}

    def source(self, path: str) -> Source:
        if path not in self._sources:
            self._sources[path] = read_file(self.root, path, self._overlays)
        return self._sources[path]

    def statements(self, path: str) -> Statements:
        if path not in self._statements:
            self._statements[path] = Statements(self.source(path))
        return self._statements[path]

    def statement(self, place: Place) -> Statement:
        return self.statements(place.path).at(place.span)

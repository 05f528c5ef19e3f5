"""The planted faults. They are model-labelled: a model chose each site, without running trainlint."""

import csv
import difflib
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.planted.edits import edited

DATA = Path(__file__).parents[1] / "data"


class Project(msgspec.Struct, frozen=True):
    repository: str
    commit: str
    kind: str
    split: str

    @property
    def folder(self) -> str:
        return self.repository.replace("/", "+")


class Mutant(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    repository: str
    rule: str
    path: str
    line: int  # where the fault is, in the original
    fault: str
    edits: list[dict[str, Any]]

    @property
    def id(self) -> str:
        return f"{self.repository}:{self.path}:{self.line}:{self.rule}"

    def planted_in(self, original: bytes) -> bytes:
        return edited(original.decode(), self.edits).encode()

    def diff(self, tree: Path) -> str:
        original = (tree / self.path).read_bytes()
        before, after = (data.decode().splitlines(True) for data in (original, self.planted_in(original)))
        return "".join(difflib.unified_diff(before, after, self.id, self.fault))


def projects() -> list[Project]:
    with (DATA / "planted_projects.csv").open(encoding="utf-8", newline="") as file:
        return [Project(**row) for row in csv.DictReader(file)]


def read_mutants(file: Path) -> list[Mutant]:
    return msgspec.json.Decoder(Mutant).decode_lines(file.read_bytes())

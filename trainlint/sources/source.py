"""One file as Python text, and the way back from that text to what the user sees."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import NamedTuple

from msgspec import Struct

from trainlint.findings import Place, Span


class Problem(Struct, frozen=True, array_like=True):
    """Why a file or cell cannot be checked. It becomes TL001."""

    span: Span
    message: str


@dataclass(frozen=True)
class Region:
    """A span as users count: cells, rows and characters from 1, the end column exclusive."""

    cell: int | None
    row: int
    column: int
    end_row: int
    end_column: int


@dataclass(frozen=True, eq=False)
class Cell:
    """A code cell. In `Source.text` it has one row for each of its lines, then an empty one."""

    number: int
    first_row: int
    lines: list[str]  # as the user wrote them
    shifts: Mapping[int, int]  # by index of line: the characters of a margin or `%time` left out
    address: tuple[str | int, ...]  # the keys that lead to its source in the notebook's JSON

    @property
    def end_row(self) -> int:
        """The empty row after the cell."""
        return self.first_row + len(self.lines)


class Origin(NamedTuple):
    """Where a row of `Source.text` is written in an exported notebook."""

    row: int
    columns: Sequence[int]  # of each character, and of the end
    is_hidden: bool  # it is in a comment or a string


@dataclass(frozen=True, eq=False)
class Export:
    """A script that was exported from a notebook, and that had to be translated."""

    lines: list[str]  # as they are written
    origins: list[Origin]


@dataclass(frozen=True)
class Source:
    """A file's code, with line feeds only. For a notebook, `text` is its code cells as plain Python."""

    path: str
    text: str
    problems: tuple[Problem, ...] = ()
    cells: tuple[Cell, ...] = ()
    kernel: int | None = None  # the major version of Python that a notebook names
    export: Export | None = None

    @classmethod
    def unreadable(cls, path: str, cause: str) -> "Source":
        return cls(path, "", (Problem((1, 0, 1, 0), cause),))

    @cached_property
    def lines(self) -> list[str]:
        return self.text.split("\n")

    @cached_property
    def row_starts(self) -> list[int]:
        """The offset in `text` of each row, with one more for the row after the last."""
        return [0, *accumulate(len(line) + 1 for line in self.lines)]

    def is_hidden(self, row: int) -> bool:
        """Whether the code at `row` is written in a comment or a string, as in some exported notebooks."""
        return self.export is not None and self.export.origins[row - 1].is_hidden

    def parts(self) -> list[tuple[int, str]]:
        """The first row and the text of each cell, or of the whole file. A fault stays within its part."""
        cells = [(cell.first_row, self.lines[cell.first_row - 1 : cell.end_row - 1]) for cell in self.cells]
        return [(row, "\n".join(lines)) for row, lines in cells] or [(1, self.text)]

    def offsets(self, span: Span) -> tuple[int, int]:
        """Where a span starts and ends, as indexes into `text`."""
        row, column, end_row, end_column = span
        return (
            self.row_starts[row - 1] + self.characters(row, column),
            self.row_starts[end_row - 1] + self.characters(end_row, end_column),
        )

    def span(self, start: int, end: int) -> Span:
        """The inverse of `offsets`."""
        return (*self._point(start), *self._point(end))

    def place(self, start: int, end: int) -> Place:
        return Place(self.path, self.span(start, end))

    def locate(self, span: Span) -> Region:
        """`span` as the user sees it. One that runs into another cell is cut off at the end of its first."""
        row, column, end_row, end_column = span
        cell = self.cell_at(row)
        if cell is None:
            return Region(None, *self._in_script(row, column), *self._in_script(end_row, end_column))
        return Region(
            cell.number, *self._in_cell(cell, row, column), *self._in_cell(cell, end_row, end_column)
        )

    def shown_lines(self, cell: int | None) -> list[str]:
        """The lines of the script, or of one cell, as the user wrote them."""
        if cell is None:
            return self.export.lines if self.export else self.lines
        return next((candidate.lines for candidate in self.cells if candidate.number == cell), [])

    def cell_at(self, row: int) -> Cell | None:
        if not self.cells:
            return None
        return self.cells[max(bisect_right(self.cells, row, key=lambda cell: cell.first_row) - 1, 0)]

    def characters(self, row: int, column: int) -> int:
        """How many characters of a row of `text` lie before a span's column, which counts bytes."""
        line = self.lines[row - 1] if row <= len(self.lines) else ""
        return len(line.encode()[:column].decode(errors="ignore"))

    def _point(self, offset: int) -> tuple[int, int]:
        row = bisect_right(self.row_starts, offset)
        return row, len(self.text[self.row_starts[row - 1] : offset].encode())

    def _in_script(self, row: int, column: int) -> tuple[int, int]:
        characters = self.characters(row, column)
        if self.export:
            row, columns, _ = self.export.origins[min(row, len(self.lines)) - 1]
            characters = columns[min(characters, len(columns) - 1)]
        return row, characters + 1

    def _in_cell(self, cell: Cell, row: int, column: int) -> tuple[int, int]:
        if row >= cell.end_row:
            return len(cell.lines), len(cell.lines[-1]) + 1
        index = row - cell.first_row
        characters = self.characters(row, column) + cell.shifts.get(index, 0)
        return index + 1, min(characters, len(cell.lines[index])) + 1

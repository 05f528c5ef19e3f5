"""Carry edits of `Source.text` over to the file's bytes, leaving every other byte as it is."""

import codecs
import re
from collections.abc import Iterable, Sequence
from itertools import accumulate, groupby
from typing import AnyStr

from trainlint.findings import Edit
from trainlint.sources.notebooks.exported import count_mixed_cells, read_script
from trainlint.sources.notebooks.ipython import translate
from trainlint.sources.notebooks.json_editing import replace_cell_sources
from trainlint.sources.reading import read_source, script_encoding
from trainlint.sources.source import Cell, Source

_NEEDS_QUOTING = re.compile(r"""[\n\\'"]""")


class RewriteError(Exception):
    """The edits have no exact counterpart in the file."""


def splice(original: AnyStr, changes: Iterable[tuple[int, int, AnyStr]]) -> AnyStr:
    """Apply replacements of (start, end, new), which come in order."""
    pieces: list[AnyStr] = []
    position = 0
    for start, end, new in changes:
        if start < position:
            raise RewriteError("the edits overlap")
        pieces += [original[position:start], new]
        position = end
    pieces.append(original[position:])
    return original[:0].join(pieces)


def rewrite(source: Source, data: bytes, edits: Iterable[Edit]) -> bytes:
    """Apply `edits` to `data`, the bytes that `source` was read from. Raises RewriteError."""
    ordered = sorted(edits, key=lambda edit: edit.place.span)
    if source.cells:
        cells = edited_cells(source, ordered)
        return replace_cell_sources(data, {cell.address: lines for cell, lines in cells.items()})
    result = splice(data, _byte_changes(*as_written(source, ordered), data))
    if read_source(source.path, result).text != _edited(source, ordered):
        raise RewriteError("the new text does not survive the file's encoding")
    return result


def as_written(source: Source, edits: list[Edit]) -> tuple[Source, list[Edit]]:
    """The text of an exported notebook with its magics, and `edits` as edits of that. Raises RewriteError."""
    if not source.export:
        return source, edits
    written, origins = Source(source.path, "\n".join(source.export.lines)), source.export.origins
    moved = []
    for edit in edits:
        row, column, end_row, end_column = edit.place.span
        region = source.locate(edit.place.span)
        is_hidden = any(origin.is_hidden for origin in origins[row - 1 : end_row])
        continues_hidden = not column and edit.text[:1].isspace() and origins[max(row - 2, 0)].is_hidden
        if continues_hidden or (is_hidden and (row != end_row or _NEEDS_QUOTING.search(edit.text))):
            raise RewriteError("the code is in a comment or a string")
        start = written.row_starts[region.row - 1] + (region.column - 1 if column or is_hidden else 0)
        end = written.row_starts[region.end_row - 1] + (
            region.end_column - 1 if end_column or is_hidden else 0
        )
        if written.text[start:end] != source.text[slice(*source.offsets(edit.place.span))]:
            raise RewriteError("an edit would take a magic with it")
        moved.append(Edit(written.place(start, end), edit.text))
    edited = _edited(written, moved)
    if count_mixed_cells(edited) > count_mixed_cells(written.text):
        raise RewriteError("plain code would be in a cell of magics")
    if read_script(source.path, edited).text != _edited(source, edits):
        raise RewriteError("IPython would read the edited code differently")
    return written, moved


def _edited(source: Source, edits: Iterable[Edit]) -> str:
    return splice(source.text, ((*source.offsets(edit.place.span), edit.text) for edit in edits))


def edited_cells(source: Source, edits: Sequence[Edit]) -> dict[Cell, list[str]]:
    """The new lines of each cell that the edits, which come in order, change."""
    return {
        cell: _edited_cell(source, cell, list(group))
        for cell, group in groupby(edits, key=lambda edit: source.cell_at(edit.place.span[0]))
        if cell
    }


def _edited_cell(source: Source, cell: Cell, edits: list[Edit]) -> list[str]:
    shown = "\n".join(cell.lines) + "\n"
    starts = [0, *accumulate(len(line) + 1 for line in cell.lines)]

    def offset(row: int, column: int) -> int:
        if row > cell.end_row:
            raise RewriteError("an edit spans cells")
        index = row - cell.first_row
        return starts[index] + source.characters(row, column) + (cell.shifts.get(index, 0) if column else 0)

    has_margin = any(not cell.lines[index].lstrip().startswith("%") for index in cell.shifts)
    if has_margin and any("\n" in edit.text for edit in edits):
        raise RewriteError("new lines would lack the margin of the cell")
    base = source.row_starts[cell.first_row - 1]
    in_python, in_shown = [], []
    for edit in edits:
        start, end = source.offsets(edit.place.span)
        shown_start, shown_end = offset(*edit.place.span[:2]), offset(*edit.place.span[2:])
        if shown[shown_start:shown_end] != source.text[start:end]:
            raise RewriteError("an edit would take a magic with it")
        in_python.append((start - base, end - base, edit.text))
        in_shown.append((shown_start, shown_end, edit.text))
    python = source.text[base : source.row_starts[cell.end_row - 1]]
    lines = splice(shown, in_shown).removesuffix("\n").split("\n")
    if translate(lines).lines != splice(python, in_python).removesuffix("\n").split("\n"):
        raise RewriteError("IPython would read the edited cell differently")
    return lines


def _byte_changes(source: Source, edits: list[Edit], data: bytes) -> list[tuple[int, int, bytes]]:
    encoding = script_encoding(data).removesuffix("-sig")
    mark = len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0
    lines = data[mark:].splitlines(keepends=True)
    starts = list(accumulate(map(len, lines), initial=mark))

    def offset(row: int, column: int) -> int:
        return starts[row - 1] + len(source.lines[row - 1][: source.characters(row, column)].encode(encoding))

    def line_end(row: int) -> bytes:
        """The line ending at `row`, as a file may mix several."""
        ends = (line[len(line.rstrip(b"\r\n")) :] for line in reversed(lines[max(row - 2, 0) : row]))
        return next(filter(None, ends), b"\n")

    try:
        return [
            (
                offset(*edit.place.span[:2]),
                offset(*edit.place.span[2:]),
                edit.text.encode(encoding).replace(b"\n", line_end(edit.place.span[0])),
            )
            for edit in edits
        ]
    except UnicodeError:
        raise RewriteError(f"the new text cannot be written in {encoding}") from None

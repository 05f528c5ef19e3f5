"""Read a notebook's code cells as one program."""

import json
import re
from collections.abc import Iterator
from typing import Any

from trainlint.sources.error_hints import MERGE_CONFLICT
from trainlint.sources.limits import MAX_CODE_BYTES, MEGABYTE
from trainlint.sources.notebooks.ipython import translate
from trainlint.sources.source import Cell, Problem, Source

LINE_END = re.compile(r"\r\n|\r|\n")
_LONE_SURROGATE = re.compile("[\ud800-\udfff]")


def read_notebook(path: str, data: bytes) -> Source:
    try:
        notebook = json.loads(data)
    except (ValueError, RecursionError) as error:
        return Source.unreadable(path, _why_not_json(data, error))
    try:
        return _program(path, notebook) if _is_python(_get(notebook, "metadata")) else Source(path, "")
    except ValueError as error:
        return Source.unreadable(path, str(error))


def _program(path: str, notebook: Any) -> Source:
    cells: list[Cell] = []
    problems: list[Problem] = []
    rows: list[str] = []
    size = 0
    for number, (address, cell) in enumerate(_cells(notebook), 1):
        if _get(cell, "cell_type") != "code" or not _is_python_cell(cell):
            continue
        code = _joined(cell.get(address[-1]))
        if code is None:
            row = len(rows) + 1
            problems.append(Problem((row, 0, row, 0), "The cell's source is not text"))
            code = ""
        size += len(code)
        if size > MAX_CODE_BYTES:
            raise ValueError(f"The code cells are larger than the limit of {MAX_CODE_BYTES // MEGABYTE} MB")
        shown = LINE_END.split(_LONE_SURROGATE.sub("\ufffd", code))
        python = translate(shown)
        cells.append(Cell(number, len(rows) + 1, shown, python.shifts, address))
        rows += [*python.lines, ""]
    return Source(path, "\n".join(rows), tuple(problems), tuple(cells), _kernel(_get(notebook, "metadata")))


def _cells(notebook: Any) -> Iterator[tuple[tuple[str | int, ...], Any]]:
    """Each cell with the address of its source. Before version 4, cells were kept in worksheets."""
    if isinstance(cells := _get(notebook, "cells"), list):
        for index, cell in enumerate(cells):
            yield ("cells", index, "source"), cell
    elif isinstance(cells := _get(notebook, "worksheets", 0, "cells"), list):
        for index, cell in enumerate(cells):
            yield ("worksheets", 0, "cells", index, "input"), cell
    else:
        raise ValueError("Not a notebook: the JSON has no list of cells")


def _joined(source: Any) -> str | None:
    if isinstance(source, list) and all(isinstance(line, str) for line in source):
        return "".join(source)
    return source if isinstance(source, str) else None


def _is_python(metadata: Any) -> bool:
    language = (
        _get(metadata, "kernelspec", "language")
        or _get(metadata, "language_info", "name")
        or _get(metadata, "language")
    )
    if isinstance(language, str):
        return "python" in language.lower()
    # Colab records only the name of the kernel.
    kernel = _get(metadata, "kernelspec", "name")
    return not (isinstance(kernel, str) and re.fullmatch(r"ir|swift|julia.*", kernel))


def _kernel(metadata: Any) -> int | None:
    """The version that last ran the notebook. A kernel's name says less: anyone may choose it."""
    stated = _get(metadata, "language_info", "version") or _get(metadata, "kernelspec", "name")
    found = re.match(r"(?:python)?([23])", stated) if isinstance(stated, str) else None
    return int(found[1]) if found else None


def _is_python_cell(cell: Any) -> bool:
    return _get(cell, "metadata", "vscode", "languageId") in (None, "python")


def _get(value: Any, *keys: str | int) -> Any:
    """What lies at these keys, or None where the JSON has another shape."""
    try:
        for key in keys:
            value = value[key]
    except (LookupError, TypeError):
        return None
    return value


def _why_not_json(data: bytes, error: Exception) -> str:
    if isinstance(error, RecursionError):
        return "The notebook's JSON is too deeply nested to read"
    if not data or data.isspace():
        return "The notebook is truncated: the file is empty"
    if isinstance(error, json.JSONDecodeError) and MERGE_CONFLICT.search(error.doc):
        return "The notebook has an unresolved merge conflict"
    if _ends_early(error):
        return "The notebook is truncated: its JSON ends early"
    if isinstance(error, UnicodeDecodeError):
        return "The notebook is not valid UTF-8"
    return f"The notebook is not valid JSON: {error}"


def _ends_early(error: Exception) -> bool:
    if isinstance(error, UnicodeDecodeError):
        return error.reason in ("unexpected end of data", "truncated data")
    if not isinstance(error, json.JSONDecodeError) or error.pos == 0:
        return False
    # The rest is at most the start of one value, such as `nul` or half of an escape.
    unfinished = re.compile(r"[-+.\w\\]*\s*").fullmatch(error.doc, error.pos)
    return error.msg.startswith("Unterminated string") or bool(unfinished and error.msg != "Extra data")

"""What the editor has open, as the bytes that saving it would write."""

import json
from dataclasses import dataclass
from pathlib import Path

from lsprotocol import types
from pygls.uris import to_fs_path
from pygls.workspace import TextDocument, Workspace

from trainlint.sources import is_notebook
from trainlint.sources.reading import script_encoding
from trainlint.workflow.discovery import is_read


@dataclass(frozen=True)
class Document:
    """A script or a notebook cell, as the editor identifies it."""

    uri: str
    version: int | None = None  # None for a file that is not open


@dataclass(frozen=True)
class Buffer:
    """An open file's unsaved contents."""

    data: bytes
    documents: dict[int | None, Document]  # a notebook's by number of cell, a script's under None


def open_buffers(workspace: Workspace) -> dict[Path, Buffer]:
    buffers = {}
    for document in workspace.text_documents.values():
        file = file_of(document.uri)
        # A notebook that is open as text has no positions in common with its cells.
        if file and not is_notebook(file.name) and _is_ours(document, file):
            buffers[file] = Buffer(
                _encoded(document.source), {None: Document(document.uri, document.version)}
            )
    for notebook in workspace.notebook_documents.values():
        if (file := file_of(notebook.uri)) and is_notebook(file.name):
            buffers[file] = _notebook_buffer(notebook, workspace)
    return buffers


def file_of(uri: str) -> Path | None:
    path = to_fs_path(uri) if uri.startswith("file:") else None
    return Path(path) if path else None


def _is_ours(document: TextDocument, file: Path) -> bool:
    return is_read(file.as_posix()) or (document.language_id == "python" and file.suffix != ".pyi")


def _encoded(text: str) -> bytes:
    data = text.encode(errors="replace")
    try:
        return text.removeprefix("\N{BOM}").encode(script_encoding(data), "replace")
    except (SyntaxError, LookupError, UnicodeError):
        return data  # TL001 explains the wrong declaration


def _notebook_buffer(notebook: types.NotebookDocument, workspace: Workspace) -> Buffer:
    cells = []
    documents: dict[int | None, Document] = {}
    for number, cell in enumerate(notebook.cells, 1):
        text = workspace.get_text_document(cell.document)
        if cell.kind == types.NotebookCellKind.Code and text.language_id == "python":
            cells.append({"cell_type": "code", "source": text.source})
            documents[number] = Document(cell.document, text.version)
        else:
            cells.append({"cell_type": "raw", "source": ""})
    return Buffer(json.dumps({"nbformat": 4, "cells": cells}).encode(), documents)

"""Turn the bytes of a script, notebook or dependency file into a `Source`."""

import io
import json
import tokenize
from importlib.util import decode_source

from trainlint.sources.configurations import JSON
from trainlint.sources.limits import (
    MAX_CODE_BYTES,
    MAX_DEPENDENCY_BYTES,
    MAX_JSON_BYTES,
    MAX_NOTEBOOK_BYTES,
    MEGABYTE,
)
from trainlint.sources.notebooks.exported import read_script
from trainlint.sources.notebooks.reading import LINE_END, read_notebook
from trainlint.sources.source import Source

_DATA_SUFFIXES = (".txt", ".in", ".toml", ".lock", ".yml", ".yaml", ".json")
_LFS_POINTER = b"version https://git-lfs"


def is_notebook(path: str) -> bool:
    return path.lower().endswith(".ipynb")


def is_python(path: str) -> bool:
    """Whether `path` is a script or notebook, as opposed to a dependency or configuration file."""
    return not path.lower().endswith(_DATA_SUFFIXES)


def size_problem(path: str, size: int) -> str | None:
    """The message for a file of `size` bytes, if that is too large for its type."""
    if is_notebook(path):
        limit = MAX_NOTEBOOK_BYTES
    elif path.endswith(JSON):
        limit = MAX_JSON_BYTES
    else:
        limit = MAX_CODE_BYTES if is_python(path) else MAX_DEPENDENCY_BYTES
    return f"Larger than the limit of {limit // MEGABYTE} MB" if size > limit else None


def read_source(path: str, data: bytes) -> Source:
    """Decode `data`, the contents of `path`. Bad input gives a source with problems, never an exception."""
    if problem := size_problem(path, len(data)):
        return Source.unreadable(path, problem)
    if data.startswith(_LFS_POINTER):
        return Source.unreadable(path, "The file is a Git LFS pointer; run `git lfs pull`")
    if is_notebook(path):
        return read_notebook(path, data)
    if is_python(path):
        return _read_script(path, data)
    # Like pip, this goes by the byte order mark. Names and versions are ASCII in any other encoding.
    return Source(path, LINE_END.sub("\n", data.decode(json.detect_encoding(data), "replace")))


def script_encoding(data: bytes) -> str:
    """What the script declares, else UTF-8. Raises SyntaxError for a wrong declaration."""
    return tokenize.detect_encoding(io.BytesIO(_with_line_feeds(data)).readline)[0]


def _with_line_feeds(data: bytes) -> bytes:
    """Python looks for the coding line after it has translated line ends; `tokenize` does not."""
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _read_script(path: str, data: bytes) -> Source:
    data = _with_line_feeds(data)
    try:
        text = decode_source(data)
        text.encode()  # an escape codec can yield half a surrogate pair
    except (SyntaxError, UnicodeError, LookupError) as error:
        return Source.unreadable(path, _why_undecodable(data, error))
    return read_script(path, text)


def _why_undecodable(data: bytes, error: Exception) -> str:
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return "The file's encoding is UTF-16, which Python cannot run; save it as UTF-8"
    cause = error if isinstance(error, UnicodeDecodeError) else error.__context__
    if not isinstance(cause, UnicodeDecodeError):
        return f"The file's encoding declaration is wrong: {error}"
    row = data.count(b"\n", 0, data.find(cause.object) + cause.start) + 1
    if cause.encoding != "utf-8":
        return f"Line {row} is not valid in the encoding that the file declares"
    return (
        f"Line {row} is not valid UTF-8 and the file declares no other encoding; "
        "save it as UTF-8, or start it with a line such as `# coding: gbk`"
    )

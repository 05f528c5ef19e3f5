"""Read scripts and notebooks as Python text, parse it, and map positions back."""

from trainlint.sources.disk import read_bytes, read_file
from trainlint.sources.parsing import Parsed, parse, parse_text, python_version
from trainlint.sources.reading import is_notebook, is_python, read_source
from trainlint.sources.source import Cell, Problem, Region, Source

__all__ = [
    "Cell",
    "Parsed",
    "Problem",
    "Region",
    "Source",
    "is_notebook",
    "is_python",
    "parse",
    "parse_text",
    "python_version",
    "read_bytes",
    "read_file",
    "read_source",
]

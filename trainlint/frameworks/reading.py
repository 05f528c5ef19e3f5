"""Read a TOML file into typed records."""

from pathlib import Path
from typing import TypeVar

import msgspec
import tomli

from trainlint.sources import read_file

T = TypeVar("T")


class ModelError(Exception):
    """A data file is wrong. The message names the file and the place in it."""


class Record(msgspec.Struct, frozen=True, forbid_unknown_fields=True, rename="kebab"):
    """A table in a data file."""


def read_toml(path: Path, form: type[T]) -> T:
    """The file at `path`, validated as `form`. Raises `ModelError`."""
    source = read_file(path.parent, path.name, {})
    if source.problems:
        raise ModelError(f"{path}: {source.problems[0].message}")
    try:
        return msgspec.convert(tomli.loads(source.text), form)
    except (RecursionError, tomli.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ModelError(f"{path}: {error}") from None

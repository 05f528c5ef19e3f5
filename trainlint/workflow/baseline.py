"""Baseline files: the findings that a project accepts for now."""

import json
import os
from collections.abc import Iterable
from pathlib import Path

import msgspec

from trainlint.sources.error_hints import with_likely_cause
from trainlint.workflow.errors import UserError

VERSION = 2
_READABLE = (1, 2)  # version 1 lacks the fields of `Entry` that have defaults


class Mark(msgspec.Struct, frozen=True, order=True):
    """A statement, identified without its line number. The fields are as in `Entry`."""

    path: str  # from the baseline's folder
    statement: str
    scope: str
    previous: str
    block: str
    copies: int


class Entry(msgspec.Struct, frozen=True, omit_defaults=True):
    """One accepted finding. From `scope` to `copies`, the fields tell equal statements apart."""

    path: str  # from the baseline's folder
    code: str
    statement: str
    scope: str
    previous: str
    block: str | None = None
    copies: int | None = None  # of the statement, in its scope
    callers: tuple[Mark, ...] | None = None  # the calls that lead to it; version 1 accepts any


class _Versioned(msgspec.Struct):
    version: int


class _Document(_Versioned):
    findings: list[Entry]


def read_baseline(file: Path) -> list[Entry]:
    try:
        document = json.loads(file.read_bytes())
        version = msgspec.convert(document, _Versioned).version
        if version not in _READABLE:
            raise UserError(
                f"The baseline {file} has version {version}; this trainlint reads up to version {VERSION}."
            )
        return msgspec.convert(document, _Document).findings
    except FileNotFoundError:
        raise UserError(f"The baseline {file} does not exist. `check --write-baseline` creates it.") from None
    except OSError as error:
        raise UserError(f"Cannot read the baseline {file}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = with_likely_cause(str(error), error.doc, error.lineno)
        raise UserError(f"{file} is not a trainlint baseline: {cause}") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{file} is not a trainlint baseline: {error}") from None


def write_baseline(file: Path, accepted: Iterable[Entry]) -> None:
    entries = sorted(
        accepted, key=lambda entry: (entry.path, entry.code, entry.statement, msgspec.json.encode(entry))
    )
    text = json.dumps(msgspec.to_builtins(_Document(VERSION, entries)), indent=2) + "\n"
    target = file.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"Cannot write the baseline {file}: {error.strerror}") from None

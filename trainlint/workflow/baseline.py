"""Baselines: findings that a project accepts for now, recognised without their line numbers."""

import hashlib
import json
import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import msgspec

from trainlint.findings import Finding
from trainlint.sources.hidden_causes import with_hidden_cause
from trainlint.workflow.contents import Contents
from trainlint.workflow.errors import UserError
from trainlint.workflow.statements import header_words

VERSION = 1


class Entry(msgspec.Struct, frozen=True, order=True):
    """One accepted finding. `scope` and `previous` only tell copies of one statement apart."""

    path: str  # from the baseline's folder
    code: str
    statement: str
    scope: str
    previous: str


class _Versioned(msgspec.Struct):
    version: int


class _Document(_Versioned):
    findings: list[Entry]


# Closer matches pair off first, so that the copy left over is the new one.
_MATCHES: tuple[Callable[[Entry], tuple[str, ...]], ...] = (
    lambda entry: (entry.path, entry.code, entry.statement, entry.scope, entry.previous),
    lambda entry: (entry.path, entry.code, entry.statement, entry.scope),
    lambda entry: (entry.path, entry.code, entry.statement),
)


def entry_for(finding: Finding, contents: Contents, baseline: Path) -> Entry:
    statement = contents.statement(finding.place)
    if statement.node:
        words = list(header_words(statement.node))
    else:
        row = statement.rows.start
        line = "".join(contents.source(finding.place.path).lines[row - 1 : row])
        words = ["".join(line.partition("#")[0].split())]
    path = Path(os.path.relpath(contents.root / finding.place.path, baseline.parent)).as_posix()
    return Entry(
        path, finding.code, _digest(words), statement.scope, _digest(header_words(statement.previous))
    )


def unmatched(found: Sequence[Entry], accepted: Iterable[Entry]) -> list[int]:
    """The indexes of the entries in `found` that are new. An accepted entry excuses one of them."""
    new, spare = list(range(len(found))), list(accepted)
    for key in _MATCHES:
        paired = Counter(key(found[index]) for index in new) & Counter(map(key, spare))
        found_left, spare_left = paired.copy(), paired.copy()
        new = [index for index in new if not _take(found_left, key(found[index]))]
        spare = [entry for entry in spare if not _take(spare_left, key(entry))]
    return new


def read_baseline(file: Path) -> list[Entry]:
    try:
        document = json.loads(file.read_bytes())
        version = msgspec.convert(document, _Versioned).version
        if version != VERSION:
            raise UserError(
                f"The baseline {file} has version {version}; this trainlint reads version {VERSION}."
            )
        return msgspec.convert(document, _Document).findings
    except FileNotFoundError:
        raise UserError(f"The baseline {file} does not exist. `check --write-baseline` creates it.") from None
    except OSError as error:
        raise UserError(f"Cannot read the baseline {file}: {error.strerror}") from None
    except json.JSONDecodeError as error:
        cause = with_hidden_cause(str(error), error.doc, error.lineno)
        raise UserError(f"{file} is not a trainlint baseline: {cause}") from None
    except (ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{file} is not a trainlint baseline: {error}") from None


def write_baseline(file: Path, found: Sequence[Entry], was_checked: Callable[[Path, str], bool]) -> None:
    """Earlier entries stay where this run did not check their file for their rule."""
    earlier = read_baseline(file) if file.exists() and file.stat().st_size else []
    kept = [
        entry
        for entry in earlier
        if (file.parent / entry.path).exists() and not was_checked(file.parent / entry.path, entry.code)
    ]
    entries = sorted([*kept, *(found[index] for index in unmatched(found, kept))])
    text = json.dumps(msgspec.to_builtins(_Document(VERSION, entries)), indent=2) + "\n"
    target = file.resolve()
    draft = target.with_name(f".{target.name}.{os.getpid()}")
    try:
        draft.write_bytes(text.encode())
        draft.replace(target)
    except OSError as error:
        draft.unlink(missing_ok=True)
        raise UserError(f"Cannot write the baseline {file}: {error.strerror}") from None


def _take(counts: Counter[tuple[str, ...]], key: tuple[str, ...]) -> bool:
    counts[key] -= 1
    return counts[key] >= 0


def _digest(words: Iterable[str]) -> str:
    """Users' baselines hold these hashes, so what goes into them cannot change within a `VERSION`."""
    return hashlib.sha256(json.dumps(list(words)).encode()).hexdigest()[:16]

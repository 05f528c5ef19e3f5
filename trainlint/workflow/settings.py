"""The `[tool.trainlint]` table, and which table governs a folder."""

import glob
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from trainlint.sources import read_file
from trainlint.sources.error_hints import with_likely_cause
from trainlint.workflow.errors import UserError, did_you_mean
from trainlint.workflow.globs import Globs
from trainlint.workflow.selection import Selection, Selector, parse_selector, selected_codes

SETTINGS_FILE = "pyproject.toml"


@dataclass(frozen=True)
class Overrides:
    """What the command line says about settings."""

    selection: Selection = field(default_factory=Selection)
    exclude: tuple[str, ...] = ()
    baseline: Path | None = None
    config: Path | None = None
    isolated: bool = False


class _Table(msgspec.Struct, rename="kebab"):
    select: list[str] | None = None
    extend_select: list[str] = []
    ignore: list[str] = []
    per_file_ignores: dict[str, list[str]] = {}
    exclude: list[str] = []
    src: list[str] = []
    baseline: str | None = None
    models: list[str] = []
    harmless_calls: list[str] = []


@dataclass(frozen=True)
class _FileIgnore:
    globs: Globs
    negated: bool
    codes: frozenset[str]


class Settings:
    """One table with the command line laid over it. The table's paths start from `base`."""

    def __init__(self, table: _Table, base: Path, overrides: Overrides) -> None:
        select = None if table.select is None else _selectors(table.select)
        selection = Selection(select, _selectors(table.extend_select), _selectors(table.ignore))
        self.codes = selected_codes([selection, overrides.selection])
        self.chosen_codes = selected_codes([selection, overrides.selection], implied=False)
        self.src = tuple(folder for pattern in table.src for folder in _source_folders(base, pattern))
        self.baseline = overrides.baseline or (base / table.baseline if table.baseline else None)
        self.models = tuple(base / name for name in table.models)
        self.harmless_calls = tuple(map(_call_pattern, table.harmless_calls))
        self._base = base
        self._excluded = (Globs(table.exclude, base), Globs(overrides.exclude, Path.cwd()))
        self._file_ignores = [
            _FileIgnore(
                Globs([pattern.removeprefix("!")], base),
                pattern.startswith("!"),
                frozenset(code for selector in _selectors(words) for code in selector.codes),
            )
            for pattern, words in table.per_file_ignores.items()
        ]

    def excludes(self, path: str) -> bool:
        return any(globs.match(path) for globs in self._excluded)

    def reports(self, code: str, file: Path) -> bool:
        """Whether the rule `code` is selected for `file`, after `per-file-ignores`."""
        paths = [path.as_posix() for path in (file, *file.parents) if not self._base.is_relative_to(path)]
        return code in self.codes and not any(
            code in ignore.codes and any(map(ignore.globs.match, paths)) != ignore.negated
            for ignore in self._file_ignores
        )


class SettingsTree:
    """Each folder takes the nearest table at or above it. Tables are not merged."""

    def __init__(self, overrides: Overrides) -> None:
        self._overrides = overrides
        self._by_folder: dict[Path, Settings] = {}
        self._searches = not (overrides.isolated or overrides.config)
        given = _load(overrides.config, overrides, given=True) if overrides.config else None
        self._fallback = given or Settings(_Table(), Path.cwd(), overrides)

    def of(self, folder: Path) -> Settings:
        if not self._searches:
            return self._fallback
        if folder not in self._by_folder:
            above = next(
                (candidate for candidate in (folder, *folder.parents) if self._holds_table(candidate)), None
            )
            self._by_folder[folder] = self._by_folder[above] if above else self._fallback
        return self._by_folder[folder]

    def _holds_table(self, folder: Path) -> bool:
        file = folder / SETTINGS_FILE
        if folder not in self._by_folder and file.is_file() and (found := _load(file, self._overrides)):
            self._by_folder[folder] = found
        return folder in self._by_folder


def _load(file: Path, overrides: Overrides, *, given: bool = False) -> Settings | None:
    try:
        table = _read_table(file, given)
        return None if table is None else Settings(_validate(table), file.parent, overrides)
    except (UserError, ValueError, RecursionError, msgspec.ValidationError) as error:
        raise UserError(f"{file}: {error}") from None


def _read_table(file: Path, given: bool) -> Any:
    """The settings in `file`, or None. A file `given` with `--config` must have the table, or be it."""
    source = read_file(file.parent, file.name, {})
    if not given and "trainlint" not in source.text:
        return None  # TL001 reports it if it is broken
    if source.problems:
        raise UserError(source.problems[0].message)
    import tomli

    try:
        document = tomli.loads(source.text)
    except tomli.TOMLDecodeError as error:
        raise UserError(with_likely_cause(str(error), source.text, error.lineno)) from None
    match document:
        case {"tool": {"trainlint": table}}:
            return table
        case _ if not given:
            return None
        case _ if "tool" in document or file.name == SETTINGS_FILE:
            raise UserError("It has no [tool.trainlint] table.")
    return document


def _validate(table: Any) -> _Table:
    keys = [setting.encode_name for setting in msgspec.structs.fields(_Table)]
    for key, value in table.items() if isinstance(table, dict) else ():
        if key not in keys:
            plain = key.removeprefix("extend-")  # Ruff has such a twin of most settings
            meant = plain if plain in keys else key
            hint = did_you_mean(meant, keys) or f" The settings are {', '.join(keys)}."
            raise UserError(f"Unknown setting `{key}`.{hint}")
        if "\N{REPLACEMENT CHARACTER}" in str(value):
            raise UserError(f"`{key}` holds text that is not UTF-8. Save the file as UTF-8.")
    return msgspec.convert(table, _Table)


def _selectors(words: Iterable[str]) -> tuple[Selector, ...]:
    return tuple(map(parse_selector, words))


def _call_pattern(pattern: str) -> str:
    if not re.fullmatch(r"[\w*]+(\.[\w*]+)*", pattern):
        raise UserError(f'`{pattern}` in `harmless-calls` is not a dotted name, such as "acme.log.*".')
    return pattern


def _source_folders(base: Path, pattern: str) -> list[Path]:
    return [base / folder for folder in sorted(glob.glob(pattern, root_dir=base, recursive=True))]

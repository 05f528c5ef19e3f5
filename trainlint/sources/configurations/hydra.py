"""Compose a configuration from defaults lists, as Hydra 1.1 and later do."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from trainlint.sources.configurations import YAML
from trainlint.sources.configurations.settings import Setting, blanked, merged
from trainlint.sources.limits import MAX_COMPOSED_FILES, MAX_SETTING_DEPTH

_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*?[ \t]*#[ \t]*@package[ \t]+(\S+)")
_OVERRIDE = re.compile(r"[-,\[{]\s*override\s")
_REFERENCE = re.compile(r"\$\{(?:defaults\.\d+\.)?/?([\w/@.-]+)\}")  # Hydra 1.0 has the longer form
_SELF = "_self_"

Package = tuple[str, ...]  # the keys under which a file's contents are put
_Options = list[str] | None  # those chosen from a group, or None if that is left open


@dataclass(frozen=True)
class Folder:
    """The folder that `config_path` names."""

    files: Mapping[str, str]  # the path of each file, by Hydra's name for it, such as "model/resnet"
    document: Callable[[str], Setting | None]
    text: Callable[[str], str]


@dataclass(frozen=True)
class Composed:
    """A whole configuration, and what went into it."""

    setting: Setting
    names: frozenset[str]  # of its files
    groups: tuple[str, ...]  # those that a user may choose from, with any `@package`
    derived: frozenset[str]  # the groups whose option follows from the others, as in `${model}_${data}`


def name_of(path: str) -> str:
    return posixpath.splitext(path)[0] if path.endswith(YAML) else path


def is_preset(folder: Folder, name: str) -> bool:
    """Whether the file `name` sets keys, or chooses options, outside its own group."""
    text = folder.text(folder.files[name])
    header = _HEADER.match(text)
    return bool((header and header[1] == "_global_") or _OVERRIDE.search(text))


def compose(folder: Folder, primary: str, overrides: Mapping[str, str]) -> Composed | None:
    """The file `primary` with the options `overrides` for some groups.

    A group that no defaults list has is added at the end, as by `+experiment=name`. What an option that is
    left open, or a file that is elsewhere, may override is unknown. None for an unreadable file or a cycle.
    """
    document = folder.document(folder.files[primary]) if primary in folder.files else None
    if document is None:
        return None
    searches = "hydra" in document.entries and "searchpath" in document.entries["hydra"].entries

    def run(added: list[str], choices: Mapping[str, _Options] | None) -> _Composer:
        composer = _Composer(folder, overrides, choices, searches=searches)
        for group in added:
            composer.add(f"{group}/{overrides[group]}", tuple(group.split("/")), None)
        composer.add(primary, (), None)
        return composer

    try:
        composer = run([], None)
        if added := [group for group in overrides if group not in composer.choices]:
            composer = run(added, None)
        if composer.derived:  # only now are the choices known that they refer to
            composer = run(added, composer.choices | {group: [overrides[group]] for group in added})
    except ValueError:
        return None
    setting = reduce(merged, reversed(composer.parts))
    groups = tuple(slot for slot in composer.choices if slot not in composer.derived)
    return Composed(setting, frozenset(composer.names), groups, frozenset(composer.derived))


class _Composer:
    """Goes through defaults lists from their ends, as a later file overrides an earlier one's choices.

    `earlier` are the choices of a pass before this one. `searches` says that `hydra.searchpath` is set.
    """

    def __init__(
        self,
        folder: Folder,
        overrides: Mapping[str, str],
        earlier: Mapping[str, _Options] | None,
        *,
        searches: bool,
    ) -> None:
        self._folder = folder
        self._overrides: dict[str, _Options] = {group: [option] for group, option in overrides.items()}
        self._earlier = earlier
        self._searches = searches
        self._files = 0
        self._is_tentative = False  # inside an option that may or may not be chosen
        self._unknown: set[Package] = set()  # a later file, which was not seen, may set anything in these
        self.parts: list[Setting] = []  # the one that wins comes first
        self.names: list[str] = []
        self.choices: dict[str, _Options] = {}
        self.derived: set[str] = set()  # the groups whose option is named after those of others

    def add(self, name: str, usual: Package, given: Package | None) -> None:
        """Add the file `name` at the package `given` to it, else at its header's, else at the `usual` one."""
        path = self._folder.files.get(name)
        if path is None:
            raise ValueError(name)
        document = self._folder.document(path)
        is_spent = self._files > MAX_COMPOSED_FILES // 2  # the rest is for the files that are chosen
        if self._is_tentative and (is_spent or document is None):
            self._unknown.add(())
            return
        self._files += 1
        if not self._is_tentative:
            self.names.append(name)
        header = _HEADER.match(self._folder.text(path))
        package = usual if given is None else given
        if given is None and header and "_group_" not in header[1]:
            package = _package((), header[1])
        if document is None or self._files > MAX_COMPOSED_FILES or len(package) > MAX_SETTING_DEPTH:
            raise ValueError(path)
        own = dict(document.entries)
        defaults = own.pop("defaults").items if "defaults" in own else []
        part = replace(document, value=own)
        if not any(entry.text == _SELF for entry in defaults):
            self._add_part(part, package)
        for entry in reversed(defaults):
            if entry.text == _SELF:
                self._add_part(part, package)
            elif entry.text:
                self._include(name, entry.text, package)
            for key, option in entry.entries.items():
                self._choose(name, key, option, package)

    def _add_part(self, part: Setting, package: Package) -> None:
        for key in reversed(package):
            part = replace(part, value={key: part})
        for unknown in [()] if self._is_tentative else self._unknown:
            part = blanked(part, unknown)
        self.parts.append(part)

    def _include(self, parent: str, entry: str, package: Package) -> None:
        """Follow an entry such as `base@net` in the defaults list of `parent`."""
        written, _, at = entry.partition("@")
        name = _absolute(parent, name_of(written))
        usual, given = _packages(package, posixpath.dirname(written), at)
        if name in self._folder.files:
            self.add(name, usual, given)
        elif not name.startswith("hydra/"):  # without a search path it is a schema, which code registers
            self._unknown.add(() if self._searches or "${" in name else usual if given is None else given)

    def _choose(self, parent: str, key: str, option: Setting, package: Package) -> None:
        """Follow an entry such as `optional model@net: resnet` in the defaults list of `parent`."""
        *keywords, last = key.split() or [""]
        written, _, at = last.partition("@")
        group = _absolute(parent, written)
        if f"{group}/".startswith("hydra/") or key == "optional":  # Hydra 1.0 writes `optional: true`
            return
        slot = f"{group}@{at}" if at else group
        options = (
            None
            if option.value is ...
            else [name_of(item.text or str(item.value)) for item in option.items or [option] if item.value]
        )
        if "override" in keywords:
            self._overrides.setdefault(slot, None if self._is_tentative else options)
            return
        if options and self._overrides.get(slot, options) is None:  # it goes with the presets that keep it
            self.names += [f"{group}/{chosen}" for chosen in options]
        options = self._overrides.get(slot, options)
        if not self._is_tentative:
            self.choices[slot] = options
        if options and any("${" in text for text in options):
            self.derived.add(slot)
            options = self._interpolated(options)
        usual, given = _packages(package, written, at)
        if options is None:
            self._leave_open(group, usual, given)
        for name in (f"{group}/{chosen}" for chosen in reversed(options or ())):
            if name in self._folder.files:
                self.add(name, usual, given)
            elif self._searches:
                self._unknown.add(given or ())
            elif "optional" not in keywords and slot not in self.derived:  # taken to be like its siblings
                self._leave_open(group, usual, given)

    def _interpolated(self, options: list[str]) -> _Options:
        """`options` with the option chosen from `model` in place of `${model}`."""
        if (earlier := self._earlier) is None:
            return []

        def chosen(reference: re.Match[str]) -> str:
            found = earlier.get(reference[1]) or []
            return found[0] if len(found) == 1 else "${"

        spelled = [_REFERENCE.sub(chosen, text) for text in options]
        return None if any("${" in text for text in spelled) else spelled

    def _leave_open(self, group: str, usual: Package, given: Package | None) -> None:
        """Make all that any option of `group` may set unknown."""
        folder = self._folder
        names = [name for name in folder.files if name.startswith(f"{group}/")]
        if not names or len(names) > MAX_COMPOSED_FILES:
            self._unknown.add(())
            return
        self._unknown.add(usual if given is None else given)
        was_tentative, self._is_tentative = self._is_tentative, True
        for name in names:
            text = folder.text(folder.files[name])
            if "@package" in text or "defaults" in text:  # any other file stays inside its package
                self.add(name, usual, given)
        self._is_tentative = was_tentative


def _packages(parent: Package, group: str, at: str) -> tuple[Package, Package | None]:
    """The usual package of a file of `group`, and the one that `@at` gives it."""
    return (*parent, *filter(None, group.split("/"))), _package(parent, at) if at else None


def _absolute(parent: str, written: str) -> str:
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(parent), written)).lstrip("/")


def _package(parent: Package, written: str) -> Package:
    keys = [key for key in written.split(".") if key != "_here_"]
    return tuple(keys[1:]) if keys[:1] == ["_global_"] else (*parent, *keys)

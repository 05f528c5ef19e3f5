"""Compose a configuration from defaults lists, as Hydra 1.1 and later do."""

import posixpath
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import reduce

from trainlint.sources.configurations import YAML
from trainlint.sources.configurations.settings import Setting, merged
from trainlint.sources.limits import MAX_COMPOSED_FILES, MAX_SETTING_DEPTH

_HEADER = re.compile(r"(?:[ \t]*(?:#.*)?\n)*?[ \t]*#[ \t]*@package[ \t]+(\S+)")
_SELF = "_self_"

Package = tuple[str, ...]  # the keys under which a file's contents are put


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
    groups: tuple[str, ...]  # those that its defaults lists choose from, with any `@package`


def name_of(path: str) -> str:
    return posixpath.splitext(path)[0] if path.endswith(YAML) else path


def compose(folder: Folder, primary: str, overrides: Mapping[str, str]) -> Composed | None:
    """The file `primary` with the options `overrides` for some groups, or None if a file is unreadable.

    A group that no defaults list has is added at the end, as by `+experiment=name`.
    """
    composer = _Composer(folder, overrides)
    try:
        composer.add(primary, (), None)
        if added := [group for group in overrides if group not in composer.groups]:
            composer = _Composer(folder, overrides)
            for group in added:
                composer.add(f"{group}/{overrides[group]}", tuple(group.split("/")), None)
            composer.add(primary, (), None)
    except ValueError:
        return None
    if not composer.parts:
        return None
    setting = reduce(merged, reversed(composer.parts))
    return Composed(setting, frozenset(composer.names), tuple(composer.groups))


class _Composer:
    """Goes through defaults lists from their ends, as a later file overrides an earlier one's choices."""

    def __init__(self, folder: Folder, overrides: Mapping[str, str]) -> None:
        self._folder = folder
        self._overrides = {group: [option] for group, option in overrides.items()}
        self.parts: list[Setting] = []  # the one that wins comes first
        self.names: list[str] = []
        self.groups: dict[str, None] = {}

    def add(self, name: str, usual: Package, given: Package | None) -> None:
        """Add the file `name` at the package `given` to it, else at its header's, else at the `usual` one."""
        path = self._folder.files.get(name)
        if path is None:  # it is optional, Hydra's own, or registered by code
            return
        document = self._folder.document(path)
        self.names.append(name)
        if document is None or len(self.names) > MAX_COMPOSED_FILES:
            raise ValueError(path)
        header = _HEADER.match(self._folder.text(path))
        package = usual if given is None else given
        if given is None and header and "_group_" not in header[1]:
            package = _package((), header[1])
        if len(package) > MAX_SETTING_DEPTH:
            raise ValueError(path)
        own = dict(document.entries)
        defaults = own.pop("defaults").items if "defaults" in own else []
        part = replace(document, value=own)
        for key in reversed(package):
            part = replace(part, value={key: part})
        if not any(entry.text == _SELF for entry in defaults):
            self.parts.append(part)
        for entry in reversed(defaults):
            if entry.text == _SELF:
                self.parts.append(part)
            elif entry.text:
                written, _, at = entry.text.partition("@")
                self._add_entry(_absolute(name, name_of(written)), posixpath.dirname(written), at, package)
            for key, option in entry.entries.items():
                self._choose(name, key, option, package)

    def _choose(self, parent: str, key: str, option: Setting, package: Package) -> None:
        """Follow an entry such as `optional model@net: resnet` in the defaults list of `parent`."""
        *keywords, last = key.split() or [""]
        written, _, at = last.partition("@")
        group = _absolute(parent, written)
        slot = f"{group}@{at}" if at else group
        options = [name_of(item.text) for item in option.items or [option] if item.text]
        if "override" in keywords:
            self._overrides.setdefault(slot, options)
            return
        self.groups[slot] = None
        for chosen in reversed(self._overrides.get(slot, options)):
            self._add_entry(f"{group}/{chosen}", written, at, package)

    def _add_entry(self, name: str, group: str, at: str, package: Package) -> None:
        usual = (*package, *filter(None, group.split("/")))
        self.add(name, usual, _package(package, at) if at else None)


def _absolute(parent: str, written: str) -> str:
    return posixpath.normpath(posixpath.join("/", posixpath.dirname(parent), written)).lstrip("/")


def _package(parent: Package, written: str) -> Package:
    keys = [key for key in written.split(".") if key != "_here_"]
    return tuple(keys[1:]) if keys[:1] == ["_global_"] else (*parent, *keys)

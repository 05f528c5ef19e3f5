"""The APIs that `removals.toml` lists."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from trainlint.api.versions import TENSORFLOW, Record, only_in_tensorflow_1, read_toml


@dataclass(frozen=True)
class Removal:
    # A distribution and its versions without the API. Of several, the first that is declared decides.
    missing_in: tuple[tuple[str, str], ...]
    instead: str
    source: str
    unless_declared: str | None = None  # a distribution that can bring the API back


class _Group(Record, frozen=True):
    module: str
    missing_in: dict[str, str]
    instead: dict[str, str]
    source: str
    unless_declared: str | None = None

    def removals(self) -> Iterator[tuple[str, Removal]]:
        missing_in = tuple(self.missing_in.items())
        for names, instead in self.instead.items():
            for name in names.split():
                yield name, Removal(missing_in, instead.format(name), self.source, self.unless_declared)


class _Arguments(_Group, frozen=True, kw_only=True):
    of: str  # functions and classes, in any module under `module`


class _File(Record, frozen=True):
    names: list[_Group]
    model_methods: list[_Group]
    arguments: list[_Arguments]
    environment_uses: list[_Group]


@cache
def _file() -> _File:
    return read_toml(Path(__file__).with_suffix(".toml"), _File)


@cache
def name_removals() -> dict[str, Removal]:
    """The removed functions, classes and modules, by the name that code imports."""
    found = {}
    for name in only_in_tensorflow_1():
        instead = f"Use `tf.compat.v1{name.removeprefix(TENSORFLOW)}`"
        found[name] = Removal(
            ((TENSORFLOW, ">=2"),), instead, "tensorflow 1.15.5, 2.0.0 and 2.22.0, installed"
        )
    for group in _file().names:
        found |= {f"{group.module}.{name}": removal for name, removal in group.removals()}
    return found


@cache
def method_removals() -> dict[str, dict[str, Removal]]:
    """The removed methods of Keras models, by name and then by the package of the model's class."""
    found: dict[str, dict[str, Removal]] = {}
    for group in _file().model_methods:
        for name, removal in group.removals():
            found.setdefault(name, {})[group.module] = removal
    return found


@cache
def argument_removals() -> dict[tuple[str, str], dict[str, Removal]]:
    """The removed keywords, by the package and the last name of what took them."""
    found: dict[tuple[str, str], dict[str, Removal]] = {}
    for group in _file().arguments:
        for callee in group.of.split():
            found.setdefault((group.module, callee), {}).update(group.removals())
    return found


@cache
def environment_removals() -> dict[tuple[str, str], Removal]:
    """The old ways to use an environment, by the package that makes it and by the method."""
    groups = _file().environment_uses
    return {(group.module, method): removal for group in groups for method, removal in group.removals()}

"""The values of configuration files, each with the line that it is written on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from types import EllipsisType

Scalar = bool | int | float | str | None


@dataclass(frozen=True, eq=False)
class Setting:
    """A value in a configuration file. `...` is one that is not known, such as a template or `???`."""

    value: Scalar | list[Setting] | dict[str, Setting] | EllipsisType
    path: str
    row: int

    @property
    def entries(self) -> dict[str, Setting]:
        return self.value if isinstance(self.value, dict) else {}

    @property
    def items(self) -> list[Setting]:
        return self.value if isinstance(self.value, list) else []

    @property
    def text(self) -> str:
        return self.value if isinstance(self.value, str) else ""

    def texts(self, keys: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Setting]]:
        """The strings at any depth, each with the keys that lead to it."""
        if self.text:
            yield keys, self
        for item in self.items:
            yield from item.texts(keys)
        for key, entry in self.entries.items():
            yield from entry.texts((*keys, key))


def merged(base: Setting, override: Setting) -> Setting:
    """`override` on top of `base`. Mappings are merged key by key, and all else is replaced."""
    if not isinstance(base.value, dict) or not isinstance(override.value, dict):
        return override
    changed = {
        key: merged(base.value[key], entry) if key in base.value else entry
        for key, entry in override.value.items()
    }
    return replace(override, value=base.value | changed)


def blanked(setting: Setting, keys: tuple[str, ...] = ()) -> Setting:
    """`setting` with all the values under `keys` unknown. Mappings keep their keys."""
    if not isinstance(setting.value, dict):
        return replace(setting, value=...)
    entries = {
        key: blanked(entry, keys[1:]) if not keys or key == keys[0] else entry
        for key, entry in setting.value.items()
    }
    return replace(setting, value=entries)

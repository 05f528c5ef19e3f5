"""Parse a configuration file. No object is ever constructed, whatever tags the file has."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from types import EllipsisType

import tomli
import yaml

from trainlint.sources.configurations import JSON, TOML
from trainlint.sources.configurations.settings import Scalar, Setting
from trainlint.sources.limits import MAX_CONFIGURATION_BYTES, MAX_SETTING_DEPTH, MAX_SETTINGS
from trainlint.sources.source import Source

_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # only its parser is used, which does not recurse
_WORDS: dict[str, Scalar] = {
    **dict.fromkeys(["", "~", "null"]),
    **dict.fromkeys(["true", "yes", "on"], True),
    **dict.fromkeys(["false", "no", "off"], False),
}
_NUMBER = re.compile(r"[-+]?(0|[1-9][\d_]{0,17}|\d*\.\d+|\d+\.)([eE][-+]?\d{1,2})?")
_PLACEHOLDER = re.compile(r"\{\{|\{%|<%|^\?\?\?$")
_TEMPLATE_LINE = re.compile(r"^[ \t#]*(\{%|<%)", re.MULTILINE)


def parse_configuration(source: Source) -> Setting | None:
    """The mapping that `source` holds, or None if it is anything else, broken, a template or too large."""
    text = source.text
    if source.problems or len(text) > MAX_CONFIGURATION_BYTES or _TEMPLATE_LINE.search(text):
        return None
    with suppress(ValueError, RecursionError, yaml.YAMLError):
        if source.path.endswith(TOML):
            return _Reader(source).toml(tomli.loads(text), 0)
        if source.path.endswith(JSON):
            if not isinstance(json.loads(text), dict):
                return None
            text = text.replace("\t", " ")  # the rest of JSON is YAML, whose parser tells the lines
        document = _Reader(source).document(yaml.parse(text, _LOADER))
        return document if isinstance(document.value, dict) else None
    return None


class _Reader:
    """Builds the settings of one file, and raises ValueError past the limits."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._count = 0  # an alias counts as all that it stands for
        self._deepest = 0
        self._anchors: dict[str | None, tuple[Setting, int, int]] = {}  # each with its size and height

    def document(self, events: Iterator[yaml.Event]) -> Setting:
        starts = (event for event in events if isinstance(event, yaml.NodeEvent))
        first = next(starts, None)
        setting = self._node(first, events, 0) if first else None
        if next(starts, None):
            raise ValueError("several documents")
        return setting if setting and setting.value is not None else Setting({}, self._source.path, 1)

    def toml(self, value: object, depth: int) -> Setting:
        """TOML's parser tells no lines, so a string is placed where it first occurs."""
        self._spend(1, depth)
        path, text = self._source.path, self._source.text
        if isinstance(value, dict):
            return Setting({key: self.toml(entry, depth + 1) for key, entry in value.items()}, path, 1)
        if isinstance(value, list):
            return Setting([self.toml(item, depth + 1) for item in value], path, 1)
        if isinstance(value, str):
            start = max(text.find(f'"{value}"'), text.find(f"'{value}'"), 0)
            return Setting(_scalar(value, is_plain=False), path, text.count("\n", 0, start) + 1)
        return Setting(value if isinstance(value, (int, float)) else ..., path, 1)

    def _node(self, event: yaml.NodeEvent, events: Iterator[yaml.Event], depth: int) -> Setting:
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                raise ValueError("an alias of nothing, or of itself")
            setting, size, height = self._anchors[event.anchor]
            self._spend(size, depth + height)
            return setting
        before, deepest, self._deepest = self._count, self._deepest, depth
        self._spend(1, depth)
        value: Scalar | EllipsisType | list[Setting] | dict[str, Setting]
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event.value, is_plain=not event.style)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._node(item, events, depth + 1) for item in _children(events)]
        else:
            value = self._mapping(events, depth + 1)
        row = event.start_mark.line + 1 if event.start_mark else 1
        setting = Setting(... if getattr(event, "tag", None) else value, self._source.path, row)
        if event.anchor:
            self._anchors[event.anchor] = setting, self._count - before, self._deepest - depth
        self._deepest = max(deepest, self._deepest)
        return setting

    def _mapping(self, events: Iterator[yaml.Event], depth: int) -> dict[str, Setting]:
        inherited: dict[str, Setting] = {}
        own: dict[str, Setting] = {}
        children = _children(events)
        for key, start in zip(children, children, strict=True):
            if not isinstance(key, yaml.ScalarEvent):
                raise ValueError("a key that is no text, as in the template `{{ name }}`")
            entry = self._node(start, events, depth)
            if key.value != "<<":
                own[key.value] = entry
                continue
            for base in entry.items or [entry]:
                inherited = base.entries | inherited
        return inherited | own

    def _spend(self, count: int, depth: int) -> None:
        self._count += count
        self._deepest = max(self._deepest, depth)
        if self._count > MAX_SETTINGS or depth > MAX_SETTING_DEPTH:
            raise ValueError("too large")


def _children(events: Iterator[yaml.Event]) -> Iterator[yaml.NodeEvent]:
    """The events that start the children of a collection. The caller takes the rest of each child."""
    while isinstance(event := next(events, None), yaml.NodeEvent):
        yield event


def _scalar(text: str, *, is_plain: bool) -> Scalar | EllipsisType:
    if _PLACEHOLDER.search(text):
        return ...
    if is_plain and (number := _NUMBER.fullmatch(text)):
        digits = text.replace("_", "")
        return float(digits) if number[2] or "." in text else int(digits)
    return _WORDS.get(text.lower(), text) if is_plain else text

"""Parse TOML and JSON, keeping the place of each string.

Neither parser reports positions, so each string value gets its offsets as a prefix before parsing.
"""

import json
import re
from dataclasses import dataclass

import tomli

from trainlint.findings import Place
from trainlint.sources import Source

_BASIC = r'"(?:[^"\\\n]|\\.)*"'
_TOML_TOKENS = re.compile(
    r"#.*|^[ \t]*\[.*\][ \t]*(?:#.*)?$"  # comments and table headers
    r'|(?P<long>"""(?:[^\\]|\\[\s\S])*?"{3,5}' + r"|'''[\s\S]*?'{3,5})"
    rf"""|(?P<short>{_BASIC}|'[^'\n]*')(?P<key>[ \t]*[=.])?|["'].*""",
    re.MULTILINE,
)
_JSON_TOKENS = re.compile(rf'(?P<short>{_BASIC})(?P<key>\s*:)?|".*')
_TAGGED = re.compile(r"(\d+):(\d+):(.*)", re.DOTALL)


@dataclass
class BrokenDocument(Exception):
    """A dependency file does not parse."""

    row: int
    message: str


@dataclass(frozen=True)
class Text:
    """A string value with its position."""

    value: str
    place: Place


@dataclass(frozen=True)
class Node:
    """A parsed value. A missing key or a wrong type gives an empty result, never an exception."""

    value: object
    source: Source

    def __getitem__(self, key: str) -> "Node":
        return Node(self.value.get(key) if isinstance(self.value, dict) else None, self.source)

    def entries(self) -> list[tuple[str, "Node"]]:
        return [(key, self[key]) for key in self.value] if isinstance(self.value, dict) else []

    def elements(self) -> list["Node"]:
        return [Node(element, self.source) for element in self.value] if isinstance(self.value, list) else []

    @property
    def text(self) -> Text | None:
        match = _TAGGED.fullmatch(self.value) if isinstance(self.value, str) else None
        return Text(match[3].strip(), self.source.place(int(match[1]), int(match[2]))) if match else None


def parse_toml(source: Source) -> Node:
    try:
        return Node(tomli.loads(_TOML_TOKENS.sub(_tag, source.text)), source)
    except tomli.TOMLDecodeError as error:
        raise BrokenDocument(error.lineno, f"Invalid TOML: {error.msg}") from error
    except ValueError as error:  # an integer with too many digits
        raise BrokenDocument(1, f"Invalid TOML: {error}") from error


def parse_json(source: Source) -> Node:
    try:
        return Node(json.loads(_JSON_TOKENS.sub(_tag, source.text)), source)
    except ValueError as error:
        cause = getattr(error, "msg", error)
        raise BrokenDocument(getattr(error, "lineno", 1), f"Invalid JSON: {cause}") from error


def _tag(token: re.Match[str]) -> str:
    if token.lastgroup not in ("short", "long"):
        return token[0]
    quotes = 3 if token.lastgroup == "long" else 1
    return f"{token[0][:quotes]}{token.start()}:{token.end()}:{token[0][quotes:]}"

"""Text that is safe to print, and its colours."""

import os
import unicodedata
from dataclasses import dataclass
from enum import Enum
from typing import TextIO

# Controls, surrogates and line separators, and the marks that reorder a line.
_UNSAFE_CATEGORIES = frozenset({"Cc", "Cs", "Zl", "Zp"})
_REORDERING = frozenset({"LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI"})


class Style(Enum):
    STRONG = "1"
    FAULT = "1;31"
    WARNING = "1;33"
    FRAME = "1;34"
    HELP = "1;36"


@dataclass(frozen=True)
class Terminal:
    """The colour support and encoding of an output stream."""

    colour: bool = False
    encoding: str = "utf-8"

    @classmethod
    def of(cls, stream: TextIO) -> "Terminal":
        wanted = bool(os.environ.get("FORCE_COLOR")) or is_interactive(stream)
        return cls(wanted and not os.environ.get("NO_COLOR"), stream.encoding or "utf-8")

    def text(self, text: str, style: Style | None = None) -> str:
        """`text` in `style`, with control characters and what cannot be encoded escaped."""
        if not text.isprintable():
            text = "".join(
                ascii(character)[1:-1] if _is_unsafe(character) else character for character in text
            )
        text = text.encode(self.encoding, "backslashreplace").decode(self.encoding)
        return f"\x1b[{style.value}m{text}\x1b[0m" if style and self.colour else text


def is_interactive(stream: TextIO) -> bool:
    return stream.isatty() and os.environ.get("TERM") != "dumb"


def _is_unsafe(character: str) -> bool:
    return (
        unicodedata.category(character) in _UNSAFE_CATEGORIES
        or unicodedata.bidirectional(character) in _REORDERING
    )

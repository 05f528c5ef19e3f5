"""Why a TOML, YAML, JSON or requirements file is broken, where its parser only says what it expected."""

import re
import unicodedata

MERGE_CONFLICT = re.compile(r"^<{7} ", re.MULTILINE)

_INVISIBLE = ("Zs", "Cf")  # spaces and format characters, as text pasted from a web page has them


def with_likely_cause(message: str, text: str, row: int) -> str:
    """A parser's message about a row of `text`, followed by the likely cause if there is one."""
    if not text.strip():
        return f"{message}. The file is empty"
    if MERGE_CONFLICT.search(text):
        return f"{message}. The file has an unresolved merge conflict"
    lines = text.split("\n", row)
    for number in (row, row - 1):  # YAML notices a fault only on the next line
        for character in "".join(lines[number - 1 : number]):
            if character != " " and unicodedata.category(character) in _INVISIBLE:
                name = f"U+{ord(character):04X} {unicodedata.name(character)}"
                return f"{message}. Line {number} holds the invisible character {name}"
    return message

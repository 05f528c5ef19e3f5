"""A forgiving scanner for the shape of code that no parser has accepted yet.

`tokenize` will not do: it stops at IPython's syntax, and before Python 3.12 at nested f-strings.
"""

import re
from collections.abc import Iterator
from functools import cache

OPENERS = frozenset("([{")
CLOSERS = frozenset(")]}")

_NO_TOKEN = r"""\#.*|\\\n|(?P<prefix>(?:\b[A-Za-z]{1,2})?)(?P<quote>\"\"\"|'''|["'])"""
_CODE = re.compile(_NO_TOKEN + r"|(?P<token>\w+|[^\s]|\n)")
OUTLINE = re.compile(_NO_TOKEN + r"|(?P<token>[][(){}:\n])")  # leaves out words and operators
_COMMENTED = re.compile(r"(?P<token>#.*|[][(){}:])|" + _NO_TOKEN)
_GAP = re.compile(r"(?:\s+|\\\n|#.*)*")
_INTERPOLATED = frozenset({"f", "fr", "rf", "t", "tr", "rt"})

# What the scanner is inside of. The text of an f-string is marked by its quote instead.
_BRACKET, _FIELD, _FORMAT = "bracket", "field", "format"


def tokens(text: str, position: int = 0, code: re.Pattern[str] = _CODE) -> Iterator[tuple[str, int]]:
    """Each word, mark and end of a logical line, with the offset after it.

    A string is one `"`. An f-string is a pair of brackets, with another pair around each field.
    """
    inside: list[str] = []
    while True:
        in_code = not inside or inside[-1] in (_BRACKET, _FIELD)
        match = (code if in_code else _literal_marks(inside[-1])).search(text, position)
        if not match:
            return
        position = match.end()
        if not in_code:
            token = _consume_literal_mark(match[0], inside)
        elif match["token"]:
            token = _consume_token(match["token"], inside)
        elif not match["quote"]:
            continue
        elif match["prefix"].lower() in _INTERPOLATED:
            inside.append(match["quote"])
            token = "("
        else:
            position = _string_end(text, position, match["quote"])
            token = '"'
        if token:
            yield token, position


def comments(code: str) -> list[str]:
    """The comments in `code`, which must not start inside a string."""
    return [token for token, _ in tokens(code, code=_COMMENTED) if token[0] == "#"] if "#" in code else []


def token_start(text: str, position: int) -> int:
    """The offset of the first code from `position` on, past spaces, comments and line ends."""
    gap = _GAP.match(text, position)
    return gap.end() if gap else position


def logical_line_end(text: str, start: int) -> int:
    """The offset of the line feed that ends the statement at `start`, or of the end of the text."""
    return next((end - 1 for token, end in tokens(text, start) if token == "\n"), len(text))


def line_starts(text: str) -> list[int]:
    """The offset of each line that is not inside brackets or a string, or after a backslash."""
    return [0, *(end for token, end in tokens(text, code=OUTLINE) if token == "\n")]


def _consume_token(token: str, inside: list[str]) -> str:
    if token in OPENERS:
        inside.append(_BRACKET)
    elif inside:
        if token in CLOSERS:
            inside.pop()
        elif token == ":" and inside[-1] == _FIELD:
            inside[-1] = _FORMAT
        elif token == "\n":
            return ""
    return token


def _consume_literal_mark(mark: str, inside: list[str]) -> str:
    if mark == "{":
        inside.append(_FIELD)
        return "{"
    if mark == "{{" or mark.startswith("\\"):
        return ""
    inside.pop()
    return ")"


@cache
def _literal_marks(inside: str) -> re.Pattern[str]:
    if inside == _FORMAT:
        return re.compile(r"[{}]")
    return re.compile(r"\\N\{[\w -]+\}|\\[^{]|\{\{?|" + inside + (r"|(?=\n)" if len(inside) == 1 else ""))


def _string_end(text: str, position: int, quote: str) -> int:
    marks = _string_marks(quote).finditer(text, position)
    return next((mark.end() for mark in marks if not mark[0].startswith("\\")), len(text))


@cache
def _string_marks(quote: str) -> re.Pattern[str]:
    return re.compile(r"\\[\s\S]|" + quote + (r"|(?=\n)" if len(quote) == 1 else ""))

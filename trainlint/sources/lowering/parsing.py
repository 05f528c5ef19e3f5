"""Parse syntax that is newer than the running Python.

Each such construct is overwritten with older syntax of the same size in bytes, so that every position
stays true. An expression with no older spelling becomes `[  ]`, and its real tree is put in that list's
place afterwards. LibCST is given only the logical lines that Python rejects.
"""

import ast
import re
from collections.abc import Iterator

from trainlint.sources.lowering.buffer import Lowered
from trainlint.sources.nesting import too_deep_for_libcst
from trainlint.sources.tokens import tokens

_MAYBE_NEWER = re.compile(
    r"\bexcept\b[^:]{0,1000}[*,]|\btype\s+\w+\s*[=\[]|\b(?:def|class)\s+\w+\s*\["
    r"|\b(?i:r?[ft]r?)[\"']|[\[,:]\s*\*"
)
_BEFORE_CODE = re.compile(r"(?:\s|#.*)*")

# What makes a whole statement of a line that starts with this token.
_BEFORE = {"elif": "if 0: 0\n", "else": "if 0: 0\n", "except": "try: 0\n", "finally": "try: 0\n"}
_AFTER = {"try": "\nfinally: 0", "@": "\ndef _(): 0"}


def parse_lowered(text: str) -> ast.Module | None:
    """None if there was nothing to lower. Raises SyntaxError for what is wrong in any Python."""
    if not _MAYBE_NEWER.search(text):
        return None
    lowered = Lowered(text)
    for start, line, first, last in _logical_lines(text):
        if not _MAYBE_NEWER.search(line):
            continue
        before, after = _frame(line, first, last)
        statement = f"{before}{line}{after}\n"
        try:
            ast.parse(statement)
        except SyntaxError:
            if too_deep_for_libcst(statement):
                raise RecursionError from None
            from trainlint.sources.lowering.constructs import lower

            if not lower(statement, start - len(before), lowered):
                break
    return lowered.parse() if lowered.code != text.encode() else None


def _logical_lines(text: str) -> Iterator[tuple[int, str, str, str]]:
    """The offset in bytes, the text, and the first and last token of each."""
    start = passed = offset = 0
    first = last = ""
    for token, end in tokens(text + "\n"):
        if token != "\n":
            first, last = first or token, token
            continue
        if first and (space := _BEFORE_CODE.match(text, start)):
            offset += len(text[passed : space.end()].encode())
            passed = space.end()
            yield offset, text[passed : end - 1], first, last
        start, first = end, ""


def _frame(line: str, first: str, last: str) -> tuple[str, str]:
    if first == "match" and last == ":":
        return "", "\n case _: 0"
    before = (
        "match 0:\n " if first == "case" and not re.match(r"case\s*[=.]", line) else _BEFORE.get(first, "")
    )
    return before, "\n  0" * (last == ":") + _AFTER.get(first, "")

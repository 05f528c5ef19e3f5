"""Leave out of valid Python the few things that LibCST refuses. None of them matters to a rule.

What is left out is overwritten with null bytes, which no code may hold, so that positions stay true.
The places come from an `ast` tree, because LibCST gives no tree for this code.
"""

import ast
import re
from collections.abc import Iterator
from itertools import pairwise

from trainlint.sources import Source
from trainlint.sources.tokens import OUTLINE, token_start, tokens

_OMITTED = re.compile(r"\0+\n?")
_MOST_PIECES = 2_000  # LibCST reads at most 3,000 literals side by side
_LONE_BACKSLASHES = re.compile(r"((?:\\\n)*)[ \t]*((?:\\\n[ \t]*)*)")


def with_omissions(text: str, tree: ast.Module) -> str:
    """`text` with the parts that LibCST refuses blanked out. `tree` is Python's own parse of `text`."""
    characters = list(text)
    for start, end in (
        *_lone_backslashes(text),
        *_surplus_literals(text),
        *_odd_targets_and_bases(text, tree),
    ):
        characters[start:end] = (c if c == "\n" else "\0" * len(c.encode()) for c in text[start:end])
    return "".join(characters)


def for_libcst(text: str) -> str:
    """`text` without its omissions, and with each block's margin starting with that of the block around it.

    Python only compares the widths of margins, so it also lets 16 spaces stand inside a tab.
    """
    text = _OMITTED.sub("", text)
    margins = [""]  # of the open blocks
    lines = []
    for start, end in pairwise([*_line_starts(text), len(text)]):
        line = text[start:end]
        code = line.lstrip(" \t\f")
        if code[:1] not in ("", "#", "\n"):
            written = line.removesuffix(code).rpartition("\f")[2]
            while _width(margins[-1]) > _width(written):
                margins.pop()
            if deeper := _width(written) - _width(margins[-1]):
                margins.append(written if written.startswith(margins[-1]) else margins[-1] + " " * deeper)
            line = margins[-1] + code
        lines.append(line)
    return "".join(lines)


def _width(margin: str) -> int:
    return len(margin.expandtabs())


def _line_starts(text: str) -> list[int]:
    return [0, *(end for token, end in tokens(text, code=OUTLINE) if token == "\n")]


def _lone_backslashes(text: str) -> Iterator[tuple[int, int]]:
    """Lines before a statement that hold nothing but a backslash."""
    for start in _line_starts(text):
        if margin := _LONE_BACKSLASHES.match(text, start):
            yield from (margin.span(1), margin.span(2))


def _surplus_literals(text: str) -> Iterator[tuple[int, int]]:
    """The middle of a text that is written in thousands of pieces. A record keeps only its start."""
    run: list[int] = []  # the ends of the literals that stand side by side
    for token, end in tokens(text + "\n"):
        if token == '"':
            run.append(end)
            continue
        if len(run) > _MOST_PIECES + 1:
            yield token_start(text, run[_MOST_PIECES - 1]), run[-2]
        run = []


def _odd_targets_and_bases(text: str, tree: ast.Module) -> Iterator[tuple[int, int]]:
    """The brackets in `(size): int = 1`, and the keyword in `class A(metaclass=M, *bases)`."""
    source = Source("", text)

    def extent(node: ast.stmt | ast.expr | ast.keyword) -> tuple[int, int]:
        return source.offsets((node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0))

    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and not node.simple:
            (start, _), (target_start, target_end) = extent(node), extent(node.target)
            yield from ((start, target_start), (target_end, text.index(":", target_end)))
        elif isinstance(node, ast.ClassDef) and node.bases:
            last_base = extent(node.bases[-1])[0]
            for start, end in map(extent, node.keywords):
                if start < last_base:
                    yield start, text.index(",", end) + 1

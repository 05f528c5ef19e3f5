"""Leave out of valid Python the few things that LibCST refuses. None of them matters to a rule.

What is left out is overwritten with null bytes, which no code may hold, so that positions stay true.
The places come from an `ast` tree, because LibCST gives no tree for this code.
"""

import ast
import re
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from trainlint.sources import Source
from trainlint.sources.limits import MAX_PIECES
from trainlint.sources.tokens import CLOSERS, OPENERS, line_starts, token_start, tokens

_OMITTED = re.compile(r"\0+\n?")
_FIRST_PIECES = 2_000  # of literals side by side, those that always stay
_TOO_MANY_PIECES = f"Too many f-strings side by side: the limit is {MAX_PIECES:,}"
_LONE_BACKSLASHES = re.compile(r"((?:\\\n)*)[ \t]*((?:\\\n[ \t]*)*)")


def with_omissions(text: str, tree: ast.Module) -> str:
    """`text` with the parts that LibCST refuses blanked out. `tree` is Python's own parse of `text`."""
    characters = list(text)
    patterns = list(_f_strings_in_patterns(text, tree))
    for start, end in (
        *_lone_backslashes(text),
        *_surplus_literals(text),
        *_odd_targets_and_bases(text, tree),
        *patterns,
    ):
        characters[start:end] = (c if c == "\n" else "\0" * len(c.encode()) for c in text[start:end])
    for start, _ in patterns:
        characters[start] = "0"  # some literal has to stand there
    return "".join(characters)


def for_libcst(text: str) -> str:
    """`text` without its omissions, and with each block's margin starting with that of the block around it.

    Python only compares the widths of margins, so it also lets 16 spaces stand inside a tab.
    """
    text = _OMITTED.sub("", text)
    margins = [""]  # of the open blocks
    lines = []
    for start, end in pairwise([*line_starts(text), len(text)]):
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


def _lone_backslashes(text: str) -> Iterator[tuple[int, int]]:
    """Lines before a statement that hold nothing but a backslash."""
    for start in line_starts(text):
        if margin := _LONE_BACKSLASHES.match(text, start):
            yield from (margin.span(1), margin.span(2))


def _surplus_literals(text: str) -> Iterator[tuple[int, int]]:
    """The middle of a text that is written in thousands of pieces. A record keeps only its start.

    An f-string stays if it is the first to use some name, since a rule may look for that use.
    """
    for run in _literal_runs(text):
        seen: set[str] = set()
        kept = 0
        for index, (start, end, names) in enumerate(run):
            if _FIRST_PIECES <= index < len(run) - 1 and names <= seen:
                yield start, token_start(text, end)
            elif (kept := kept + 1) > MAX_PIECES:
                raise SyntaxError(_TOO_MANY_PIECES, (None, text.count("\n", 0, run[0][0]) + 1, 1, None))
            seen |= names


def _literal_runs(text: str) -> Iterator[list[tuple[int, int, set[str]]]]:
    """The literals that stand side by side: the extent of each, and the names in its fields."""
    run: list[tuple[int, int, set[str]]] = []
    names: set[str] = set()
    previous = depth = 0  # `depth` counts brackets, from an f-string's quote inwards
    for token, end in tokens(text + "\n"):
        if depth or token == '"' or (token == "(" and text[end - 1] != "("):
            if token.isidentifier():
                names.add(token)
            if depth := depth + (token in OPENERS) - (token in CLOSERS):
                continue
            run.append((token_start(text, previous), end, names))
            names = set()
        elif run:
            yield run
            run = []
        previous = end


def _odd_targets_and_bases(text: str, tree: ast.Module) -> Iterator[tuple[int, int]]:
    """The brackets in `(size): int = 1`, and the keyword in `class A(metaclass=M, *bases)`."""
    extent = partial(_extent, Source("", text))
    for node in ast.walk(tree):
        if isinstance(node, ast.AnnAssign) and not node.simple:
            (start, _), (target_start, target_end) = extent(node), extent(node.target)
            yield from ((start, target_start), (target_end, text.index(":", target_end)))
        elif isinstance(node, ast.ClassDef) and node.bases:
            last_base = extent(node.bases[-1])[0]
            for start, end in map(extent, node.keywords):
                if start < last_base:
                    yield start, text.index(",", end) + 1


def _f_strings_in_patterns(text: str, tree: ast.Module) -> Iterator[tuple[int, int]]:
    """Python parses `case {f"{key}": value}`, and refuses it only on compiling."""
    source = Source("", text)
    for node in ast.walk(tree):
        if isinstance(node, ast.MatchMapping | ast.MatchValue):
            literals = node.keys if isinstance(node, ast.MatchMapping) else [node.value]
            yield from (
                _extent(source, literal) for literal in literals if isinstance(literal, ast.JoinedStr)
            )


def _extent(source: Source, node: ast.stmt | ast.expr | ast.keyword) -> tuple[int, int]:
    return source.offsets((node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0))

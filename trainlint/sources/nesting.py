"""Measure nesting, so that no parser or tree walk is given what would overflow its stack."""

import ast
import mmap
import re
from dataclasses import dataclass
from itertools import accumulate

from trainlint.sources.limits import MAX_BRACKETS, MAX_CHAIN, MAX_DEPTH
from trainlint.sources.tokens import CLOSERS, OPENERS, OUTLINE, tokens

# Python's parser bounds its own recursion, but builds a chain of these to any depth.
_CHAINING = "+-*/%@&|^<>.(["

# The parser's stack has 6,000 frames. A bracket takes under 40, and 99 nested blocks under 1,000.
_ALWAYS_PARSED_DEPTH = 120
_PARSER_BYTES_PER_CHARACTER = 1_500  # generous: a long list of one-digit numbers takes about 500

# A level of the tree takes a character or an `elif`, and a nested block takes a column.
_SHALLOW_CHARACTERS = MAX_DEPTH // 2
_SHALLOW_NESTING = 60
_WIDE_MARGIN = re.compile(rf"[ \t]{{{_SHALLOW_NESTING}}}")
_DOCSTRING = re.compile(r'\s*r?"""(?:(?!""").)*"""\s*', re.DOTALL)


def may_be_deep(text: str) -> bool:
    """A quick test of whether `text` may be near a nesting limit. False for most code."""
    room = _SHALLOW_CHARACTERS - text.count("elif")
    depth = start = 0
    for token, end in tokens(text + "\n", code=OUTLINE):
        if token == "\n":
            if _WIDE_MARGIN.match(text, start) or (
                end - start > room and not _DOCSTRING.fullmatch(text, start, end)
            ):
                return True
            start = end
        elif (depth := depth + (token in OPENERS) - (token in CLOSERS)) > _SHALLOW_NESTING:
            return True
    return start < len(text) or room < 0


def too_deep_for_ast(text: str) -> int | None:
    """The row on which an expression grows too long to parse safely."""
    if sum(map(text.count, _CHAINING)) <= MAX_CHAIN // 2:
        return None
    return _row_past(text, MAX_CHAIN)


def overflows_parser(text: str) -> bool:
    """Whether a MemoryError from Python's parser means that its stack was full, and not the memory.

    It raises the same error for both. So the text must be deep, and there must be room to parse it.
    """
    is_room = has_memory(len(text) * _PARSER_BYTES_PER_CHARACTER)
    return is_room and _row_past(text, _ALWAYS_PARSED_DEPTH) is not None


def has_memory(size: int) -> bool:
    """Whether `size` bytes can be allocated."""
    try:
        mmap.mmap(-1, size + 1).close()  # reserved, never touched
    except OSError:
        return False
    return True


def too_deep_to_walk(tree: ast.Module, text: str) -> int | None:
    """The row on which the tree has more than `MAX_DEPTH` levels."""
    starts = [0, 0, *accumulate(len(line) + 1 for line in text.encode().split(b"\n"))]
    pending: list[tuple[ast.AST, int]] = [(node, 1) for node in reversed(tree.body)]
    while pending:
        node, depth = pending.pop()
        if isinstance(node, ast.stmt | ast.expr):
            if depth > MAX_DEPTH:
                return node.lineno
            decorators = getattr(node, "decorator_list", None)
            first = decorators[0] if decorators else node
            end = starts[node.end_lineno or 0] + (node.end_col_offset or 0)
            # Each level takes a character, so nearly every statement is too short to look into.
            if depth + end - starts[first.lineno] - first.col_offset <= MAX_DEPTH:
                continue
        pending.extend((child, depth + 1) for child in ast.iter_child_nodes(node))
    return None


@dataclass(slots=True)
class _Level:
    """The code inside one pair of brackets, or outside them all."""

    length: int = 0  # tokens since the last comma
    inner: int = 0  # the depth of the deepest brackets since the last comma
    earlier: int = 0  # the depth of the deepest item before the last comma
    lambdas: int = 0  # those still among their parameters, whose commas end nothing

    @property
    def depth(self) -> int:
        return max(self.earlier, self.length + self.inner)


def _row_past(text: str, limit: int) -> int | None:
    """The first row whose depth may exceed `limit`: tokens between commas, summed over nested brackets."""
    level = _Level()
    outer: list[_Level] = []
    around = 0  # the tokens that lead up to the open brackets
    branches: dict[int, int] = {}  # the `elif`s of the latest `if` at each indentation
    line_start = 0
    for token, end in tokens(text):
        if token == "\n":
            level, line_start = _Level(), end
        elif token in OPENERS:
            level.length += 1
            around += level.length
            outer.append(level)
            level = _Level()
        elif token in CLOSERS and outer:
            depth, level = level.depth, outer.pop()
            around -= level.length
            level.inner = max(level.inner, depth)
        elif token in (",", ";") and not level.lambdas:
            level.earlier, level.length, level.inner = level.depth, 0, 0
        elif token in ("if", "elif") and not outer and not level.length:
            indent = end - len(token) - line_start
            branches[indent] = branches.get(indent, 0) + 1 if token == "elif" else 0
            level.length = 1 + sum(branches.values())
        else:
            level.length += 1
            if token == "lambda":
                level.lambdas += 1
            elif token == ":" and level.lambdas:
                level.lambdas -= 1
        if around + level.length + level.inner > limit or len(outer) > MAX_BRACKETS:
            return text.count("\n", 0, end) + 1
    return None

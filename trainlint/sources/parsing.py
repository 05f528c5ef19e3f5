"""Ask Python's own parser, for the wording of a syntax error and for the tree that baselines hash.

Everything else reads LibCST's tree, from `trainlint.syntax.trees`.
"""

import ast
import re
import warnings
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from trainlint.sources import python2
from trainlint.sources.dialects import needs_python_2, needs_python_3
from trainlint.sources.limits import MAX_BRACKETS, MAX_CHAIN, MAX_DEPTH
from trainlint.sources.nesting import overflows_parser, too_deep_for_ast, too_deep_to_walk
from trainlint.sources.newer_syntax import parse_newer
from trainlint.sources.reading import is_python
from trainlint.sources.source import Problem, Source

_TOO_DEEP = (
    f"Nested too deeply: the limits are {MAX_BRACKETS} brackets, {MAX_DEPTH:,} levels of operators or "
    f"branches, and {MAX_CHAIN:,} tokens in one expression"
)
_SYNTAX_ERROR = "Syntax error: "
_SHEBANG = re.compile(r"#!.*\bpython([23])")
_VERSIONS_KEPT = 256


@dataclass(frozen=True)
class Parsed:
    """The tree of all that could be parsed, with positions in `Source.text`."""

    tree: ast.Module
    problems: tuple[Problem, ...]  # those of the source too
    is_python_2: bool  # some of it has syntax that only Python 2 has


def parse(source: Source) -> Parsed:
    """Parse `source` with `ast`. A dependency file gives an empty tree, and a broken cell is left out."""
    body: list[ast.stmt] = []
    problems = list(source.problems)
    is_python_2 = False
    for first_row, text in source.parts() if is_python(source.path) else ():
        try:
            tree, is_old = _parse_part(text, source)
        except SyntaxError as error:
            problems.append(problem_in(text, first_row, error))
        else:
            is_python_2 |= is_old
            body += (ast.increment_lineno(tree, first_row - 1) if first_row > 1 else tree).body
    return Parsed(ast.Module(body, []), tuple(problems), is_python_2)


@lru_cache(_VERSIONS_KEPT)
def python_version(source: Source) -> int | None:
    """The major version of Python that `source` is for. None if it may be for either."""
    if source.kernel == 3:
        return 3
    parsed = parse(source)
    if parsed.is_python_2:
        return 2
    if needs_python_3(parsed.tree, has_print_function=python2.has_print_function(source.text)):
        return 3
    if source.kernel == 2 or needs_python_2(parsed.tree):
        return 2
    return _version_in_shebang(source)


def _version_in_shebang(source: Source) -> int | None:
    return int(shebang[1]) if (shebang := _SHEBANG.match(source.text)) else None


def _parse_part(text: str, source: Source) -> tuple[ast.Module, bool]:
    try:
        return parse_text(text), False
    except SyntaxError as error:
        respelt, tree, is_python_2 = parse_older(text, source, error)
    for node in ast.walk(tree):
        if isinstance(node, ast.stmt | ast.expr | ast.ExceptHandler):
            node.col_offset = respelt.written_column(node.lineno, node.col_offset)
            node.end_col_offset = respelt.written_column(node.end_lineno or 0, node.end_col_offset or 0)
    return tree, is_python_2


def parse_older(text: str, source: Source, refusal: SyntaxError) -> tuple[python2.Respelt, ast.Module, bool]:
    """Parse a part of `source` as Python 3.6 or else as Python 2, and say whether it took Python 2.

    Raises `refusal`, the error of today's Python, for code that is neither.
    """
    if not refusal.msg.startswith(_SYNTAX_ERROR):
        raise refusal
    if names := python2.reserved_names(text):
        with suppress(SyntaxError):
            respelt = python2.Respelt(text, names)
            tree = parse_text(respelt.text)
            if not _misuses_keywords(tree):
                return respelt, tree, False
    if 3 in (source.kernel, _version_in_shebang(source)) or python2.has_newer_tokens(text):
        raise refusal
    syntax = python2.old_syntax(text)
    respellings = [*names, *syntax, *(python2.old_leniencies(text) if syntax else ())]
    respelt = python2.Respelt(text, respellings)
    try:
        try:
            tree = parse_text(respelt.text)
        except SyntaxError:  # margins are left alone where they can be, so that fixes indent as the file does
            respelt = python2.Respelt(text, [*respellings, *python2.tab_margins(text)])
            tree = parse_text(respelt.text)
    except SyntaxError as error:
        row = error.lineno or 1
        if not syntax or row <= (refusal.lineno or 1):
            raise refusal from None
        raise _error(error.msg, row, respelt.written_column(row, (error.offset or 1) - 1) + 1) from None
    if needs_python_3(tree, has_print_function=bool(source.cells) or python2.has_print_function(text)):
        raise refusal
    return respelt, tree, True


def _misuses_keywords(tree: ast.Module) -> bool:
    """Whether `async` or `await` is a name inside a coroutine, which no Python allows."""
    coroutines = (node for node in ast.walk(tree) if isinstance(node, ast.AsyncFunctionDef))
    inside = (node for coroutine in coroutines for node in ast.walk(coroutine))
    names = (getattr(node, field, None) or "" for node in inside for field in ("id", "arg", "attr"))
    return any(python2.written_name(name) != name for name in names)


def parse_text(text: str, *, is_valid: Callable[[str], bool] = lambda code: True) -> ast.Module:
    """Parse any Python 3 within the limits. All else raises SyntaxError, with a message for users.

    `is_valid` may refuse a statement in syntax that is newer than the running Python.
    Running out of memory says nothing about the text, so that stays a MemoryError.
    """
    if "\0" in text:
        raise _error("The code contains null bytes", text.count("\n", 0, text.index("\0")) + 1)
    if row := too_deep_for_ast(text):
        raise _error(_TOO_DEEP, row)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = _parse_any_version(text, is_valid)
    except SyntaxError as error:
        raise _explained(error) from None
    except (RecursionError, MemoryError) as error:
        if isinstance(error, MemoryError) and not overflows_parser(text):
            raise
        raise _error(_TOO_DEEP, 1) from None
    if row := too_deep_to_walk(tree, text):
        raise _error(_TOO_DEEP, row)
    return tree


def _parse_any_version(text: str, is_valid: Callable[[str], bool]) -> ast.Module:
    try:
        return ast.parse(text)
    except SyntaxError as error:
        if error.msg.startswith("too many"):
            raise
        return parse_newer(text, is_valid)


def _explained(error: SyntaxError) -> SyntaxError:
    row = error.lineno or 1
    if error.msg.startswith(("too many nested", "too many levels")):
        return _error(_TOO_DEEP, row)
    return _error(_SYNTAX_ERROR + error.msg, row, error.offset or 1)


def _error(message: str, row: int, column: int = 1) -> SyntaxError:
    return SyntaxError(message, (None, row, column, None))


def problem_in(text: str, first_row: int, error: SyntaxError) -> Problem:
    """`error` as a problem in the file, where `text` starts at `first_row`."""
    lines = text.split("\n")
    index = min(error.lineno or 1, len(lines)) - 1
    column = len(lines[index][: max((error.offset or 1) - 1, 0)].encode())
    return Problem((first_row + index, column, first_row + index, column), error.msg)

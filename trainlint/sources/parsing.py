"""Ask Python's own parser, for the wording of a syntax error and for the tree that baselines hash.

Everything else reads LibCST's tree, from `trainlint.syntax.trees`.
"""

import ast
import re
import warnings
from collections.abc import Callable
from dataclasses import dataclass

from trainlint.sources.limits import MAX_BRACKETS, MAX_CHAIN, MAX_DEPTH
from trainlint.sources.nesting import overflows_parser, too_deep_for_ast, too_deep_to_walk
from trainlint.sources.newer_syntax import parse_newer
from trainlint.sources.reading import is_python
from trainlint.sources.source import Problem, Source

_TOO_DEEP = (
    f"Nested too deeply: the limits are {MAX_BRACKETS} brackets, {MAX_DEPTH:,} levels of operators or "
    f"branches, and {MAX_CHAIN:,} tokens in one expression"
)
_PYTHON_2 = "This is Python 2 code, and trainlint reads only Python 3"

_PRINT_STATEMENT = re.compile(r"(?:^|[:;])[ \t]*(?:print|exec)(?:[ \t]+[\w\"']|[\"'])", re.MULTILINE)
_PYTHON_2_LINE = re.compile(
    _PRINT_STATEMENT.pattern
    + r"|^\s*raise [\w.]+ *,|\bur[\"']|(?<![\w.])(?:\d+L|0[0-7]*[1-7][0-7]*)\b|<>|[=(+] *`[^`]+`"
    r"|\blambda *\(|\bdef \w+\((?:[\w, ]*, *)?\("
)


@dataclass(frozen=True)
class Parsed:
    """The tree of all that could be parsed, with positions in `Source.text`."""

    tree: ast.Module
    problems: tuple[Problem, ...]  # those of the source too


def parse(source: Source) -> Parsed:
    """Parse `source` with `ast`. A dependency file gives an empty tree, and a broken cell is left out."""
    body: list[ast.stmt] = []
    problems = list(source.problems)
    for first_row, text in source.parts() if is_python(source.path) else ():
        try:
            tree = parse_text(text)
        except SyntaxError as error:
            problems.append(problem_in(text, first_row, error))
        else:
            body += (ast.increment_lineno(tree, first_row - 1) if first_row > 1 else tree).body
    return Parsed(ast.Module(body, []), tuple(problems))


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
        raise _explained(error, text) from None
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


def _explained(error: SyntaxError, text: str) -> SyntaxError:
    row = error.lineno or 1
    line = "".join(text.split("\n", row)[row - 1 : row])
    if error.msg.startswith(("too many nested", "too many levels")):
        return _error(_TOO_DEEP, row)
    if _PYTHON_2_LINE.search(line[:1000]):
        return _error(_PYTHON_2, row)
    # Mixed tabs come before the first `print` in many old files.
    if isinstance(error, TabError) and (statement := _PRINT_STATEMENT.search(text)):
        return _error(_PYTHON_2, text.count("\n", 0, statement.end()) + 1)
    return _error(f"Syntax error: {error.msg}", row, error.offset or 1)


def _error(message: str, row: int, column: int = 1) -> SyntaxError:
    return SyntaxError(message, (None, row, column, None))


def problem_in(text: str, first_row: int, error: SyntaxError) -> Problem:
    """`error` as a problem in the file, where `text` starts at `first_row`."""
    lines = text.split("\n")
    index = min(error.lineno or 1, len(lines)) - 1
    column = len(lines[index][: max((error.offset or 1) - 1, 0)].encode())
    return Problem((first_row + index, column, first_row + index, column), error.msg)

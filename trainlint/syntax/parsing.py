"""Parse with LibCST exactly the code that Python accepts.

The two parsers differ at the edges. So where LibCST fails, or is known to be too lenient or at risk, Python's
own parser has the last word, and words the error.
"""

import gc
import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

import libcst as cst

from trainlint.sources import Problem, Source, is_python, parse_text
from trainlint.sources.nesting import has_memory, may_be_deep
from trainlint.sources.parsing import parse_older, problem_in
from trainlint.sources.python2 import Respelling
from trainlint.syntax.omissions import for_libcst, with_omissions

# What Python may refuse although LibCST reads it.
_DOUBTFUL = re.compile(
    r"\0|\{\s*\*(?!\*)"  # f"{*items}"
    r"|[\[({]\s*\*[^:]{0,200}?\bfor\b"  # [*row for row in rows]
    r"|yield\s*[,@]|lazy[ \t]+(?:import|from)|[\dj.]as(?:ync)?\b"
)
_MARKS = "\n,.:;=+-*/([{"
_BYTES_PER_MARK = 2_500  # a file of nothing but `x=1` lines takes 2,100
_building = threading.Lock()


class Reading(NamedTuple):
    module: cst.Module
    text: str  # what `module` stands for: broken cells are blank in it, and omissions are null bytes
    is_whole: bool  # LibCST took the code as it is written
    respellings: Sequence[Respelling] = ()  # the stand-ins in `text` for the syntax of an older Python


def parse_source(source: Source) -> tuple[Reading, tuple[Problem, ...]]:
    """The cells of a notebook are tried one by one, so that a mistake stays within its cell."""
    problems = list(source.problems)
    lines = [""] * len(source.lines)
    readings = []
    respellings: list[Respelling] = []
    for first_row, part in source.parts() if is_python(source.path) else ():
        try:
            readings.append(reading := _read_any_version(part, source))
        except SyntaxError as error:
            problems.append(problem_in(part, first_row, error))
        else:
            lines[first_row - 1 : first_row + part.count("\n")] = reading.text.split("\n")
            base = source.row_starts[first_row - 1]
            respellings += [
                Respelling(base + start, base + end, new) for start, end, new in reading.respellings
            ]
    if source.cells or not readings:
        text, is_whole = "\n".join(lines), all(reading.is_whole for reading in readings)
        reading = Reading(_parse(text if is_whole else for_libcst(text)), text, is_whole, respellings)
    return reading, tuple(problems)


def _read_any_version(text: str, source: Source) -> Reading:
    try:
        return _read(text)
    except SyntaxError as error:
        respelt, _, _ = parse_older(text, source, error)
    return _read(respelt.text)._replace(respellings=respelt.respellings)


def _read(text: str) -> Reading:
    """Parse any Python 3 within the limits. All else raises SyntaxError, with a message for users."""
    if may_be_deep(text) or _DOUBTFUL.search(text):
        parse_text(text)
    with suppress(cst.ParserSyntaxError):
        return Reading(_parse(text), text, is_whole=True)
    shortened = with_omissions(text, parse_text(text))
    try:
        return Reading(_parse(for_libcst(shortened)), shortened, is_whole=False)
    except cst.ParserSyntaxError as error:
        parse_text(text, is_valid=_parses)  # something only looked like newer syntax
        raise SyntaxError(f"Syntax error: {error.message}", (None, error.raw_line, 1, None)) from None


def _parses(code: str) -> bool:
    try:
        _parse(code)
    except cst.ParserSyntaxError:
        return False
    return True


def _parse(text: str) -> cst.Module:
    if not has_memory(sum(map(text.count, _MARKS)) * _BYTES_PER_MARK):
        raise MemoryError  # LibCST would abort the process
    with without_node_checks():
        return cst.parse_module(text)


@contextmanager
def without_node_checks() -> Iterator[None]:
    """Build nodes without the checks that each makes of itself, which are for code that is made by hand.

    Those checks take a sixth of the time, and refuse valid code such as `t"a" t"b"` or `1if x else 2`.
    """
    with _building:
        check, was_collecting = cst.CSTNode.__post_init__, gc.isenabled()
        cst.CSTNode.__post_init__ = lambda self: None  # type: ignore[method-assign]
        gc.disable()
        try:
            yield
        finally:
            cst.CSTNode.__post_init__ = check  # type: ignore[method-assign]
            if was_collecting:
                gc.enable()

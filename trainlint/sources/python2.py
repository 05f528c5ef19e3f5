"""Respell Python 2 as Python 3, row for row, in a way that can be undone.

Each stand-in is text that nobody writes, and LibCST keeps it within one node. So a fix can move any node,
and `Respelt.as_written` turns what it prints back into the user's own code.
"""

import keyword
import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

from trainlint.sources.tokens import CLOSERS, OPENERS, line_starts, token_start, tokens

MARK = "\f\f"  # white space to a parser

_NAME_PREFIX = "_python2_"
_OLD_NUMBER = re.compile(r"(?P<octal>0+[1-7][0-7]*)[lL]?|(?P<long>\d+|0[xX][\da-fA-F]+)[lL]")
_UNICODE_RAW = re.compile(r"[uU][rR]['\"]")
_NO_ESCAPE_IN_BYTES = re.compile(r"\\(?:N(?!\{)|u(?![\da-fA-F]{4})|U(?!00[\da-fA-F]{6}))")
_PRINT_FUNCTION = re.compile(r"^from\s+__future__\s+import\b[\w\s,(\\]*\bprint_function", re.MULTILINE)
_COROUTINE = re.compile(r"^[ \t]*async[ \t]+def\b", re.MULTILINE)
_UNPACKING_MISTAKE = re.compile(r"[\w)]+ [\w(]+|[(,] ,")
_NEW_LITERAL = re.compile(r"[rR][bB]['\"]|\d\w*_")
_BYTES = re.compile(r"[bB]([rR]?)['\"]")
_MARGIN = re.compile(r"[ \t]*")


class Respelling(NamedTuple):
    start: int
    end: int
    stand_in: str


class _Token(NamedTuple):
    word: str
    start: int
    end: int
    depth: int  # of the brackets around it


class Respelt:
    """Code with stand-ins, and the way back to what was `written`."""

    def __init__(self, written: str, respellings: Iterable[Respelling] = ()) -> None:
        self.written = written
        self.respellings = sorted(respellings, key=lambda respelling: respelling[:2])

    @cached_property
    def text(self) -> str:
        pieces, position = [], 0
        for start, end, stand_in in self.respellings:
            pieces += [self.written[position:start], stand_in]
            position = end
        return "".join(pieces) + self.written[position:]

    @cached_property
    def has_new_margins(self) -> bool:
        return any(stand_in.isspace() for _, _, stand_in in self.respellings)

    def as_written(self, code: str) -> str:
        """`code`, which is made from pieces of `text`, without stand-ins. Its margins stay."""
        return self._stand_ins.sub(lambda found: self._originals[found[0]], code) if self._originals else code

    def written_column(self, row: int, column: int) -> int:
        """Where a column of `text` is in `written`. Both count bytes."""
        changes = self._columns.get(row, [])
        if not (index := bisect_left(changes, (column,))):
            return column
        start, end, old_start, old_end = changes[index - 1]
        return old_end + column - end if column >= end else min(old_start + column - start, old_end)

    @cached_property
    def _originals(self) -> dict[str, str]:
        return {new: self.written[start:end] for start, end, new in self.respellings if new.strip()}

    @cached_property
    def _stand_ins(self) -> re.Pattern[str]:
        return re.compile("|".join(map(re.escape, sorted(self._originals, key=len, reverse=True))))

    @cached_property
    def _columns(self) -> dict[int, list[tuple[int, int, int, int]]]:
        """By row: the columns of each stand-in, then those of what it stands for."""
        columns = defaultdict(list)
        row, position, old, new = 1, 0, 0, 0
        for start, end, stand_in in self.respellings:
            between = self.written[position:start]
            if "\n" in between:
                row, old, new = row + between.count("\n"), 0, 0
            gap = len(between.rpartition("\n")[2].encode())
            original, stand_in = self.written[start:end].partition("\n")[0], stand_in.partition("\n")[0]
            old_end, new_end = old + gap + len(original.encode()), new + gap + len(stand_in.encode())
            columns[row].append((new + gap, new_end, old + gap, old_end))
            position, old, new = start + len(original), old_end, new_end
        return columns


def written_name(name: str) -> str:
    """`async` or `(key, value)`, if `name` is the stand-in for such a name or parameter. Else `name`."""
    found = name.startswith(_NAME_PREFIX) and re.fullmatch(r"(?:[\da-f]{2})+", name[len(_NAME_PREFIX) :])
    return bytes.fromhex(found[0]).decode(errors="replace") if found else name


def reserved_names(text: str) -> list[Respelling]:
    """For `async` and `await`, which were names up to Python 3.6."""
    is_async = _COROUTINE.search(text)
    return [
        Respelling(token.start, token.end, _name_for(token.word))
        for line in _logical_lines(text)
        for token, following in pairwise(line)
        if token.word in ("async", "await")
        and (following.word in "=,)" or not (is_async or _is_name(following.word)))
    ]


def old_syntax(text: str) -> list[Respelling]:
    """For all else in `text` that only Python 2 has, apart from margins and escapes."""
    statements = ("exec",) if has_print_function(text) else ("exec", "print")
    found: list[Respelling] = []
    for line in _logical_lines(text):
        found += [*_in_expressions(text, line), *_bare_tuples(line)]
        for statement in _statements(line):
            if statement[0].word in statements:
                found += _as_call(statement)
            elif statement[0].word in ("except", "raise"):
                found += _without_commas(statement)
    return found


def has_print_function(text: str) -> bool:
    return bool(_PRINT_FUNCTION.search(text))


def has_newer_tokens(text: str) -> bool:
    """Whether `text` has tokens of Python 3 alone: `rb""`, `1_000`, `größe`, a bare `...`."""
    for line in _logical_lines(text):
        if any(not word.isascii() or _NEW_LITERAL.match(text, start, end) for word, start, end, _ in line):
            return True
        if [token.word for token in line[-4:-1]] == ["."] * 3:
            return True
    return False


def old_leniencies(text: str) -> Iterator[Respelling]:
    """For what Python 2 lets pass, but that by itself is likelier a mistake in Python 3."""
    for line in _logical_lines(text):
        yield from (*_old_strings(text, line), *_rebound_constants(line), *_unbracketed(line))


def _old_strings(text: str, line: list[_Token]) -> Iterator[Respelling]:
    """`"C:\\Users"`, where Python 2 sees no escape, and `b"é"` or `b"a" "b"`, as its bytes are text."""
    for is_string, group in groupby(line, lambda token: token.word == '"'):
        strings = [(start, end, _BYTES.match(text, start)) for _, start, end, _ in group if is_string]
        are_bytes = all(prefix and text[start:end].isascii() for start, end, prefix in strings)
        for start, end, prefix in strings:
            is_raw = bool(_NO_ESCAPE_IN_BYTES.search(text, start, end))
            if prefix and not are_bytes:
                yield Respelling(
                    start, end, ("R" if is_raw or prefix[1] else "U") + text[prefix.end() - 1 : end]
                )
            elif is_raw and text[start] in "'\"":
                yield Respelling(start, end, "R" + text[start:end])


def _rebound_constants(line: list[_Token]) -> Iterator[Respelling]:
    """`True = 1`, `True, False = 1, 0` and `f(True=1)`."""
    for index, token in enumerate(line):
        if token.word in ("True", "False"):
            after = "".join(other.word for other in line[index + 1 : index + 5])
            if re.match(r"(?:,(?:True|False))?=(?!=)", after):
                yield Respelling(token.start, token.end, _name_for(token.word))


def _unbracketed(line: list[_Token]) -> Iterator[Respelling]:
    """The generator in `f(x for x in y,)`, and the lambda in `[x for x in y if lambda: x]`."""
    firsts: dict[int, int] = {}  # by depth: the index of the first token in the brackets
    generators, lambdas = set[int](), dict[int, int]()  # the depths with a `for`; where such a lambda starts
    for index, token in enumerate(line):
        depth, before = token.depth + (token.word in CLOSERS), line[index - 1]
        if depth in lambdas and token.word in ("for", "if", *CLOSERS):
            yield from _in_brackets(lambdas.pop(depth), before.end)
        if token.word in OPENERS:
            firsts[depth + 1] = index + 1
            generators.discard(depth + 1)
        elif token.word == "for" and depth in firsts:
            generators.add(depth)
        elif depth in generators and (before.word, token.word) == ("if", "lambda"):
            lambdas[depth] = token.start
        elif depth in generators and (before.word, token.word) == (",", ")"):
            yield from _in_brackets(line[firsts[depth]].start, line[index - 2].end)


def _in_brackets(start: int, end: int) -> tuple[Respelling, Respelling]:
    return Respelling(start, start, f"({MARK}"), Respelling(end, end, f"{MARK}\t{MARK})")


def tab_margins(text: str) -> Iterator[Respelling]:
    """For each margin with a tab, which in Python 2 leads to the next multiple of 8 columns."""
    for start in line_starts(text):
        if (margin := _MARGIN.match(text, start)) and "\t" in margin[0]:
            yield Respelling(*margin.span(), margin[0].expandtabs())


def _logical_lines(text: str) -> Iterator[list[_Token]]:
    """The tokens of each line, with its line feed."""
    line: list[_Token] = []
    previous = depth = 0
    for word, end in tokens(text + "\n"):
        depth -= word in CLOSERS
        line.append(_Token(word, end - 1 if word == "\n" else token_start(text, previous), end, depth))
        depth += word in OPENERS
        previous = end
        if word == "\n":
            yield line
            line, depth = [], 0


def _statements(line: list[_Token]) -> Iterator[list[_Token]]:
    """The header and the simple statements on a line, without the marks between them."""
    start = lambdas = 0
    for index, token in enumerate(line):
        if token.depth:
            continue
        if token.word == "lambda" or (token.word == ":" and lambdas):
            lambdas += 1 if token.word == "lambda" else -1
        elif token.word in (":", ";", "\n"):
            if index > start:
                yield line[start:index]
            start = index + 1


def _as_call(statement: list[_Token]) -> Iterator[Respelling]:
    """`print x` and `exec code`. What already reads as a call stays."""
    head, *rest = statement
    outermost = [token.word for token in rest if not token.depth]
    if not rest or outermost == ["(", ")"] or outermost[:1] == ["="]:
        return
    yield Respelling(head.start, head.end, f"{head.word}{MARK}(")
    if outermost[:2] == [">", ">"]:
        yield Respelling(rest[0].start, rest[1].end, f"+{MARK}")
    yield Respelling(rest[-1].end, rest[-1].end, f"{MARK})")


def _without_commas(statement: list[_Token]) -> Iterator[Respelling]:
    """`except A, error` and `raise A, message, traceback`."""
    commas = [token for token in statement if token.word == "," and not token.depth]
    binds = statement[0].word == "except" and commas == statement[-2:-1]
    if all(token.word != "as" for token in statement):
        for comma in commas:
            yield Respelling(comma.start, comma.end, MARK + ("as" if binds else "or") + MARK)


def _in_expressions(text: str, line: list[_Token]) -> Iterator[Respelling]:
    backticks, opens = 0, False  # how many are open, and whether the latest opened
    signatures: list[int] = []  # the depths of the parameter lists that are open
    for index, (word, start, end, depth) in enumerate(line):
        before = line[index - 1].word  # the line feed, for the first
        if word == "`":
            ends_operand = not opens if before == "`" else _ends_operand(before)
            opens = not (backticks and ends_operand)
            backticks += 1 if opens else -1
            yield Respelling(start, end, f"repr{MARK}(" if opens else f"{MARK} {MARK})")
        elif word == "<" and text.startswith("<>", start):
            yield Respelling(start, end + 1, f"{MARK}!=")
        elif word == '"' and _UNICODE_RAW.match(text, start):
            yield Respelling(start, end, "R" + text[start + 2 : end])
        elif word[0].isdigit() and (number := _old_number(text, start, end)):
            yield Respelling(start, end, number)
        elif word == "lambda":
            signatures.append(depth)
        elif word == "(" and index == 2 and line[0].word == "def":
            signatures.append(depth + 1)
        elif signatures and (depth < signatures[-1] or (word == ":" and depth == signatures[-1])):
            signatures.pop()
        elif word == "(" and signatures[-1:] == [depth] and before in ("lambda", "(", ","):
            yield from _tuple_parameter(text, line, index)


def _ends_operand(word: str) -> bool:
    return word in (*CLOSERS, '"', ".", ",", "True", "False", "None") or word[0].isdigit() or _is_name(word)


def _bare_tuples(line: list[_Token]) -> Iterator[Respelling]:
    """The `a, b` in `[f(x) for x in a, b]`."""
    clauses: dict[int, list[int]] = {}  # by depth: the indexes of a `for`, of its `in` and of later commas
    for index, token in enumerate(line):
        depth = token.depth + (token.word in CLOSERS)
        if token.word in ("for", "if", *CLOSERS):
            if len(marks := clauses.pop(depth, [])) > 2 and token.word not in ")}":
                yield from _in_brackets(line[marks[1] + 1].start, line[index - 1].end)
            if token.word == "for" and depth:
                clauses[depth] = [index]
        elif depth in clauses and token.word == ("in" if len(clauses[depth]) == 1 else ","):
            clauses[depth].append(index)


def _old_number(text: str, start: int, end: int) -> str | None:
    """The stand-in for `0777` or `10L`. The digits in `1.05`, `01.5` and `1e-05` are neither."""
    found = _OLD_NUMBER.fullmatch(text, start, end)
    if (
        not found
        or text.startswith(".", end)
        or re.search(r"(\.|[\d.][eE][-+])\Z", text[max(start - 3, 0) : start])
    ):
        return None
    if found["octal"]:
        return f"0o_{found['octal']}"
    digits = found["long"].lower()
    return f"0X_{digits[2:]}" if "x" in digits else f"0x_{int(digits[:100]):x}"


def _tuple_parameter(text: str, line: list[_Token], index: int) -> Iterator[Respelling]:
    for last in range(index + 1, len(line)):
        if _UNPACKING_MISTAKE.fullmatch(f"{line[last - 1].word} {line[last].word}"):
            return
        if line[last].depth == line[index].depth:
            start, end = line[index].start, line[last].end
            pattern = text[start:end]
            is_joined = text[start - 1].isalpha()  # `lambda(a, b): a`
            later_rows = "".join("\\\n" + " " * len(row.encode()) for row in pattern.split("\n")[1:])
            yield Respelling(start, end, MARK * is_joined + _name_for(pattern) + later_rows)
            return
        if line[last].word not in "(,)" and not _is_name(line[last].word):
            return


def _name_for(written: str) -> str:
    return _NAME_PREFIX + written.encode().hex()


def _is_name(word: str) -> bool:
    return word.isidentifier() and not keyword.iskeyword(word)

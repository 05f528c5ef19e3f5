"""Get an `ast` tree for syntax that is newer than the running Python.

Baselines hash that tree, and a mistake has to be worded where it is, not at the first new construct. So each
construct is overwritten with older syntax of the same size. An expression with no older spelling becomes
`[  ]`, and its real tree takes that list's place afterwards.
"""

import ast
import keyword
import re
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from trainlint.sources.source import Source
from trainlint.sources.tokens import CLOSERS, OPENERS, logical_line_end, token_start, tokens

_Root = TypeVar("_Root", ast.Module, ast.Expression)

_STARS_OF_3_11 = (("index", "\n"), ("index", ","), ("(", ":"))  # `x[*a]`, `x[a, *b]` and `def f(*a: *T)`
_AFTER_EXPRESSION = re.compile(r"(=\s*)?(![rsa]\s*)?\Z")  # in a field of an f-string

# The parts of a string: the extent of a plain literal, an f-string's text, or a field with its format.
_Parts = list["tuple[int, int] | str | tuple[int, int, _Parts]"]


def parse_newer(text: str, is_valid: Callable[[str], bool]) -> ast.Module:
    """Parse `text` as any Python 3. Raises SyntaxError for what is wrong in every version.

    `is_valid` is asked about each newer construct, as a statement. One that it refuses stays, as the mistake.
    """
    respelling = _Respelling(text, is_valid)
    respelling.scan()
    return respelling.with_real_trees(ast.parse("".join(respelling.characters)))


class _Respelling:
    """Overwrites newer syntax in `characters` with older syntax of the same size."""

    def __init__(self, text: str, is_valid: Callable[[str], bool]) -> None:
        self._is_valid = is_valid
        self.characters = list(text)
        self._text, self._source = text, Source("", text)
        self._tokens = tokens(text + "\n")
        self._stars: list[int] = []  # those of this logical line
        self._is_line_newer = False
        self._end = 0  # of the latest token
        self._set_aside: dict[tuple[int, int], ast.expr] = {}

    def scan(self, inside: str = "") -> tuple[str, int]:
        """Respell up to a closing bracket, or the colon of a field. Gives that token and its start."""
        recent: list[tuple[str, int]] = [("\n", 0)] * 3  # the tokens so far, with their starts
        handler = None  # the position in `recent` of an `except` that still lacks its colon
        token, start = self._next()
        while token and token not in CLOSERS and (token, inside) != (":", "field"):
            (third, _), (second, second_start), (last, _) = recent[-3:]
            recent.append((token, start))
            if self._is_string(token):
                token, start = self._strings(token, start)
                continue
            if token == "[" and second in ("def", "class"):
                self.scan()
                self._type_parameters(start)
            elif token in ("[", "=") and second == "type" and third in "\n;:" and _is_name(last):
                if token == "[":
                    self.scan()
                self._type_alias(last, second_start, self._end if token == "[" else start)
            elif token in OPENERS:
                self.scan("index" if token == "[" and (last in OPENERS or _is_name(last)) else token)
            elif token == "*" and (inside, last) in _STARS_OF_3_11:
                self._stars.append(start)
            elif token == "*" and last == "except" and sys.version_info < (3, 11):
                self._overwrite(start, self._end)
            elif token == "\n":
                self._end_line()
            elif token == "except":
                handler = len(recent)
            elif token == ":" and handler:
                caught = [pair for pair in recent[handler:-1] if pair[0] != "*"]
                if {word for word, _ in caught} & {",", "as"} == {","}:  # `except A, B:`
                    with suppress(SyntaxError):
                        self._put_aside(caught[0][1], start, self._expression(caught[0][1], start))
                handler = None
            token, start = self._next()
        return token, start

    def with_real_trees(self, tree: _Root) -> _Root:
        def real(node: object) -> object:
            if isinstance(node, ast.List) and not node.elts:
                return self._set_aside.get((node.lineno, node.col_offset), node)
            return node

        for node in list(ast.walk(tree)):
            for field, value in ast.iter_fields(node):
                setattr(node, field, list(map(real, value)) if isinstance(value, list) else real(value))
        return tree

    def _next(self) -> tuple[str, int]:
        previous = self._end
        token, self._end = next(self._tokens, ("", len(self._text)))
        return token, self._end - 1 if token == "\n" else token_start(self._text, previous)

    def _end_line(self) -> None:
        """Blank the line's 3.11 stars if needed. Baselines hash a respelt statement without them."""
        for star in self._stars if self._is_line_newer or sys.version_info < (3, 11) else ():
            if self.characters[star] == "*":
                self.characters[star] = " "
        self._stars, self._is_line_newer = [], False

    def _type_alias(self, name: str, start: int, end: int) -> None:
        if self._is_valid(self._text[start : logical_line_end(self._text, start)]):
            self._overwrite(start, end, "(" + name, ")")

    def _type_parameters(self, start: int) -> None:
        if not self._is_valid(f"class A{self._text[start : self._end]}: pass"):
            return
        following = token_start(self._text, self._end)
        if self._text.startswith("(", following):
            self._overwrite(start, following + 1, "(")
        else:
            self._overwrite(start, self._end, "(", ")")

    def _is_string(self, token: str) -> bool:
        return token == '"' or (token == "(" and self._text[self._end - 1] != "(")

    def _strings(self, token: str, start: int) -> tuple[str, int]:
        """Respell the literals that stand side by side from here, and give the token after them."""
        first, end = start, start
        parts: _Parts = []
        is_plain = is_closed = True
        while self._is_string(token):
            if token == '"':
                parts.append((start, self._end))
            else:
                prefix = self._text[start : self._end].rstrip("'\"")
                quote = self._text[start + len(prefix) : self._end]
                parts += self._interpolated(quote, is_raw="r" in prefix.lower())
                is_plain, is_closed = False, is_closed and self._text.endswith(quote, 0, self._end)
            end = self._end
            token, start = self._next()
        if is_closed and not is_plain:
            code = f"({self._text[first:end]})"
            try:
                ast.parse(code)
            except SyntaxError:
                with suppress(SyntaxError):
                    if self._is_valid(code):
                        self._put_aside(first, end, self._joined(parts))
        return token, start

    def _interpolated(self, closer: str, *, is_raw: bool) -> _Parts:
        parts: _Parts = []
        while True:
            start, token = self._end, self._next()[0]
            text = self._text[start : self._end - (1 if token == "{" else len(closer))]
            text = text.replace("{{", "{").replace("}}", "}")
            parts.append(
                text
                if is_raw
                else text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")
            )
            if token != "{":
                return parts
            start, (token, end) = self._end, self.scan("field")
            parts.append((start, end, self._interpolated("}", is_raw=is_raw) if token == ":" else []))

    def _joined(self, parts: _Parts) -> ast.JoinedStr:
        """Neighbouring text is one constant, as in the trees that Python builds."""
        values: list[ast.expr] = []
        for part in filter(None, parts):
            if isinstance(part, tuple) and len(part) == 3:
                start, end, form = part
                end = start + len(_AFTER_EXPRESSION.sub("", self._text[start:end]))
                spec = self._joined(form) if any(form) else None
                values.append(ast.FormattedValue(self._expression(start, end), -1, spec))
                continue
            text = part if isinstance(part, str) else ast.literal_eval(self._text[part[0] : part[1]])
            if not isinstance(text, str):
                raise SyntaxError("bytes beside an f-string")
            if values and isinstance(last := values[-1], ast.Constant):
                last.value = f"{last.value!s}{text}"
            else:
                values.append(ast.Constant(text))
        return ast.JoinedStr(values)

    def _expression(self, start: int, end: int) -> ast.expr:
        row, column = self._source.span(start, start)[:2]
        code = "".join(self.characters[start:end])
        if not code.strip():
            raise SyntaxError("an empty field")
        tree = ast.parse(f"(\n{' ' * column}{code}\n)", mode="eval")
        return self.with_real_trees(ast.increment_lineno(tree, row - 2)).body

    def _put_aside(self, start: int, end: int, tree: ast.expr) -> None:
        tree.lineno, tree.col_offset, tree.end_lineno, tree.end_col_offset = self._source.span(start, end)
        self._set_aside[tree.lineno, tree.col_offset] = ast.fix_missing_locations(tree)
        self._overwrite(start, end, "[", "]")

    def _overwrite(self, start: int, end: int, head: str = "", tail: str = "") -> None:
        """Blank a stretch between a new head and tail, keeping its line feeds and its size in bytes."""
        old, self._is_line_newer = self._text[start:end].encode(), True
        blank = re.sub(rb".", b" ", old[len(head.encode()) : len(old) - len(tail)]).decode()
        self.characters[start:end] = [head + blank + tail, *[""] * (end - start - 1)]


def _is_name(token: str) -> bool:
    return token.isidentifier() and not keyword.iskeyword(token)

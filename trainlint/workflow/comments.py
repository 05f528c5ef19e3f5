"""Read suppression comments."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.findings import Span
from trainlint.sources import Source
from trainlint.workflow.errors import UserError
from trainlint.workflow.selection import parse_selector

_MENTION = re.compile(r"trainlint\s*:|noqa\s*:", re.IGNORECASE)

# `tokenize` stops at a cell that does not parse, and at syntax newer than the running Python.
_STRING_OR_COMMENT = re.compile(
    r"""
      (?P<comment> \#[^\n]* )
    | (?P<triple> \"{3} | '{3} ) (?: \\. | [^\\] )*? (?: (?P=triple) | \\?\Z )
    | (?P<quote> ["'] ) (?: \\. | [^\\\n] )*? (?: (?P=quote) | \n | \\?\Z )
    """,
    re.VERBOSE | re.DOTALL,
)
_DIRECTIVE = re.compile(
    r"""
      \#\s* trainlint \s*:\s* ignore (?P<file> -file )? (?![\w-]) (?: \s*\[ (?P<listed> [^\]\#]* ) \] )?
    | \#\s* noqa \s*:\s* (?P<codes> (?: [a-z]+[0-9]+ \b [,\s]* )+ )
    """,
    re.VERBOSE | re.IGNORECASE,
)
_OUR_CODE = re.compile(r"\bTL[0-9]+\b", re.IGNORECASE)
_WORD = re.compile(r"[^,\s]+")


@dataclass(frozen=True)
class Directive:
    """One rule that a comment names. Where it names none that exists, `mistake` says so."""

    span: Span
    word: str
    codes: frozenset[str]
    whole_file: bool
    mistake: str = ""


def read_directives(source: Source) -> Iterator[Directive]:
    """The rules named by the `# trainlint: ignore[...]` and `# noqa: ...` comments in `source`."""
    if _MENTION.search(source.text):
        for first_row, text in source.parts():
            yield from _in_code(text, first_row)


def _in_code(text: str, row: int) -> Iterator[Directive]:
    counted = 0
    for token in _STRING_OR_COMMENT.finditer(text):
        if token["comment"]:
            row += text.count("\n", counted, token.start())
            counted = token.start()
            line_start = text.rfind("\n", 0, counted) + 1
            yield from _in_comment(text[line_start : token.end()], counted - line_start, row)


def _in_comment(line: str, start: int, row: int) -> Iterator[Directive]:
    def span(match: re.Match[str]) -> Span:
        return row, len(line[: match.start()].encode()), row, len(line[: match.end()].encode())

    for directive in _DIRECTIVE.finditer(line, start):
        whole_file = bool(directive["file"])
        pattern, group = (_OUR_CODE, "codes") if directive["codes"] else (_WORD, "listed")
        words = list(pattern.finditer(line, *directive.span(group))) if directive[group] else []
        if not words and group == "listed":
            yield Directive(span(directive), "", frozenset(), whole_file, "It names no rule in brackets.")
        for word in words:
            try:
                yield Directive(span(word), word[0], parse_selector(word[0]).codes, whole_file)
            except UserError as error:
                yield Directive(span(word), word[0], frozenset(), whole_file, str(error))

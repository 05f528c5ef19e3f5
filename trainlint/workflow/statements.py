"""Find the statement that a finding is in. Of a compound statement, only the header counts."""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from trainlint.findings import Span
from trainlint.sources import Source, parse

_BLOCK_FIELDS = ("body", "handlers", "cases", "orelse", "finalbody")
_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)

_Node = ast.stmt | ast.ExceptHandler | ast.match_case


@dataclass(frozen=True)
class Statement:
    """A statement's rows, and the surroundings by which a baseline recognises it."""

    rows: range
    node: _Node | None = None  # None in a dependency file, or in code that does not parse
    scope: str = ""  # the dotted name of the function or class around it
    previous: _Node | None = None  # the statement before it, or the header of its block
    block: Sequence[_Node | None] = ()  # the header of its block, and all the statements in that


class Statements:
    """The statements of one file, indexed by row."""

    def __init__(self, source: Source) -> None:
        self._lines = source.lines
        self._by_row: dict[int, list[Statement]] = {}
        self.all = list(self._walk(parse(source).tree))
        for statement in self.all:
            for row in statement.rows:
                self._by_row.setdefault(row, []).append(statement)

    def at(self, span: Span) -> Statement:
        """The statement in which `span` starts."""
        on_row = self._by_row.get(span[0]) or [Statement(self._continued_rows(span[0]))]
        started = [statement for statement in on_row if statement.node and _start(statement.node) <= span[:2]]
        return max(
            started,
            key=lambda statement: _start(statement.node) if statement.node else (0, 0),
            default=on_row[0],
        )

    def _continued_rows(self, first: int) -> range:
        """A row with those that backslashes join to it, as in a requirement with hashes."""
        last = first
        while last < len(self._lines) and self._lines[last - 1].endswith("\\"):
            last += 1
        return range(first, last + 1)

    def _walk(self, tree: ast.Module) -> Iterator[Statement]:
        pending: list[tuple[list[_Node], _Node | None, str]] = [(list(tree.body), None, "")]
        while pending:
            block, previous, scope = pending.pop()
            whole = (previous, *block)
            for node in block:
                blocks = [getattr(node, name) for name in _BLOCK_FIELDS if getattr(node, name, None)]
                yield Statement(self._rows(node, blocks), node, scope, previous, whole)
                inner = f"{scope}.{node.name}".lstrip(".") if isinstance(node, _SCOPES) else scope
                pending += [(inner_block, node, inner) for inner_block in blocks]
                previous = node

    def _rows(self, node: _Node, blocks: list[list[_Node]]) -> range:
        first = _start(node)[0]
        if not blocks:
            return range(first, getattr(node, "end_lineno", first) + 1)
        last, column = _start(blocks[0][0])
        if isinstance(node, ast.Match) or not self._lines[last - 1].encode()[:column].strip(b" \t\f@"):
            last -= 1  # the body starts on a line of its own
            while last > first and self._lines[last - 1].lstrip()[:1] in ("", "#"):
                last -= 1
        return range(first, max(first, last) + 1)


def header_words(node: _Node | None) -> Iterator[str]:
    """The words of `node`, independent of layout, quotes, comments and the Python version."""
    pending: list[object] = [node]
    while pending:
        item = pending.pop()
        if isinstance(item, ast.Constant):
            if isinstance(item.value, str):
                yield from item.value.split()  # formatters indent docstrings anew
            else:
                yield hex(item.value) if isinstance(item.value, int) else repr(item.value)
        elif isinstance(item, ast.AST):
            yield type(item).__name__
            skipped = _BLOCK_FIELDS if item is node else ()
            pending += [value for name, value in ast.iter_fields(item) if name not in skipped]
        elif isinstance(item, list):
            pending += item
        elif isinstance(item, str):
            yield item


def _start(node: _Node) -> tuple[int, int]:
    first = (
        node.pattern
        if isinstance(node, ast.match_case)
        else (getattr(node, "decorator_list", None) or [node])[0]
    )
    return first.lineno, first.col_offset

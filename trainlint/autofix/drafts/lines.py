"""A statement that has its lines to itself, and the lines that a fix puts around it or in its place."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

import libcst as cst

from trainlint.autofix.drafts.edits import Printed, code_of, without_mixed_margins
from trainlint.autofix.errors import require
from trainlint.sources.notebooks.exported import heads_cell
from trainlint.syntax.parsing import without_node_checks
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import Line, Statement

StatementLines = cst.SimpleStatementLine | cst.BaseCompoundStatement

_HEADING_ROWS = 2  # a shebang and an encoding


def own_lines(tree: Tree, statement: Statement) -> StatementLines | None:
    """The node for the lines of `statement`. None for `a` in `a; b` and `if c: a`, and for an `elif`."""
    parent = tree.parent(statement)
    if isinstance(statement, cst.BaseCompoundStatement):
        return None if isinstance(parent, cst.If) else statement
    return parent if isinstance(parent, cst.SimpleStatementLine) and len(parent.body) == 1 else None


class LineChange:
    """The comments right above `node` belong to it. The lines `above` those and `below` it stay in place."""

    def __init__(self, tree: Tree, node: StatementLines) -> None:
        self._tree, self.node = tree, node
        self.before: list[Line] = []
        self.instead: list[Line] | None = None
        self.after: list[Line] = []

        source = tree.source
        row = tree.span(next(iter(getattr(node, "decorators", ())), node))[0]
        count = len(list(takewhile(_is_own_comment, reversed(node.leading_lines))))
        # What heads a file or a cell belongs to all of it: a shebang, a licence, a form's title.
        cell = source.cell_at(row)
        if tree.parent(node) is tree.module and row - count <= (cell.first_row if cell else _HEADING_ROWS):
            count = 0
        self.above = list(node.leading_lines[: len(node.leading_lines) - count])
        self.comments = node.leading_lines[len(self.above) :]
        # LibCST files the comments and blank lines after a block under that block.
        self.ending = list(_last_parts(node))
        self.below = [line for part in reversed(self.ending) for line in getattr(part, "footer", ())]
        self.start, self.end = source.row_starts[row - count - 1], source.row_starts[tree.span(node)[2]]

    def require_exact(self) -> None:
        """Decline to reprint lines that LibCST would alter, as it does `except A :`."""
        code = code_of(self._tree, [self.node.with_changes(leading_lines=self.comments)], self.node)
        written = self._tree.source.text[self.start : self.end]
        code, written = (without_mixed_margins(self._tree, text) for text in (code, written))
        require(code.startswith(written), "LibCST would alter the code")

    def printed(self) -> Iterator[Printed]:
        for start, end, lines in (
            (self.start, self.start, self.before or None),
            (self.start, self.end, self.instead),
            (self.end, self.end, self.after or None),
        ):
            if lines is not None:
                yield Printed(start, end, code_of(self._tree, lines, self.node))

    def is_emptied(self) -> bool:
        lines = (*self.before, *([self.node] if self.instead is None else self.instead), *self.after)
        return not any(isinstance(line, cst.BaseStatement) for line in lines)


def without_trailing_spaces(lines: Sequence[Line]) -> list[Line]:
    """`lines`, made ready for another indentation, which their blank lines must not take on."""
    with without_node_checks():
        return [cst.ensure_type(line.visit(_UnindentBlankLines()), type(line)) for line in lines]


class _UnindentBlankLines(cst.CSTTransformer):
    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node if updated_node.comment else updated_node.with_changes(indent=False)


def _is_own_comment(line: cst.EmptyLine) -> bool:
    return bool(
        line.comment and line.indent and not (line.whitespace.value or heads_cell(line.comment.value))
    )


def _last_parts(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """`node`, and the clauses, blocks and statements in it that end where it ends."""
    yield node
    while not isinstance(node, cst.SimpleStatementLine | cst.SimpleStatementSuite):
        parts = (getattr(node, name, None) for name in ("finalbody", "orelse", "handlers", "cases", "body"))
        part = next(filter(None, parts))
        yield (node := part if isinstance(part, cst.CSTNode) else part[-1])

"""Record which nodes of a file's tree take the place of which.

The tree is shared by all fixes and never changes, so a node or a span always means the file as it was read.
"""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any, TypeVar, cast

import libcst as cst

from trainlint.autofix.drafts import marimo
from trainlint.autofix.drafts.edits import Printed, code_of
from trainlint.autofix.drafts.lines import LineChange, own_lines, without_trailing_spaces
from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.nodes.brackets import bare, bracketed, fitted, in_brackets_of
from trainlint.autofix.nodes.outline import outline_of
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import Line, Statement, indented, is_text

_E = TypeVar("_E", bound=cst.BaseExpression)


class Changes:
    """A method that gives a node back gives it with the changes made inside it so far."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.outline = outline_of(tree)
        self.anchors: set[Statement] = set()  # the statements that new code stands beside
        self._inline: dict[cst.CSTNode, cst.CSTNode] = {}  # by expression or simple statement
        self._lines: dict[cst.CSTNode, LineChange] = {}
        self._gone: set[cst.CSTNode] = set()  # expressions that were replaced, and not just updated
        self._around: set[cst.CSTNode] = set()  # the nodes that have a change inside

    def copy(self, node: _E) -> _E:
        """The expression `node` as it was read, without its brackets, for use in new code."""
        self._extent(node)
        return bare(node)

    def replace(
        self, node: cst.BaseExpression, new: cst.BaseExpression, *, keep_brackets: bool = True
    ) -> None:
        """Put `new` in place of `node`, and add brackets only where it needs them."""
        require(node not in self._inline, "the expression has been changed already")
        start, end = self._extent(node)
        new = fitted(in_brackets_of(node, new) if keep_brackets else new, node, list(self.tree.parents(node)))
        text = self.tree.source.text
        touches_word = text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()  # `in[a, b]`
        self._inline[node] = bracketed(new) if touches_word and not new.lpar else new
        self._gone.add(node)
        self._around.update(self.tree.parents(node))

    def update(self, node: _E, change: Callable[[_E], cst.BaseExpression]) -> None:
        """Replace `node` by what `change` makes of it. The result can be updated again."""
        require(node not in self._gone, "the expression is gone")
        self.replace(node, change(self.take_expression(node)))
        self._gone.remove(node)

    def take_expression(self, node: _E) -> _E:
        """Give `node` for use elsewhere. The caller has to `replace` it."""
        return bare(cast(_E, node.visit(_Apply(self))))

    def take(self, statement: Statement) -> list[Line]:
        """Remove `statement` with its comments, and give them. A block that this leaves empty gets `pass`."""
        change = self._change_at(statement)
        require(change.instead is None, "the statement is gone")
        return self._cut(change)

    def insert(self, lines: Sequence[Line], anchor: Statement, *, after: bool = False) -> None:
        """Put `lines` before the statement `anchor` and its comments, or after it."""
        self.declare(lines, anchor, after=after)
        self.anchors.add(anchor)

    def declare(self, lines: Sequence[Line], anchor: Statement, *, after: bool = False) -> None:
        """Like `insert`, for an import or a definition, which does not change what `anchor` does."""
        require(after or not is_text(anchor) or self.outline.position(anchor), "a docstring comes first")
        marimo.require_allowed(self.outline, lines, anchor)
        change = self._change_at(anchor)
        (change.after if after else change.before).extend(without_trailing_spaces(lines))

    def wrap(self, statements: Sequence[Statement], manager: cst.BaseExpression) -> None:
        """Indent the neighbouring `statements` under `with manager:`."""
        changes = list(map(self._change_at, statements))
        body = self._cut(changes[0])
        for upper, lower in pairwise(changes):
            body += [*upper.after, *upper.below, *lower.above, *lower.before, *self._cut(lower)]
            upper.after, upper.below, lower.above, lower.before = [], [], [], []
            lower.start = upper.end
        changes[0].instead = [cst.With([cst.WithItem(manager)], indented(without_trailing_spaces(body)))]

    def rewrite(self, statement: Statement, change: Callable[[list[Line]], Sequence[Line]]) -> None:
        """Replace the lines of `statement` by what `change` makes of them. The indentation is the same."""
        if own_lines(self.tree, statement) or isinstance(statement, cst.BaseCompoundStatement):
            lines = list(change(self.take(statement)))
            self._change_at(statement).instead = lines
            return
        current = cast(cst.BaseSmallStatement, statement.visit(_Apply(self)))
        match change([cst.SimpleStatementLine([current])]):
            case [cst.SimpleStatementLine(body=[new])]:
                self._inline[statement] = new.with_changes(semicolon=statement.semicolon)
                self._around.update(self.tree.parents(statement))
            case _:
                raise Unfixable("the statement shares its line")

    def printed(self) -> Iterator[Printed]:
        """The changes as code. Of those at one offset, what continues an inner block comes first."""
        for node, new in self._inline.items():
            yield Printed(*self._extent(node), code_of(self.tree, [new], node))
        for change in sorted(self._lines.values(), key=lambda change: (change.end, -change.start)):
            self._keep_block_valid(change)
            yield from change.printed()

    def _change_at(self, statement: Statement) -> LineChange:
        if (node := own_lines(self.tree, statement)) is None:
            raise Unfixable("the statement shares its line")
        if node not in self._lines:
            self._lines[node] = LineChange(self.tree, node)
            self._around.update(self.tree.parents(node))
        return self._lines[node]

    def _cut(self, change: LineChange) -> list[Line]:
        lines, change.instead = change.instead, []
        if lines is None:
            change.require_exact()
            node = cast(Line, change.node.visit(_Apply(self, change.ending)))
            lines = [node.with_changes(leading_lines=change.comments)]
        return lines

    def _keep_block_valid(self, change: LineChange) -> None:
        block = self.tree.parent(change.node)
        if not (isinstance(block, cst.IndentedBlock) and block.body[0] is change.node):
            return
        if all(line in self._lines and self._lines[line].is_emptied() for line in block.body):
            change.after.append(cst.SimpleStatementLine([cst.Pass()]))

    def _extent(self, node: cst.CSTNode) -> tuple[int, int]:
        """The offsets of an expression or simple statement, if LibCST prints it exactly as it is written."""
        strings = cst.FormattedString | cst.TemplatedString
        is_quoted = any(isinstance(parent, strings) for parent in self.tree.parents(node))
        require(not is_quoted, "new code could clash with the quotes of the f-string")
        source, code = self.tree.source, code_of(self.tree, [node], node)
        start = source.offsets(self.tree.span(node, with_brackets=True))[0]
        require(source.text.startswith(code, start), "LibCST would alter the code")
        return start, start + len(code)


class _Apply(cst.CSTTransformer):
    """Carries out the changes inside the node that it visits, and takes them off the record.

    A change inside a node that was replaced earlier stays on record, and so ends as an overlap.
    `ending` is that of the `LineChange` that is visited: the lines after it are not taken along.
    """

    def __init__(self, changes: Changes, ending: Sequence[cst.CSTNode] = ()) -> None:
        self._changes, self._ending = changes, ending

    def on_visit(self, node: cst.CSTNode) -> bool:
        if node not in self._changes._around and node not in self._ending:
            return False  # a visit rebuilds the node, and LibCST refuses to build some valid code
        change = self._change_at(node)
        return node not in self._changes._inline and (change is None or change.instead is None)

    def on_leave(self, original_node: cst.CSTNode, updated_node: cst.CSTNode) -> Any:
        is_last = original_node in self._ending
        if is_last and hasattr(updated_node, "footer"):
            updated_node = updated_node.with_changes(footer=())
        if (change := self._change_at(original_node)) is None:
            return self._changes._inline.pop(original_node, updated_node)
        self._changes._keep_block_valid(change)
        del self._changes._lines[original_node]
        lines: Sequence[cst.CSTNode] = [updated_node.with_changes(leading_lines=change.comments)]
        below = []
        if change.instead is not None:
            lines, below = change.instead, [] if is_last else change.below
        return cst.FlattenSentinel([*change.above, *change.before, *lines, *change.after, *below])

    def _change_at(self, node: cst.CSTNode) -> LineChange | None:
        return None if node in self._ending[:1] else self._changes._lines.get(node)

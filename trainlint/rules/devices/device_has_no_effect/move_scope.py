"""Move a context manager to other statements."""

from dataclasses import dataclass

import libcst as cst

from trainlint.api import Place
from trainlint.api.cst import Line, Outline, Statement, comments_in, joined_gap
from trainlint.api.fixes import Codemod, Draft, FileDraft, Unfixable, expect, require, without_trailing_spaces


@dataclass(frozen=True, kw_only=True)
class MoveScope(Codemod):
    """Enter the manager at `place` around the statements that `around` are in, and no longer where it is.

    The manager is an item of a `with`, or a statement of its own.
    """

    place: Place
    around: tuple[Place, ...]

    def apply(self, draft: Draft) -> None:
        require(all(place.path == self.place.path for place in self.around), "the code is in another file")
        require(self.place.span[0] == self.place.span[2], "the manager spans lines")
        file = draft.file(self.place)
        outline = file.outline
        manager = outline.expression(self.place.span)
        old = outline.statement(manager)
        wrapped = _spanning(outline, [outline.statement(place.span) for place in self.around])
        # The inner of the two changes comes first, since the outer one takes it along.
        is_old_inside = not {old, *outline.parents(old)}.isdisjoint(wrapped)
        if not is_old_inside:
            file.wrap(wrapped, file.copy(manager))
        _leave_out(file, old, manager)
        if is_old_inside:
            file.wrap(wrapped, file.copy(manager))


def _spanning(outline: Outline, statements: list[Statement]) -> list[Statement]:
    """The shortest run of statements in one block that holds all `statements`."""
    chains = [{statement, *outline.parents(statement)} for statement in statements]
    for candidate in (statements[0], *outline.parents(statements[0])):
        block = outline.block(candidate) if isinstance(candidate, Statement) else []
        positions = [at for chain in chains for at, sibling in enumerate(block) if sibling in chain]
        if len(positions) == len(statements):
            return block[min(positions) : max(positions) + 1]
    raise Unfixable("no block holds them all")


def _leave_out(file: FileDraft, statement: Statement, manager: cst.BaseExpression) -> None:
    """Take `manager` out of `statement`, and keep the comments around it."""
    if isinstance(statement, cst.Expr):
        file.rewrite(statement, lambda lines: comments_in(*lines))
        return
    scope = expect(statement, cst.With, "the manager is part of another statement")
    item = expect(file.tree.parent(manager), cst.WithItem, "the manager is part of another expression")
    require(not scope.asynchronous and not item.asname, "the manager is awaited or gives a value")
    index = scope.items.index(item)
    file.rewrite(scope, lambda lines: _without_item(cst.ensure_type(lines[0], cst.With), index))


def _without_item(scope: cst.With, index: int) -> list[Line]:
    items = list(scope.items)
    dropped = items.pop(index)
    if not items:
        block = expect(scope.body, cst.IndentedBlock, "the body shares the header's line")
        header = scope.with_changes(body=block.with_changes(body=()))
        return [*comments_in(header), *without_trailing_spaces(block.body)]
    comma = cst.ensure_type(scope.items[min(index, len(items) - 1)].comma, cst.Comma)  # it goes too
    if index == len(items):
        items[-1] = items[-1].with_changes(comma=dropped.comma)
    if not comments_in(comma):
        return [scope.with_changes(items=items)]
    if index == len(items):
        closing = cst.ensure_type(scope.rpar, cst.RightParen)
        gap = joined_gap(comma.whitespace_after, closing.whitespace_before)
        return [scope.with_changes(items=items, rpar=cst.RightParen(gap))]
    if index:
        previous = cst.ensure_type(items[index - 1].comma, cst.Comma)
        gap = joined_gap(previous.whitespace_after, comma.whitespace_after)
        items[index - 1] = items[index - 1].with_changes(comma=previous.with_changes(whitespace_after=gap))
        return [scope.with_changes(items=items)]
    gap = joined_gap(cst.ensure_type(scope.lpar, cst.LeftParen).whitespace_after, comma.whitespace_after)
    return [scope.with_changes(items=items, lpar=cst.LeftParen(gap))]

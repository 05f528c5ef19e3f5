"""Move a context manager to other statements."""

import ast
import re
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Tree
from trainlint.findings import Place
from trainlint.sources.tokens import logical_line_end


@dataclass(frozen=True, kw_only=True)
class MoveScope(Codemod):
    """Enter the manager at `place` around the statements that `around` start in, and no longer where it is.

    It is an item of a `with`, or a statement of its own.
    """

    place: Place
    around: tuple[Place, ...]

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        tree = editor.tree
        require(
            all(each.path == self.place.path for each in self.around), "the statements are in another file"
        )
        manager = tree.expression(self.place.span)
        require(manager.lineno == manager.end_lineno, "the manager spans lines")
        old = tree.statement(manager)
        wrapped = _spanning(tree, [tree.statement(each.span) for each in self.around])
        header = f"with {tree.text(manager)}:"
        # The inner of the two edits comes first, since the outer one takes it along.
        is_old_inside = not {old, *tree.parents(old)}.isdisjoint(wrapped)
        if not is_old_inside:
            editor.wrap(wrapped, header)
        _remove(editor, old, manager)
        if is_old_inside:
            editor.wrap(wrapped, header)


def _spanning(tree: Tree, statements: list[ast.stmt]) -> list[ast.stmt]:
    """The shortest run of statements in one block that holds them all."""
    for candidate in (statements[0], *tree.parents(statements[0])):
        if not isinstance(candidate, ast.stmt):
            continue
        block = tree.block(candidate)
        holders = [{each, *tree.parents(each)}.intersection(block) for each in statements]
        if all(holders):
            positions = [
                block.index(holder) for each in holders for holder in each if isinstance(holder, ast.stmt)
            ]
            return block[min(positions) : max(positions) + 1]
    raise Unfixable("no block holds them all")


def _remove(editor: Editor, statement: ast.stmt, manager: ast.expr) -> None:
    """The comments around the manager stay, and so do the edits made so far."""
    tree = editor.tree
    lines = editor.take_statement(statement).splitlines(keepends=True)
    count = statement.lineno - tree.rows(statement)[0]
    comments, code = "".join(lines[:count]), "".join(lines[count:])
    if not isinstance(statement, ast.With):
        require(isinstance(statement, ast.Expr), "the manager is part of another statement")
        code = _comment_line(code.removeprefix(tree.text(manager)))
    elif len(statement.items) == 1:
        require(not statement.items[0].optional_vars, "the manager gives a value")
        code = _body(
            code, tree.text(manager), tree.indent(statement.body[0]).removeprefix(tree.indent(statement))
        )
    else:
        code = _without_item(code, tree.text(manager))
    if comments or code:
        editor.insert(comments + code, statement)


def _body(code: str, manager: str, indent: str) -> str:
    """A comment on the header gets a line of its own."""
    from trainlint.autofix.toolkit.layout import reindented

    end = logical_line_end(code, 0) + 1
    require(indent, "the body shares the header's line")
    return _comment_line(code[:end].partition(manager)[2]) + reindented(code[end:], indent, "")


def _without_item(code: str, manager: str) -> str:
    end, item = logical_line_end(code, 0), re.escape(manager)
    pattern = rf"(?<=[\s(]){item}\s*,[\s\\]*|,[\s\\]*{item}(?=\s*[:)])"
    header, count = re.subn(pattern, "", code[:end])
    require(count == 1, "more than a comma lies between the items")
    return header + code[end:]


def _comment_line(rest: str) -> str:
    _, mark, words = rest.partition("#")
    return f"#{words.rstrip()}\n" if mark else ""

"""Move what a loop keeps building to before the loop."""

import ast
from dataclasses import dataclass

from trainlint.autofix.errors import require
from trainlint.autofix.planning import Draft
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.tree import Tree
from trainlint.autofix.toolkit.variables import bindings
from trainlint.findings import Span
from trainlint.rules.rebuilding.shared.codemods.adapting import (
    adapt,
    assigned_name,
    feed_runs,
    initialising,
    leave_out_rate,
    rate_statement,
)
from trainlint.rules.rebuilding.shared.codemods.build_once import BuildOnce, Run
from trainlint.rules.rebuilding.shared.codemods.slicing import Slice


@dataclass(frozen=True, kw_only=True)
class Hoist(BuildOnce):
    """Build before a loop of the same function."""

    loop: Span
    passable: frozenset[Span] = frozenset()  # the `try` statements whose handlers are not there for it
    may_be_skipped: bool = False  # the loop may end without having built it
    starts_state: bool = False  # it makes the first value of something that the loop then carries
    slots_run: Run | None = None  # a run in the session that has to initialise new variables
    initializer: Span | None = None  # the run that initialises all variables before the loop

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.built[0])
        tree = editor.tree
        loop = tree.statement(self.loop)
        require(isinstance(loop, ast.For | ast.While), "not a loop")
        sliced = Slice(
            tree,
            self,
            loop,
            lambda read: _is_first_value(editor, self, read),
            may_be_rebound=self.starts_state,
        )
        for piece in sliced.pieces:
            require(
                all(_can_leave(tree, self, each) for each in tree.between(piece, loop)), "it needs its block"
            )
            require(not self.starts_state or isinstance(piece, ast.stmt), "the state has no name to carry it")
            require(
                bool(self.tensorflow) or not _would_leave_an_alias(tree, piece),
                "its name is set elsewhere too",
            )

        adapted = adapt(editor, self, sliced)
        rate = tree.expression(self.rate.span) if self.rate else None
        code = ""
        for piece in sliced.pieces:
            name = editor.fresh_name(self.name) if isinstance(piece, ast.expr) else ""
            if self.rate and rate and sliced.piece_at(rate) is piece:
                statement = tree.statement(piece)
                editor.insert(
                    rate_statement(editor, self.rate, name or assigned_name(piece), statement), statement
                )
                if not (self.rate.has_default and self.rate.is_bound_before):
                    leave_out_rate(editor, self.rate)
            code += adapted.code.get(piece, "")
            if isinstance(piece, ast.stmt):
                code += editor.take_statement(piece)
            else:
                code += editor.take_expression(piece, name, name)
        feed_runs(editor, adapted)

        anchor: ast.stmt = loop
        if self.slots_run:
            anchor = _initializer(editor, self, loop, sliced) or loop
            if anchor is loop:
                code = initialising(editor, self, self.slots_run, code, loop, loop)
        editor.insert(code, anchor)


def _would_leave_an_alias(tree: Tree, piece: ast.AST) -> bool:
    """Whether all that stays in the loop is a line such as `opt = optimizer`."""
    parent = tree.parents(piece)[0]
    return isinstance(parent, ast.Assign) and all(isinstance(each, ast.Name) for each in parent.targets)


def _can_leave(tree: Tree, codemod: Hoist, around: ast.AST) -> bool:
    """A `with` block may decide how ops are built, and a handler may be there for when that fails."""
    if getattr(around, "handlers", None):
        return any(tree.statement(span) is around for span in codemod.passable)
    return not isinstance(around, ast.With | ast.AsyncWith | ast.Match)


def _is_first_value(editor: Editor, codemod: Hoist, read: ast.Name) -> bool:
    """Whether it is the weights that a state is started for, which the loop replaces only afterwards."""
    call = editor.tree.expression(codemod.built[0].span)
    if not (codemod.starts_state and isinstance(call, ast.Call)):
        return False
    if read not in (*call.args, *(each.value for each in call.keywords)):
        return False
    loop = editor.tree.statement(codemod.loop)
    return all(getattr(node, "lineno", 0) > read.lineno for name, node in bindings(loop) if name == read.id)


def _initializer(editor: Editor, codemod: Hoist, loop: ast.stmt, sliced: Slice) -> ast.stmt | None:
    """The statement that initialises all variables, if only plain values are set between it and the loop."""
    block = editor.tree.block(loop)
    statement = codemod.initializer and editor.tree.statement(codemod.initializer)
    if not (isinstance(statement, ast.Expr) and statement in block):
        return None
    read = {each.id for each in sliced.inputs()}
    for between in block[block.index(statement) + 1 : block.index(loop)]:
        acts = any(isinstance(each, ast.Call | ast.Attribute | ast.Subscript) for each in ast.walk(between))
        bound = {name for name, _ in bindings(between)}
        if acts or not isinstance(between, ast.Assign) or bound & (read | set(sliced.outputs())):
            return None
    return statement

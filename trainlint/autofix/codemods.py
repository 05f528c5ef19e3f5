"""Codemods that any rule can ask for.

Their templates are Python code with two kinds of field. `{0}`, `{1}`... stand for the code at places,
and get brackets where they need them. A dotted name such as `{torch.no_grad}` stands for the file's own
spelling of it, which is imported if there is none; `{a.b|c.d}` takes the first that the file can spell.
"""

import ast
from collections.abc import Callable
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.templates import fill
from trainlint.findings import Fix, Place
from trainlint.sources import Source


@dataclass(frozen=True, kw_only=True)
class ReplaceExpression(Codemod):
    """Replace the expression at `place`. It is `{0}` in the template, and `parts` are `{1}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        node = editor.tree.expression(self.place.span)
        editor.replace(node, fill(editor, self.template, (self.place, *self.parts), at=node))


@dataclass(frozen=True, kw_only=True)
class SetKeyword(Codemod):
    """Add or change an argument of the call at `place`. `parts` are `{0}` onwards."""

    place: Place
    name: str
    template: str
    parts: tuple[Place, ...] = ()
    position: int | None = None  # the parameter's index, unless it is keyword-only

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        call = editor.tree.call(self.place.span)
        value = fill(editor, self.template, self.parts, at=call)
        editor.set_keyword(call, self.name, value, position=self.position)


@dataclass(frozen=True, kw_only=True)
class InsertStatement(Codemod):
    """Insert statements before or after the one that `place` starts in. `parts` are `{0}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()
    after: bool = False

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        anchor = editor.tree.statement(self.place.span)
        editor.insert(fill(editor, self.template, self.parts, at=anchor), anchor, after=self.after)


@dataclass(frozen=True, kw_only=True)
class ReplaceStatement(Codemod):
    """Replace the statement that `place` starts in. `parts` are `{0}` onwards in the template."""

    place: Place
    template: str
    parts: tuple[Place, ...]

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        statement = editor.tree.statement(self.place.span)
        editor.replace_statement(statement, fill(editor, self.template, self.parts, at=statement))


@dataclass(frozen=True, kw_only=True)
class MoveStatement(Codemod):
    """Move the statement that `place` starts in to just after that of `after`, in the same function."""

    place: Place
    after: Place

    def apply(self, draft: Draft) -> None:
        require(self.place.path == self.after.path, "names of one file mean nothing in another")
        editor = draft.editor(self.place)
        statement, anchor = (editor.tree.statement(each.span) for each in (self.place, self.after))
        require(
            editor.tree.function(statement) is editor.tree.function(anchor), "it would leave its function"
        )
        editor.move(statement, anchor, after=True)


@dataclass(frozen=True, kw_only=True)
class WrapInScope(Codemod):
    """Indent the statement that `place` starts in under `with`. `template` gives the context manager."""

    place: Place
    template: str

    def apply(self, draft: Draft) -> None:
        editor = draft.editor(self.place)
        statement = editor.tree.statement(self.place.span)
        pauses = any(isinstance(each, ast.Yield | ast.YieldFrom | ast.Await) for each in ast.walk(statement))
        require(not pauses, "the scope would stay open while other code runs")
        editor.wrap([statement], f"with {fill(editor, self.template, (), at=statement)}:")


@dataclass(frozen=True, kw_only=True)
class Combined(Codemod):
    """Remedies that land together or not at all. Only this one's `safe` and `message` count."""

    codemods: tuple[Codemod, ...]

    def apply(self, draft: Draft) -> None:
        for each in self.codemods:
            each.apply(draft)


@dataclass(frozen=True, kw_only=True)
class FirstOf(Codemod):
    """The first of these codemods that can be carried out, with its own `safe` and `message`."""

    codemods: tuple[Codemod, ...]
    safe: bool = False
    message: str = ""

    def apply(self, draft: Draft) -> None:
        possible = next((each for each in self.codemods if each.plan(draft.read)), None)
        if possible is None:
            raise Unfixable("none of the codemods applies")
        possible.apply(draft)

    def plan(self, read: Callable[[str], Source]) -> Fix | None:
        return next(filter(None, (each.plan(read) for each in self.codemods)), None)

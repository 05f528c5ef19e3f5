"""Codemods that any rule can ask for.

Their templates are Python code with two kinds of field. `{0}`, `{1}`... stand for the code at places,
and get brackets where they need them. A dotted name such as `{torch.no_grad}` stands for the file's own
spelling of it, which is imported if there is none; `{a.b|c.d}` takes the first that the file can spell.
"""

from collections.abc import Callable
from dataclasses import dataclass

import libcst as cst

from trainlint.autofix.errors import Unfixable, expect, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.findings import Fix, Place
from trainlint.sources import Source
from trainlint.syntax.walking import Line, contains


@dataclass(frozen=True, kw_only=True)
class ReplaceExpression(Codemod):
    """Replace the expression at `place`. It is `{0}` in the template, and `parts` are `{1}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        node = file.outline.expression(self.place.span)
        file.replace(node, file.expression(self.template, (self.place, *self.parts), at=node))


@dataclass(frozen=True, kw_only=True)
class SetKeyword(Codemod):
    """Add or change an argument of the call at `place`. `parts` are `{0}` onwards."""

    place: Place
    name: str
    template: str
    parts: tuple[Place, ...] = ()
    position: int | None = None  # the parameter's index, unless it is keyword-only

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        call = file.outline.call(self.place.span)
        file.set_keyword(call, self.name, file.expression(self.template, self.parts, at=call), self.position)


@dataclass(frozen=True, kw_only=True)
class InsertStatement(Codemod):
    """Insert statements before or after the one that `place` is in. `parts` are `{0}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()
    after: bool = False

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        anchor = file.outline.statement(self.place.span)
        file.insert(file.lines(self.template, self.parts, at=anchor), anchor, after=self.after)


@dataclass(frozen=True, kw_only=True)
class ReplaceStatement(Codemod):
    """Replace the simple statement that `place` is in, keeping its comments. `parts` are `{0}` onwards."""

    place: Place
    template: str
    parts: tuple[Place, ...] = ()

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        statement = file.outline.statement(self.place.span)
        *leading, last = file.lines(self.template, self.parts, at=statement)
        *body, final = expect(last, cst.SimpleStatementLine, "the template ends in a block").body

        def replaced(lines: list[Line]) -> list[Line]:
            old = expect(lines[0], cst.SimpleStatementLine, "the statement has a block")
            ending = final.with_changes(semicolon=old.body[0].semicolon)
            return [*old.leading_lines, *leading, old.with_changes(body=[*body, ending], leading_lines=())]

        file.rewrite(statement, replaced)


@dataclass(frozen=True, kw_only=True)
class MoveStatement(Codemod):
    """Move the statement that `place` is in to just after that of `after`, in the same function."""

    place: Place
    after: Place

    def apply(self, draft: Draft) -> None:
        require(self.place.path == self.after.path, "names of one file mean nothing in another")
        file = draft.file(self.place)
        statement, anchor = (file.outline.statement(place.span) for place in (self.place, self.after))
        require(file.outline.scope(statement) is file.outline.scope(anchor), "it would leave its function")
        file.insert(file.take(statement), anchor, after=True)


@dataclass(frozen=True, kw_only=True)
class WrapInScope(Codemod):
    """Indent the statement that `place` is in under `with`. `template` gives the context manager."""

    place: Place
    template: str

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        statement = file.outline.statement(self.place.span)
        require(not contains(statement, cst.Yield, cst.Await), "the scope would stay open for other code")
        file.wrap([statement], file.expression(self.template, at=statement))


@dataclass(frozen=True, kw_only=True)
class AddDecorator(Codemod):
    """Decorate the function at `place`. `template` gives what follows the `@`."""

    place: Place
    template: str

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        function = expect(file.outline.statement(self.place.span), cst.FunctionDef, "not a function")
        file.insert([cst.Decorator(file.expression(self.template, at=function))], function)


@dataclass(frozen=True, kw_only=True)
class Transform(Codemod):
    """Run any LibCST transformer over the statement that `place` is in, with its blocks and comments."""

    place: Place
    transformer: cst.CSTTransformer

    def apply(self, draft: Draft) -> None:
        file = draft.file(self.place)
        file.rewrite(file.outline.statement(self.place.span), self._transformed)

    def _transformed(self, lines: list[Line]) -> list[Line]:
        return list(cst.Module([]).with_changes(body=lines).visit(self.transformer).body)


@dataclass(frozen=True, kw_only=True)
class Combined(Codemod):
    """Codemods that land together or not at all."""

    codemods: tuple[Codemod, ...]

    def apply(self, draft: Draft) -> None:
        for codemod in self.codemods:
            codemod.apply(draft)


@dataclass(frozen=True, kw_only=True)
class FirstOf(Codemod):
    """The first of `codemods` that does not decline, with its own `safe` and `message`."""

    codemods: tuple[Codemod, ...]

    def apply(self, draft: Draft) -> None:
        possible = next((codemod for codemod in self.codemods if codemod.plan(draft.read)), None)
        if possible is None:
            raise Unfixable("all of the codemods decline")
        possible.apply(draft)

    def plan(self, read: Callable[[str], Source]) -> Fix | None:
        return next(filter(None, (codemod.plan(read) for codemod in self.codemods)), None)

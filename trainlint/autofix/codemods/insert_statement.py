"""Insert statements next to another."""

from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import InsertStatement
from trainlint.autofix.toolkit.templates import fill


@codemod(InsertStatement)
def insert_statement(remedy: InsertStatement, draft: Draft) -> None:
    editor = draft.editor(remedy.place)
    anchor = editor.tree.statement(remedy.place.span)
    editor.insert(fill(editor, remedy.template, remedy.parts, at=anchor), anchor, after=remedy.after)

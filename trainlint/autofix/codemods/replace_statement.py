"""Replace a statement with a template around its parts."""

from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import ReplaceStatement
from trainlint.autofix.toolkit.templates import fill


@codemod(ReplaceStatement)
def replace_statement(remedy: ReplaceStatement, draft: Draft) -> None:
    editor = draft.editor(remedy.place)
    statement = editor.tree.statement(remedy.place.span)
    editor.replace_statement(statement, fill(editor, remedy.template, remedy.parts, at=statement))

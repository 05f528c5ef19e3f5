"""Move a statement within its function."""

from trainlint.autofix.errors import require
from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import MoveStatement


@codemod(MoveStatement)
def move_statement(remedy: MoveStatement, draft: Draft) -> None:
    require(remedy.place.path == remedy.after.path, "names of one file mean nothing in another")
    editor = draft.editor(remedy.place)
    statement, anchor = (editor.tree.statement(each.span) for each in (remedy.place, remedy.after))
    require(editor.tree.function(statement) is editor.tree.function(anchor), "it would leave its function")
    editor.move(statement, anchor, after=True)

"""Add or change one argument of a call."""

from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import SetKeyword
from trainlint.autofix.toolkit.templates import fill


@codemod(SetKeyword)
def set_keyword(remedy: SetKeyword, draft: Draft) -> None:
    editor = draft.editor(remedy.place)
    call = editor.tree.call(remedy.place.span)
    value = fill(editor, remedy.template, remedy.parts, at=call)
    editor.set_keyword(call, remedy.name, value, position=remedy.position)

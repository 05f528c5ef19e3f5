"""Replace an expression with a template around it."""

from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import ReplaceText
from trainlint.autofix.toolkit.templates import fill


@codemod(ReplaceText)
def replace_text(remedy: ReplaceText, draft: Draft) -> None:
    editor = draft.editor(remedy.place)
    node = editor.tree.expression(remedy.place.span)
    editor.replace(node, fill(editor, remedy.template, (remedy.place, *remedy.parts), at=node))

"""Move one call of a chain of methods, keeping a layout of one call to a line."""

import ast
import re
from dataclasses import dataclass

from trainlint.autofix.errors import Unfixable, require
from trainlint.autofix.planning import Codemod, Draft
from trainlint.autofix.toolkit.editor import Editor
from trainlint.autofix.toolkit.splices import Splice, applied, joined
from trainlint.findings import Place


@dataclass(frozen=True, kw_only=True)
class CallEarlier(Codemod):
    """Move the method call at `place`, which has no arguments, to just before the one at `before`."""

    place: Place
    before: Place

    def apply(self, draft: Draft) -> None:
        require(self.place.path == self.before.path, "the calls are in different files")
        editor = draft.editor(self.place)
        tree, text = editor.tree, editor.source.text
        moved, anchor = tree.call(self.place.span), tree.call(self.before.span)
        require(not moved.args and not moved.keywords, "the arguments may mean nothing there")

        receiver, gap, dot = _link(editor, moved)
        end = tree.offsets(moved)[1]
        link = text[dot:end]
        require("#" not in link and "#" not in gap, "a comment would be lost")
        removal = Splice(dot - len(gap), end, "")
        _, gap, dot = _link(editor, anchor)
        insertion = Splice(dot, dot, link + re.sub(r"[ \t]*#.*\n(?=[ \t]*#)|[ \t]*#.*", "", gap))

        if moved in tree.parents(anchor):
            editor.replace(moved, applied(text, *tree.offsets(moved), joined([insertion, removal])))
            return
        editor.replace(anchor, applied(text, *tree.offsets(anchor), [insertion]))
        statement = tree.statement(moved)
        match statement:
            case ast.Assign(targets=[target], value=value) if (
                value is moved and tree.text(target) == receiver
            ):
                editor.delete(statement)
            case _:
                editor.replace(moved, applied(text, *tree.offsets(moved), [removal]))


def _link(editor: Editor, call: ast.Call) -> tuple[str, str, int]:
    """The text of a method call's receiver, the space before its dot, and the offset of the dot."""
    if not isinstance(call.func, ast.Attribute):
        raise Unfixable("the method is called under another name")
    start = editor.tree.offsets(call.func.value)[1]
    found = re.compile(r"(?:(?:\s|#.*\n)*\))*((?:[\s\\]|#.*\n)*)\.").match(editor.source.text, start)
    if found is None:
        raise Unfixable("the dot cannot be found")
    return editor.tree.text(call.func.value), found[1], found.end() - 1

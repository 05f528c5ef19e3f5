"""Put a statement inside a `with` block."""

import ast

from trainlint.autofix.errors import require
from trainlint.autofix.planning import Draft, codemod
from trainlint.autofix.remedies.general import WrapInScope
from trainlint.autofix.toolkit.templates import fill


@codemod(WrapInScope)
def wrap_in_scope(remedy: WrapInScope, draft: Draft) -> None:
    editor = draft.editor(remedy.place)
    statement = editor.tree.statement(remedy.place.span)
    pauses = any(isinstance(each, ast.Yield | ast.YieldFrom | ast.Await) for each in ast.walk(statement))
    require(not pauses, "the scope would stay open while other code runs")
    editor.wrap([statement], f"with {fill(editor, remedy.template, (), at=statement)}:")

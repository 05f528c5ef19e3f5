"""Fill in the templates that `trainlint.autofix.codemods` describes."""

import ast
import re
from collections.abc import Sequence

from trainlint.autofix.errors import require
from trainlint.autofix.toolkit.brackets import fitted
from trainlint.autofix.toolkit.editor import Editor
from trainlint.findings import Place

_NAME = re.compile(r"\{([A-Za-z_]\w*\.[\w.|]+)\}")
_PART = re.compile(r"\{(\d+)\}")


def fill(editor: Editor, template: str, parts: Sequence[Place | str], *, at: ast.AST) -> str:
    """The template as code for use at a node. A part is a place in the same file, or an expression."""
    template = _NAME.sub(lambda field: editor.spell(*field[1].split("|"), at=at), template)

    def part(field: re.Match[str]) -> str:
        code = parts[int(field[1])]
        if isinstance(code, Place):
            require(code.path == editor.source.path, "names of another file mean nothing here")
            node = editor.tree.expression(code.span)
            code = editor.tree.code(node) if isinstance(at, ast.stmt) else editor.tree.text(node)
        before, after = (
            _PART.sub("_", side) for side in (template[: field.start()], template[field.end() :])
        )
        # An expression may break lines wherever the one that it replaces could.
        if not isinstance(at, ast.stmt):
            before, after = f"({before}", f"{after})"
        return fitted(before, code, after)

    return _PART.sub(part, template)

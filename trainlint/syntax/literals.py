"""The values of LibCST's string literals, which hold only the code as it is written."""

import re
from collections.abc import Iterator

import libcst as cst

Piece = cst.SimpleString | cst.FormattedString | cst.TemplatedString
Field = cst.FormattedStringExpression | cst.TemplatedStringExpression

# Only the valid ones: any other backslash stands for itself, and the codec would warn of it.
_ESCAPE = re.compile(r"""\\(?:([0-7]{1,3})|[\n\\'"abfnrtv]|x\w\w|u\w{4}|U\w{8}|N\{[^}]*\})""")


def pieces_of(string: cst.BaseExpression) -> Iterator[Piece]:
    """The literals that are written side by side, as in `"epoch " f"{epoch}"`."""
    while isinstance(string, cst.ConcatenatedString):
        yield string.left
        string = string.right
    if isinstance(string, Piece):
        yield string


def parts_of_string(piece: Piece) -> Iterator[tuple[cst.CSTNode, str | cst.BaseExpression]]:
    """Each stretch of text and each field's expression, with the node that holds it."""
    prefix = piece.prefix
    if isinstance(piece, cst.SimpleString):
        yield piece, _unescaped(piece.raw_value, prefix)
        return
    for part in piece.parts:
        if isinstance(part, Field):
            if part.equal:  # `{loss=}` shows its own code
                shown = (part.whitespace_before_expression, part.expression, part.whitespace_after_expression)
                yield part, "".join(map(cst.Module([]).code_for_node, (*shown, part.equal)))
            yield part, part.expression
        elif isinstance(part, cst.FormattedStringText | cst.TemplatedStringText):
            yield part, _unescaped(part.value.replace("{{", "{").replace("}}", "}"), prefix)


def _unescaped(text: str, prefix: str) -> str:
    return text if "r" in prefix or "\\" not in text else _ESCAPE.sub(_character, text)


def _character(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 8)) if escape[1] else escape[0].encode().decode("unicode_escape", "replace")

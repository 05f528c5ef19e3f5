"""Parse a template such as `{0}.detach()`, and put nodes in its numbered fields."""

import re
from collections.abc import Sequence
from functools import lru_cache

import libcst as cst

from trainlint.autofix.errors import Unfixable
from trainlint.autofix.nodes.brackets import fitted, in_brackets_of
from trainlint.syntax.walking import Line

_FIELD = re.compile(r"\{(\d+)\}")
_STAND_IN = "__trainlint_field_"  # with the field's number, a name that LibCST can parse


def expression_from(template: str, *parts: cst.BaseExpression) -> cst.BaseExpression:
    filled = _parse(template, is_expression=True).visit(_Fill(parts, enclosed=True))
    assert isinstance(filled, cst.BaseExpression)
    return filled


def lines_from(template: str, *parts: cst.BaseExpression) -> list[Line]:
    """The statements of `template`, whose blocks take on the indentation of the file that they go into."""
    filled = _parse(template, is_expression=False).visit(_Fill(parts, enclosed=False))
    assert isinstance(filled, cst.Module)
    return [*filled.header, *filled.body, *filled.footer]


@lru_cache(maxsize=256)
def _parse(template: str, *, is_expression: bool) -> cst.CSTNode:
    code = _FIELD.sub(rf"{_STAND_IN}\1", template)
    try:
        return cst.parse_expression(code) if is_expression else cst.parse_module(code)
    except cst.ParserSyntaxError as error:
        raise Unfixable("the template does not parse") from error


class _Fill(cst.CSTTransformer):
    def __init__(self, parts: Sequence[cst.BaseExpression], *, enclosed: bool) -> None:
        self._parts, self._enclosed = parts, enclosed
        self._parents: list[cst.CSTNode] = []

    def on_visit(self, node: cst.CSTNode) -> bool:
        self._parents.append(node)
        return True

    def on_leave(self, original_node: cst.CSTNode, updated_node: cst.CSTNode) -> cst.CSTNode:  # type: ignore[override]
        self._parents.pop()
        if not (isinstance(original_node, cst.Name) and original_node.value.startswith(_STAND_IN)):
            return updated_node
        part = in_brackets_of(original_node, self._parts[int(original_node.value.removeprefix(_STAND_IN))])
        return fitted(part, original_node, self._parents[::-1], enclosed=self._enclosed)

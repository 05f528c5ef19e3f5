"""Find each construct of Python 3.11 and later with LibCST, and write it in the syntax of 3.10."""

import ast
from collections.abc import Iterator, Sequence
from itertools import accumulate

import libcst as cst
from libcst.metadata import MetadataWrapper, PositionProvider

from trainlint.sources.lowering.buffer import Lowered

_Interpolated = cst.FormattedString | cst.TemplatedString


def lower(statement: str, offset: int, lowered: Lowered) -> bool:
    """Lower a statement that starts at `offset`, and tell whether it is valid.

    The caller has checked `too_deep_for_libcst`.
    """
    try:
        module = cst.parse_module(statement)
        module.visit(_Lowering(statement, offset, module, lowered))
    except (cst.ParserSyntaxError, cst.CSTValidationError, cst.CSTLogicError, SyntaxError, ValueError):
        return False
    except KeyError:  # how its position tracking fails when it runs out of stack
        raise RecursionError from None
    return True


class _Lowering(cst.CSTVisitor):
    """Works from the inside out, so that an f-string takes its fields already lowered."""

    def __init__(self, statement: str, offset: int, module: cst.Module, lowered: Lowered) -> None:
        self._lowered = lowered
        self._lines = statement.split("\n")
        self._starts = list(accumulate((len(line.encode()) + 1 for line in self._lines), initial=offset))
        self._ranges = MetadataWrapper(module, unsafe_skip_copy=True).resolve(PositionProvider)
        self._pieces: set[cst.CSTNode] = set()  # strings that are part of a longer one

    def on_visit(self, node: cst.CSTNode) -> bool:
        if isinstance(node, cst.ConcatenatedString):
            self._pieces.update((node.left, node.right))
        return True

    def on_leave(self, original_node: cst.CSTNode) -> None:
        match node := original_node:
            case cst.ExceptHandler() | cst.ExceptStarHandler():
                self._lower_handler(node)
            case cst.FunctionDef(type_parameters=cst.TypeParameters() as parameters):
                self._lower_type_parameters(parameters, has_brackets=True)
            case cst.ClassDef(type_parameters=cst.TypeParameters() as parameters):
                self._lower_type_parameters(parameters, has_brackets=isinstance(node.lpar, cst.LeftParen))
            case cst.TypeAlias():
                end = self._extent(node.type_parameters or node.name)[1]
                self._lowered.overwrite(self._extent(node)[0], end, b"(" + node.name.value.encode(), b")")
            case cst.Index(star="*") | cst.Annotation(annotation=cst.StarredElement()):
                start = self._extent(node.annotation if isinstance(node, cst.Annotation) else node)[0]
                star = self._lowered.code.rfind(b"*", 0, start + 1)
                self._lowered.overwrite(star, star + 1)
            case cst.FormattedString() | cst.TemplatedString() | cst.ConcatenatedString():
                if node not in self._pieces:
                    self._lower_string(node)

    def _lower_handler(self, node: cst.ExceptHandler | cst.ExceptStarHandler) -> None:
        if isinstance(node, cst.ExceptStarHandler) and not hasattr(ast, "TryStar"):
            star = self._lowered.code.index(b"*", self._extent(node)[0])
            self._lowered.overwrite(star, star + 1)
        if isinstance(node.type, cst.Tuple) and not node.type.lpar:
            self._lowered.set_aside(*self._extent(node.type), self._parse(node.type))

    def _lower_type_parameters(self, node: cst.TypeParameters, *, has_brackets: bool) -> None:
        start, end = self._extent(node)
        if has_brackets:
            self._lowered.overwrite(start, self._lowered.code.index(b"(", end) + 1, b"(")
        else:
            self._lowered.overwrite(start, end, b"(", b")")

    def _lower_string(self, node: _Interpolated | cst.ConcatenatedString) -> None:
        pieces = list(_pieces(node))
        if all(isinstance(piece, cst.SimpleString) for piece in pieces):
            return
        values: list[ast.expr] = []
        for piece in pieces:
            if isinstance(piece, cst.SimpleString):
                values.append(ast.Constant(piece.evaluated_value))
            else:
                values += self._values(piece.parts, raw="r" in piece.prefix)
        self._lowered.set_aside(*self._extent(node), _joined(values))

    def _values(self, parts: Sequence[cst.CSTNode], *, raw: bool) -> Iterator[ast.expr]:
        for part in parts:
            if isinstance(part, cst.FormattedStringText | cst.TemplatedStringText):
                yield ast.Constant(_unescaped(part.value, raw=raw))
            elif isinstance(part, cst.FormattedStringExpression | cst.TemplatedStringExpression):
                spec = part.format_spec and _joined(list(self._values(part.format_spec, raw=raw)))
                conversion = ord(part.conversion) if part.conversion else -1
                yield ast.FormattedValue(self._parse(part.expression), conversion, spec or None)

    def _parse(self, node: cst.BaseExpression) -> ast.expr:
        extent = self._extent(node)
        tree = self._lowered.parse_expression(*extent)
        return self._lowered.placed(tree, *extent) if isinstance(node, cst.Tuple) and not node.lpar else tree

    def _extent(self, node: cst.CSTNode) -> tuple[int, int]:
        start, end = (
            self._starts[point.line - 1] + len(self._lines[point.line - 1][: point.column].encode())
            for point in (self._ranges[node].start, self._ranges[node].end)
        )
        return start, end


def _pieces(node: cst.BaseExpression) -> Iterator[cst.SimpleString | _Interpolated]:
    while isinstance(node, cst.ConcatenatedString):
        yield from _pieces(node.left)
        node = node.right
    if isinstance(node, cst.SimpleString | _Interpolated):
        yield node


def _joined(values: list[ast.expr]) -> ast.JoinedStr:
    """Neighbouring text is one constant, as in the trees that Python builds."""
    merged: list[ast.expr] = []
    for value in values:
        if isinstance(value, ast.Constant) and merged and isinstance(last := merged[-1], ast.Constant):
            last.value = f"{last.value!s}{value.value!s}"
        else:
            merged.append(value)
    return ast.JoinedStr(merged)


def _unescaped(text: str, *, raw: bool) -> str:
    text = text.replace("{{", "{").replace("}}", "}")
    return text if raw else text.encode("latin-1", "backslashreplace").decode("unicode_escape", "replace")

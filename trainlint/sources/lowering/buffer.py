"""Code that is being lowered to older syntax. All offsets count bytes."""

import ast
import re
from bisect import bisect_right
from itertools import accumulate


class Lowered:
    def __init__(self, text: str) -> None:
        self.code = bytearray(text.encode())
        self._starts = [0, *accumulate(len(line) + 1 for line in self.code.split(b"\n"))]
        self._set_aside: dict[tuple[int, int], ast.expr] = {}

    def overwrite(self, start: int, end: int, head: bytes = b"", tail: bytes = b"") -> None:
        """Blank a stretch between a new head and tail, keeping its line feeds."""
        blank = re.sub(rb".", b" ", self.code[start + len(head) : end - len(tail)])
        self.code[start:end] = head + blank + tail

    def set_aside(self, start: int, end: int, tree: ast.expr) -> None:
        """Have `tree` stand for a stretch of code in the result."""
        self._set_aside[self._point(start)] = ast.fix_missing_locations(self.placed(tree, start, end))
        self.overwrite(start, end, b"[", b"]")

    def placed(self, tree: ast.expr, start: int, end: int) -> ast.expr:
        tree.lineno, tree.col_offset = self._point(start)
        tree.end_lineno, tree.end_col_offset = self._point(end)
        return tree

    def parse(self) -> ast.Module:
        tree = ast.parse(self.code.decode(errors="replace"))
        self._graft(tree)
        return tree

    def parse_expression(self, start: int, end: int) -> ast.expr:
        row, column = self._point(start)
        code = b"(\n" + b" " * column + self.code[start:end] + b")"
        tree = ast.increment_lineno(ast.parse(code.decode(errors="replace"), mode="eval"), row - 2)
        self._graft(tree)
        return tree.body

    def _graft(self, tree: ast.AST) -> None:
        def real(node: object) -> object:
            if isinstance(node, ast.List) and not node.elts:
                return self._set_aside.get((node.lineno, node.col_offset), node)
            return node

        for node in list(ast.walk(tree)) if self._set_aside else ():
            for field, value in ast.iter_fields(node):
                setattr(node, field, list(map(real, value)) if isinstance(value, list) else real(value))

    def _point(self, offset: int) -> tuple[int, int]:
        row = bisect_right(self._starts, offset)
        return row, offset - self._starts[row - 1]

"""Work out where each node of a LibCST tree stands in its text.

LibCST's `PositionProvider` measures the code that the tree would print, which is not always the text that was
parsed: form feeds and the space in `except A :` get lost. So here the tree prints its tokens, and each is
looked up in the text.
"""

import re
from bisect import bisect_right
from contextlib import AbstractContextManager, nullcontext
from itertools import accumulate

import libcst as cst
from libcst._nodes.internal import CodegenState

from trainlint.findings import Span

_BETWEEN_TOKENS = re.compile(rb"(?:[ \t\f\n\0]+|\\\n|#.*)*")
_LAYOUT = frozenset({cst.SimpleWhitespace, cst.Comment, cst.Newline})
_SEPARATORS = (cst.Comma, cst.Semicolon)
_GROUPED = (cst.BaseExpression, cst.MatchPattern)
_NO_RECORD = nullcontext()


class Positions(CodegenState):
    """The spans of the nodes of `module`, as Python's `ast` counts them."""

    def __init__(self, module: cst.Module, text: str) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self.tokens.append("")  # or else the module takes itself to be empty, and prints a line feed
        self._text = text.encode()  # columns count bytes
        self._rows = [0, *accumulate(len(line) + 1 for line in self._text.split(b"\n"))]
        self._starts: list[int] = []  # of each token
        self._ends: list[int] = []
        self._offset = 0
        self._open: list[tuple[cst.CSTNode | None, int]] = [(None, 0)]  # nodes, each with its first token
        self._in_layout = False
        # For each node that holds a token, children first: its tokens, and its parent.
        self.nodes: dict[cst.CSTNode, tuple[int, int, cst.CSTNode | None]] = {}
        module._codegen(self)

    def span(self, node: cst.CSTNode, *, with_brackets: bool = False) -> Span:
        """Without decorators, a comma or semicolon after `node`, or brackets that only group it."""
        first, after, _ = self.nodes[node]
        if type(getattr(node, "semicolon", getattr(node, "comma", None))) in _SEPARATORS:
            after -= 1
        if decorators := getattr(node, "decorators", None):
            first = self.nodes[decorators[-1]][1]
        if type(node) is cst.GeneratorExp or (getattr(node, "lpar", None) and isinstance(node, _GROUPED)):
            brackets = 0 if with_brackets else _grouping_brackets(node)
            first, after = first + brackets, after - brackets
        start, end = self._starts[first], self._ends[after - 1]
        row, end_row = bisect_right(self._rows, start), bisect_right(self._rows, end)
        return row, start - self._rows[row - 1], end_row, end - self._rows[end_row - 1]

    def before_codegen(self, node: cst.CSTNode) -> None:
        if type(node) in _LAYOUT:
            self._in_layout = True
        else:
            self._open.append((node, len(self._starts)))

    def after_codegen(self, node: cst.CSTNode) -> None:
        if self._in_layout:
            self._in_layout = False
        elif (first := self._open.pop()[1]) < len(self._starts):
            self.nodes[node] = first, len(self._starts), self._open[-1][0]

    def add_token(self, value: str) -> None:
        if self._in_layout or not value:
            return
        token, start = value.encode(), self._offset
        if not self._text.startswith(token, start):  # the text of an f-string may look like a comment
            gap = _BETWEEN_TOKENS.match(self._text, start)
            start = self._text.index(token, gap.end() if gap else start)
        self._offset = start + len(token)
        self._starts.append(start)
        self._ends.append(self._offset)

    def add_indent_tokens(self) -> None:
        """Indentation is skipped like any other space."""

    def record_syntactic_position(self, node: cst.CSTNode, **_: object) -> AbstractContextManager[None]:  # type: ignore[override]
        return _NO_RECORD


def _grouping_brackets(node: cst.CSTNode) -> int:
    """A tuple or generator owns its innermost brackets. A generator without any takes those of its call."""
    pairs = len(getattr(node, "lpar", ()))
    if isinstance(node, cst.GeneratorExp):
        return pairs - 1
    return max(pairs - 1, 0) if isinstance(node, cst.Tuple | cst.MatchTuple) else pairs

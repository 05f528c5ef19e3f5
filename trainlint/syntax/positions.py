"""Work out where each node of a LibCST tree stands in its text.

LibCST's `PositionProvider` measures the code that the tree would print, which is not always the text that was
parsed: form feeds and the space in `except A :` get lost. So here the tree prints its tokens, and each is
looked up in the text.
"""

import re
from contextlib import AbstractContextManager, nullcontext

import libcst as cst
from libcst._nodes.internal import CodegenState

Extent = tuple[int, int]  # the offsets in the text at which a node starts and ends

_BETWEEN_TOKENS = re.compile(r"(?:[ \t\f\n]+|\\\n|#.*)*")
_LAYOUT = frozenset({cst.SimpleWhitespace, cst.Comment, cst.Newline})
_NO_RECORD = nullcontext()


class Positions(CodegenState):
    """The extents of the nodes of `module`, as Python's `ast` counts them."""

    def __init__(self, module: cst.Module, text: str) -> None:
        super().__init__(module.default_indent, module.default_newline)
        self._text = text
        self._starts: list[int] = []  # of each token
        self._ends: list[int] = []
        self._offset = 0
        self._open: list[tuple[cst.CSTNode | None, int]] = [(None, 0)]  # nodes, each with its first token
        self._in_layout = False
        # For each node that holds a token, children first: its tokens, and its parent.
        self.nodes: dict[cst.CSTNode, tuple[int, int, cst.CSTNode | None]] = {}
        module._codegen(self)

    def extent(self, node: cst.CSTNode, *, with_brackets: bool = False) -> Extent:
        """Without decorators, a comma or semicolon after `node`, or brackets that only group it."""
        first, after, _ = self.nodes[node]
        if isinstance(getattr(node, "comma", None) or getattr(node, "semicolon", None), cst.CSTNode):
            after -= 1
        if decorators := getattr(node, "decorators", None):
            first = self.nodes[decorators[-1]][1]
        if isinstance(node, cst.BaseExpression | cst.MatchPattern):
            brackets = 0 if with_brackets else _grouping_brackets(node)
            first, after = first + brackets, after - brackets
        return self._starts[first], self._ends[after - 1]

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
        start = self._offset
        if not self._text.startswith(value, start):  # the text of an f-string may look like a comment
            gap = _BETWEEN_TOKENS.match(self._text, start)
            start = self._text.index(value, gap.end() if gap else start)
        self._offset = start + len(value)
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

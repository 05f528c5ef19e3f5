"""A file's LibCST tree, with the way from a node to its span and its parent, and back."""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import libcst as cst

from trainlint.findings import Span
from trainlint.sources import Source
from trainlint.sources.python2 import Respelt
from trainlint.syntax import File, Summary
from trainlint.syntax.parsing import parse_source
from trainlint.syntax.positions import Positions
from trainlint.syntax.statements import lower

_TREES_KEPT = 4  # findings come file by file, and a tree takes a hundred times the memory of its text
_SHOWN_IN_PART = {
    *(cst.If, cst.While, cst.For, cst.Match, cst.With, cst.FunctionDef, cst.ClassDef, cst.Try, cst.TryStar),
    *(cst.ExceptHandler, cst.ExceptStarHandler, cst.Param, cst.SubscriptElement),
}


@lru_cache(_TREES_KEPT)
def tree_of(source: Source) -> "Tree":
    return Tree(source)


class Tree:
    """Positions and parents are worked out when they are first asked for.

    A notebook has one module, which leaves out the cells that do not parse.
    """

    def __init__(self, source: Source) -> None:
        self.source = source
        reading, self.problems = parse_source(source)
        self.module, self._text = reading.module, reading.text
        self.respelt = Respelt(source.text, reading.respellings)

    def summarise(self) -> Summary:
        summary, self.nodes = lower(File(self.source), self.module, self.problems)
        return summary

    @cached_property
    def nodes(self) -> list[cst.CSTNode]:
        """The node for each `number` of a record."""
        return lower(File(self.source), self.module, self.problems)[1]

    def span(self, node: cst.CSTNode, *, with_brackets: bool = False) -> Span:
        """From the first token of `node` to its last, so a compound statement's covers its body too.

        Decorators, a comma or semicolon after `node`, and brackets that only group it are left out.
        Whitespace and comments have no span.
        """
        span = self._positions.span(node, with_brackets=with_brackets)
        if not self.respelt.respellings:
            return span
        written = self.respelt.written_column
        return span[0], written(*span[:2]), span[2], written(*span[2:])

    def header(self, node: cst.CSTNode) -> Span:
        """The span at which `node` is shown: `for x in xs` or `def name` of a compound statement."""
        span = self.span(node)
        if type(node) not in _SHOWN_IN_PART:
            return span
        row, column = span[:2]
        match node:
            case cst.If(test=last) | cst.While(test=last) | cst.For(iter=last) | cst.Match(subject=last):
                return (row, column, *self.span(last)[2:])
            case cst.With():
                return (row, column, *self.span(node.items[-1].item)[2:])
            case cst.Param():
                return (*self.span(node.name)[:2], *self.span(node.annotation or node.name)[2:])
            case cst.SubscriptElement():  # it stands for the tuple in `x[i, j]`
                final = cst.ensure_type(self.parent(node), cst.Subscript).slice[-1]
                return (row, column, *self.span(final.comma if type(final.comma) is cst.Comma else final)[2:])
            case cst.FunctionDef():
                words = ("async def " if node.asynchronous else "def ") + node.name.value
            case cst.ClassDef():
                words = f"class {node.name.value}"
            case _:
                words = "try" if isinstance(node, cst.Try | cst.TryStar) else "except"
        return row, column, row, column + len(words.encode())

    def node_at(self, span: Span) -> cst.CSTNode | None:
        """The innermost expression or statement whose span or header is `span`, such as a record's."""
        nodes = self._by_start.get(span[:2], ())
        return next((node for node in nodes if span in (self.span(node), self.header(node))), None)

    def parent(self, node: cst.CSTNode) -> cst.CSTNode | None:
        """None for the module."""
        return None if node is self.module else self._positions.nodes[node][2]

    def parents(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """From the innermost out to the module."""
        while parent := self.parent(node):
            yield parent
            node = parent

    def walk(self) -> Iterator[cst.CSTNode]:
        """Every node but whitespace and comments, children before their parent. Quicker than a visitor."""
        return iter(self._positions.nodes)

    @cached_property
    def _positions(self) -> Positions:
        return Positions(self.module, self._text)

    @cached_property
    def _by_start(self) -> dict[tuple[int, int], list[cst.CSTNode]]:
        nodes: dict[tuple[int, int], list[cst.CSTNode]] = {}
        for node in self.walk():
            nodes.setdefault(self.header(node)[:2], []).append(node)
        return nodes

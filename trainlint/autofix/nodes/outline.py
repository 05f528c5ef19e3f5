"""Find the statements and expressions of a file, and what surrounds them."""

from functools import cache, lru_cache

import libcst as cst

from trainlint.autofix.errors import Unfixable, expect
from trainlint.findings import Span
from trainlint.syntax.bindings import bindings, by_name, free_reads
from trainlint.syntax.trees import Tree
from trainlint.syntax.walking import Statement, children, statements_in


class Outline:
    """A view of `tree` that skips LibCST's wrappers, such as `Arg`, `IndentedBlock` and `Else`."""

    def __init__(self, tree: Tree) -> None:
        self.tree = tree
        self.module = tree.module
        # A long script has many fixes, and each of them asks about the same scope and the same block.
        self.bindings_in = cache(lambda scope: by_name(bindings(scope)))
        self._reads_in = cache(_reads_in)
        self._statements_in = cache(statements_in)
        self._positions_in = cache(lambda block: {node: at for at, node in enumerate(statements_in(block))})

    def expression(self, span: Span) -> cst.BaseExpression:
        if not isinstance(node := self.tree.node_at(span), cst.BaseExpression):
            raise Unfixable("no expression has this span")
        return node

    def call(self, span: Span) -> cst.Call:
        return expect(self.expression(span), cst.Call, "not a call")

    def statement(self, at: Span | cst.CSTNode) -> Statement:
        """The innermost statement around a node, or around the node that has a span."""
        node = at if isinstance(at, cst.CSTNode) else self.tree.node_at(at)
        while node and not isinstance(node, Statement):
            node = self.tree.parent(node)
        if not isinstance(node, Statement):
            raise Unfixable("no statement is at this span")
        return node

    def start(self, node: cst.CSTNode) -> tuple[int, int]:
        """The row and column of `node`, by which nodes sort as they stand in the file."""
        return self.tree.span(node)[:2]

    def parents(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The expressions and statements around `node`, from the innermost out, and then the module."""
        kinds = cst.BaseExpression | Statement | cst.Module
        return [parent for parent in self.tree.parents(node) if isinstance(parent, kinds)]

    def parent(self, node: cst.CSTNode) -> cst.CSTNode:
        return self.parents(node)[0]

    def between(self, node: cst.CSTNode, outer: cst.CSTNode) -> list[cst.CSTNode]:
        """The parents of `node` that lie inside `outer`."""
        around = self.parents(node)
        return around[: around.index(outer)]

    def function(self, node: cst.CSTNode) -> cst.FunctionDef | None:
        """The innermost `def` around `node`."""
        return next((outer for outer in self.tree.parents(node) if isinstance(outer, cst.FunctionDef)), None)

    def scope(self, node: cst.CSTNode) -> cst.FunctionDef | cst.Module:
        return self.function(node) or self.module

    def writes(self, name: str, scope: cst.CSTNode) -> list[cst.CSTNode]:
        """The nodes that bind the variable `name` in a module, function or loop."""
        return self.bindings_in(scope).get(name, [])

    def reads(self, name: str, scope: cst.CSTNode) -> list[cst.CSTNode]:
        return self._reads_in(scope).get(name, [])

    def block(self, statement: Statement) -> list[Statement]:
        """`statement` with its siblings, in order. An `elif` has none."""
        return self._statements_in(self._block_node(statement))

    def position(self, statement: Statement) -> int:
        """How many siblings come before `statement`."""
        return self._positions_in(self._block_node(statement))[statement]

    def _block_node(self, statement: Statement) -> cst.CSTNode:
        outer = next(node for node in self.tree.parents(statement) if not isinstance(node, cst.BaseStatement))
        return statement if isinstance(self.tree.parent(statement), cst.If) else outer


outline_of = lru_cache(maxsize=4)(Outline)  # findings come file by file


def _reads_in(scope: cst.CSTNode) -> dict[str, list[cst.CSTNode]]:
    """By name, the reads in a function or loop, also those of its own parameters or loop variables."""
    return by_name((read.value, read) for child in children(scope) for read in free_reads(child))

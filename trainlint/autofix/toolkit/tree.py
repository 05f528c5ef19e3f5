"""Find things in a file's syntax tree, which is the tree that findings take their spans from."""

import ast
from bisect import bisect_left
from functools import cached_property, lru_cache

from trainlint.autofix.errors import Unfixable, require
from trainlint.findings import Span
from trainlint.sources import Source, parse

Function = ast.FunctionDef | ast.AsyncFunctionDef


def span_of(node: ast.expr | ast.stmt | ast.keyword) -> Span:
    return node.lineno, node.col_offset, node.end_lineno or 0, node.end_col_offset or 0


def first_row(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return (decorators[0] if decorators else statement).lineno


@lru_cache(maxsize=4)
def tree_of(source: Source) -> "Tree":
    """Findings come file by file, so each file is parsed once for all of its fixes."""
    return Tree(source)


class Tree:
    """Its nodes are shared between fixes: read them, never change them."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.module = parse(source).tree
        self._parents: dict[ast.AST, ast.AST] = {}
        for parent in ast.walk(self.module):
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(parent), parent))

    def expression(self, span: Span) -> ast.expr:
        """The outermost expression with exactly this span."""
        for node in ast.walk(self.statement(span)):
            if isinstance(node, ast.expr) and span_of(node) == span:
                return node
        raise Unfixable("no expression has this span")

    def call(self, span: Span) -> ast.Call:
        if not isinstance(node := self.expression(span), ast.Call):
            raise Unfixable("not a call")
        return node

    def statement(self, at: Span | ast.AST) -> ast.stmt:
        """The innermost statement that a node or the start of a span is in, be it in a header."""
        if isinstance(at, ast.AST):
            return next(node for node in (at, *self.parents(at)) if isinstance(node, ast.stmt))
        found, block = None, self.module.body
        while (index := bisect_left(block, (at[0], at[1] + 1), key=_end)) < len(block):
            if (first_row(block[index]), block[index].col_offset) > at[:2]:
                break
            found = block[index]
            block = [statement for inner in _blocks(found) for statement in inner]
        if found is None:
            raise Unfixable("no statement is at this span")
        return found

    def parents(self, node: ast.AST) -> list[ast.AST]:
        """From the innermost out to the module."""
        chain = []
        while node in self._parents:
            node = self._parents[node]
            chain.append(node)
        return chain

    def between(self, node: ast.AST, outer: ast.AST) -> list[ast.AST]:
        """The parents of a node that lie inside `outer`, which is one of them."""
        around = self.parents(node)
        return around[: around.index(outer)]

    def function(self, node: ast.AST) -> Function | None:
        """The innermost `def` around a node."""
        return next((parent for parent in self.parents(node) if isinstance(parent, Function)), None)

    def block(self, statement: ast.stmt) -> list[ast.stmt]:
        """The statement with its siblings, in order."""
        return self._positions[statement][0]

    def position(self, statement: ast.stmt) -> int:
        """How many of its siblings come before it."""
        return self._positions[statement][1]

    @cached_property
    def _positions(self) -> dict[ast.stmt, tuple[list[ast.stmt], int]]:
        holders = (self.module, *(node for node in self._parents if isinstance(node, ast.stmt)))
        blocks = (block for holder in holders for block in _blocks(holder))
        return {each: (block, index) for block in blocks for index, each in enumerate(block)}

    @cached_property
    def top_level_imports(self) -> list[ast.stmt]:
        return [each for each in self.module.body if isinstance(each, ast.Import | ast.ImportFrom)]

    def offsets(self, node: ast.expr | ast.stmt | ast.keyword) -> tuple[int, int]:
        in_f_string = any(type(each).__name__ in ("JoinedStr", "TemplateStr") for each in self.parents(node))
        require(not in_f_string, "before Python 3.12, positions in f-strings are unreliable")
        return self.source.offsets(span_of(node))

    def text(self, node: ast.expr | ast.stmt) -> str:
        """The node exactly as written, without any brackets around it."""
        start, end = self.offsets(node)
        return self.source.text[start:end]

    def code(self, node: ast.expr | ast.stmt) -> str:
        """Like `text`, less the indentation of its statement: for use in code to insert."""
        indent = self.indent(self.statement(node))
        in_strings = {
            row
            for inner in ast.walk(node)
            if isinstance(inner, ast.Constant | ast.JoinedStr)
            for row in range(inner.lineno + 1, span_of(inner)[2] + 1)
        }
        lines = enumerate(self.text(node).split("\n"), node.lineno)
        return "\n".join(line if row in in_strings else line.removeprefix(indent) for row, line in lines)

    def indent(self, statement: ast.stmt) -> str:
        line = self.source.lines[first_row(statement) - 1]
        return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]

    @cached_property
    def indent_unit(self) -> str:
        """What the file indents its blocks by."""
        inner = (block[0] for outer in self.module.body for block in _blocks(outer)[:1])
        return next(filter(None, map(self.indent, inner)), "    ")

    @cached_property
    def top_level_starts(self) -> list[int]:
        """The offsets at which the text can be cut into pieces that parse on their own."""
        rows = (first_row(statement) for statement in self.module.body if not statement.col_offset)
        return [0, *(self.source.row_starts[row - 1] for row in rows), len(self.source.text) + 2]

    def rows(self, statement: ast.stmt) -> tuple[int, int]:
        """The first and last row of a statement that has them to itself, with its comments above."""
        source, last_row = self.source, span_of(statement)[2]
        start, end = source.offsets(span_of(statement))
        before = source.text[source.row_starts[statement.lineno - 1] : start]
        after = source.text[end : source.row_starts[last_row]]
        require(not before.strip(), "the statement shares its first line")
        require(after.lstrip(" \t\f;")[:1] in ("", "\n", "#"), "the statement shares its last line")
        is_elif = isinstance(statement, ast.If) and source.text.startswith("elif", start)
        require(not is_elif, "an `elif` is no statement of its own")
        return self._first_row_with_comments(statement), last_row

    def _first_row_with_comments(self, statement: ast.stmt) -> int:
        block = self.block(statement)
        index = self.position(statement)
        floor = span_of(block[index - 1])[2] if index else 0
        row = top = first_row(statement)
        comment = self.indent(statement) + "#"
        while top - 1 > floor and self.source.lines[top - 2].startswith(comment):
            top -= 1
        # What heads a file or a cell belongs to all of it: a shebang, a licence, a form's title.
        cell = self.source.cell_at(row)
        is_heading = top <= (cell.first_row if cell else 2) and not statement.col_offset
        return row if is_heading else top


def _end(statement: ast.stmt) -> tuple[int, int]:
    return span_of(statement)[2:]


def _blocks(node: ast.AST) -> list[list[ast.stmt]]:
    """The blocks of a statement, those of its handlers and cases too, in order."""
    blocks = []
    for _, value in ast.iter_fields(node):
        if isinstance(value, list) and value:
            if isinstance(value[0], ast.stmt):
                blocks.append(value)
            elif isinstance(value[0], ast.ExceptHandler | ast.match_case):
                blocks += [clause.body for clause in value]
    return blocks

"""Go through the code in a LibCST node and leave out its layout, which is several times quicker."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import fields
from functools import cache
from typing import cast

import libcst as cst

from trainlint.sources.tokens import comments

Statement = cst.BaseSmallStatement | cst.BaseCompoundStatement
Line = cst.BaseStatement | cst.EmptyLine | cst.Decorator  # anything that fills whole lines of a block
Comprehension = cst.ListComp | cst.SetComp | cst.DictComp | cst.GeneratorExp
Literal = cst.BaseNumber | cst.SimpleString | cst.Ellipsis

KEYWORD_CONSTANTS = frozenset({"True", "False", "None"})  # LibCST takes them for names

_LAYOUT = re.compile(r"whitespace|lines|[lr](par|bracket|brace)$|comma|colon|equal|dot|header|footer|indent")
_LABELS = frozenset({"attr", "keyword", "name", "module", "operator", "rest"})
_NAMING_A_TARGET = cst.AsName | cst.ExceptHandler | cst.ExceptStarHandler  # their `name` is no label


def children(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """Without layout, operators, and names that are no variables, such as `b` and `c` in `a.b(c=1)`."""
    if not isinstance(node, cst.ImportAlias):
        values = _values(node, with_labels=isinstance(node, _NAMING_A_TARGET))
        yield from (value for value in values if isinstance(value, cst.CSTNode))


def walk(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """`node`, and then its `children` and theirs."""
    pending = [node]
    while pending:
        yield (node := pending.pop())
        pending += reversed(list(children(node)))


def contains(code: cst.CSTNode, *kinds: type) -> bool:
    return any(isinstance(node, kinds) for node in walk(code))


def shape(node: object) -> object:
    """A value that is equal for two nodes that differ only in spaces, brackets and quotes."""
    if isinstance(node, cst.Integer | cst.Float | cst.SimpleString):
        return repr(node.evaluated_value)
    if isinstance(node, cst.CSTNode):
        return type(node), *map(shape, _values(node, with_labels=True))
    return node


def statements_in(block: cst.CSTNode | None) -> list[Statement]:
    """The statements of a module, a block or the `orelse` of an `if`. `a; b` counts as two."""
    match block:
        case cst.Else():
            return statements_in(block.body)
        case cst.Module() | cst.IndentedBlock():
            return [statement for line in block.body for statement in statements_in(line)]
        case cst.SimpleStatementLine() | cst.SimpleStatementSuite():
            return list(block.body)
    return [block] if isinstance(block, Statement) else []


def indented(lines: Sequence[cst.CSTNode], indent: str | None = None) -> cst.IndentedBlock:
    """A block of `lines`. LibCST prints a comment among them just as it does a statement."""
    return cst.IndentedBlock(cast(Sequence[cst.BaseStatement], lines), indent=indent)


def comments_in(*nodes: cst.CSTNode) -> list[cst.EmptyLine]:
    """Each comment in `nodes`, as a line of its own."""
    printed = map(cst.Module([]).code_for_node, nodes)
    return [cst.EmptyLine(comment=cst.Comment(comment)) for code in printed for comment in comments(code)]


def is_text(statement: Statement) -> bool:
    """Whether `statement` is a string and nothing else, as a docstring is."""
    return isinstance(statement, cst.Expr) and isinstance(
        statement.value, cst.SimpleString | cst.ConcatenatedString
    )


def index_of(node: cst.CSTNode) -> cst.BaseExpression | None:
    """`k` if `node` is `x[k]`. None for a slice, several indexes or any other node."""
    match node:
        case cst.Subscript(slice=[cst.SubscriptElement(slice=cst.Index(value=index, star=None))]):
            return index
    return None


def is_constant_item(node: cst.Subscript) -> bool:
    """Whether `node` is like `x[0]` or `x["loss"]`."""
    index = index_of(node)
    return isinstance(index, Literal) or (isinstance(index, cst.Name) and index.value in KEYWORD_CONSTANTS)


def _values(node: cst.CSTNode, *, with_labels: bool) -> Iterator[object]:
    for name in _field_names(type(node), with_labels):
        value = getattr(node, name)
        yield from value if isinstance(value, list | tuple) else (value,)


@cache
def _field_names(kind: type, with_labels: bool) -> list[str]:
    names = (field.name for field in fields(kind) if not _LAYOUT.search(field.name))
    return [name for name in names if with_labels or name not in _LABELS]

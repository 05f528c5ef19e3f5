"""Decide whether an expression needs brackets by asking the parser, not a table of precedence."""

import ast
from functools import lru_cache

from trainlint.autofix.toolkit.tree import Tree, span_of
from trainlint.sources import parse_text
from trainlint.sources.tokens import logical_line_end

_CLAUSES = ast.stmt | ast.match_case


def fitted(before: str, code: str, after: str) -> str:
    """`code`, in brackets if it would otherwise be read differently between `before` and `after`."""
    enclosed = _shape(f"{before}({code}){after}")
    # Slices and starred arguments are the ones that cannot take brackets.
    return code if enclosed is None or enclosed == _shape(before + code + after) else f"({code})"


def surroundings(tree: Tree, node: ast.expr) -> tuple[str, str]:
    """The code before and after an expression in its statement, made to parse on its own."""
    source, statement = tree.source, tree.statement(node)
    start, end = source.offsets(span_of(node))
    first, last = source.offsets(span_of(statement))
    if not any(isinstance(child, _CLAUSES) for child in ast.iter_child_nodes(statement)):
        return source.text[first:start], source.text[end:last]
    header_end = logical_line_end(source.text, first)
    if first < start < header_end and not isinstance(statement, ast.Match):
        before = source.text[first:start].removeprefix("el")
        after = source.text[end:header_end]
        # The body may be on the header's line.
        for ending in ("\n pass", ""):
            if _shape(before + source.text[start:end] + after + ending):
                return before, after + ending
    # A decorator, or the head of a later clause: go by the outermost expression.
    outermost = [each for each in (node, *tree.parents(node)) if isinstance(each, ast.expr)][-1]
    first, last = source.offsets(span_of(outermost))
    return f"_(({source.text[first:start]}", f"{source.text[end:last]}))"


@lru_cache(maxsize=1024)
def _shape(code: str) -> str | None:
    try:
        return ast.dump(parse_text(code))
    except SyntaxError:
        return None

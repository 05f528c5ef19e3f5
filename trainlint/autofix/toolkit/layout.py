"""Rewrite code with LibCST, which knows where comments, commas and indentation are.

It is given one expression or a few statements at a time, so the size of the file does not matter.
"""

from collections.abc import Callable
from functools import lru_cache

import libcst as cst

from trainlint.autofix.errors import Unfixable, require
from trainlint.sources.nesting import too_deep_for_libcst

_NO_SPACE = cst.SimpleWhitespace("")


def transformed(code: str, transform: Callable[[cst.BaseExpression], cst.BaseExpression]) -> str:
    """An expression after a function has changed its LibCST node."""
    module = _parse(f"_[{code}]\n")
    statement = cst.ensure_type(module.body[0], cst.SimpleStatementLine).body[0]
    subscript = cst.ensure_type(cst.ensure_type(statement, cst.Expr).value, cst.Subscript)
    require(len(subscript.slice) == 1, "a tuple without brackets")
    return module.code_for_node(transform(cst.ensure_type(subscript.slice[0].slice, cst.Index).value))


@lru_cache(maxsize=1024)  # the fixes of many findings may each set the keyword of the same calls
def with_keyword(code: str, name: str, value: str, own_line: str | None) -> str:
    """A call with one more argument. `own_line` is the indentation of a last one that starts a line."""

    def add(node: cst.BaseExpression) -> cst.BaseExpression:
        call = cst.ensure_type(node, cst.Call)
        added = cst.Arg(
            cst.parse_expression(f"({value})"), cst.Name(name), cst.AssignEqual(_NO_SPACE, _NO_SPACE)
        )
        added = added.with_deep_changes(added.value, lpar=added.value.lpar[1:], rpar=added.value.rpar[:-1])
        if not call.args:
            return call.with_changes(args=[added])
        last = call.args[-1]
        if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
            last = last.with_deep_changes(last.value, lpar=[cst.LeftParen()], rpar=[cst.RightParen()])
        closing = (
            last.comma.whitespace_after if isinstance(last.comma, cst.Comma) else last.whitespace_after_arg
        )
        gap: cst.BaseParenthesizableWhitespace = cst.SimpleWhitespace(" ")
        if own_line is not None and isinstance(closing, cst.ParenthesizedWhitespace):
            # A comment after the old last argument stays on its line.
            gap = closing.with_changes(last_line=cst.SimpleWhitespace(own_line))
            closing = cst.ParenthesizedWhitespace(last_line=closing.last_line)
        if isinstance(last.comma, cst.Comma):
            added = added.with_changes(comma=cst.Comma(whitespace_after=closing))
        else:
            added = added.with_changes(whitespace_after_arg=closing)
        last = last.with_changes(comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=_NO_SPACE)
        return call.with_changes(args=[*call.args[:-1], last, added])

    _parse(f"({value})\n")
    return transformed(code, add)


def indented(code: str, indent: str, unit: str) -> str:
    """New statements as whole lines at `indent`, with their own blocks indented by `unit`."""
    module = _parse(f"pass\n{code.rstrip()}\n")
    return _render(cst.IndentedBlock(module.body[1:], footer=module.footer), indent, unit)


def reindented(lines: str, old: str, new: str) -> str:
    """Whole lines of the file at another indentation. The insides of strings stay as they are."""
    if not old:
        module = _parse(f"pass\n{lines}")
        return _render(cst.IndentedBlock(module.body[1:], footer=module.footer), new, module.default_indent)
    module = _parse(f"if _:\n{lines}")
    block = cst.ensure_type(cst.ensure_type(module.body[0], cst.If).body, cst.IndentedBlock)
    return _render(block, new, module.default_indent)


class _BareBlankLines(cst.CSTTransformer):
    """At column 0 a blank line counts as indented, so it would gain trailing spaces."""

    def leave_EmptyLine(self, original_node: cst.EmptyLine, updated_node: cst.EmptyLine) -> cst.EmptyLine:
        return updated_node if updated_node.comment else updated_node.with_changes(indent=False)


def _render(block: cst.IndentedBlock, indent: str, unit: str) -> str:
    block = cst.ensure_type(block.visit(_BareBlankLines()), cst.IndentedBlock)
    if not indent:
        return cst.Module([], footer=block.footer, default_indent=unit).with_changes(body=block.body).code
    holder = cst.If(cst.Name("_"), block.with_changes(indent=indent))
    return cst.Module([holder], default_indent=unit).code.partition("\n")[2]


def _parse(code: str) -> cst.Module:
    require(not too_deep_for_libcst(code), "too deep for LibCST")
    try:
        module = cst.parse_module(code)
    except (cst.ParserSyntaxError, cst.CSTValidationError) as error:
        raise Unfixable("LibCST cannot parse it") from error
    require(module.code == code, "LibCST would change bytes outside the edit")
    return module

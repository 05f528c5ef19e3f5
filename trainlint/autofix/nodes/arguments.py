"""Find, add and remove the arguments of a call, keeping its layout and its comments."""

import libcst as cst

from trainlint.autofix.errors import require
from trainlint.autofix.nodes.brackets import bracketed
from trainlint.autofix.nodes.templates import expression_from
from trainlint.syntax.walking import comments_in

_NO_SPACE = cst.SimpleWhitespace("")
_SPACE = cst.SimpleWhitespace(" ")


def find_argument(call: cst.Call, name: str, position: int | None) -> cst.Arg | None:
    """The argument for the parameter `name`. Raises `Unfixable` if `*` or `**` may pass it."""
    for argument in call.args:
        if argument.keyword and argument.keyword.value == name:
            return argument
    if position is not None:
        leading = [argument for argument in call.args if not argument.keyword][: position + 1]
        require(not any(argument.star for argument in leading), "unpacking may pass the argument")
        if position < len(leading):
            return leading[position]
    require(all(argument.star != "**" for argument in call.args), "`**` may pass the argument")
    return None


def keyword_argument(name: str, value: cst.BaseExpression) -> cst.Arg:
    return cst.ensure_type(expression_from(f"call({name}={{0}})", value), cst.Call).args[0]


def with_argument(call: cst.Call, added: cst.Arg) -> cst.Call:
    """`call` with one more argument, which gets a line of its own if the last one has one."""
    if not call.args:
        return call.with_changes(args=[added])
    *others, last = call.args
    if isinstance(last.value, cst.GeneratorExp) and not last.value.lpar:
        last = last.with_changes(value=bracketed(last.value))
    before, closing = _space_before(call, len(others)), _space_after(last)
    gap: cst.BaseParenthesizableWhitespace = _SPACE
    if isinstance(before, cst.ParenthesizedWhitespace) and isinstance(closing, cst.ParenthesizedWhitespace):
        # A comment after the old last argument stays on its line.
        gap = closing.with_changes(indent=before.indent, last_line=before.last_line)
        closing = cst.ParenthesizedWhitespace(indent=closing.indent, last_line=closing.last_line)
    if isinstance(last.comma, cst.Comma):
        added = added.with_changes(comma=cst.Comma(whitespace_after=closing))
    else:
        added = added.with_changes(whitespace_after_arg=closing)
    last = last.with_changes(comma=cst.Comma(whitespace_after=gap), whitespace_after_arg=_NO_SPACE)
    return call.with_changes(args=[*others, last, added])


def without_argument(call: cst.Call, index: int) -> cst.Call:
    """`call` less one argument, and less its line if nothing else is on that."""
    arguments = list(call.args)
    dropped = arguments.pop(index)
    before, after = _space_before(call, index), _space_after(dropped)
    hugs_bracket = index == len(arguments) and isinstance(after, cst.SimpleWhitespace)
    if index and (isinstance(before, cst.SimpleWhitespace) or (hugs_bracket and not comments_in(before))):
        ending = {"comma": dropped.comma, "whitespace_after_arg": dropped.whitespace_after_arg}
        arguments[index - 1] = arguments[index - 1].with_changes(**ending)
        return call.with_changes(args=arguments)
    gap = joined_gap(before, after)
    if not index:
        return call.with_changes(args=arguments, whitespace_before_args=gap)
    arguments[index - 1] = arguments[index - 1].with_changes(comma=cst.Comma(whitespace_after=gap))
    return call.with_changes(args=arguments)


def joined_gap(
    before: cst.BaseParenthesizableWhitespace, after: cst.BaseParenthesizableWhitespace
) -> cst.BaseParenthesizableWhitespace:
    """What is left, with all comments, when the item between the gaps `before` and `after` is removed."""
    if not isinstance(after, cst.ParenthesizedWhitespace):
        return before
    if not isinstance(before, cst.ParenthesizedWhitespace):
        return after
    place = {"indent": before.indent, "whitespace": before.last_line}
    comments = [line.with_changes(**place) for line in comments_in(after.first_line)]
    lines = [*before.empty_lines, *comments, *after.empty_lines]
    return after.with_changes(first_line=before.first_line, empty_lines=lines)


def _space_before(call: cst.Call, index: int) -> cst.BaseParenthesizableWhitespace:
    return _space_after(call.args[index - 1]) if index else call.whitespace_before_args


def _space_after(argument: cst.Arg) -> cst.BaseParenthesizableWhitespace:
    comma = argument.comma
    return comma.whitespace_after if isinstance(comma, cst.Comma) else argument.whitespace_after_arg

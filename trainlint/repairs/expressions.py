"""Pair values with the code that stands for them, and tell where else that code may be written."""

from collections.abc import Iterator

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.link.contexts import Context, Frame, Node, Scope
from trainlint.link.events import Write
from trainlint.link.values import Call, Operation, Value


def running_function(node: Node) -> Context:
    """The innermost followed call around it, or else its entry."""
    return next((each for each in node.chain() if isinstance(each, Frame)), node.entry)


def operand_code(operation: Operation) -> list[syntax.Expression | None]:
    """The code of each operand, where it has its own."""
    match operation.syntax:
        case syntax.Operator(operands=written) if len(written) == len(operation.operands):
            return list(written)
        case syntax.Augment(value=written):
            return [None, written]
    return [None] * len(operation.operands)


def written_arguments(call: Call) -> list[tuple[syntax.Expression, Value]]:
    """The arguments that the call itself spells out."""
    code = call.syntax
    is_callback = isinstance(call.context, Scope) and call.context.syntax is code
    if not isinstance(code, syntax.Call) or is_callback:
        return []
    named = [(each, call.keywords[name]) for name, each in code.keywords if name and name in call.keywords]
    if any(isinstance(each, syntax.Starred) for each in code.arguments):
        return named
    # A receiver, or what `partial` has bound, comes before them.
    return [*zip(reversed(code.arguments), reversed(call.arguments), strict=False), *named]


def means_the_same(program: Program, code: syntax.Syntax, written_at: Node, wanted_at: Node) -> bool:
    """Whether code from one place has the same value at another."""
    names = set(_names(code))
    if not names:
        return True
    if None in names or running_function(written_at) is not running_function(wanted_at):
        return False
    first, last = sorted((written_at.index, wanted_at.index))
    passed = program.trace.events[first:last]
    for loop in set(written_at.loops) ^ set(wanted_at.loops):
        passed += program.events(Write, loop)
    function = running_function(written_at)
    return not any(
        isinstance(each, Write)
        and each.target in names
        and (each.sort == "attribute" or running_function(each) is function)
        for each in passed
    )


def _names(code: syntax.Syntax) -> Iterator[str | None]:
    """The variables and attributes that it reads. `None` stands for code that is not looked into."""
    parts: list[syntax.Expression] = []
    match code:
        case syntax.Name():
            yield code.name
        case syntax.Attribute():
            yield code.name
            parts = [code.base]
        case syntax.Subscript():
            parts = [code.base, code.index]
        case syntax.Operator():
            parts = code.operands
        case syntax.Conditional():
            parts = [code.test, code.then, code.otherwise]
        case syntax.Call():
            parts = [code.callee, *code.arguments, *(each for _, each in code.keywords)]
        case _ if not isinstance(code, syntax.Constant):
            yield None
    for each in parts:
        yield from _names(each)

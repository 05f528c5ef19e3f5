"""The expression that gives a value, and where else that expression may be written."""

from collections.abc import Iterator
from itertools import takewhile

from trainlint import syntax
from trainlint.facts.call_stack import running_function
from trainlint.facts.order.positions import in_order, is_earlier, latest_before
from trainlint.facts.program import Program
from trainlint.interpreter.contexts import Node, Scope
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Operation, Value


def operand_code(operation: Operation) -> list[syntax.Expression | None]:
    """The expression of each operand of `operation`. `None` for one without, such as `x` in `x += 1`."""
    match operation.syntax:
        case syntax.Operator(operands=written) if len(written) == len(operation.operands):
            return list(written)
        case syntax.Augment(value=written):
            return [None, written]
    return [None] * len(operation.operands)


def written_arguments(call: Call) -> list[tuple[syntax.Expression, Value]]:
    """Each argument that is written in the brackets of `call`, with its value."""
    code = call.syntax
    is_callback = isinstance(call.context, Scope) and call.context.syntax is code
    if not isinstance(code, syntax.Call) or is_callback:
        return []
    named = [
        (argument, call.keywords[name]) for name, argument in code.keywords if name and name in call.keywords
    ]
    if _has_starred_argument(code):
        return named
    # A receiver, or what `partial` has bound, comes before them.
    return [*zip(reversed(code.arguments), reversed(call.arguments), strict=False), *named]


def argument_syntax(call: Call, value: Value) -> syntax.Syntax | None:
    """The one argument or receiver of `call` that gives `value`. `None` if `call` uses `*` or `**`."""
    code = call.syntax
    if not isinstance(code, syntax.Call) or call.spread or _has_starred_argument(code):
        return None
    found = [argument for argument, given in written_arguments(call) if given is value]
    if isinstance(code.callee, syntax.Attribute) and call.receiver is value:
        found.append(code.callee.base)
    return found[0] if len(found) == 1 else None


def _has_starred_argument(code: syntax.Call) -> bool:
    return any(isinstance(argument, syntax.Starred) for argument in code.arguments)


def has_same_value_at(program: Program, code: syntax.Syntax, written_at: Node, wanted_at: Node) -> bool:
    """Whether `code`, which stands at `written_at`, would give the same value at `wanted_at`."""
    names = set(_names(code))
    if not names:
        return True
    if None in names or running_function(written_at) is not running_function(wanted_at):
        return False
    first, last = in_order([written_at, wanted_at])
    earlier = latest_before(program.events(Write), last)
    writes = list(takewhile(lambda write: not is_earlier(write, first), earlier))
    for loop in set(written_at.loops) ^ set(wanted_at.loops):
        writes += program.events(Write, loop)
    function = running_function(written_at)
    return not any(
        write.target in names and (write.kind == "attribute" or running_function(write) is function)
        for write in writes
    )


def is_plain_reference(code: syntax.Syntax) -> bool:
    """Whether `code` is like `a`, `a.b` or `a[0]`, and so can be repeated without any effect."""
    match code:
        case syntax.Attribute(base=base) | syntax.Subscript(base=base, key=syntax.Constant()):
            return is_plain_reference(base)
        case syntax.Subscript(base=base, key=key):
            return is_plain_reference(base) and is_plain_reference(key)
    return isinstance(code, syntax.Name)


def _names(code: syntax.Syntax) -> Iterator[str | None]:
    """The variables and attributes that `code` reads. `None` stands for a part that may read anything."""
    parts: list[syntax.Expression] = []
    match code:
        case syntax.Name():
            yield code.name
        case syntax.Attribute():
            yield code.name
            parts = [code.base]
        case syntax.Subscript():
            parts = [code.base, code.key]
        case syntax.Operator():
            parts = code.operands
        case syntax.Conditional():
            parts = [code.test, code.then, code.otherwise]
        case syntax.Call():
            parts = [code.callee, *code.arguments, *(argument for _, argument in code.keywords)]
        case _ if not isinstance(code, syntax.Constant):
            yield None
    for part in parts:
        yield from _names(part)

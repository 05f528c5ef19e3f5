"""Where in a file a piece of code is."""

from trainlint import syntax
from trainlint.facts.program import Program
from trainlint.findings import Place
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call
from trainlint.syntax.traversal import walk


def place_of(code: syntax.Syntax, near: Node) -> Place:
    """The place of `code`, which is in the same file as `near`."""
    return Place(near.context.path, code.span)


def receiver_code(node: Node) -> syntax.Expression | None:
    """The `x`, if `node` is `x.method(...)`, `x.attribute` or `x[key]`."""
    return getattr(getattr(node.syntax, "callee", node.syntax), "base", None)


def receiver_place(node: Node) -> Place | None:
    base = receiver_code(node)
    return place_of(base, node) if base else None


def may_hold_comment(program: Program, place: Place) -> bool:
    """Whether `place` has a `#` before its last line. A fix that writes the code anew would lose that."""
    return any("#" in line for line in program.read(place.path).lines[place.span[0] - 1 : place.span[2] - 1])


def last_row(code: syntax.Syntax) -> int:
    """The row on which `code` ends. The span of a compound statement covers only its header."""
    return max(part.span[2] for part in walk(code))


def stage_place(stage: Call) -> Place:
    """The place of `batch(32)` in `source.map(decode).batch(32)`. The whole chain may fill many lines."""
    callee = getattr(stage.syntax, "callee", None)
    if stage.receiver is None or not isinstance(callee, syntax.Attribute):
        return stage.place
    row, column = callee.span[2:]
    return Place(stage.context.path, (row, column - len(callee.name.encode()), *stage.syntax.span[2:]))

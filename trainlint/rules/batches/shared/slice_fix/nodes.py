"""From the trace to LibCST's nodes, and from a node to the code that takes its value."""

import libcst as cst

from trainlint.api import Program, grouped, remembered
from trainlint.api.code import FileVariables, syntax
from trainlint.api.trace import Call, Frame, Loop

_WRAPPERS = (cst.Element, cst.DictElement, cst.Index, cst.SubscriptElement, cst.ComparisonTarget)


def iterated_nodes(program: Program, loop: Loop) -> list[cst.CSTNode]:
    """`range(n)` in `for i in range(n)`. A framework's loop has no such code."""
    match loop.syntax:
        case (syntax.Repeat() | syntax.Clause() as header) | syntax.Comprehension(clauses=[header]):
            return [program.node(header.source)]
    return []


def holder_of(file: FileVariables, node: cst.CSTNode) -> cst.CSTNode:
    """The parent of `node`, without the wrappers of items, indices and compared values."""
    return next(parent for parent in file.tree.parents(node) if not isinstance(parent, _WRAPPERS))


def assigned_to(file: FileVariables, value: cst.CSTNode) -> list[cst.BaseExpression]:
    """The targets that get exactly `value`: `a` for the `1` in `a = 1` and in `a, b = 1, 2`."""
    match holder := holder_of(file, value):
        case cst.Assign():
            return [target.target for target in holder.targets]
        case cst.AugAssign(target=target) | cst.AnnAssign(target=target):
            return [target]
        case cst.WithItem(asname=cst.AsName(name=target)):
            return [target]
        case cst.Tuple(elements=values) if all(isinstance(element, cst.Element) for element in values):
            match holder_of(file, holder):
                case cst.Assign(targets=[cst.AssignTarget(cst.Tuple(targets))]) if len(targets) == len(
                    values
                ):
                    pairs = zip(targets, values, strict=True)
                    return [target.value for target, element in pairs if element.value is value]
    return []


def added_to_one(node: cst.CSTNode) -> cst.BaseExpression | None:
    """`n` in `n + 1` and in `1 + n`."""
    if isinstance(node, cst.BinaryOperation) and isinstance(node.operator, cst.Add):
        for one, other in ((node.right, node.left), (node.left, node.right)):
            if isinstance(one, cst.Integer | cst.Float) and one.evaluated_value == 1:
                return other
    return None


@remembered
def calls_by_node(program: Program, path: str) -> dict[cst.CSTNode, list[Call]]:
    calls = (call for call in program.events(Call) if isinstance(call.syntax, syntax.Call))
    return grouped((program.node(call), call) for call in calls if call.context.path == path)


@remembered
def frames_by_definition(program: Program, path: str) -> dict[cst.CSTNode, list[Frame]]:
    """For each `def` or lambda in a file, its followed calls."""
    frames = (frame for frame in program.events(Frame) if frame.path == path)
    return grouped((program.node(frame.function.definition), frame) for frame in frames)

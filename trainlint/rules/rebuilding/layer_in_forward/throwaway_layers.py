"""Layers that a forward pass makes anew each time."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from trainlint import syntax
from trainlint.facts.flow.dataflow import uses
from trainlint.facts.frames import is_in_constructor, is_in_method_of, sets_outer_variable
from trainlint.facts.models.layers import construction_of, forward_around, untrained_weights
from trainlint.facts.objects.aliases import is_or_holds, objects
from trainlint.facts.order.guards import scopes
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Python, Training
from trainlint.interpreter.contexts import Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Instance, Partial, Value


@dataclass(frozen=True)
class Throwaway:
    layer: Value
    forward: Frame  # the pass that makes it


def throwaway_layers(program: Program) -> Iterator[Throwaway]:
    """Layers with untrained weights that a forward pass makes, applies and makes again next time."""
    seen: set[Value] = set()
    for use in program.calls(Training.FORWARD):
        for layer in objects(use.receiver) - seen if use.receiver else ():
            seen.add(layer)
            forward = forward_around(layer)
            if (
                forward is None
                or not isinstance(layer, (Call, Instance))
                or is_in_constructor(layer, forward)
            ):
                continue
            weights = untrained_weights(program, layer)
            if weights and weights.is_inside(forward) and _stays_untrained(program, layer, forward):
                yield Throwaway(layer, forward)


def _stays_untrained(program: Program, layer: Value, forward: Frame) -> bool:
    """False if it is set up once and kept, or if anything but a call touches it, as to load weights."""
    if scopes(layer, Python.CACHES, until=forward):
        return False
    own = construction_of(program, layer) if isinstance(layer, Instance) else None
    for use in uses(program, layer, is_or_holds):
        if is_or_holds(use) or (isinstance(layer, Instance) and _is_own_code(use, layer, own)):
            continue
        if isinstance(use, Write):
            is_kept = use.sort != "variable" or sets_outer_variable(use)
            if is_kept and not (_is_unconditional(layer, forward) and _is_unconditional(use, forward)):
                return False
        elif not _only_runs(program, use):
            return False
    return True


def _is_unconditional(node: Node, forward: Frame) -> bool:
    """Guards will not do here: on a first call, `if self.head is None` is decided and leaves none."""
    frame = node.frame
    if frame is None:
        return False
    body = frame.function.definition.body
    earlier = list(takewhile(lambda each: each is not node.statement, body))
    if len(earlier) == len(body) or any(map(_may_return, earlier)):
        return False
    return frame is forward or _is_unconditional(frame.call, forward)


def _may_return(statement: syntax.Statement) -> bool:
    branches = [*statement.body, *statement.otherwise] if isinstance(statement, syntax.If) else []
    return any(isinstance(each, syntax.Leave) and each.keyword == "return" for each in branches)


def _is_own_code(node: Node, layer: Instance, construction: Frame | None) -> bool:
    return bool(construction and node.is_inside(construction)) or is_in_method_of(node, layer)


def _only_runs(program: Program, use: Node) -> bool:
    """Whether it is a method that moves or runs the layer, or a call of one."""
    if isinstance(use, Partial):
        return isinstance(use.syntax, syntax.Call)  # the framework binds `forward` itself
    if isinstance(use, Attribute):
        row = program.catalogue.method(program.kind(use.base), use.attribute)
    elif isinstance(use, Call) and use.receiver:
        row = use.row
    else:
        return False
    return Training.FORWARD in row.roles or (
        row.gives == "receiver" and Training.LOADS_STATE not in row.roles
    )

"""Whether the code that reads stored tensors would work as well on Python numbers."""

from trainlint.facts.dataflow import uses
from trainlint.facts.escapes import held_by
from trainlint.facts.libraries import is_plain_function
from trainlint.facts.objects import objects, whole_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles.compilation import Host
from trainlint.frameworks.roles.core import Autograd
from trainlint.link.contexts import Node
from trainlint.link.events import Exit, Write, Yield
from trainlint.link.flow import options, stands_for
from trainlint.link.values import Attribute, Call, Container, Element, Item, Operation, Slice, Tuple, Value


def is_only_read_as_numbers(program: Program, write: Write) -> bool:
    """Whether all that reads what is stored is in sight, and works as well on Python numbers."""
    if write.owner is not None and not all(isinstance(each, Container) for each in options(write.owner)):
        return False
    if any(isinstance(each, (Tuple, Container)) for each in options(write.value)):
        return False  # what is picked out of a record cannot be told from the value that went in
    starts = list(objects(write.owner)) if write.owner else []
    if isinstance(write.value, Operation):
        starts.append(write.value)
    reached = _readers(program, starts)
    handed = [event.value for event in program.events(Exit) if event.value]
    if any(each in reached or not reached.isdisjoint(held_by(each)) for each in handed):
        return False
    return all(_takes_numbers(each, reached) for each in reached.difference(starts))


def _readers(program: Program, starts: list[Value]) -> set[Node]:
    """All that is made from them. An item of a known container links to its contents, so those are sought."""
    reached: set[Node] = set()
    items = [
        each for each in (*program.events(Item), *program.trace.derived) if isinstance(each, (Item, Element))
    ]
    while starts:
        for start in starts:
            reached.update([start], uses(program, start, _passes_numbers_on))
        starts = [each for each in items if each not in reached and whole_of(each) in reached]
    return reached


def _passes_numbers_on(node: Node) -> bool:
    if isinstance(node, Operation):
        return node.symbol != "format"
    return not isinstance(node, Call) or Autograd.DETACHES not in node.roles


def _takes_numbers(node: Node, reached: set[Node]) -> bool:
    match node:
        case Call(receiver=Value() as receiver) if receiver in reached:
            return _is_collection(receiver)
        case Call():
            is_described = not node.is_opaque and "key" not in node.keywords  # a key runs on each item
            return Host.SHOWS in node.roles or (
                is_described and (is_plain_function(node) or node.result is not None)
            )
        case Attribute() | Item() if stands_for(node) is None:
            return node.base not in reached or _is_collection(node.base)
        case Operation():
            return node.symbol != "@"
        case Write():
            return node.owner is None or _is_collection(node.owner)
    return not isinstance(node, Yield)


def _is_collection(value: Value) -> bool:
    return all(
        isinstance(each, (Container, Tuple))
        or (isinstance(each, Item) and isinstance(each.key, Slice) and _is_collection(each.base))
        for each in options(value)
    )

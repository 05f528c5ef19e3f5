"""Which followed calls something happens in."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.interpreter.contexts import Context, Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Instance, Value


def frames_around(node: Node, until: Context | None = None) -> Iterator[Frame]:
    """Innermost first."""
    return (each for each in node.chain(until) if isinstance(each, Frame))


def self_of(frame: Frame) -> Instance | None:
    """The object whose method it is."""
    first = next(iter(frame.call.arguments), None)
    return first if frame.function.owner and isinstance(first, Instance) else None


def is_in_method_of(node: Node, owner: Value) -> bool:
    return any(self_of(each) is owner for each in frames_around(node))


def is_in_constructor(node: Node, until: Context | None = None) -> bool:
    return any(each.function.definition.name == "__init__" for each in frames_around(node, until))


def is_in_generator(node: Node) -> bool:
    """Whether its place in the trace says little, since a generator runs in turns with its consumer."""
    return any(each.function.definition.is_generator for each in frames_around(node))


def sets_outer_variable(write: Write) -> bool:
    """Whether it sets a name that its function has declared `global` or `nonlocal`."""
    frame = write.frame if write.sort == "variable" else None
    return frame is not None and write.target in frame.function.definition.outer_names


def sets_local(write: Write) -> bool:
    """Whether `write` sets a variable of the function, or of the top level, that it is written in."""
    return write.sort == "variable" and not sets_outer_variable(write)


def frames_between(context: Context | None, node: Node) -> list[Frame]:
    """The calls written in the program that lead from `context` to `node`, outermost first."""
    frames = list(frames_around(node, context))
    return [each for each in reversed(frames) if not isinstance(each.syntax, (syntax.Function, syntax.Class))]


def site_in(context: Context, node: Node) -> Node:
    """What `context` itself does to bring `node` about: the outermost call on the way, or `node`."""
    frames = frames_between(context, node)
    return frames[0].call if frames else node


def running_function(node: Node) -> Context:
    """The followed call, or else the entry, in whose own code it is written."""
    return node.frame or node.entry


def share_a_function(one: Node, other: Node) -> bool:
    """Whether the same written calls lead to both."""
    return frames_between(None, one) == frames_between(None, other)

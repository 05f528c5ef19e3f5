"""The calls of the project's own functions that an event happens in. Each such call is a `Frame`."""

from collections.abc import Iterator

from trainlint import syntax
from trainlint.interpreter.contexts import Context, Frame, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Instance, Value


def frames_around(node: Node, until: Context | None = None) -> Iterator[Frame]:
    """The frames that `node` happens in, innermost first, up to the context `until`."""
    return (context for context in node.chain(until) if isinstance(context, Frame))


def self_of(frame: Frame) -> Instance | None:
    """The object whose method runs in `frame`."""
    first = next(iter(frame.call.arguments), None)
    return first if frame.function.owner and isinstance(first, Instance) else None


def is_in_method_of(node: Node, owner: Value) -> bool:
    return any(self_of(frame) is owner for frame in frames_around(node))


def is_in_constructor(node: Node, until: Context | None = None) -> bool:
    return any(frame.function.definition.name == "__init__" for frame in frames_around(node, until))


def is_in_generator(node: Node) -> bool:
    """Whether `node` is in a generator, which takes turns with its consumer in an order the trace lacks."""
    return any(frame.function.definition.is_generator for frame in frames_around(node))


def sets_outer_variable(write: Write) -> bool:
    """Whether `write` sets a name that its function has declared `global` or `nonlocal`."""
    frame = write.frame if write.kind == "variable" else None
    return frame is not None and write.target in frame.function.definition.outer_names


def sets_local(write: Write) -> bool:
    """Whether `write` sets a variable of the function, or of the top level, that it is written in."""
    return write.kind == "variable" and not sets_outer_variable(write)


def frames_between(context: Context | None, node: Node) -> list[Frame]:
    """The calls written in the program that lead from `context` to `node`, outermost first."""
    frames = list(frames_around(node, context))
    return [
        frame for frame in reversed(frames) if not isinstance(frame.syntax, (syntax.Function, syntax.Class))
    ]


def site_in(context: Context, node: Node) -> Node:
    """The call in the code of `context` that leads to `node`, or `node` if it is in that code itself."""
    frames = frames_between(context, node)
    return frames[0].call if frames else node


def running_function(node: Node) -> Context:
    """The frame, or else the entry, in whose own code `node` is written."""
    return node.frame or node.entry


def share_a_function(one: Node, other: Node) -> bool:
    """Whether `one` and `other` happen in the same call of the same function."""
    return frames_between(None, one) == frames_between(None, other)

"""What lists, tuples and dicts hold."""

from collections.abc import Iterable

from trainlint.facts.flow.dataflow import inputs_if, is_alias, reachable
from trainlint.facts.objects.aliases import objects
from trainlint.interpreter.values import Container, Element, Item, Tuple, Value


def container_of(part: Value) -> Value | None:
    """What a subscript, or the item of a loop, is taken from."""
    return part.base if isinstance(part, Item) else part.source if isinstance(part, Element) else None


def unpacked(value: Value) -> list[Value]:
    """The items of a tuple, or else the value alone."""
    return value.items if isinstance(value, Tuple) else [value]


def contents_of(holder: Tuple | Container) -> list[Value]:
    return holder.items if isinstance(holder, Tuple) else holder.contents


def with_contents(values: Iterable[Value]) -> list[Value]:
    """These values, and all that the lists, tuples and dicts among them hold."""
    return reachable(values, inputs_if(lambda each: isinstance(each, (Container, Tuple))))


def flattened(values: Iterable[Value]) -> list[Value]:
    """All that they may be, with the contents of lists, tuples and dicts in place of those."""

    def is_group(value: Value) -> bool:
        return isinstance(value, (Container, Tuple)) or is_alias(value)

    return [each for each in reachable(values, inputs_if(is_group)) if not is_group(each)]


def objects_in(values: Iterable[Value]) -> list[Value]:
    """The `objects` of all that is `flattened` from them."""
    return [each for value in flattened(values) for each in objects(value)]

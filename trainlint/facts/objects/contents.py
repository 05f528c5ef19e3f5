"""What lists, tuples and dicts hold."""

from collections.abc import Iterable

from trainlint.facts.flow.dataflow import inputs, inputs_if, is_alias, reachable
from trainlint.facts.objects.aliases import objects
from trainlint.interpreter.values import Container, Element, Item, Tuple, Value


def container_of(part: Value) -> Value | None:
    """The `items` of `items[0]` or of `for part in items`."""
    return part.base if isinstance(part, Item) else part.source if isinstance(part, Element) else None


def unpacked(value: Value) -> list[Value]:
    """The items of `value` if it is a tuple, or else `value` alone."""
    return value.items if isinstance(value, Tuple) else [value]


def contents_of(holder: Tuple | Container) -> list[Value]:
    return holder.items if isinstance(holder, Tuple) else holder.contents


def with_contents(values: Iterable[Value]) -> list[Value]:
    """`values`, and all that the lists, tuples and dicts among them hold."""
    return reachable(values, inputs_if(lambda value: isinstance(value, (Container, Tuple))))


def flattened(values: Iterable[Value]) -> list[Value]:
    """All that `values` may be, in the written order, with each list, tuple and dict opened in place."""
    found, seen = [], set()
    pending = list(values)[::-1]  # depth first, which `reachable` is not
    while pending:
        if (value := pending.pop()) in seen:
            continue
        seen.add(value)
        if isinstance(value, (Container, Tuple)) or is_alias(value):
            pending += reversed(inputs(value))
        else:
            found.append(value)
    return found


def objects_in(values: Iterable[Value]) -> list[Value]:
    """The `objects` of all that is `flattened` from `values`."""
    return [found for value in flattened(values) for found in objects(value)]

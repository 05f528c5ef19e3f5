"""What a value is made from, where it goes, and the plain searches over both."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from operator import attrgetter
from typing import Any, TypeGuard, TypeVar

from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Host, Is, Python
from trainlint.interpreter.alternatives import direct_options, options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.events import Write, Yield
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Operation,
    Partial,
    Slice,
    Tuple,
    Value,
)

T = TypeVar("T")

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")
ORDERINGS = ("<", "<=", ">", ">=")


def inputs(node: Node) -> list[Value]:
    """The values that `node` is directly made from. A test that only chooses between values is not one."""
    find = _INPUTS.get(type(node))
    return find(node) if find else []


def _inputs_of_call(call: Call) -> list[Value]:
    return [call.receiver or call.callee, *call.given, *(call.callback_results or ())]


_INPUTS: dict[type[Node], Callable[[Any], list[Value]]] = {
    Call: _inputs_of_call,
    Operation: attrgetter("operands"),
    Attribute: lambda read: direct_options(read) or [read.base],
    Item: lambda item: direct_options(item) or [item.base, item.key],
    Element: lambda element: direct_options(element) or [element.source],
    Choice: lambda choice: [choice.then, choice.otherwise],
    Carried: lambda carried: direct_options(carried) or [],
    Tuple: attrgetter("items"),
    Container: attrgetter("contents"),
    Generator: attrgetter("yielded"),
    Slice: lambda bounds: list(filter(None, (bounds.start, bounds.stop, bounds.step))),
    Partial: lambda partial: [partial.callee, *partial.given],
    Write: lambda write: [write.value],
    Yield: lambda event: [event.value],
}


def is_alias(node: Node) -> bool:
    """Whether `node` only refers to other values, as `a if flag else b` or an item of a known list does."""
    return isinstance(node, Value) and direct_options(node) is not None


def is_operation(value: object, *symbols: str) -> TypeGuard[Operation]:
    return isinstance(value, Operation) and value.symbol in symbols


def is_string_literal(value: Value | None) -> bool:
    return isinstance(value, Constant) and isinstance(value.value, str)


def may_be_instance(value: Value, *classes: type[Value]) -> bool:
    """Whether `value` is an instance of one of `classes` on some branch or iteration."""
    return any(isinstance(option, classes) for option in options(value))


def inputs_if(test: Callable[[Value], bool]) -> Callable[[Value], list[Value]]:
    """A step for `reachable`, from a value that passes `test` to its `inputs`."""
    return lambda value: inputs(value) if test(value) else []


def formula_parts(values: Iterable[Value]) -> list[Value]:
    """`values`, with the operations and operands that they are computed from."""
    return reachable(values, inputs_if(lambda value: isinstance(value, Operation)))


def search(starts: Iterable[T], following: Callable[[T], Iterable[T]]) -> dict[T, T | None]:
    """`starts` and all that `following` leads to, nearest first, each with the value that led to it."""
    led_from: dict[T, T | None] = dict.fromkeys(starts)
    queue = list(led_from)
    for current in queue:
        for value in following(current):
            if value not in led_from:
                led_from[value] = current
                queue.append(value)
    return led_from


def path_to(end: Value, led_from: dict[Value, Value | None]) -> list[Value]:
    """The values by which a `search` came to `end`, from its start."""
    path = [end]
    while earlier := led_from[path[-1]]:
        path.append(earlier)
    return path[::-1]


def reachable(starts: Iterable[Value], following: Callable[[Value], Iterable[Value]]) -> list[Value]:
    """`starts` and all that `following` leads to, nearest first."""
    return list(search(starts, following))


def users_of(program: Program, value: Value) -> list[Node]:
    """The nodes that have `value` among their `inputs`."""
    return _users(program).get(value, [])


def direct_uses(program: Program, value: Value) -> list[Node]:
    """The nodes that use `value` itself, under any name and on any branch."""

    def next_users(node: Node) -> list[Node]:
        return _users(program).get(node, []) if node is value or is_alias(node) else []

    start: Node = value
    return [user for user in search([start], next_users) if user is not value and not is_alias(user)]


def formats_or_prints(node: Node) -> bool:
    """Whether `node` is an f-string, or a call such as `print(...)`."""
    return Host.SHOWS in node.roles or is_operation(node, "format")


@remembered
def _users(program: Program) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in (*program.trace.events, *program.trace.derived):
        is_followed = type(node) is Call and node.function  # its body shows what it does with them
        if not is_followed and (find := _INPUTS.get(type(node))):
            for source in find(node):
                users[source].append(node)
    return users


def carries_numbers(program: Program, node: Node) -> bool:
    """False if `node` is a length, a shape or a type, which says nothing of the numbers in its source."""
    return Python.LENGTH not in node.roles and not (
        isinstance(node, Value) and program.is_a(node, Is.METADATA)
    )

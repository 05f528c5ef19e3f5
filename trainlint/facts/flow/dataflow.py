"""What a value is made from, where it goes, and whether it changes from pass to pass."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter
from typing import Any

from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Host, Is, Python
from trainlint.interpreter.alternatives import identity, options, stands_for
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Write, Yield
from trainlint.interpreter.values import (
    Api,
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
    Position,
    Slice,
    Tuple,
    Value,
)


def inputs(node: Node) -> list[Value]:
    """The values that it is directly made from. A test that only chooses between values is not one."""
    find = _INPUTS.get(type(node))
    return find(node) if find else []


def _inputs_of_call(call: Call) -> list[Value]:
    return [call.receiver or call.callee, *call.given, *(call.callback_results or ())]


_INPUTS: dict[type[Node], Callable[[Any], list[Value]]] = {
    Call: _inputs_of_call,
    Operation: attrgetter("operands"),
    Attribute: lambda read: stands_for(read) or [read.base],
    Item: lambda item: stands_for(item) or [item.base, item.key],
    Element: lambda element: stands_for(element) or [element.source],
    Choice: lambda choice: [choice.then, choice.otherwise],
    Carried: lambda carried: stands_for(carried) or [],
    Tuple: attrgetter("items"),
    Container: attrgetter("contents"),
    Generator: attrgetter("yielded"),
    Slice: lambda bounds: list(filter(None, (bounds.start, bounds.stop, bounds.step))),
    Partial: lambda partial: [partial.callee, *partial.given],
    Write: lambda write: [write.value],
    Yield: lambda event: [event.value],
}


def is_stand_in(node: Node) -> bool:
    """Whether it only stands for other values, as a choice or an item of a known list does."""
    return isinstance(node, Value) and stands_for(node) is not None


def origins(values: Iterable[Value], through: Callable[[Value], bool] = lambda _: True) -> Iterator[Value]:
    """These values and all that they are made from, looking behind only those that `through` accepts."""
    pending = list(dict.fromkeys(values))
    seen = set(pending)
    while pending:
        value = pending.pop()
        yield value
        if through(value):
            for each in inputs(value):
                if each not in seen:
                    seen.add(each)
                    pending.append(each)


def formula_parts(values: Iterable[Value]) -> Iterator[Value]:
    """These values, with the operations and operands that they are worked out from."""
    return origins(values, lambda each: isinstance(each, Operation))


def made_in(context: Context, values: list[Value]) -> set[Value]:
    """These values and their origins, back to those that were there before the context began."""
    return set(origins(values, lambda each: each.index >= context.index))


def reachable(starts: Iterable[Value], following: Callable[[Value], Iterable[Value]]) -> list[Value]:
    """These values and all that `following` leads to from them, each once, in the order found."""
    found = dict.fromkeys(starts)
    pending = list(found)
    while pending:
        for each in following(pending.pop()):
            if each not in found:
                found[each] = None
                pending.append(each)
    return list(found)


def uses(program: Program, value: Value, through: Callable[[Node], bool] = lambda _: True) -> Iterator[Node]:
    """All that is made from it, looking beyond only what `through` accepts. Writes and yields count."""
    users = _users(program)
    pending: list[Node] = [value]
    seen = set(pending)
    while pending:
        for each in users.get(pending.pop(), ()):
            if each not in seen:
                seen.add(each)
                yield each
                if through(each):
                    pending.append(each)


def direct_uses(program: Program, value: Value) -> list[Node]:
    """What uses the value itself, under any name and on any branch."""
    return [each for each in uses(program, value, is_stand_in) if not is_stand_in(each)]


def is_text(node: Node) -> bool:
    """Whether it formats or shows something."""
    return Host.SHOWS in node.roles or (isinstance(node, Operation) and node.symbol == "format")


@remembered
def computed_from(program: Program, value: Value) -> set[Node]:
    """It and all that is made from it, short of text and output."""
    return {
        value,
        *(each for each in uses(program, value, lambda node: not is_text(node)) if not is_text(each)),
    }


@remembered
def _users(program: Program) -> dict[Node, list[Node]]:
    users: dict[Node, list[Node]] = defaultdict(list)
    for node in (*program.trace.events, *program.trace.derived):
        is_followed = type(node) is Call and node.function  # its body shows what it does with them
        if not is_followed and (find := _INPUTS.get(type(node))):
            for each in find(node):
                users[each].append(node)
    return users


def carries_numbers(program: Program, node: Node) -> bool:
    """False for a length, a shape or a type, which say nothing of the numbers in their source."""
    return Python.LENGTH not in node.roles and not (
        isinstance(node, Value) and program.is_a(node, Is.METADATA)
    )


def is_same_each_pass(value: Value, loop: Loop) -> bool:
    """Whether it is certainly one and the same object on every pass."""
    match value:
        case Constant() | Api():
            return True
        case Carried():
            changes = value.loop is loop and not all(
                each is value or identity(each) in (value, identity(value.initial))
                for each in options(value)[1:]
            )
            return not changes and is_same_each_pass(value.initial, loop)
        case Attribute():
            return is_same_each_pass(value.base, loop)
        case Item():
            return is_same_each_pass(value.base, loop) and is_same_each_pass(value.key, loop)
        case Choice() if loop in value.loops:
            return is_same_each_pass(value.then, loop) and is_same_each_pass(value.otherwise, loop)
        case Call(subject=Value() as subject) if Python.SAME_OBJECT in value.roles:
            return is_same_each_pass(subject, loop)
    return loop not in value.loops


def changes_with(value: Value, loop: Loop) -> bool:
    """Whether it is made from the loop's item, its count of passes, or something that it carries."""
    return is_made_from(value, loop, is_pass_value)


def is_pass_value(value: Value, loop: Loop) -> bool:
    return isinstance(value, (Element, Position, Carried)) and value.loop is loop


def is_made_from(value: Value, loop: Loop, is_wanted: Callable[[Value, Loop], bool]) -> bool:
    """Search its origins back to the start of the loop, with the tests and keys that pick between them."""
    known = loop.answers.setdefault(is_wanted, {})
    if value in known:
        return known[value]
    pending = [value]
    reached_from: dict[Value, Value | None] = {value: None}
    while pending:
        current = pending.pop()
        answer = known.get(current)
        if answer or (answer is None and is_wanted(current, loop)):
            user: Value | None = current
            while user:
                known[user] = True
                user = reached_from[user]
            return True
        if answer is None and (current.index >= loop.index or isinstance(current, Container)):
            for each in (*inputs(current), *_pickers(current)):
                if each not in reached_from:
                    reached_from[each] = current
                    pending.append(each)
    known.update(dict.fromkeys(reached_from, False))
    return False


def _pickers(value: Value) -> list[Value]:
    match value:
        case Choice(test=Value() as test):
            return [test]
        case Item():
            return [value.base, value.key]
        case Element():
            return [value.source]
    return []

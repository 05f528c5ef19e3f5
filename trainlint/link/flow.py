"""Look through the values that only stand for others."""

from collections.abc import Hashable

from trainlint.frameworks.roles.core import Python
from trainlint.link.values import (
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
    Slice,
    Tuple,
    Value,
)

_STAND_INS = frozenset({Choice, Carried, Item, Element, Attribute})
_MOST_STEPS = 200
_DEEPEST = 6


def options(value: Value, depth: int = 0) -> list[Value]:
    """Everything that it may be, on any branch and any pass, or as any item of a known container."""
    if type(value) not in _STAND_INS or depth > _DEEPEST or not (alternatives := stands_for(value, depth)):
        return [value]
    found: list[Value] = []
    seen, pending = {value}, []
    while True:
        for each in reversed(alternatives or ()):
            if each not in seen:
                seen.add(each)
                pending.append(each)
        if not pending:
            return found or [value]
        current = pending.pop()
        may_go_on = type(current) in _STAND_INS and len(seen) < _MOST_STEPS
        if not (alternatives := stands_for(current, depth) if may_go_on else None):
            found.append(current)


def stands_for(value: Value, depth: int = 0) -> list[Value] | None:
    """One step of `options`."""
    if type(value) is Choice:
        return [value.then, value.otherwise]
    if type(value) is Attribute:
        return [value.set_elsewhere] if value.set_elsewhere else None
    if type(value) is Item:
        return None if type(value.key) is Slice else _items(value.base, value.key, depth)
    if type(value) is Element:
        return _items(value.source, None, depth)
    if type(value) is Carried:
        return [value.initial, value.following] if value.following else [value.initial]
    return None


def _items(holder: Value, key: Value | None, depth: int) -> list[Value] | None:
    """The items at `key`, or those met by iterating."""
    slot = key.value if type(key) is Constant else None
    found: list[Value] = []
    for each in options(holder, depth + 1):
        if type(each) is Tuple:
            items = each.items
            found += [items[slot]] if isinstance(slot, int) and -len(items) <= slot < len(items) else items
        elif type(each) is Container and (key or each.collection != "dict"):
            entry = each.entries.values.get(slot)
            found += [entry] if entry and not each.is_scrambled else each.contents
        elif type(each) is Generator:
            found += each.yielded
        elif not (type(each) is Constant and each.value is None):
            return None
    return found


def identity(value: Value, *, at_first: bool = False) -> Value:
    """One representative for all the spellings of an object, such as `model`, `model.to(x)`, `DDP(model)`.

    `at_first` takes what a loop changes as it was on the first pass.
    """
    if type(value) is Call:
        subject = Python.SAME_OBJECT in value.roles and value.subject
        return identity(subject, at_first=at_first) if subject else value
    if type(value) is Attribute:
        return _part(identity(value.base, at_first=at_first), value.attribute, value)
    if type(value) is Item:
        key = value.key
        slot = (key.value,) if type(key) is Constant else identity(key, at_first=at_first)
        return _part(identity(value.base, at_first=at_first), slot, value)
    if at_first and type(value) is Carried:
        return identity(value.initial, at_first=True)
    return value


def _part(whole: Value, slot: Hashable, first: Value) -> Value:
    if whole.parts is None:
        whole.parts = {}
    return whole.parts.setdefault(slot, first)


def are_equal(one: Value, other: Value) -> bool:
    """Whether two values are certainly the same."""
    if type(one) is Constant and type(other) is Constant:
        return type(one.value) is type(other.value) and one.value == other.value
    if type(one) is Api and type(other) is Api:
        return one.qualified == other.qualified
    return one is other


def is_none(value: Value | None) -> bool:
    """Whether it is absent or `None`."""
    return value is None or (isinstance(value, Constant) and value.value is None)

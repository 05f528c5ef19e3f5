"""Look through the values that only stand for others."""

from collections.abc import Hashable, Iterator

from trainlint.frameworks.roles import Python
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
    Slice,
    Tuple,
    Value,
)

_STAND_INS = frozenset({Choice, Carried, Item, Element, Attribute})
_HOLDERS = frozenset({Tuple, Container, Generator})
_MOST_STEPS = 200
_DEEPEST = 6

# For one question: the known containers that each value may be, or None if it may be anything else.
_Holders = dict[Value, list[Value] | None]


def options(value: Value) -> list[Value]:
    """Everything that it may be, on any branch and any pass, or as any item of a known container."""
    if type(value) not in _STAND_INS:
        return [value]
    return list(_ends(value, {}, 0)) or [value]


def stands_for(value: Value) -> list[Value] | None:
    """One step of `options`."""
    return _step(value, {}, 0) if type(value) in _STAND_INS else None


def _ends(value: Value, holders: _Holders, depth: int) -> Iterator[Value]:
    seen, pending = {value}, [value]
    while pending:
        current = pending.pop()
        may_go_on = type(current) in _STAND_INS and len(seen) < _MOST_STEPS
        if may_go_on and (alternatives := _step(current, holders, depth)):
            for each in reversed(alternatives):
                if each not in seen:
                    seen.add(each)
                    pending.append(each)
        else:
            yield current


def _step(value: Value, holders: _Holders, depth: int) -> list[Value] | None:
    if type(value) is Choice:
        return [value.then, value.otherwise]
    if type(value) is Attribute:
        return [value.set_elsewhere] if value.set_elsewhere else None
    if type(value) is Item:
        return None if type(value.key) is Slice else _items(value.base, value.key, holders, depth)
    if type(value) is Element:
        return _items(value.source, None, holders, depth)
    if type(value) is Carried:
        return [value.initial, value.following] if value.following else [value.initial]
    return None


def _items(holder: Value, key: Value | None, holders: _Holders, depth: int) -> list[Value] | None:
    """The items at `key`, or those met by iterating."""
    slot = key.value if type(key) is Constant else None
    found: list[Value] = []
    for each in _containers(holder, holders, depth + 1) or ():
        if type(each) is Tuple:
            items = each.items
            found += [items[slot]] if isinstance(slot, int) and -len(items) <= slot < len(items) else items
        elif type(each) is Container and (key or each.collection != "dict"):
            entry = each.entries.values.get(slot)
            found += [entry] if entry and not each.is_scrambled else each.contents
        elif type(each) is Generator:
            found += each.yielded
        else:
            return None
    return found or None


def _containers(holder: Value, holders: _Holders, depth: int) -> list[Value] | None:
    """The options of `holder` besides `None`, if all are containers. Each holder is looked into once."""
    if type(holder) not in _STAND_INS or depth > _DEEPEST:
        return [holder] if type(holder) in _HOLDERS else None
    if holder not in holders:
        holders[holder] = None  # a loop may lead back here, as with `rows = rows[order]`
        found = []
        for each in _ends(holder, holders, depth):
            if type(each) in _HOLDERS:
                found.append(each)
            elif not is_none(each):
                return None
        holders[holder] = found
    return holders[holder]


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

"""Whether a value differs from one iteration of a loop to the next."""

from collections.abc import Callable, Hashable
from functools import partial

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.flow.dataflow import inputs, is_alias, path_to
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.changes import changed_by_unknown_code
from trainlint.facts.objects.makers import is_unknown_call
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Is, Python
from trainlint.interpreter.alternatives import identity, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Item,
    Position,
    Value,
)

_DRAWS = frozenset({Data.RANDOM, Data.NEXT_ITEM, Data.SHUFFLED})
_ANY_PART = object()


def varies_with(program: Program, value: Value, loop: Loop) -> Answer:
    """Always if `value` is made from the item, the counter or a carried variable of `loop`.

    Never if it is equal in all iterations; a whole object counts as equal even if it is changed in place.
    Maybe if it is drawn, or comes from unknown code or from a part of an object that the loop may set.
    """
    if moving := _find_ingredient(value, loop, is_loop_variable):
        return always(*dict.fromkeys([moving, value]))
    if doubt := _find_ingredient(value, loop, _variation_test(program)):
        return maybe("unknown code" if is_unknown_call(doubt) else "unknown value", doubt)
    return NEVER


def stays_same_object(value: Value, loop: Loop) -> Answer:
    """Always if `value` is one object in all iterations of `loop`. Never if each makes or takes its own."""
    renewed = _renewed_part(value, loop)
    if renewed is None:
        return always(value)
    if is_unknown_call(renewed):
        return maybe("unknown code", renewed)
    if isinstance(renewed, Carried):
        return maybe("loop", renewed)
    if renewed is not value and is_alias(value):
        return maybe("branch", value)
    is_new = identity(renewed) is identity(value) or is_loop_variable(renewed, loop)
    return NEVER if is_new else maybe("unknown value", renewed)  # a key that is worked out may be equal


@remembered
def _variation_test(program: Program) -> Callable[[Value, Loop], bool]:
    """One for each program, since a loop keeps its answers by the test."""
    return partial(_may_vary, program)


def _may_vary(program: Program, value: Value, loop: Loop) -> bool:
    if isinstance(value, Call):
        return (is_unknown_call(value) or not value.roles.isdisjoint(_DRAWS)) and loop in value.loops
    if isinstance(value, (Attribute, Item)):
        return loop in value.loops and _may_be_set_again(program, value, loop)
    return is_loop_variable(value, loop)


def _may_be_set_again(program: Program, read: Attribute | Item, loop: Loop) -> bool:
    """No `Carried` stands for an item of an unknown object, or for what unknown code sets."""
    if program.is_a(read, Is.METADATA):
        return False
    part = read.attribute if isinstance(read, Attribute) else _part_at(read.key)
    return changed_by_unknown_code(program, read.base, loop).possibly or any(
        parts and (part is _ANY_PART or part in parts or _ANY_PART in parts)
        for parts in map(_parts_set(program, loop).get, objects(read.base))
    )


@remembered
def _parts_set(program: Program, loop: Loop) -> dict[Value, list[Hashable]]:
    """For each object, the attributes and items that `loop` sets."""
    return grouped(
        (owner, write.target or _part_at(write.key))
        for write in program.events(Write, loop)
        if write.owner
        for owner in objects(write.owner)
    )


def _part_at(key: Value | None) -> Hashable:
    return key.value if isinstance(key, Constant) else _ANY_PART


def _renewed_part(value: Value, loop: Loop) -> Value | None:
    """What may make `value` a new object in each iteration: itself, an owner, a key or an alternative."""
    match value:
        case Constant() | Api():
            return None
        case Carried():
            changes = value.loop is loop and not all(
                option is value or identity(option) in (value, identity(value.initial))
                for option in options(value)[1:]
            )
            return value if changes else _renewed_part(value.initial, loop)
        case Attribute():
            return _renewed_part(value.base, loop)
        case Item():
            return _renewed_part(value.base, loop) or _renewed_part(value.key, loop)
        case Choice() if loop in value.loops:
            return _renewed_part(value.then, loop) or _renewed_part(value.otherwise, loop)
        case Call(subject=Value() as subject) if Python.SAME_OBJECT in value.roles:
            return _renewed_part(subject, loop)
    return value if loop in value.loops else None


def is_loop_variable(value: Value, loop: Loop) -> bool:
    """Whether `value` is the item of `loop`, its counter, or a variable carried between its iterations."""
    return isinstance(value, (Element, Position, Carried)) and value.loop is loop


def _find_ingredient(value: Value, loop: Loop, is_wanted: Callable[[Value, Loop], bool]) -> Value | None:
    """Search the origins of `value` back to the start of `loop`, with the tests and keys that pick them."""
    known = loop.answers.setdefault(is_wanted, {})
    if value in known:
        return known[value]
    pending = [value]
    led_from: dict[Value, Value | None] = {value: None}
    while pending:
        current = pending.pop()
        if found := known[current] if current in known else (is_wanted(current, loop) and current):
            known.update(dict.fromkeys(path_to(current, led_from), found))
            return found
        if current not in known and (not is_earlier(current, loop) or isinstance(current, Container)):
            for ingredient in (*inputs(current), *_pickers(current)):
                if ingredient not in led_from:
                    led_from[ingredient] = current
                    pending.append(ingredient)
    known.update(dict.fromkeys(led_from))
    return None


def _pickers(value: Value) -> list[Value]:
    """The test, key or collection that decides which value `value` is."""
    match value:
        case Choice(test=Value() as test):
            return [test]
        case Item():
            return [value.base, value.key]
        case Element():
            return [value.source]
    return []

"""Values that are certainly equal on every pass of a loop."""

from collections.abc import Callable, Hashable
from functools import partial

from trainlint.facts.dataflow import is_made_from, is_pass_value
from trainlint.facts.objects import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles.core import Data, Is, Python
from trainlint.link.contexts import Loop
from trainlint.link.events import Write
from trainlint.link.values import Attribute, Call, Constant, Item, Value

_DRAWS = frozenset({Data.RANDOM, Data.NEXT_ITEM, Data.SHUFFLED})
_ANY_PART = object()


def is_invariant(program: Program, value: Value, loop: Loop) -> bool:
    """Of a whole object, it does not say whether that is changed in place."""
    return not is_made_from(value, loop, _variation_test(program))


@remembered
def _variation_test(program: Program) -> Callable[[Value, Loop], bool]:
    """One for each program, since a loop keeps its answers by the test."""
    return partial(_may_vary, program)


def _may_vary(program: Program, value: Value, loop: Loop) -> bool:
    if isinstance(value, Call):
        return (value.is_opaque or not value.roles.isdisjoint(_DRAWS)) and loop in value.loops
    if isinstance(value, (Attribute, Item)):
        return loop in value.loops and _may_be_set_again(program, value, loop)
    return is_pass_value(value, loop)


def _may_be_set_again(program: Program, read: Attribute | Item, loop: Loop) -> bool:
    """A loop carries only what was set in sight before it, and not `state.step` of an unknown `state`."""
    if program.is_a(read, Is.METADATA):
        return False
    part = read.attribute if isinstance(read, Attribute) else _part_at(read.key)
    changed = _changed_parts(program, loop)
    return any(
        parts and (part is _ANY_PART or part in parts or _ANY_PART in parts)
        for parts in map(changed.get, objects(read.base))
    )


@remembered
def _changed_parts(program: Program, loop: Loop) -> dict[Value, set[Hashable]]:
    """For each object, the attributes and items that the loop sets, or that code out of sight may set."""
    changes: list[tuple[Value | None, Hashable]] = [
        (write.owner, write.target or _part_at(write.key)) for write in program.events(Write, loop)
    ]
    for call in program.events(Call, loop):
        if call.is_opaque and Python.HARMLESS not in call.roles:
            reached = [call.receiver, *(call.given if call.is_discarded else ())]
            changes += [(each, _ANY_PART) for each in reached if not program.is_a(each, Is.OPTIONS)]
    changed: dict[Value, set[Hashable]] = {}
    for owner, part in changes:
        for each in objects(owner) if owner else ():
            changed.setdefault(each, set()).add(part)
    return changed


def _part_at(key: Value | None) -> Hashable:
    return key.value if isinstance(key, Constant) else _ANY_PART

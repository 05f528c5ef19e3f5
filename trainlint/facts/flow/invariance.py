"""Values that are certainly equal on every pass of a loop."""

from collections.abc import Callable, Hashable
from functools import partial

from trainlint.facts.flow.dataflow import is_made_from, is_pass_value
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.changes import changed_by_unknown_code
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Is
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Constant, Item, Value

_DRAWS = frozenset({Data.RANDOM, Data.NEXT_ITEM, Data.SHUFFLED})
_ANY_PART = object()


def is_invariant(program: Program, value: Value, loop: Loop) -> bool:
    """A whole object counts as equal even if it is changed in place."""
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
    """No `Carried` stands for an item of an unknown object, or for what code out of sight sets."""
    if program.is_a(read, Is.METADATA):
        return False
    part = read.attribute if isinstance(read, Attribute) else _part_at(read.key)
    return changed_by_unknown_code(program, read.base, loop).possibly or any(
        parts and (part is _ANY_PART or part in parts or _ANY_PART in parts)
        for parts in map(_parts_set(program, loop).get, objects(read.base))
    )


@remembered
def _parts_set(program: Program, loop: Loop) -> dict[Value, list[Hashable]]:
    """For each object, the attributes and items that the loop sets."""
    return grouped(
        (each, write.target or _part_at(write.key))
        for write in program.events(Write, loop)
        if write.owner
        for each in objects(write.owner)
    )


def _part_at(key: Value | None) -> Hashable:
    return key.value if isinstance(key, Constant) else _ANY_PART

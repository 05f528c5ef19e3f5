"""Whether a value differs from one iteration of a loop to the next."""

from collections.abc import Callable, Hashable
from functools import partial

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.flow.dataflow import find_ingredient, is_pass_value, is_stand_in, renewed_part
from trainlint.facts.flow.ways import is_unknown_call
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.changes import changed_by_unknown_code
from trainlint.facts.program import Program, grouped, remembered
from trainlint.frameworks.roles import Data, Is
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Attribute, Call, Carried, Constant, Item, Value

_DRAWS = frozenset({Data.RANDOM, Data.NEXT_ITEM, Data.SHUFFLED})
_ANY_PART = object()


def varies_with(program: Program, value: Value, loop: Loop) -> Answer:
    """Always if `value` is made from the item, the counter or a carried variable of `loop`.

    Never if it is equal in all iterations; a whole object counts as equal even if it is changed in place.
    Maybe if it is drawn, or comes from unknown code or from a part of an object that the loop may set.
    """
    if moving := find_ingredient(value, loop, is_pass_value):
        return always(*dict.fromkeys([moving, value]))
    if doubt := find_ingredient(value, loop, _variation_test(program)):
        return maybe("unknown code" if is_unknown_call(doubt) else "unknown value", doubt)
    return NEVER


def stays_same_object(value: Value, loop: Loop) -> Answer:
    """Always if `value` is one object in all iterations of `loop`. Never if each makes or takes its own."""
    renewed = renewed_part(value, loop)
    if renewed is None:
        return always(value)
    if is_unknown_call(renewed):
        return maybe("unknown code", renewed)
    if isinstance(renewed, Carried):
        return maybe("loop", renewed)
    if renewed is not value and is_stand_in(value):
        return maybe("branch", value)
    is_new = identity(renewed) is identity(value) or is_pass_value(renewed, loop)
    return NEVER if is_new else maybe("unknown value", renewed)  # a key that is worked out may be equal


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

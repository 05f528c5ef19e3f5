"""Whether two values are one object, or one is a part of the other."""

from collections.abc import Iterable

from trainlint.facts.answers import NEVER, Answer, always, maybe
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import held_by, taken_from, with_owners, with_parts
from trainlint.facts.order.positions import in_order
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.values import Call, Carried, Choice, Value


def same_object(one: Value, other: Value) -> Answer:
    """Whether two values are one object, wherever neither is `None`. A wrapper counts as what it wraps."""
    ones, others = objects(one), objects(other)
    if not (ones and others):
        return NEVER
    if identity(one) is identity(other) or (ones == others and _read_same_attribute(one, other)):
        return always()
    if ones.isdisjoint(others):
        return _unknown_overlap(ones, others)
    if len(ones | others) > 1:
        is_carried = isinstance(one, Carried) or isinstance(other, Carried)
        return maybe("loop" if is_carried else "branch", one if len(ones) > 1 else other)
    (made,) = ones
    return maybe("loop", made.loops[-1]) if made.loops else always(made)  # each iteration makes another


def _read_same_attribute(one: Value, other: Value) -> bool:
    """Whether both are `policy.optimizer` of one `policy`, whichever of several objects that is."""
    if not (isinstance(one, Choice) and one.read_from and isinstance(other, Choice) and other.read_from):
        return False
    (owner, name), (other_owner, other_name) = one.read_from, other.read_from
    return name == other_name and same_object(owner, other_owner).always


def is_part_of(part: Value, whole: Value) -> Answer:
    """Whether `part` is `whole`, or at any depth one of its layers, attributes or items."""
    parts, wholes = objects(part), objects(whole)
    if (same := same_object(part, whole)).always:
        return same
    inside = [
        held.intersection(with_owners([candidate]))
        for held in (with_parts([holder]) for holder in wholes)
        for candidate in parts
    ]
    if any(inside):
        return always() if all(inside) else maybe("branch", part if len(parts) > 1 else whole)
    return _unknown_overlap(parts, wholes)


def overlap(ones: Iterable[Value], others: Iterable[Value]) -> bool:
    """Whether the code shows that a model among `ones` is, holds or is part of one of `others`."""
    ones, others = list(ones), list(others)
    return not (
        with_parts(ones).isdisjoint(with_owners(others)) and with_parts(others).isdisjoint(with_owners(ones))
    )


def _unknown_overlap(ones: set[Value], others: set[Value]) -> Answer:
    """Whether objects that the code shows to be different may yet be one."""
    for own, theirs in ((ones, others), (others, ones)):
        for candidate in in_order(filter(_is_unknown, own)):
            calls = (source for source in taken_from(candidate) if isinstance(source, Call))
            given = (argument for call in calls for argument in call.given)
            if any(not theirs.isdisjoint(held_by(argument)) for argument in given):
                return maybe("unknown code", candidate)  # `wrap(model)` may return `model`
            if any(map(_is_unknown, theirs)):
                is_passed = maker_of(candidate) is Maker.CALLER
                return maybe("unknown caller" if is_passed else "unknown value", candidate)
    return NEVER


def _is_unknown(value: Value) -> bool:
    return maker_of(value) in Maker.UNKNOWN | Maker.HOLDER

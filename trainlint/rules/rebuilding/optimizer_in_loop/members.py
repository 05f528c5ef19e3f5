"""Loops that go over the same models each time, as over the members of an ensemble."""

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, sources_of, varies_with
from trainlint.api.libraries import words
from trainlint.api.objects import known_changes
from trainlint.api.trace import Api, Attribute, Call, Constant, Element, Item, Loop, Position, Tuple, Value

_LISTING_FUNCTIONS = words("enumerate len list range reversed zip", "builtins")
_LISTING_METHODS = words("items keys values")


def is_lasting_member(program: Program, model: Value, members: Loop, outer: Loop) -> bool:
    """Whether the loop `members` takes `model` from a collection that is the same all through `outer`."""
    if not varies_with(program, model, members).always or varies_with(program, model, outer).always:
        return False
    return all(
        _only_picks(source) if source.is_inside(outer) else not _gets_new_items(program, source, outer)
        for source in sources_of(program, [model], ANYTHING.since(outer))
    )


def _only_picks(value: Value) -> bool:
    if isinstance(value, Call):
        return value.api in _LISTING_FUNCTIONS or value.method in _LISTING_METHODS
    return isinstance(value, (Api, Attribute, Constant, Element, Item, Position, Tuple))


def _gets_new_items(program: Program, holder: Value, loop: Loop) -> bool:
    changes = known_changes(program, holder, loop)
    return any(getattr(change, "kind", None) != "attribute" for change in changes)

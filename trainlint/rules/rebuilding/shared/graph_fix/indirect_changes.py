"""Attributes that may change though no assignment names them, as after `setattr` or `update(config)`."""

from collections.abc import Iterable, Sequence

from trainlint.api import Program, remembered
from trainlint.api.code import names_in
from trainlint.api.flow import Way, sources_of
from trainlint.api.graphs import is_graph_handle
from trainlint.api.hoisting import changes_in_place
from trainlint.api.libraries import SETTINGS_CLASSES, words
from trainlint.api.objects import objects
from trainlint.api.order import is_in_constructor, is_later
from trainlint.api.roles import Is
from trainlint.api.trace import Api, Attribute, Call, Instance, Item, Loop, Node, Value, Write

_SET_BY_NAME = words("builtins.delattr builtins.exec builtins.setattr importlib.reload")
_GIVE_NAMESPACE = words("globals vars", "builtins")


def may_change_indirectly(program: Program, parts: Sequence[Value], loop: Loop) -> bool:
    """Whether `loop` may change an attribute among `parts` through the object that has it."""
    for event in _writes_by_name(program):
        fills_new_object = is_in_constructor(event) and event.frame and event.frame.is_inside(loop)
        if event.is_inside(loop) and not fills_new_object:
            return True
    changed = _changed_owners(program, loop)
    named = {name for part in parts if loop in part.loops for name in names_in(part.syntax)}
    if any(owner.name in named and _holds_settings(program, owner) for owner in changed):
        return True  # a known setting leaves no trace of the object that it is read from
    modules = tuple(f"{owner.qualified}." for owner in changed if isinstance(owner, Api))
    if any(isinstance(part, Api) and part.qualified.startswith(modules) for part in parts):
        return True
    read = (part.base for part in parts if isinstance(part, Attribute) and not is_graph_handle(program, part))
    return not changed.isdisjoint(_with_owners(program, read, (Attribute, Item)))


def may_be_set_by_name_after(program: Program, start: Node) -> bool:
    """Whether `setattr` or its like is used after `start`, other than to fill a new object."""
    return any(is_later(event, start) and not is_in_constructor(event) for event in _writes_by_name(program))


@remembered
def _writes_by_name(program: Program) -> list[Node]:
    """The events that may set any attribute or variable, by a name that is worked out."""
    calls = (
        call
        for call in program.events(Call)
        if call.api in _SET_BY_NAME
        or call.method == "__setattr__"
        or (call.method in ("update", "setdefault", "pop") and _is_namespace(call.receiver))
    )
    return [*calls, *(write for write in program.events(Write) if _is_namespace(write.owner))]


def _is_namespace(value: Value | None) -> bool:
    return value is not None and any(
        (isinstance(found, Call) and found.api in _GIVE_NAMESPACE)
        or (isinstance(found, Attribute) and found.attribute == "__dict__")
        for found in objects(value)
    )


@remembered
def _changed_owners(program: Program, loop: Loop) -> set[Value]:
    """The objects that unknown code gets, or whose items are set, as with `flags["rate"].value = 1`."""
    changed = [value for _, value in changes_in_place(program, loop)]
    changed += [write.owner for write in program.events(Write, loop) if isinstance(write.owner, Item)]
    return {owner for owner in _with_owners(program, changed, (Item,)) if not is_graph_handle(program, owner)}


def _with_owners(
    program: Program, values: Iterable[Value], reads: tuple[type[Attribute | Item], ...]
) -> list[Value]:
    """The objects that `values` may be, and those that they are taken from by any of `reads`."""
    owned_by = Way(lambda _, value: list(objects(value.base)) if isinstance(value, reads) else [])
    return sources_of(program, (found for value in values for found in objects(value)), owned_by)


def _holds_settings(program: Program, value: Value) -> bool:
    if isinstance(value, Instance):
        return not program.is_a(value, Is.MODEL)
    is_namespace = isinstance(value, Call) and value.api in SETTINGS_CLASSES.split()
    return is_namespace or program.is_a(value, Is.OPTIONS)

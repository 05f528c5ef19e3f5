"""Whether the attributes that some code reads stay as they are, though no assignment names them."""

from collections.abc import Sequence

from trainlint.facts.flow.dataflow import reachable
from trainlint.facts.frames import is_in_constructor
from trainlint.facts.graph_mode.graphs import is_symbolic
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program, remembered
from trainlint.facts.source_code import names_in
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.kinds import SETTINGS_CLASSES
from trainlint.interpreter.values import Api, Attribute, Call, Instance, Item, Value
from trainlint.rules.rebuilding.shared.changes import changes_in

_SET_BY_NAME = frozenset({"builtins.delattr", "builtins.exec", "builtins.setattr", "importlib.reload"})
_GIVE_NAMESPACE = frozenset({"builtins.globals", "builtins.vars"})


def may_change_unnamed(program: Program, made: Sequence[Value], loop: Loop) -> bool:
    """Whether `loop` may change an attribute among these ingredients through the object that has it."""
    if any(each.is_inside(loop) and not _fills_new_object(each, loop) for each in _reflection(program)):
        return True
    changed = _changed_holders(program, loop)
    named = {name for each in made if loop in each.loops for name in names_in(each.syntax)}
    if any(each.name in named and _holds_settings(program, each) for each in changed):
        return True  # a known setting leaves no trace of the object that it is read from
    prefixes = tuple(f"{each.qualified}." for each in changed if isinstance(each, Api))
    if any(isinstance(each, Api) and each.qualified.startswith(prefixes) for each in made):
        return True
    read = (each.base for each in made if isinstance(each, Attribute) and not _is_handle(program, each))
    return not changed.isdisjoint(reachable((each for base in read for each in objects(base)), _holders))


def may_be_set_by_name_after(program: Program, position: int) -> bool:
    """Whether `setattr` or its like is used later, other than to fill a new object."""
    return any(each.index > position and not is_in_constructor(each) for each in _reflection(program))


def _fills_new_object(event: Node, loop: Loop) -> bool:
    return is_in_constructor(event) and event.frame is not None and event.frame.is_inside(loop)


@remembered
def _reflection(program: Program) -> list[Node]:
    """The events that may set any attribute or variable, by a name that is worked out."""
    found: list[Node] = [
        call
        for call in program.events(Call)
        if call.api in _SET_BY_NAME
        or call.method == "__setattr__"
        or (call.method in ("update", "setdefault", "pop") and _is_namespace(call.receiver))
    ]
    return found + [each for each in program.events(Write) if _is_namespace(each.owner)]


def _is_namespace(value: Value | None) -> bool:
    return value is not None and any(
        (isinstance(each, Call) and each.api in _GIVE_NAMESPACE)
        or (isinstance(each, Attribute) and each.attribute == "__dict__")
        for each in objects(value)
    )


@remembered
def _changed_holders(program: Program, loop: Loop) -> set[Value]:
    """The objects that unknown code gets, or whose items are set, as with `flags["rate"].value = 1`."""
    changed = [each for _, each in changes_in(program, loop)]
    changed += [each.owner for each in program.events(Write, loop) if isinstance(each.owner, Item)]
    found = reachable(
        (each for value in changed for each in objects(value)),
        lambda each: _holders(each) if isinstance(each, Item) else [],
    )
    return {each for each in found if not _is_handle(program, each)}


def _holders(value: Value) -> list[Value]:
    return [*objects(value.base)] if isinstance(value, (Attribute, Item)) else []


def _is_handle(program: Program, value: Value) -> bool:
    return is_symbolic(program, value) or program.is_a(value, Is.SESSION)


def _holds_settings(program: Program, value: Value) -> bool:
    if isinstance(value, Instance):
        return not program.is_a(value, Is.MODEL)
    return program.is_a(value, Is.OPTIONS) or (
        isinstance(value, Call) and value.api in SETTINGS_CLASSES.split()
    )

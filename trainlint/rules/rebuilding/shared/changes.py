"""What may be changed in place while a loop runs."""

from typing import TypeVar

from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import reachable
from trainlint.facts.frames import is_in_generator
from trainlint.facts.graph_mode.graphs import RUN_ROLES
from trainlint.facts.objects.aliases import iterated, objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Data, Graph, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Entry, Loop, Node
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import Attribute, Call, Container, Element, Item, Value
from trainlint.rules.rebuilding.shared.builders import is_building

# Functions, methods and attributes whose result may share memory with the array.
_VIEWS = words("asarray expand_dims flat ravel reshape squeeze swapaxes T transpose view")
# They write into their first argument.
_CHANGING_FUNCTIONS = words("add.at copyto fill_diagonal place put put_along_axis putmask", "numpy")

N = TypeVar("N", bound=Node)

_CHANGING: tuple[type[Node], ...] = (Write, Removal, Call)
_HANDLES = frozenset({Training.MAKES_WEIGHTS, Graph.ASSIGNS})  # what they stand for is a variable


def events_during(program: Program, sort: type[N], loop: Loop) -> list[N]:
    """Those in the loop, and those of earlier generators, which may take turns with its passes."""
    waiting = _in_generators(program, sort)
    return [*(each for each in waiting if each.index < loop.index), *program.events(sort, loop)]


@remembered
def _in_generators(program: Program, sort: type[N]) -> list[N]:
    return [each for each in program.events(sort) if is_in_generator(each)]


@remembered
def changes_in(program: Program, loop: Loop) -> list[tuple[Node, Value]]:
    """Each event that may change an object in place, with that object."""
    events = [each for sort in _CHANGING for each in events_during(program, sort, loop)]
    return [(event, each) for event in events for each in _changed_by(event) if each]


def is_changed_from(program: Program, value: Value, loop: Loop) -> bool:
    """Whether the object, or a part or view of it, is changed in `loop` or after it."""
    return _last_changes(program, loop.entry).get(value, -1) > loop.index


def lists_changed_from(program: Program, loop: Loop) -> list[Value]:
    """The lists and dicts that are older than `loop`, and change in it or after it."""
    changed = _changed_lists(program, loop.entry)
    return [each for each in changed if each.index < loop.index and is_changed_from(program, each, loop)]


@remembered
def _changed_lists(program: Program, entry: Entry) -> list[Value]:
    return list(filter(is_list, _last_changes(program, entry)))


@remembered
def _last_changes(program: Program, entry: Entry) -> dict[Value, int]:
    """For each object, the position of the last event that may change it."""
    last: dict[Value, int] = {}
    for event in (each for sort in _CHANGING for each in program.events(sort, entry)):
        for each in with_wholes(list(filter(None, _changed_by(event)))):
            last[each] = max(event.index, last.get(each, -1))
    return last


def _changed_by(event: Node) -> list[Value | None]:
    match event:
        case Write(sort="append"):
            return [event.owner]
        case Write(sort="item") if event.value.roles.isdisjoint(_HANDLES):
            return [event.owner]
        case Write(is_augmented=True):
            return [event.previous]
        case Removal():
            return [event.owner]
        case Call() if event.api in _CHANGING_FUNCTIONS:
            return [event.subject]
        case Call() if _may_change_what_it_gets(event):
            return [event.receiver, *event.given]
        case Call():
            return [event.keywords.get("out")]
    return []


def _may_change_what_it_gets(call: Call) -> bool:
    is_unknown = call.is_opaque and call.roles.isdisjoint(RUN_ROLES) and not is_building(call)
    return is_unknown or Data.SHUFFLES_IN_PLACE in call.roles


@remembered
def changed_objects(program: Program, loop: Loop) -> set[Value]:
    """The objects that are changed, with those that they are parts or views of."""
    return set(with_wholes([changed for _, changed in changes_in(program, loop)]))


@remembered
def iterated_objects(program: Program, loop: Loop) -> set[Value]:
    """What the loop, or one inside it, takes items from. Its attributes may show how far that has got."""
    sources = filter(None, map(iterated, [loop, *program.events(Loop, loop)]))
    holders = (each.receiver or each if isinstance(each, Call) else each for each in sources)
    return {each for holder in holders for each in objects(holder)}


def with_wholes(values: list[Value]) -> list[Value]:
    """The objects that these values may be, and the arrays and lists that they share memory with."""

    def wholes(value: Value) -> list[Value]:
        match value:
            case Item(base=whole) | Element(source=whole):
                return [*objects(whole), *options(value)]
            case Attribute(base=whole) if value.attribute in _VIEWS:
                return [*objects(whole)]
            case Call(subject=Value() as whole) if _last_name(value) in _VIEWS:
                return [*objects(whole)]
        return []

    return reachable((each for value in values for each in objects(value)), wholes)


def is_list(value: Value) -> bool:
    """Whether it is a list, a dict or a set, written out or made by `list(...)`."""
    return isinstance(value, Container) or Python.SAME_ITEMS in value.roles


def _last_name(call: Call) -> str:
    return call.method or (call.api or "").rpartition(".")[2]

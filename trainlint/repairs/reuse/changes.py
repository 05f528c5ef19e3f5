"""What may be changed in place while a loop runs."""

from typing import TypeVar

from trainlint.facts.dataflow import reachable
from trainlint.facts.frames import is_in_generator
from trainlint.facts.graph_mode.graphs import RUN_ROLES
from trainlint.facts.loops import iterated
from trainlint.facts.objects import objects
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.numpy.views import CHANGING_FUNCTIONS, VIEWS
from trainlint.frameworks.roles.core import Data, Graph, Python, Training
from trainlint.link.contexts import Loop, Node
from trainlint.link.events import Removal, Write
from trainlint.link.flow import options
from trainlint.link.values import Attribute, Call, Container, Element, Item, Value
from trainlint.repairs.reuse.builders import is_inert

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
    return [(event, each) for event in events for each in _changed_by(program, event, loop) if each]


@remembered
def changed_from(program: Program, loop: Loop) -> set[Value]:
    """The objects that are changed in `loop` or after it, with those that they are parts or views of."""
    later = (
        each for sort in _CHANGING for each in program.events(sort, loop.entry) if each.index > loop.index
    )
    changed = [each for event in later for each in _changed_by(program, event, loop) if each]
    return set(with_wholes(changed))


def _changed_by(program: Program, event: Node, loop: Loop) -> list[Value | None]:
    match event:
        case Write(sort="append"):
            return [event.owner]
        case Write(sort="item") if event.value.roles.isdisjoint(_HANDLES):
            return [event.owner]
        case Write(is_augmented=True):
            return [event.previous]
        case Removal():
            return [event.owner]
        case Call() if event.api in CHANGING_FUNCTIONS:
            return [event.subject]
        case Call() if _may_change_what_it_gets(program, event, loop):
            return [event.receiver, *event.given]
        case Call():
            return [event.keywords.get("out")]
    return []


def _may_change_what_it_gets(program: Program, call: Call, loop: Loop) -> bool:
    is_unknown = call.is_opaque and call.roles.isdisjoint(RUN_ROLES) and not is_inert(program, call, loop)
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
            case Attribute(base=whole) if value.attribute in VIEWS:
                return [*objects(whole)]
            case Call(subject=Value() as whole) if _last_name(value) in VIEWS:
                return [*objects(whole)]
        return []

    return reachable((each for value in values for each in objects(value)), wholes)


def is_list(value: Value) -> bool:
    """Whether it is a list, a dict or a set, written out or made by `list(...)`."""
    return isinstance(value, Container) or Python.SAME_ITEMS in value.roles


def _last_name(call: Call) -> str:
    return call.method or (call.api or "").rpartition(".")[2]

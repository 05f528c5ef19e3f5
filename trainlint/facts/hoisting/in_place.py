"""The arrays, lists and iterators that may be changed in place while a loop runs."""

from collections.abc import Iterable, Iterator

from trainlint.facts.call_stack import is_in_generator
from trainlint.facts.flow.dataflow import direct_uses
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import Way
from trainlint.facts.graph_mode.graphs import RUN_ROLES
from trainlint.facts.hoisting.inert_calls import only_builds_or_reads
from trainlint.facts.libraries import last_name
from trainlint.facts.library_names import words
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.contents import container_of
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.order.positions import those_between
from trainlint.facts.program import N, Program, remembered
from trainlint.frameworks.roles import Data, Graph, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Context, Loop, Node
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import Attribute, Call, Container, Value

# Functions, methods and attributes whose result may share memory with the array.
_VIEWS = words("asarray expand_dims flat ravel reshape squeeze swapaxes T transpose view")
_WRITE_INTO_FIRST_ARGUMENT = words("add.at copyto fill_diagonal place put put_along_axis putmask", "numpy")
_CHANGING_METHODS = words("append clear extend insert pop remove reverse update")
_MAKE_ITERATORS = words("enumerate filter reversed zip", "builtins") | {"itertools.chain"}
_GIVE_VARIABLES = frozenset({Training.MAKES_WEIGHTS, Graph.ASSIGNS})  # storing one only keeps a handle

_CHANGING_EVENTS: tuple[type[Node], ...] = (Write, Removal, Call)


def events_during(program: Program, kind: type[N], context: Context) -> list[N]:
    """The events in `context`, and those of earlier generators, which may take turns with it."""
    return [*those_between(_in_generators(program, kind), None, context), *program.events(kind, context)]


@remembered
def _in_generators(program: Program, kind: type[N]) -> list[N]:
    return list(filter(is_in_generator, program.events(kind)))


@remembered
def changes_in_place(program: Program, context: Context) -> list[tuple[Node, Value]]:
    """Each event during `context` that may change an object in place, with that object."""
    events = (event for kind in _CHANGING_EVENTS for event in events_during(program, kind, context))
    return [(event, changed) for event in events for changed in _changed_by(event) if changed]


def _changed_by(event: Node) -> list[Value | None]:
    match event:
        case Write(kind="append") | Removal():
            return [event.owner]
        case Write(kind="item") if event.value.roles.isdisjoint(_GIVE_VARIABLES):
            return [event.owner]
        case Write(is_augmented=True):
            return [event.previous]
        case Call() if event.api in _WRITE_INTO_FIRST_ARGUMENT:
            return [event.subject]
        case Call() if _may_change_arguments(event):
            return [event.receiver, *event.given]
        case Call():
            return [event.keywords.get("out")]
    return []


def _may_change_arguments(call: Call) -> bool:
    is_unknown = maker_of(call) in Maker.UNKNOWN_CODE and call.roles.isdisjoint(RUN_ROLES)
    return (is_unknown and not only_builds_or_reads(call)) or Data.SHUFFLES_IN_PLACE in call.roles


@remembered
def changed_objects(program: Program, loop: Loop) -> set[Value]:
    """The objects that `loop` may change, with those that they are items or views of."""
    return with_viewed(program, (changed for _, changed in changes_in_place(program, loop)))


def with_viewed(program: Program, values: Iterable[Value]) -> set[Value]:
    """The objects that `values` may be, and those they share memory with: also `table`, for `table[0].T`."""
    return set(sources_of(program, (found for value in values for found in objects(value)), Way(_viewed)))


def _viewed(_: Program, value: Value) -> list[Value]:
    whole = container_of(value)
    if isinstance(value, (Attribute, Call)) and last_name(value) in _VIEWS:
        whole = value.base if isinstance(value, Attribute) else value.subject
    return list(objects(whole)) if whole else []


def container_changes(program: Program, built: set[Value], loop: Loop) -> Iterator[tuple[Node, Value]]:
    """Each event in `loop` that uses up an iterator, or changes a list or dict which is or holds `built`."""
    for change, changed in changes_in_place(program, loop):
        for holder in objects(changed):
            if isinstance(holder, Container):
                if holder in built or not built.isdisjoint(holder.contents):
                    yield change, holder
            elif isinstance(holder, Call) and holder in built and _treats_as_list(change, holder):
                yield change, holder
    yield from _used_iterators(program, loop)


def _treats_as_list(change: Node, holder: Call) -> bool:
    """True of `slopes[0] = ...` and `slopes.pop()`, but not of a call that is given a tensor."""
    return not isinstance(change, Call) or (change.receiver is holder and change.method in _CHANGING_METHODS)


@remembered
def _used_iterators(program: Program, loop: Loop) -> list[tuple[Node, Value]]:
    iterators = [call for call in program.events(Call, loop) if call.api in _MAKE_ITERATORS]
    found: list[tuple[Node, Value]] = [
        (user, call) for call in iterators for user in direct_uses(program, call) if isinstance(user, Call)
    ]
    return found + [
        (inner, source)
        for inner in program.events(Loop, loop)
        for source in (options(inner.source) if inner.source else ())
        if isinstance(source, Call) and source.api in _MAKE_ITERATORS
    ]

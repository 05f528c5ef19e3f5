"""What a loop changes among the things that some of its code reads."""

from collections.abc import Collection, Iterable, Sequence

from trainlint.facts.dataflow import inputs, is_pass_value, reachable
from trainlint.facts.frames import is_in_constructor, running_function, sets_outer_variable
from trainlint.facts.graph_mode.graphs import is_symbolic
from trainlint.facts.objects import objects
from trainlint.facts.program import Program
from trainlint.frameworks.roles.core import Data, Graph, Is, Training
from trainlint.link.contexts import Context, Frame, Loop, Node
from trainlint.link.events import Removal, Write
from trainlint.link.values import Api, Call, Carried, Class, Constant, Container, Function, Instance, Value
from trainlint.repairs.reuse.builders import is_inert

_HANDLES = frozenset({Training.MAKES_WEIGHTS, Graph.ASSIGNS})  # what they stand for is a variable
_KEPT_BY_FRAMEWORKS = (Is.MODEL, Is.OPTIMIZER, Is.SESSION, Is.OPTIONS, Is.DATASET)


def ingredients(values: Iterable[Value], loop: Loop, without: Collection[Value] = ()) -> list[Value]:
    """These values and what the loop makes them from, with the tests and keys that pick between those."""

    def made_from(value: Value) -> list[Value]:
        is_older = value.index < loop.index and not isinstance(value, Container)
        if is_older or (isinstance(value, Carried) and value.loop is loop):
            return []
        picking = [getattr(value, name, None) for name in ("test", "base", "key", "source")]
        return [
            each for each in (*inputs(value), *picking) if isinstance(each, Value) and each not in without
        ]

    return reachable(values, made_from)


def varies(program: Program, made: Sequence[Value], loops: Sequence[Loop]) -> bool:
    """Whether any of these `ingredients` may differ between passes of the loops, outermost first."""
    outer = loops[0]
    for value in made:
        if any(is_pass_value(value, loop) for loop in loops):
            return True
        if isinstance(value, Call) and outer in value.loops and not is_inert(program, value, outer):
            return True
    return _is_changed_in_place(program, made, outer)


def _is_changed_in_place(program: Program, made: Sequence[Value], loop: Loop) -> bool:
    older = {
        each
        for value in made
        if isinstance(value, Container) or not _is_unaffected_by_changes(program, value)
        for each in objects(value)
        if loop not in each.loops
    }
    if not older:
        return False
    touched = [
        write.owner
        for write in program.events(Write, loop)
        if write.sort == "append" or (write.sort == "item" and write.value.roles.isdisjoint(_HANDLES))
    ]
    touched += [removal.owner for removal in program.events(Removal, loop)]
    for call in program.events(Call, loop):
        touched.append(call.keywords.get("out"))
        if Data.SHUFFLES_IN_PLACE in call.roles or (call.is_opaque and not is_inert(program, call, loop)):
            touched += [call.receiver, *call.given]
    return any(each and not older.isdisjoint(objects(each)) for each in touched)


def _is_unaffected_by_changes(program: Program, value: Value) -> bool:
    """Whether nothing that is done to it changes what is built from it."""
    return (
        isinstance(value, (Constant, Api, Function, Class, Instance))
        or is_symbolic(program, value)
        or any(program.is_a(value, trait) for trait in (Is.TENSOR, *_KEPT_BY_FRAMEWORKS))
    )


def rebound_in(program: Program, loop: Loop, home: Context) -> frozenset[str]:
    """The attributes that the loop sets, and the outer names that its callees set."""
    return frozenset(
        _label(write)
        for write in program.events(Write, loop)
        if write.sort == "attribute" or (sets_outer_variable(write) and running_function(write) is not home)
    )


def rebound_after(program: Program, built: Node, home: Context) -> frozenset[str]:
    """The attributes and outer names that may be set again once this code has first run."""
    place = built.place
    first = next(
        (each for each in program.events(type(built)) if each.syntax is built.syntax and each.place == place),
        built,
    )
    start = min([first.index, *(each.loops[0].index for each in (first, built) if each.loops)])
    outer = []
    namespace = home.function.namespace if isinstance(home, Frame) else None
    while namespace:
        outer.append(namespace.variables)
        namespace = namespace.parent
    return frozenset(
        _label(write)
        for write in program.events(Write)
        if write.index > start
        and write.entry.sort != "import"  # other modules are followed only when a name in them is needed
        and (write.cells in outer if write.sort == "variable" else write.sort == "attribute")
        and not (write.sort == "attribute" and is_in_constructor(write))
    )


def _label(write: Write) -> str:
    return f".{write.target}" if write.sort == "attribute" else str(write.target)

"""What a loop changes among the things that some of its code reads."""

from collections.abc import Collection, Iterable, Sequence
from typing import TypeVar

from trainlint.facts.blocks import runs_of
from trainlint.facts.flow.dataflow import inputs, is_pass_value, is_text, reachable
from trainlint.facts.frames import is_in_constructor, is_in_generator, running_function, sets_outer_variable
from trainlint.facts.graph_mode.graphs import is_symbolic
from trainlint.facts.objects.aliases import objects
from trainlint.facts.program import Program
from trainlint.facts.versions.eras import keras_builds_graphs
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Context, Frame, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Cells,
    Class,
    Constant,
    Container,
    Function,
    Instance,
    Value,
)
from trainlint.rules.rebuilding.shared.builders import is_inert
from trainlint.rules.rebuilding.shared.changes import (
    changed_objects,
    events_during,
    is_changed_from,
    iterated_objects,
    lists_changed_from,
    with_wholes,
)

N = TypeVar("N", bound=Node)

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


def reads_changed_tensor(program: Program, made: Sequence[Value], loop: Loop) -> bool:
    """Whether an older eager tensor among these `ingredients` may get other numbers in `loop`."""
    tensors = {
        each for each in with_wholes(list(made)) if loop not in each.loops and program.is_a(each, Is.TENSOR)
    }
    if not tensors or keras_builds_graphs(program):
        return False
    reading = set(made)
    touched = [
        call.subject
        for call in events_during(program, Call, loop)
        if call.subject and not (call in reading or call.function or is_text(call))
        if not program.is_a(call, Is.OPTIMIZER)
    ]
    touched += [each.base for each in touched if isinstance(each, Attribute)]  # as in `rate.data.mul_(0.5)`
    touched += [write.owner for write in events_during(program, Write, loop) if write.owner]
    return not tensors.isdisjoint({*with_wholes(touched), *changed_objects(program, loop)})


def is_changed_later(program: Program, made: Sequence[Value], loop: Loop) -> bool:
    """Whether an array or a list among these `ingredients` is changed in `loop` or after it."""
    older = (each for each in with_wholes(_changeable(program, made)) if loop not in each.loops)
    return any(is_changed_from(program, each, loop) for each in older)


def refilled_names(program: Program, loop: Loop) -> frozenset[str]:
    """The names, also as attributes, of the older lists and dicts that change in `loop` or after it."""
    names = filter(None, (each.name for each in lists_changed_from(program, loop)))
    return frozenset(label for name in names for label in (name, f".{name}"))


def _changeable(program: Program, made: Sequence[Value]) -> list[Value]:
    return [
        each for each in made if isinstance(each, Container) or not _is_unaffected_by_changes(program, each)
    ]


def _is_changed_in_place(program: Program, made: Sequence[Value], loop: Loop) -> bool:
    data = _changeable(program, made)
    older = {each for each in with_wholes(data) if loop not in each.loops}
    if any(is_in_generator(each) and not is_in_generator(loop) and each.loops for each in older):
        return True
    holders = {each for value in data if isinstance(value, Attribute) for each in objects(value.base)}
    return not (
        older.isdisjoint(changed_objects(program, loop))
        and holders.isdisjoint(iterated_objects(program, loop))
    )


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
        for write in events_during(program, Write, loop)
        if write.sort == "attribute" or (sets_outer_variable(write) and running_function(write) is not home)
    )


def first_run(program: Program, node: N) -> N:
    """The earliest event that the same code gives."""
    return next((each for each in runs_of(program, node) if each.site == node.site), node)


def rebound_after(program: Program, built: Node, home: Context) -> frozenset[str]:
    """The attributes and outer names that may be set again once this code has first run."""
    first = first_run(program, built)
    start = min([first.index, *(each.loops[0].index for each in (first, built) if each.loops)])
    outer = outer_variables(home)
    return frozenset(
        _label(write)
        for write in program.events(Write)
        if write.index > start
        and write.entry.sort != "import"  # other modules are followed only when a name in them is needed
        and (write.cells in outer if write.sort == "variable" else write.sort == "attribute")
        and not _fills_new_object(write, start)
    )


def _fills_new_object(write: Write, since: int) -> bool:
    """False where `reset` calls `__init__` again, on an object that was there before."""
    return write.owner is not None and write.owner.index > since and is_in_constructor(write)


def outer_variables(home: Context) -> list[Cells]:
    """The variables of the functions around a followed function, and of its module."""
    outer = []
    namespace = home.function.namespace if isinstance(home, Frame) else None
    while namespace:
        outer.append(namespace.variables)
        namespace = namespace.parent
    return outer


def _label(write: Write) -> str:
    return f".{write.target}" if write.sort == "attribute" else str(write.target)

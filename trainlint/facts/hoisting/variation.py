"""What a value is made from in a loop, and whether any of that may differ between iterations."""

from collections.abc import Collection, Iterable, Sequence

from trainlint.facts.call_stack import is_in_generator
from trainlint.facts.flow.dataflow import inputs, search
from trainlint.facts.flow.invariance import is_loop_variable
from trainlint.facts.graph_mode.graphs import is_symbolic
from trainlint.facts.hoisting.in_place import changed_objects, with_viewed
from trainlint.facts.hoisting.inert_calls import is_inert
from trainlint.facts.loops import iterated
from trainlint.facts.objects.aliases import objects
from trainlint.facts.order.positions import is_earlier
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import (
    Api,
    Attribute,
    Call,
    Carried,
    Class,
    Constant,
    Container,
    Function,
    Instance,
    Value,
)

# What is built from one of these refers to it, and takes no copy that could go stale.
_KEPT_BY_REFERENCE = (Is.TENSOR, Is.MODEL, Is.OPTIMIZER, Is.SESSION, Is.OPTIONS, Is.DATASET)


def ingredients(values: Iterable[Value], loop: Loop, without: Collection[Value] = ()) -> list[Value]:
    """`values` and what `loop` makes them from. Unlike a `Way`, this adds the tests and keys that pick."""

    def made_from(value: Value) -> list[Value]:
        is_older = is_earlier(value, loop) and not isinstance(value, Container)
        if is_older or (isinstance(value, Carried) and value.loop is loop):
            return []
        picking = (getattr(value, link, None) for link in ("test", "base", "key", "source"))
        return [
            part for part in (*inputs(value), *picking) if isinstance(part, Value) and part not in without
        ]

    return list(search(values, made_from))


def any_may_vary(program: Program, parts: Sequence[Value], loops: Sequence[Loop]) -> bool:
    """Whether any of the `ingredients` `parts` may differ between iterations of `loops`, outermost first."""
    outer = loops[0]
    for part in parts:
        if any(is_loop_variable(part, loop) for loop in loops):
            return True
        if isinstance(part, Call) and outer in part.loops and not is_inert(program, part, outer):
            return True
    older = older_data(program, parts, outer)
    if any(is_in_generator(data) and not is_in_generator(outer) and data.loops for data in older):
        return True
    read = (part.base for part in parts if isinstance(part, Attribute) and _is_copied(program, part))
    return not (
        older.isdisjoint(changed_objects(program, outer))
        and all(objects(owner).isdisjoint(_iterated_objects(program, outer)) for owner in read)
    )


def older_data(program: Program, parts: Sequence[Value], loop: Loop) -> set[Value]:
    """The arrays, lists and unknown values that `parts` copy, and that are not made in `loop`."""
    copied = (part for part in parts if _is_copied(program, part))
    return {data for data in with_viewed(program, copied) if loop not in data.loops}


def _is_copied(program: Program, value: Value) -> bool:
    """Whether what is built from `value` would miss a later change to it."""
    return isinstance(value, Container) or not (
        isinstance(value, (Constant, Api, Function, Class, Instance))
        or is_symbolic(program, value)
        or any(program.is_a(value, trait) for trait in _KEPT_BY_REFERENCE)
    )


@remembered
def _iterated_objects(program: Program, loop: Loop) -> set[Value]:
    """What `loop`, or one inside it, takes items from. Its attributes may show how far that has got."""
    sources = filter(None, map(iterated, [loop, *program.events(Loop, loop)]))
    owners = (source.receiver or source if isinstance(source, Call) else source for source in sources)
    return {found for owner in owners for found in objects(owner)}

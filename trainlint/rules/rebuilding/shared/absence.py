"""Whether code that a loop may never reach can still run before the loop."""

import re
from collections.abc import Iterator, Sequence

from trainlint import syntax
from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import changes_with, formula_parts, origins
from trainlint.facts.loops import passes
from trainlint.facts.objects.aliases import flattened
from trainlint.facts.order.guards import guards, is_type_test
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.source_code import code_at, names_in, place_of
from trainlint.findings import Span
from trainlint.frameworks.roles import Graph, Is, Python
from trainlint.interpreter.alternatives import is_none, options, stands_for
from trainlint.interpreter.contexts import Attempt, Frame, Guard, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Operation,
    Unknown,
    Value,
)
from trainlint.rules.rebuilding.shared.graph_collections import is_gathered_later
from trainlint.rules.rebuilding.shared.variation import outer_variables

# Of `tf.errors`, which a session raises and building an op does not.
_ERRORS_OF_RUNS = words("""AbortedError CancelledError DataLossError DeadlineExceededError
    FailedPreconditionError InternalError InvalidArgumentError NotFoundError OpError OutOfRangeError
    ResourceExhaustedError UnavailableError""")

_NOT_RAISED_BY_BUILDING = frozenset({*_ERRORS_OF_RUNS, "KeyboardInterrupt", "StopIteration"})
_LAST_NAMES = re.compile(r"\w+\b(?!\.)")


def is_always_reached(program: Program, units: Sequence[Value], loop: Loop) -> bool:
    """Whether `loop` certainly runs these calls, and on its first pass."""
    return all(
        not guards(unit, loop) and all(passes(program, each) for each in unit.loops[len(loop.loops) :])
        for unit in units
    )


def may_fail_early(program: Program, units: Sequence[Value], made: Sequence[Value], loop: Loop) -> bool:
    """Whether a condition or an empty loop may be all that keeps `units` from raising an error.

    `made` are their ingredients.
    """
    if is_always_reached(program, units, loop):
        return False
    conditions = [guard for unit in units for guard in guards(unit, loop)]
    if not all(_only_picks_passes(program, guard, loop) for guard in conditions):
        return True
    moved = [each for each in made if loop in each.loops]
    if is_gathered_later(program, moved, loop):
        return True
    if any(Graph.LOOKS_UP in each.roles for each in moved) or (conditions and any(map(_is_lookup, moved))):
        return True
    if _has_conditional_name(program, made, moved, loop) or _is_sized_by_its_lists(units, made, loop):
        return True
    if any(map(_may_lack_item, moved)):
        return True
    needed = (each for value in moved for each in _needed_by(value))
    return any(map(is_none, needed)) or any(_may_be_missing(each, loop) for each in made)


def _only_picks_passes(program: Program, guard: Guard, loop: Loop) -> bool:
    """True of `if step % 10 == 0`, but not of `if teacher and step % 10 == 0`."""
    loops = guard.loops[len(loop.loops) :]
    return all(
        any(changes_with(part, each) for each in loops) and not _asks_about_form(program, part, loop)
        for part in _clauses(guard.test)
    )


def _asks_about_form(program: Program, test: Value, loop: Loop) -> bool:
    """Whether it looks at a shape or a type, which may be the same on every pass and rule the op out."""
    parts = origins([test], lambda each: loop in each.loops and not isinstance(each, Call))
    return is_type_test(test) or any(program.is_a(each, Is.METADATA) for each in parts)


def _clauses(test: Value) -> Iterator[Value]:
    if isinstance(test, Operation) and test.symbol in ("and", "or", "not"):
        for operand in test.operands:
            yield from _clauses(operand)
    elif isinstance(test, Call) and test.api in ("builtins.all", "builtins.any"):
        for each in flattened(test.arguments):
            yield from _clauses(each)
    else:
        yield test


def _has_conditional_name(
    program: Program, made: Sequence[Value], moved: Sequence[Value], loop: Loop
) -> bool:
    """Whether the code reads a variable, an attribute or an item that only some ways to the loop set."""
    named = {name for statement in {each.statement for each in moved} for name in names_in(statement)}
    return any(
        write.index < loop.index
        and (write.target or (write.owner and write.owner.name)) in named
        and _is_on_another_way(write, loop)
        for value in made
        for write in _writes_by_value(program).get(value, ())
    )


@remembered
def _writes_by_value(program: Program) -> dict[Value, list[Write]]:
    return grouped((write.value, write) for write in program.events(Write) if write.sort != "append")


def _is_sized_by_its_lists(units: Sequence[Value], made: Sequence[Value], loop: Loop) -> bool:
    """Whether a list that the code counts or uses decides if it runs, so that it may never meet it empty."""
    lists = {each.subject for each in made if isinstance(each, Call) and Python.LENGTH in each.roles}
    lists |= {each for each in made if any(isinstance(part, Container) for part in formula_parts([each]))}
    around = {each for unit in units for each in unit.chain(loop.context)}
    deciding = (getattr(each, name, None) for each in around for name in ("source", "test"))
    behind = origins(
        filter(None, deciding), lambda each: each.index >= loop.index or _is_in_header(each, loop)
    )
    return not lists.isdisjoint(behind)


def _is_in_header(value: Value, loop: Loop) -> bool:
    return value.statement is loop.statement


def _may_lack_item(value: Value) -> bool:
    """Whether it asks a list or a dict of the program for an item that could not be found there."""
    return (
        isinstance(value, Item)
        and isinstance(value.key, Constant)
        and any(
            isinstance(each, Container) and each.is_exact and value.key.value not in each.by_key
            for each in options(value.base)
        )
    )


def _is_lookup(value: Value) -> bool:
    """Whether it finds an item by a name that may not be there."""
    if not isinstance(value, Item):
        return False
    return isinstance(getattr(value.key, "value", None), str) and not stands_for(value)


def _needed_by(value: Value) -> list[Value]:
    """The inputs that cannot be `None`."""
    match value:
        case Call(subject=Value() as subject) if Graph.ADDS_NODES in value.roles:
            return [subject]
        case Operation() if value.symbol not in ("is", "is not"):
            return value.operands
        case Attribute() | Item():
            return [value.base]
    return []


def _may_be_missing(value: Value, loop: Loop) -> bool:
    """Whether some way to the loop leaves it `None`, or never sets it."""
    if isinstance(value, Unknown):
        return value.default is not None and is_none(value.default)
    if (ways := options(value)) != [value]:
        return any(
            is_none(each) or (isinstance(each, Attribute) and isinstance(each.base, Instance))
            for each in ways
        )
    return loop not in value.loops and _is_on_another_way(value, loop)


def _is_on_another_way(node: Node, loop: Loop) -> bool:
    """Whether it lies in a branch or a `try` that the loop does not lie in."""
    return any(
        (isinstance(each, Attempt) or (isinstance(each, Guard) and each.sort != "exit"))
        and not loop.is_inside(each)
        for each in node.chain()
    )


def reads_what_loop_sets(program: Program, inner: Sequence[Node], loop: Loop) -> bool:
    """Whether the functions among these events name an outer variable or an attribute that `loop` sets."""
    frames = [each for each in inner if isinstance(each, Frame)]
    if not frames:
        return False
    own = set(inner)
    writes = [each for each in program.events(Write, loop) if each not in own]
    attributes = {each.target for each in writes if each.sort == "attribute"}
    for frame in frames:
        definition = frame.function.definition
        local = {each.name for each in definition.parameters}
        local |= {str(each.target) for each in program.events(Write, frame) if each.frame is frame}
        outer = outer_variables(frame)
        variables = {each.target for each in writes if each.sort == "variable" and each.cells in outer}
        if not names_in(definition).isdisjoint((variables - local) | attributes):
            return True
    return False


@remembered
def tries_for_runs(program: Program, loop: Loop) -> frozenset[Span]:
    """The `try` statements in `loop` that catch no error which building could raise."""
    return frozenset(
        attempt.syntax.span
        for attempt in program.events(Attempt, loop)
        if isinstance(attempt.syntax, syntax.Try)
        and all(
            handler.catches
            and _NOT_RAISED_BY_BUILDING.issuperset(
                _LAST_NAMES.findall(code_at(program, place_of(handler.catches, attempt)))
            )
            for handler in attempt.syntax.handlers
        )
    )

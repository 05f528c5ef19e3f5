"""How often code inside a loop runs: on every iteration, again and again, or only a few times."""

from collections.abc import Iterable, Iterator

from trainlint import syntax
from trainlint.facts.flow.invariance import is_loop_variable, varies_with
from trainlint.facts.order.guards import guards, scopes
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Python, Tracing
from trainlint.interpreter.alternatives import are_equal, identity, is_none, options
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.events import Exit, Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Item,
    Operation,
    Tuple,
    Value,
)

_FIRST_ITERATIONS = 2  # `if step < 2:` marks a warm-up, or a look at the first batches
_NEGATIONS = {"is not": "is", "!=": "==", "not in": "in", ">=": "<", ">": "<="}


def _without_not(test: Value, holds: bool) -> tuple[Value, bool]:
    while isinstance(test, Operation) and test.symbol == "not":
        test, holds = test.operands[0], not holds
    return test, holds


def runs_every_iteration(node: Node, loop: Loop) -> bool:
    """Whether no branch in `loop` can skip `node`. Early exits are taken to be rare."""
    return all(guard.kind == "exit" for guard in guards(node, loop))


def repeats_in(program: Program, node: Node, loop: Loop) -> bool:
    """Whether `loop` keeps running `node`: no run-once test, cache, traced function or exit stops that."""
    return _repeats_under(program, node, loop, guards(node, loop))


def _repeats_under(program: Program, node: Node, loop: Loop, tests: Iterable[Guard]) -> bool:
    if scopes(node, Python.CACHES, Tracing.TRACES, until=loop) or _is_followed_by_exit(program, node, loop):
        return False
    return not any(_is_rare_guard(program, guard, loop) for guard in tests)


def repeating_loops(program: Program, node: Node) -> Iterator[Loop]:
    """The loops that keep running `node`, innermost first."""
    return (loop for loop in reversed(node.loops) if repeats_in(program, node, loop))


def loops_going_on_after(program: Program, node: Node) -> Iterator[Loop]:
    """The `repeating_loops`, and those that pick `node` by a name, as in `if phase == "test":`.

    A count such as `epoch == 9` may mark the last iteration. A name says nothing of when it comes.
    """
    for loop in reversed(node.loops):
        tests = (guard for guard in guards(node, loop) if not _picks_by_name(guard, loop))
        if _repeats_under(program, node, loop, tests):
            yield loop


def _picks_by_name(guard: Guard, loop: Loop) -> bool:
    test, _ = _without_not(guard.test, guard.holds)
    operands = test.operands if isinstance(test, Operation) else []
    return any(map(_has_name, operands)) and any(is_loop_variable(operand, loop) for operand in operands)


def _has_name(value: Value) -> bool:
    """True for `"test"` and for `("val", "test")`."""
    if isinstance(value, Constant):
        return isinstance(value.value, str)
    items = (
        value.items if isinstance(value, Tuple) else value.contents if isinstance(value, Container) else []
    )
    return any(isinstance(item, Constant) and _has_name(item) for item in items)


def _is_followed_by_exit(program: Program, node: Node, loop: Loop) -> bool:
    return any(
        event.index > node.index
        and (event.context.straight_from is loop or node.is_inside(event.context.straight_from))
        for event in exits_from(program, loop)
    )


@remembered
def exits_from(program: Program, loop: Loop) -> list[Exit]:
    """The `break`, `return` and `raise` statements that end `loop`."""
    return [
        event
        for event in program.events(Exit, loop)
        if (event.keyword == "break" and event.leaves is loop)
        or (event.keyword in ("return", "raise") and event.leaves.index < loop.index)
    ]


@remembered
def _is_rare_guard(program: Program, guard: Guard, loop: Loop) -> bool:
    if guard.kind == "handler":
        return True
    test, holds = _without_not(guard.test, guard.holds)
    if _only_waits_for_the_end(program, guard, test, loop):
        return False
    if guard.kind == "exit" and _is_flag(test) and guard.test in _tests_for_leaving(program, loop):
        return False  # after `if is_done: break`, the rest runs for as long as the loop does
    if not holds and _starts_unknown(test) and _fills(program, guard, test):
        return True
    if (
        isinstance(test, Operation)
        and test.symbol in ("is", "is not")
        and _only_picks_a_branch(program, guard, test.operands[0], loop)
    ):
        return False
    return _is_rare(program, guard.test, guard.holds, loop)


def _only_waits_for_the_end(program: Program, guard: Guard, flag: Value, loop: Loop) -> bool:
    """Whether `guard` is what follows `if is_done: break`, where only some iteration sets the flag."""
    if guard.kind != "exit" or not isinstance(flag, Carried) or isinstance(flag.following, Constant):
        return False
    return any(
        other.test is guard.test for end in exits_from(program, loop) for other in guards(end, loop)[:1]
    )


@remembered
def _tests_for_leaving(program: Program, loop: Loop) -> set[Value]:
    return {guard.test for leaving in exits_from(program, loop) for guard in guards(leaving, loop)}


def _only_picks_a_branch(program: Program, guard: Guard, tested: Value, loop: Loop) -> bool:
    """Whether `guard` is like `if scheduler is None:`, and sets up nothing in place of `tested`."""
    if (
        guard.kind != "branch"
        or not isinstance(guard.syntax, syntax.If)
        or isinstance(tested, (Carried, Item))
        or varies_with(program, tested, loop).always
    ):
        return False
    return not _fills(program, guard, tested)


def _starts_unknown(value: Value) -> bool:
    return isinstance(identity(value, at_first=True), (Attribute, Item))


def _fills(program: Program, guard: Guard, tested: Value) -> bool:
    """Whether the code under `guard` sets the variable, attribute or item that is `tested`."""
    name = tested.attribute if isinstance(tested, Attribute) else None
    return any(
        write.previous is tested or (name and write.target == name) or _sets_item(write, tested)
        for write in program.events(Write, guard)
    )


def _sets_item(write: Write, item: Value) -> bool:
    if not (isinstance(item, Item) and write.owner and write.key):
        return False
    return identity(write.owner) is identity(item.base) and are_equal(write.key, item.key)


def _is_rare(program: Program, test: Value, holds: bool, loop: Loop) -> bool:
    """Whether `test` is shown to come out as `holds` in only a few iterations of `loop`."""
    test, holds = _without_not(test, holds)
    if not isinstance(test, Operation):
        return (_is_flag(test) and not _settles_at(test, holds)) or (not holds and _starts_empty(test))
    symbol, operands = test.symbol, test.operands
    if symbol in _NEGATIONS:
        symbol, holds = _NEGATIONS[symbol], not holds
    match symbol, operands:
        case "and" | "or", _:
            combine = any if holds == (symbol == "and") else all
            return combine(_is_rare(program, part, holds, loop) for part in operands)
        case "hasattr", _:
            return not holds
        case "is" | "==", [_, Constant(value=None)]:
            return holds  # a fallback, or set-up that is done when first needed
        case "is" | "==", [left, Constant(value=bool(wanted))]:
            return _is_rare(program, left, holds == wanted, loop)
        case "in", [_, Container() as collection] if not holds and loop in collection.loops:
            return False  # each iteration fills its own
        case "in", [item, collection]:
            is_cache = any(isinstance(part, Container) and not part.is_exact for part in options(collection))
            is_dict = any(
                isinstance(part, Container) and part.collection == "dict" for part in options(collection)
            )
            return (
                _is_counter(item, loop)
                if holds
                else is_cache or is_dict or not varies_with(program, item, loop).always
            )
        case "==", [left, right]:
            return holds and any(_is_counter(part, loop) or _starts_empty(part) for part in (left, right))
        case "<" | "<=", [left, Constant(value=int(limit))]:
            return holds and limit <= _FIRST_ITERATIONS and (_is_counter(left, loop) or _starts_empty(left))
    return False


def _is_flag(value: Value) -> bool:
    """Whether `value` is a variable that its loop sets only to constants, as in `is_first = False`."""
    if not isinstance(value, Carried):
        return False
    return all(
        isinstance(option, Constant) for option in set(options(value)).difference(options(value.initial))
    )


def _settles_at(flag: Value, holds: bool) -> bool:
    """Whether the first iteration leaves `flag` at `holds` for good: `if not ready: ready = True`."""
    following = flag.following if isinstance(flag, Carried) else None
    if isinstance(following, Choice) and following.test:
        test, is_then = _without_not(following.test, True)
        kept, set_anew = (following.then, following.otherwise)[:: 1 if is_then == holds else -1]
        following = set_anew if test is flag and kept is flag else None
    return isinstance(following, Constant) and bool(following.value) == holds


def _starts_empty(value: Value) -> bool:
    """Whether `value` is a cache or a slot that is filled later, or the length of one."""
    if isinstance(value, Call) and Python.LENGTH in value.roles and value.subject:
        value = value.subject
    return any(is_none(option) or isinstance(option, Container) for option in options(value))


def _is_counter(value: Value, loop: Loop) -> bool:
    """Whether `value` is different in every iteration of `loop`."""
    if isinstance(value, Operation) and value.symbol in ("+", "-"):
        return any(_is_counter(part, loop) for part in value.operands)
    if isinstance(value, Carried) and value.loop is not loop:
        return _is_counter(value.initial, loop)
    if isinstance(value, Carried) and value.following:  # one that is set back counts in cycles
        return not any(
            isinstance(part, Constant) for part in options(value.following) if part is not value.initial
        )
    return is_loop_variable(value, loop)

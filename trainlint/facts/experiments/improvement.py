"""Tests of a new score against the best that a loop has seen so far."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.flow.dataflow import origins
from trainlint.facts.loops import only_counts
from trainlint.facts.objects.aliases import writes_to
from trainlint.facts.order.conditions import Outcome, conditions, outcomes
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Python, Selection, Training
from trainlint.interpreter.alternatives import identity
from trainlint.interpreter.contexts import Entry, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Tuple,
    Unknown,
    Value,
)

ORDERINGS = ("<", "<=", ">", ">=")


@dataclass(frozen=True)
class Contest:
    """`test` compares a score with `best`, which `loop` keeps from earlier scores."""

    test: Value
    best: Value
    loop: Loop
    better: bool | None  # the outcome that means an improvement, where the code shows it


def contests_around(program: Program, node: Node) -> Iterator[tuple[Contest, bool]]:
    """The contests that decide whether it runs, each with the outcome that leads to it."""
    for test, holds in conditions(program, node):
        if contest := contest_of(program, test):
            yield contest, holds


def may_have_contest(program: Program, node: Node) -> bool:
    """A quick test: a score is compared with earlier ones only in a loop, or with what one has carried."""
    return bool(node.loops) or node.entry in _carrying_entries(program)


@remembered
def _carrying_entries(program: Program) -> set[Entry]:
    return {each.entry for each in program.trace.derived_by_class.get(Carried, ()) if each.following}


def improvement_around(program: Program, node: Node) -> Contest | None:
    """The contest that a score has won when it runs."""
    return next((each for each, holds in contests_around(program, node) if each.better is holds), None)


def record_write(program: Program, contest: Contest) -> Write | None:
    """The statement that notes a new best score, on the branch of an improvement."""
    best = contest.best
    if not isinstance(best, Carried):
        return None
    writes = writes_to(program, best)
    if not writes or contest.better is None:
        return None
    return _first_writes_by_outcome(program, writes[0]).get((contest.test, contest.better))


@remembered
def _first_writes_by_outcome(program: Program, first: Write) -> dict[Outcome, Write]:
    """Among the writes to what `first` sets, the earliest that each outcome directly leads to."""
    found: dict[Outcome, Write] = {}
    for write in writes_to(program, first):
        for each in set(conditions(program, write)).difference(
            conditions(program, write.context.straight_from)
        ):
            found.setdefault(each, write)
    return found


def new_values(cell: Carried) -> Iterator[tuple[Value, list[Outcome]]]:
    """What a pass may leave in the cell other than what it found, each with the test that picks it."""
    pending: list[tuple[Value, list[Outcome]]] = [(cell.following, [])] if cell.following else []
    seen: set[Value] = {cell}
    while pending:
        value, picked_by = pending.pop()
        if isinstance(value, Choice) and value not in seen:
            for way, holds in ((value.then, True), (value.otherwise, False)):
                pending.append((way, picked_by + (outcomes(value.test, holds) if value.test else [])))
        elif isinstance(value, Carried) and value not in seen:
            pending += [(each, picked_by) for each in (value.initial, value.following) if each]
        elif not isinstance(value, (Choice, Carried)):
            yield value, picked_by
            continue
        seen.add(value)


@remembered
def contest_of(program: Program, test: Value) -> Contest | None:
    match test:
        case Operation() if test.symbol in ORDERINGS:
            sides = test.operands
        case Call(arguments=[_, _]):
            sides = test.arguments
        case _:
            return None
    ingredients = [_ingredients(side) for side in sides]
    scores = _measurements([each for side in ingredients for each in side])
    for position, side in enumerate(ingredients):
        for each in side:
            contest = None
            if isinstance(each, Carried):
                contest = _against_record(test, each, position, scores)
            elif isinstance(each, Call) and Python.NUMERIC in each.roles and len(sides) == 2:
                contest = _against_history(test, each, position, _measurements(ingredients[1 - position]))
            if contest:
                return contest
    return None


def _against_record(test: Value, best: Carried, position: int, scores: set[Value]) -> Contest | None:
    if best.loop not in test.loops and best.loop.sort != "callers":
        return None
    if Selection.IS_BETTER in test.roles:
        return Contest(test, best, best.loop, True)
    found = None
    for value, picked_by in new_values(best):
        made_from = _ingredients(value)
        if scores.isdisjoint(_measurements(made_from)):
            continue
        if best not in made_from:
            better = next((holds for each, holds in reversed(picked_by) if each is test), None)
        elif (better := _better_by(test, value, position)) is None:
            continue  # a sum or a running average
        if found is None or found.better is None:
            found = Contest(test, best, best.loop, better)
    return found


def _against_history(test: Value, extreme: Call, position: int, scores: set[Value]) -> Contest | None:
    """`loss <= min(losses)`."""
    better = _better_by(test, extreme, position)
    for history in _ingredients(extreme) if better is not None else ():
        if isinstance(history, Container) and not history.is_exact:
            loop = next((each for each in reversed(test.loops) if each not in history.loops), None)
            kept = _measurements([each for item in history.loose for each in _ingredients(item)])
            if loop and not scores.isdisjoint(kept):
                return Contest(test, history, loop, better)
    return None


def _better_by(test: Value, extreme: Value, position: int) -> bool | None:
    """Which outcome is an improvement, given that the side at `position` is a minimum or a maximum."""
    if not (isinstance(test, Operation) and isinstance(extreme, Call) and extreme.row.note in ("min", "max")):
        return None
    holds_if_lower = test.symbol.startswith("<") == (position == 1)
    return holds_if_lower == (extreme.row.note == "min")


def _ingredients(value: Value) -> list[Value]:
    """It and the numbers that it is worked out from, back to a model, a cell or unknown code."""

    def is_arithmetic(each: Value) -> bool:
        if isinstance(each, Call):
            return each.keeps_nothing and Training.FORWARD not in each.roles
        if isinstance(each, Item):
            return isinstance(each.base, Container)
        return isinstance(each, (Operation, Choice, Tuple))

    return list(origins([value], is_arithmetic))


def _measurements(values: list[Value]) -> set[Value]:
    """Those that are no constant and no count of passes. Two reads of `logs.get("loss")` are one."""
    found = set()
    for each in values:
        match each:
            case Call(receiver=Value() as holder, method="get", arguments=[Constant() as key, *_]):
                found.add(identity(Item(holder, key)))
            case Call(receiver=Value() as meter, method=str(method), given=[]):
                found.add(identity(Attribute(meter, method)))
            case Element() if only_counts(each.loop):
                pass
            case Call() | Item() | Attribute() | Unknown() | Element() | Container():
                found.add(identity(each))
    return found

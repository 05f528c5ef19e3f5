"""Branches and exits: follow each way that is possible, then merge what they leave behind."""

from collections.abc import Callable
from typing import Literal, TypeVar

from trainlint import syntax
from trainlint.interpreter.contexts import Context, Guard
from trainlint.interpreter.evaluation.machine import Departure, Machine, Target
from trainlint.interpreter.evaluation.memory import Cell, Changes
from trainlint.interpreter.events import Exit
from trainlint.interpreter.folding import truth
from trainlint.interpreter.switches import Decision
from trainlint.interpreter.values import Constant, Operation, Value

Path = Callable[[], bool]  # follows some code, and says whether its end is reached
Outcome = tuple[Value | None, Changes]  # a condition, and the state if it holds
S = TypeVar("S", bound=syntax.Syntax)

_MOST_EXIT_GUARDS = 4  # a long chain of returns would otherwise take quadratic time


def branch(
    machine: Machine,
    test: Value,
    then: Path | None,
    otherwise: Path | None,
    at: syntax.Syntax,
    sort: Literal["branch", "handler"] = "branch",
) -> bool:
    known = truth(test)
    _note_decision(machine, test, known, at)
    if known is not None:
        taken = then if known else otherwise
        return taken() if taken else True
    memory = machine.memory
    alive: list[Outcome] = []
    ended: Changes = {}
    for path, holds in ((then, True), (otherwise, False)):
        if path is None:
            alive.append((test, {}))
            continue
        mark = memory.mark()
        guard = machine.enter(Guard(test, holds, sort), at)
        is_reached = path()
        machine.leave(guard)
        changes = memory.undo(mark)
        if is_reached:
            alive.append((test, changes))
        else:
            ended.update(changes)
    merge(machine, alive)
    for (cells, key), value in ended.items():  # a closure made on that way still needs its variables
        if key not in cells.values:
            memory.write(cells, key, value)
    return bool(alive)


def _note_decision(machine: Machine, test: Value, outcome: bool | None, at: syntax.Syntax) -> None:
    decision = machine.trace.decisions.get(at)
    if decision is None:
        decision = machine.trace.decisions[at] = Decision(machine.context.root)
    decision.outcomes.add(outcome)
    if type(test) is Constant:
        decision.constants.append((test, machine.statement))


def choose_between(
    machine: Machine,
    test: Value,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    at: syntax.Syntax,
) -> Value:
    """A branch whose ways give values."""
    results: list[Value] = []

    def keeping(way: Callable[[], Value]) -> Path:
        def follow() -> bool:
            results.append(way())
            return True

        return follow

    branch(machine, test, keeping(then), keeping(otherwise), at)
    return machine.choose(test, results[0], results[-1])


def merge(machine: Machine, outcomes: list[Outcome]) -> None:
    """Write the state in which the first outcome whose condition holds is taken, or else the last."""
    ways: dict[Cell, int] = {}  # how many outcomes change each cell
    for _, changes in outcomes:
        for cell in changes:
            ways[cell] = ways.get(cell, 0) + 1
    for cell, count in ways.items():
        cells, key = cell
        before = None
        if count < len(outcomes):
            before = machine.memory.read(cells, key, cells.are_items or key in machine.rebound)
        merged: Value | None = None
        for condition, changes in reversed(outcomes):
            if value := changes.get(cell, before):
                merged = value if merged is None else machine.choose(condition, value, merged)
        if merged:
            machine.memory.write(cells, key, merged)


def depart(machine: Machine, keyword: str, value: Value | None, at: syntax.Syntax) -> None:
    activation = machine.activation
    loop = activation.loops[-1] if activation.loops else None
    target = None if keyword == "raise" else activation.target if keyword == "return" else loop
    event = machine.emit(Exit(keyword, target.context if target else machine.context.root, value), at)
    if target:
        target.departures.append(Departure(event, machine.memory.changes(target.mark)))
        activation.exits.append(event)


def arrive(
    machine: Machine, target: Target, keyword: str, is_reached: bool
) -> list[tuple[Value | None, Exit]]:
    """Merge in the exits of one keyword. Gives them with their conditions."""
    departures = [each for each in target.departures if each.exit.keyword == keyword]
    if not departures:
        return []
    activation = machine.activation
    activation.exits = [e for e in activation.exits if e.leaves is not target.context or e.keyword != keyword]
    if (
        len(departures) == 1
        and not is_reached
        and departures[0].changes == machine.memory.changes(target.mark)
    ):
        return [(None, departures[0].exit)]
    conditions = [_condition(machine, each.exit, target.context) for each in departures]
    outcomes: list[Outcome] = [
        (test, each.changes) for test, each in zip(conditions, departures, strict=True)
    ]
    at_the_end = machine.memory.undo(target.mark)
    if is_reached:
        outcomes.append((None, at_the_end))
    merge(machine, outcomes)
    return [(test, each.exit) for test, each in zip(conditions, departures, strict=True)]


def guards_rest(execute: Callable[[Machine, S], bool]) -> Callable[[Machine, S], bool]:
    """For a compound statement: what follows it runs only if none of its exits was taken."""

    def execute_and_guard(machine: Machine, node: S) -> bool:
        around, earlier = machine.context, len(machine.activation.exits)
        is_reached = execute(machine, node)
        machine.context = around
        for event in machine.activation.exits[earlier : earlier + _MOST_EXIT_GUARDS]:
            machine.enter(Guard(_condition(machine, event, around), False, "exit"), node)
        return is_reached

    return execute_and_guard


def _condition(machine: Machine, event: Exit, around: Context) -> Value:
    tests: list[Value] = [
        guard.test if guard.holds else machine.derive(Operation("not", [guard.test]), guard.syntax)
        for guard in event.chain(around)
        if type(guard) is Guard
    ]
    if len(tests) > 1:
        return machine.derive(Operation("and", tests[::-1]), event.syntax)
    return tests[0] if tests else Constant(True)

"""Branches and jumps: follow each possible path, then merge the states that the paths end in."""

from collections.abc import Callable, Iterable
from typing import Literal, TypeVar

from trainlint import syntax
from trainlint.interpreter.contexts import Context, Guard, Loop, Unrolled
from trainlint.interpreter.evaluation.machine import Jump, Machine, Target
from trainlint.interpreter.evaluation.memory import Cell, Changes
from trainlint.interpreter.events import Exit
from trainlint.interpreter.folding import truth
from trainlint.interpreter.switches import Decision
from trainlint.interpreter.values import Constant, Operation, Value

Path = Callable[[], bool]  # follows some code, and says whether its end is reached
Outcome = tuple[Value | None, Changes]  # a condition, and the state if it holds
S = TypeVar("S", bound=syntax.Syntax)

_MAX_EXIT_GUARDS = 4  # a long chain of returns would otherwise take quadratic time


def branch(
    machine: Machine,
    test: Value,
    then: Path | None,
    otherwise: Path | None,
    at: syntax.Syntax,
    kind: Literal["branch", "handler"] = "branch",
) -> bool:
    """Follow `then`, `otherwise` or both, by what is known of `test`. Return whether any falls through."""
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
        guard = machine.enter(Guard(test, holds, kind), at)
        is_reached = path()
        machine.leave(guard)
        changes = memory.undo(mark)
        if is_reached:
            alive.append((test, changes))
        else:
            ended.update(changes)
    merge(machine, alive)
    for (cells, key), value in ended.items():  # a closure made on that path still needs its variables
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
    """The value of `then() if test else otherwise()`."""
    results: list[Value] = []

    def keeping(way: Callable[[], Value]) -> Path:
        def follow() -> bool:
            results.append(way())
            return True

        return follow

    branch(machine, test, keeping(then), keeping(otherwise), at)
    return machine.choose(test, results[0], results[-1])


def merge(machine: Machine, outcomes: list[Outcome]) -> None:
    """Join `outcomes` into one state. A cell that differs between them gets a `Choice`."""
    counts: dict[Cell, int] = {}  # how many outcomes change each cell
    for _, changes in outcomes:
        for cell in changes:
            counts[cell] = counts.get(cell, 0) + 1
    for cell, count in counts.items():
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


def record_jump(machine: Machine, keyword: str, value: Value | None, at: syntax.Syntax) -> None:
    """Record a `return`, `break`, `continue` or `raise`, and save the state for its target."""
    activation = machine.activation
    loop = activation.loops[-1] if activation.loops else None
    target = None if keyword == "raise" else activation.target if keyword == "return" else loop
    event = machine.emit(Exit(keyword, target.context if target else machine.context.root, value), at)
    if target:
        target.jumps.append(Jump(event, machine.memory.changes(target.mark)))
        activation.exits.append(event)


def merge_jumps(
    machine: Machine, target: Target, keyword: str, is_reached: bool
) -> list[tuple[Value | None, Exit]]:
    """Merge the states of the `keyword` jumps to `target`. Return the jumps with their conditions."""
    jumps = [jump for jump in target.jumps if jump.exit.keyword == keyword]
    if not jumps:
        return []
    activation = machine.activation
    activation.exits = [e for e in activation.exits if e.leaves is not target.context or e.keyword != keyword]
    if len(jumps) == 1 and not is_reached and jumps[0].changes == machine.memory.changes(target.mark):
        return [(None, jumps[0].exit)]
    conditions = [_condition(machine, jump.exit, jump.exit.chain(target.context)) for jump in jumps]
    outcomes: list[Outcome] = [(test, jump.changes) for test, jump in zip(conditions, jumps, strict=True)]
    at_the_end = machine.memory.undo(target.mark)
    if is_reached:
        outcomes.append((None, at_the_end))
    merge(machine, outcomes)
    return [(test, jump.exit) for test, jump in zip(conditions, jumps, strict=True)]


def guards_rest(execute: Callable[[Machine, S], bool]) -> Callable[[Machine, S], bool]:
    """Decorate a compound statement's handler, so that the code after it is guarded by its jumps.

    After `if done: return`, the rest of the block runs only if `done` is false.
    """

    def execute_and_guard(machine: Machine, node: S) -> bool:
        around, earlier = machine.context, len(machine.activation.exits)
        is_reached = execute(machine, node)
        machine.context = around
        for event in machine.activation.exits[earlier : earlier + _MAX_EXIT_GUARDS]:
            contexts = list(event.chain(around))
            if not any(isinstance(context, (Loop, Unrolled)) for context in contexts):
                # The earlier jumps in this statement have just got guards of their own.
                contexts = [
                    context for context in contexts if type(context) is not Guard or context.kind != "exit"
                ]
            machine.enter(Guard(_condition(machine, event, contexts), False, "exit"), node)
        return is_reached

    return execute_and_guard


def _condition(machine: Machine, event: Exit, contexts: Iterable[Context]) -> Value:
    """The condition under which `event` is reached through `contexts`, which are innermost first."""
    tests: list[Value] = [
        guard.test if guard.holds else machine.derive(Operation("not", [guard.test]), guard.syntax)
        for guard in contexts
        if type(guard) is Guard
    ]
    if len(tests) > 1:
        return machine.derive(Operation("and", tests[::-1]), event.syntax)
    return tests[0] if tests else Constant(True)

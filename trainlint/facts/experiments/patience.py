"""Counters of the passes without an improvement, which stop training at a limit."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import number
from trainlint.facts.experiments.improvement import (
    ORDERINGS,
    Contest,
    contest_of,
    contests_around,
    new_values,
)
from trainlint.facts.flow.dataflow import direct_uses, inputs, origins
from trainlint.facts.objects.aliases import writes_to
from trainlint.facts.order.conditions import Outcome, conditions, outcomes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import exits_from
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import trains
from trainlint.frameworks.roles import Graph, Is, Selection, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Carried, Choice, Constant, Element, Operation, Position, Value

_STEP_METHOD = "step"  # of optimizers and schedulers

_LIMITS = (*ORDERINGS, "==", "!=")
_SPIKE = 1.5
_SCALINGS = ("*", "/", "**")
_RESTARTS = frozenset({Selection.CHANGES_RATE, Graph.ASSIGNS, Training.MAKES_OPTIMIZER, Training.LOADS_STATE})


@dataclass(frozen=True)
class Patience:
    count: Operation  # `stale + 1`
    cell: Carried
    contest: Contest
    limit: Outcome  # the test that stops training


@remembered
def patience_counters(program: Program) -> list[Patience]:
    found = []
    for count in program.events(Operation):
        cell = _incremented_cell(count) if count.symbol in ("+", "-") else None
        if cell is None:
            continue
        lost = [each for each, holds in contests_around(program, count) if each.better is not holds]
        lost = [each for each in lost if not _detects_spikes(program, each.test)]
        limit = next(_limits_on(program, cell, count), None) if lost else None
        if limit and trains(program, cell.loop).possibly:
            found.append(Patience(count, cell, lost[0], limit))
    return found


def _detects_spikes(program: Program, test: Value) -> bool:
    """`loss > 3 * best` asks for more than a failure to improve."""
    products = [each for each in inputs(test) if isinstance(each, Operation) and each.symbol == "*"]
    return any((number(program, factor) or 0) >= _SPIKE for each in products for factor in each.operands)


@remembered
def early_stops(program: Program) -> list[tuple[Contest, Outcome]]:
    """The tests that end a loop by the time since its last improvement, however that is kept."""
    return list(_early_stops(program))


def _early_stops(program: Program) -> Iterator[tuple[Contest, Outcome]]:
    counted = {each.limit[0]: each for each in patience_counters(program)}
    yield from ((each.contest, each.limit) for each in counted.values())
    for test in program.in_loops(Operation):
        is_new_limit = test.symbol in _LIMITS and test not in counted
        compared = origins(test.operands, _is_sum_or_choice) if is_new_limit else ()
        for choice in compared:
            if not (isinstance(choice, Choice) and choice.test and _picks_a_count(choice)):
                continue
            contests = (contest_of(program, each) for each, _ in outcomes(choice.test, True))
            if (contest := next(filter(None, contests), None)) and trains(program, contest.loop).possibly:
                stops = [
                    each for loop in test.loops for each in _stops(program, loop, test) if each[0] is test
                ]
                yield from ((contest, limit) for limit in stops[:1])
                break


def _picks_a_count(choice: Choice) -> bool:
    ways = (choice.then, choice.otherwise)
    return any(isinstance(way, (Constant, Element, Position)) or _incremented_cell(way) for way in ways)


def _incremented_cell(value: Value) -> Carried | None:
    match value:
        case Operation(symbol="+" | "-", operands=[Carried() as cell, Constant(value=1)]):
            return cell
        case Operation(symbol="+", operands=[Constant(value=1), Carried() as cell]):
            return cell
    return None


def carriers(cell: Carried) -> list[Carried]:
    """The cell in each loop that keeps it from pass to pass, innermost first."""
    found = [cell]
    while isinstance(initial := found[-1].initial, Carried):
        found.append(initial)
    return found


def _limits_on(program: Program, cell: Carried, value: Value) -> Iterator[Outcome]:
    """The comparisons of this new value of the cell that end a loop around it."""
    for carrier in carriers(cell):
        for test, holds in _stops(program, carrier.loop, value):
            if isinstance(test, Operation) and test.symbol in _LIMITS:
                compared = origins(test.operands, _is_sum_or_choice)
                if any(each is value or each is cell for each in compared):
                    yield test, holds


def _is_sum_or_choice(value: Value) -> bool:
    return isinstance(value, Choice) or (isinstance(value, Operation) and value.symbol in ("+", "-"))


def _stops(program: Program, loop: Loop, inside: Node) -> list[Outcome]:
    if loop.sort in ("for", "while"):
        found = outcomes(loop.test, False) if loop.test else []
        return found + [
            each for stop in exits_from(program, loop) for each in conditions(program, stop, loop)
        ]
    # The loop is the caller's or the framework's, which is told to stop by a call, a flag or the result.
    found = outcomes(inside.entry.result, True) if inside.entry.result else []
    for request in program.calls(Selection.STOPS, inside=inside.entry):
        found += conditions(program, request)
    for write in program.events(Write, inside.entry):
        if write.sort == "attribute" and isinstance(write.value, Constant):
            found += conditions(program, write) if write.value.value is True else []
        elif write.sort == "attribute":
            found += outcomes(write.value, True)
    return found


def is_never_reset(program: Program, patience: Patience) -> bool:
    """Whether counting is certainly all that happens to the counter while training goes on."""
    cells = carriers(patience.cell)
    own = [each for each in cells if each.loop.sort != "callers"] or cells
    if not all(_incremented_cell(value) in cells for value, _ in new_values(own[-1])):
        return False
    if own[-1].loop.sort == "callers":  # another method may be there for the caller to reset it
        return sum(_incremented_cell(write.value) is None for write in writes_to(program, patience.cell)) <= 1
    return not any(
        call.is_opaque and _is_given_holder(call, patience.cell)
        for call in program.events(Call, own[-1].loop)
        if any(test is patience.contest.test for test, _ in conditions(program, call)[:1])
    )


def _is_given_holder(call: Call, cell: Carried) -> bool:
    handed = [each for value in (call.receiver, *call.given) if value for each in options(value)]
    return any(cell.cells in (each.attributes, getattr(each, "entries", None)) for each in handed)


def is_budget_of_restarts(program: Program, patience: Patience) -> bool:
    """Whether it is a budget of learning-rate cuts or restarts, which an improvement need not refill."""
    count = patience.count
    scaled = direct_uses(program, count) + direct_uses(program, patience.cell)
    if any(isinstance(each, Operation) and each.symbol in _SCALINGS for each in scaled):
        return True
    branch, *_ = guards(count)
    if any(_tests_another_count(test, patience) for test, _ in conditions(program, count)):
        return True
    events: list[Write | Call] = [*program.events(Write, branch), *program.events(Call, branch)]
    return any(
        _changes_course(program, event)
        for event in events
        if not _is_at_limit(program, event, patience, branch)
    )


def _tests_another_count(test: Value, patience: Patience) -> bool:
    compared = origins(test.operands, _is_sum_or_choice) if isinstance(test, Operation) else ()
    return any(
        each is not patience.count and _incremented_cell(each) and guards(each, patience.cell.loop)
        for each in compared
    )


def _is_at_limit(program: Program, event: Node, patience: Patience, branch: Guard) -> bool:
    return patience.limit in conditions(program, event, branch)


def _changes_course(program: Program, event: Write | Call) -> bool:
    if isinstance(event, Write):
        is_scaled = isinstance(event.value, Operation) and event.value.symbol in _SCALINGS
        sets_foreign_item = event.sort == "item" and event.cells is None
        return sets_foreign_item or (is_scaled and (event.owner or event.previous) is not None)
    if not event.roles.isdisjoint(_RESTARTS) or event.method == _STEP_METHOD or Graph.RUNS in event.roles:
        return True
    return event.is_opaque and any(program.is_a(each, Is.OPTIMIZER) for each in event.given)

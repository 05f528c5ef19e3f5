"""Whether what depends on the epoch still holds in the epochs that an early stop has so far cut off."""

from trainlint.facts import Program
from trainlint.facts.api_names import COMPUTING_PACKAGES, RECORDING_NAMES, SAVING_NAMES, words
from trainlint.facts.constants import number
from trainlint.facts.experiments.patience import Patience, carriers
from trainlint.facts.flow.dataflow import is_same_each_pass, is_stand_in, is_text, origins
from trainlint.facts.libraries import last_name, package_of
from trainlint.facts.loops import only_counts, range_bounds
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.order.conditions import conditions, outcomes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import exits_from, runs_every_pass
from trainlint.facts.program import grouped, remembered
from trainlint.frameworks.roles import Data, Python, Ranks, Schedule
from trainlint.interpreter.alternatives import are_equal, identity, options
from trainlint.interpreter.contexts import Entry, Guard, Loop, Node
from trainlint.interpreter.events import Assertion, Removal, Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Constant,
    Container,
    Element,
    Instance,
    Item,
    Operation,
    Position,
    Tuple,
    Value,
)
from trainlint.rules.training.patience_never_reset.rare_branches import (
    TAKE_ANY_COUNT,
    only_prints,
    only_reports,
)

# Schedulers that can be stepped any number of times, and run no function of the program.
_ENDLESS_SCHEDULES = words("""ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR
    ExponentialLR LinearLR MultiStepLR PolynomialLR ReduceLROnPlateau StepLR""")

_DIVISIONS = ("/", "//", "%")


def holds_in_later_epochs(program: Program, loop: Loop) -> bool:
    """Whether every index, divisor, power, argument and schedule is good up to the loop's own bound."""
    events = _events_by_loop_read(program, loop.entry).get(loop, [])
    picks = [(each.base, each.key) for each in events if isinstance(each, Item)]
    picks += [
        (each.owner, each.key)
        for each in events
        if isinstance(each, Write) and each.owner and each.key and not _is_dict(each.owner)
    ]
    return (
        all(_has_room(program, table, key, loop) for table, key in picks if _follows_epoch(key, loop))
        and all(_never_divides_by_zero(each, loop) for each in events if isinstance(each, Operation))
        and all(_has_real_power(program, each, loop) for each in events if isinstance(each, Operation))
        and all(_takes_any_epoch(each, loop) for each in program.events(Call, loop))
        and all(_lasts(each, loop) for each in program.calls(Schedule.MAKES))
        and not any(_follows_epoch(each.test, loop) for each in events if isinstance(each, Assertion))
        and not any(_sets_a_foreign_setting(each, loop) for each in program.events(Write, loop))
        and not _uses_up_a_supply(program, loop)
    )


def later_branches_only_report(program: Program, loop: Loop, patience: Patience) -> bool:
    """Whether each branch on the epoch only prints, or runs from the first epoch and reports or saves."""
    counters = set(carriers(patience.cell))
    breaking = {
        guard.test
        for each in exits_from(program, loop)
        if each.keyword == "break"
        for guard in guards(each, loop)
    }

    def may_be_new(branch: Guard) -> bool:
        if patience.count.is_inside(branch) or (branch.sort == "exit" and branch.test in breaking):
            return False
        tests = [test for test, _ in outcomes(branch.test, branch.holds) if test is not patience.contest.test]
        parts = (each for test in tests for each in _formula(test) if each not in counters)
        is_at_stop = patience.limit in (*conditions(program, branch), *outcomes(branch.test, branch.holds))
        return not is_at_stop and any(_is_epoch(each, loop) or _counts_on(each, loop) for each in parts)

    events = _events_by_loop_read(program, loop.entry).get(loop, [])
    return all(
        only_reports(program, each)
        if _runs_in_first_epoch(program, each, loop)
        else only_prints(program, each)
        for each in events
        if isinstance(each, Guard) and may_be_new(each)
    )


def _runs_in_first_epoch(program: Program, branch: Guard, loop: Loop) -> bool:
    """As `epoch % k == 0` does, if the epochs count from 0."""

    def is_first(test: Value, holds: bool) -> bool:
        match test:
            case Operation(symbol="or") if holds:
                return any(is_first(each, holds) for each in test.operands)
            case Operation(symbol="==" | "!=", operands=[Operation(symbol="%", operands=[epoch, _]), rest]):
                is_zero = isinstance(epoch, Element) and _is_epoch(epoch, loop) and number(program, rest) == 0
                return is_zero and holds == (test.symbol == "==")
        return False

    bounds = range_bounds(iterated(loop))
    if not bounds or not (bounds[0] is None or number(program, bounds[0]) == 0):
        return False
    return is_first(branch.test, branch.holds)


@remembered
def _events_by_loop_read(program: Program, entry: Entry) -> dict[Loop, list[Node]]:
    """For each loop, the events with a key, divisor, base or test that is worked out from its passes."""
    read: list[tuple[Node, Value]] = [
        *((each, each.key) for each in program.events(Item, entry)),
        *((each, each.key) for each in program.events(Write, entry) if each.key),
        *(
            (each, each.operands[-1])
            for each in program.events(Operation, entry)
            if each.symbol in _DIVISIONS
        ),
        *((each, each.operands[0]) for each in program.events(Operation, entry) if each.symbol == "**"),
        *((each, each.test) for each in program.events(Assertion, entry)),
        *((each, each.test) for each in program.events(Guard, entry)),
    ]
    return grouped(
        (loop, event)
        for event, value in read
        for loop in {each.loop for each in _formula(value) if isinstance(each, (Position, Element, Carried))}
    )


def _formula(value: Value) -> list[Value]:
    """The parts of the number or the text that it is."""

    def is_step(each: Value) -> bool:
        converts = isinstance(each, Call) and (each.api or "").startswith((*TAKE_ANY_COUNT, "math."))
        return converts or isinstance(each, (Operation, Tuple)) or is_text(each) or is_stand_in(each)

    return list(origins([value], is_step))


def _follows_epoch(value: Value, loop: Loop) -> bool:
    return any(_is_epoch(each, loop) or _counts_on(each, loop) for each in _formula(value))


def _is_epoch(value: Value, loop: Loop) -> bool:
    if isinstance(value, Position):
        return value.loop is loop
    return isinstance(value, Element) and value.loop is loop and only_counts(loop)


def _counts_on(value: Value, loop: Loop) -> bool:
    """Whether it is a count of epochs or steps that is kept by hand."""
    if not (isinstance(value, Carried) and value.loop is loop):
        return False
    steps = (each for each in options(value) if isinstance(each, Operation) and each.symbol in ("+", "-"))
    return any(isinstance(each.operands[1], Constant) and value in _formula(each) for each in steps)


def _is_dict(table: Value) -> bool:
    return all(isinstance(each, Container) and each.collection == "dict" for each in options(table))


def _has_room(program: Program, table: Value, key: Value, loop: Loop) -> bool:
    """Whether the key is the plain epoch, and the table has a place for each one."""
    if isinstance(key, Tuple):
        key, *others = key.items
        if any(_follows_epoch(each, loop) for each in others):
            return False
    bounds = range_bounds(iterated(loop))
    if not bounds or not all(
        _is_epoch(each, loop) or not _follows_epoch(each, loop) for each in options(key)
    ):
        return False
    start, stop, _ = bounds
    if (start is None or number(program, start) == 0) and any(
        each.sort == "append" and each.owner is table and runs_every_pass(each, loop)
        for each in program.events(Write, loop)
    ):
        return True
    if isinstance(stop, Call) and Python.LENGTH in stop.roles and stop.subject is table:
        return True
    size = _size_of(table)
    room, needed = number(program, size), number(program, stop)
    return bool(size and are_equal(size, stop)) or (
        room is not None and needed is not None and room >= needed
    )


def _size_of(table: Value) -> Value | None:
    match table:
        case Tuple():
            return Constant(len(table.items))
        case Container() if table.is_exact and table.collection == "list":
            return Constant(len(table.contents))
        case Call(arguments=[shape, *_]) if Data.SHAPED in table.roles:
            return next(iter(shape.items), None) if isinstance(shape, Tuple) else shape
    return None


def _never_divides_by_zero(operation: Operation, loop: Loop) -> bool:
    """A divisor that only grows with the epoch is no nearer to zero later."""
    if operation.symbol not in _DIVISIONS:
        return True
    left, divisor = operation.operands
    is_formatting = isinstance(left, Constant) and isinstance(left.value, str)
    return is_formatting or _only_grows(divisor, loop)


def _has_real_power(program: Program, operation: Operation, loop: Loop) -> bool:
    """A root of a base that has fallen below zero is complex, and a negative power of zero fails."""
    if operation.symbol != "**":
        return True
    base, power = operation.operands
    amount = number(program, power)
    return (isinstance(amount, int) and amount >= 0) or _only_grows(base, loop)


def _only_grows(value: Value, loop: Loop) -> bool:
    return all(_keeps_growing(each, loop) for each in _formula(value) if _follows_epoch(each, loop))


def _keeps_growing(step: Value, loop: Loop) -> bool:
    if not isinstance(step, Operation):
        return last_name(step) not in ("cos", "sin", "tan")
    if any(isinstance(each, Constant) and str(each.value).startswith("-") for each in step.operands):
        return False
    return step.symbol in ("+", "*", "**") or (
        step.symbol == "/" and not _follows_epoch(step.operands[1], loop)
    )


def _takes_any_epoch(call: Call, loop: Loop) -> bool:
    if call.function or not any(_follows_epoch(each, loop) for each in call.given):
        return True
    is_logarithm = last_name(call) == "log" and package_of(call) in COMPUTING_PACKAGES
    if (is_logarithm or package_of(call) == "math") and not (call.api or "").startswith(TAKE_ANY_COUNT):
        return all(_only_grows(each, loop) for each in call.given)
    if call.api == "builtins.open":
        modes = [*call.arguments[1:2], call.keywords.get("mode")]
        return any(isinstance(each, Constant) and str(each.value).startswith(("w", "a")) for each in modes)
    return (
        is_text(call)
        or (call.api or "").startswith(TAKE_ANY_COUNT)
        or last_name(call) in RECORDING_NAMES | SAVING_NAMES
        or not call.roles.isdisjoint({Ranks.SETS_EPOCH, Schedule.ADVANCES, Python.COUNTS, Python.SAME_ITEMS})
        or isinstance(call.receiver, Container)
    )


def _lasts(schedule: Call, loop: Loop) -> bool:
    """Whether it has no last step, or is laid out over all the batches of all the epochs."""
    if last_name(schedule) in _ENDLESS_SCHEDULES or package_of(schedule) != "torch":
        return True
    bounds = range_bounds(iterated(loop))
    epochs, steps = schedule.keywords.get("epochs"), schedule.keywords.get("steps_per_epoch")
    return bool(bounds and epochs and steps and are_equal(epochs, bounds[1]) and Python.LENGTH in steps.roles)


def _sets_a_foreign_setting(write: Write, loop: Loop) -> bool:
    """A library may accept only a range of values, as for the rate of a dropout."""
    is_foreign = write.sort == "attribute" and write.owner and not isinstance(identity(write.owner), Instance)
    return bool(is_foreign) and isinstance(write.value, Operation) and _follows_epoch(write.value, loop)


def _uses_up_a_supply(program: Program, loop: Loop) -> bool:
    drawn = [each.subject for each in program.calls(Data.NEXT_ITEM, inside=loop) if each.subject]
    refilled = {each.owner for each in program.events(Write, loop) if each.sort == "append"}
    drawn += [
        each.owner
        for each in program.events(Removal, loop)
        if not each.empties and each.owner not in refilled
    ]
    return any(is_same_each_pass(each, loop) for each in drawn)

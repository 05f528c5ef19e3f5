"""Whether code that depends on the epoch still works in the epochs that the early stop has cut off."""

from trainlint.api import Program
from trainlint.api.data import RESHAPING, lists_filled_by, readers_of_lists
from trainlint.api.flow import (
    ANYTHING,
    are_equal,
    first_extent,
    formats_or_prints,
    is_loop_variable,
    is_string_literal,
    number,
    options,
    sources_of,
    stays_same_object,
)
from trainlint.api.libraries import (
    COMPUTING_PACKAGES,
    RECORDING_NAMES,
    SAVING_NAMES,
    last_name,
    package_of,
    words,
)
from trainlint.api.objects import identity
from trainlint.api.order import runs_every_iteration
from trainlint.api.roles import Data, Python, Ranks, Schedule
from trainlint.api.trace import (
    Assertion,
    Call,
    Constant,
    Container,
    Instance,
    Item,
    Loop,
    Node,
    Operation,
    Removal,
    Tuple,
    Value,
    Write,
)
from trainlint.rules.training.patience_never_reset.epochs import DIVISIONS, FORMULA, Epochs, takes_any_count

# Schedulers that can be stepped any number of times, and run no function of the program.
_ENDLESS_SCHEDULERS = words("""ConstantLR CosineAnnealingLR CosineAnnealingWarmRestarts CyclicLR
    ExponentialLR LinearLR MultiStepLR PolynomialLR ReduceLROnPlateau StepLR""")
_PAIRING = words("plot semilogy")  # their arguments must be equally long


def works_in_later_epochs(program: Program, epochs: Epochs) -> bool:
    """Whether every index, divisor, power, argument, scheduler and list is good up to the loop's bound."""
    loop = epochs.loop
    lookups = [(item.base, item.key) for item in epochs.readers(Item)]
    lookups += [
        (write.owner, write.key)
        for write in epochs.readers(Write)
        if write.owner and write.key and not _is_dict(write.owner)
    ]
    return (
        all(_has_room(program, table, key, epochs) for table, key in lookups if epochs.affect(key))
        and all(_stays_defined(program, operation, epochs) for operation in epochs.readers(Operation))
        and all(_takes_any_epoch(program, call, epochs) for call in program.events(Call, loop))
        and all(_lasts_to_the_end(scheduler, epochs) for scheduler in program.calls(Schedule.MAKES))
        and not any(epochs.affect(assertion.test) for assertion in epochs.readers(Assertion))
        and not any(_sets_library_attribute(write, epochs) for write in program.events(Write, loop))
        and not _may_run_out_of_items(program, loop)
        and takes_more_entries(program, loop)
    )


def _is_dict(table: Value) -> bool:
    return all(isinstance(option, Container) and option.collection == "dict" for option in options(table))


def _has_room(program: Program, table: Value, key: Value, epochs: Epochs) -> bool:
    """Whether `key` is the plain epoch, and `table` has a place for each epoch."""
    if isinstance(key, Tuple):
        key, *other_axes = key.items
        if any(map(epochs.affect, other_axes)):
            return False
    stop = epochs.stop
    if not stop or any(epochs.affect(option) and not epochs.is_number(option) for option in options(key)):
        return False
    if epochs.start_at_zero and any(
        write.kind == "append" and write.owner is table and runs_every_iteration(write, epochs.loop)
        for write in program.events(Write, epochs.loop)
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
    return first_extent(table)


def _stays_defined(program: Program, operation: Operation, epochs: Epochs) -> bool:
    """Whether a division or a power is safe from a divisor or a base that falls to zero or below."""
    left, right = operation.operands
    if operation.symbol in DIVISIONS:
        return is_string_literal(left) or _only_grows(program, right, epochs)  # `%` also formats
    exponent = number(program, right)
    return (isinstance(exponent, int) and exponent >= 0) or _only_grows(program, left, epochs)


def _only_grows(program: Program, value: Value, epochs: Epochs) -> bool:
    def grows(part: Value) -> bool:
        if not isinstance(part, Operation):
            return last_name(part) not in ("cos", "sin", "tan")
        if any(
            isinstance(operand, Constant) and str(operand.value).startswith("-") for operand in part.operands
        ):
            return False
        return part.symbol in ("+", "*", "**") or (part.symbol == "/" and not epochs.affect(part.operands[1]))

    return all(grows(part) for part in sources_of(program, [value], FORMULA) if epochs.affect(part))


def _takes_any_epoch(program: Program, call: Call, epochs: Epochs) -> bool:
    if call.function or takes_any_count(call) or not any(map(epochs.affect, call.given)):
        return True
    if package_of(call) == "math" or (last_name(call) == "log" and package_of(call) in COMPUTING_PACKAGES):
        return all(_only_grows(program, given, epochs) for given in call.given)
    if call.api == "builtins.open":  # there may be no file to read for a later epoch
        modes = [*call.arguments[1:2], call.keywords.get("mode")]
        return any(isinstance(mode, Constant) and str(mode.value).startswith(("w", "a")) for mode in modes)
    return (
        formats_or_prints(call)
        or last_name(call) in RECORDING_NAMES | SAVING_NAMES
        or not call.roles.isdisjoint({Ranks.SETS_EPOCH, Schedule.ADVANCES, Python.COUNTS, Python.SAME_ITEMS})
        or isinstance(call.receiver, Container)
    )


def _lasts_to_the_end(scheduler: Call, epochs: Epochs) -> bool:
    """Whether `scheduler` is endless, or is like `OneCycleLR(epochs=n, steps_per_epoch=len(loader))`."""
    if last_name(scheduler) in _ENDLESS_SCHEDULERS or package_of(scheduler) != "torch":
        return True
    stop, planned, steps = (
        epochs.stop,
        scheduler.keywords.get("epochs"),
        scheduler.keywords.get("steps_per_epoch"),
    )
    return bool(stop and planned and steps and are_equal(planned, stop) and Python.LENGTH in steps.roles)


def _sets_library_attribute(write: Write, epochs: Epochs) -> bool:
    """A library may accept only a range of values, as in `dropout.p = 0.05 * epoch`."""
    is_foreign = write.kind == "attribute" and write.owner and not isinstance(identity(write.owner), Instance)
    return bool(is_foreign) and isinstance(write.value, Operation) and epochs.affect(write.value)


def _may_run_out_of_items(program: Program, loop: Loop) -> bool:
    """Whether `loop` calls `next(items)` or `items.pop()` on something that it does not renew or refill."""
    refilled = {write.owner for write in program.events(Write, loop) if write.kind == "append"}
    supplies = [call.subject for call in program.calls(Data.NEXT_ITEM, inside=loop) if call.subject]
    supplies += [
        removal.owner
        for removal in program.events(Removal, loop)
        if not removal.empties and removal.owner not in refilled
    ]
    return any(stays_same_object(supply, loop).always for supply in supplies)


def takes_more_entries(program: Program, loop: Loop) -> bool:
    """Whether all readers of the lists that `loop` fills are known to take longer ones."""
    readers = readers_of_lists(program, lists_filled_by(program, loop))
    lists = readers.same_length

    def grows_alike(value: Value) -> bool:
        """Whether `value` is one number or text, or has a length that follows from the iterations."""
        if isinstance(value, Constant) or formats_or_prints(value):
            return True
        sources = sources_of(program, [value], ANYTHING.stopping_at(lists.__contains__))
        return any(source in lists or is_loop_variable(source, loop) for source in sources)

    def takes_more(use: Node) -> bool:
        match use:
            case Write(kind="item", owner=Value() as table):
                return use.value not in lists or (isinstance(table, Container) and table.collection == "dict")
            case Operation() if not formats_or_prints(use):
                return all(map(grows_alike, use.operands))
            case Call() if last_name(use) in RESHAPING:
                return False
            case Call(method="index", arguments=[sought]):  # as in `scores.index(max(scores))`
                return sought in readers.uses or sought in readers.holders
            case Call() if Python.LENGTH in use.roles or use.api == "builtins.enumerate":
                return True
            case Call() if last_name(use) in _PAIRING and not all(map(grows_alike, use.arguments)):
                return False
        return readers.takes_any_length(use)

    return not readers.is_unpacked and all(map(takes_more, readers.uses))

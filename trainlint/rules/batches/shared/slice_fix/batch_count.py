"""Code that relies on how many batches a loop takes."""

from trainlint.api import Program, remembered
from trainlint.api.code import variables_in
from trainlint.api.data import (
    generators_running,
    is_only_a_divisor,
    keeps_entries,
    lists_filled_by,
    loops_over,
    readers_of_lists,
)
from trainlint.api.flow import (
    ANYTHING,
    is_alias,
    is_loop_variable,
    is_operation,
    number,
    options,
    reached_by,
    truth,
    uses_of,
)
from trainlint.api.objects import flattened, unpacked
from trainlint.api.roles import Data, Python, Training
from trainlint.api.trace import (
    Call,
    Carried,
    Constant,
    Item,
    Loop,
    Node,
    Operation,
    Position,
    Removal,
    Slice,
    Value,
    Write,
)
from trainlint.rules.batches.shared.slice_fix.batch_order import (
    SAME_ENTRIES,
    is_same_generator,
    picked_entries,
)
from trainlint.rules.batches.shared.slice_fix.batch_width import is_list_of_rows, possible_extents
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.simulation import Slicing
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, key_numbers

_ENDING_SCHEDULE = "torch.optim.lr_scheduler.OneCycleLR"  # raises if it is stepped past its last step
_TAKE_ONE_OR_ALL = frozenset({Data.NEXT_ITEM, Data.SHUFFLES_IN_PLACE, Training.FITS})


def fills_a_fitted_buffer(slicing: Slicing, keeps_rows: bool, keeps_count: bool) -> bool:
    """Whether the loop fills an array that was sized for the rows or the batches that it has now."""
    loop = slicing.loop
    for write in slicing.events(Write):
        if write.kind != "item" or write.owner is None or write.key is None:
            continue
        made = (option for option in options(write.owner) if isinstance(option, Call))
        buffers = [buffer for buffer in made if loop not in buffer.loops and possible_extents(buffer)]
        if isinstance(key := unpacked(write.key)[0], Slice):
            if not (keeps_rows or all(map(_has_room_for_all_rows, buffers))):
                return True
        elif buffers and not keeps_count:
            counters = (number for number in arithmetic([key]) if isinstance(number, Carried))
            if any(counter.loop is loop for counter in counters):
                return True
    return False


def _has_room_for_all_rows(buffer: Call) -> bool:
    """Whether `buffer` is made like `zeros(len(x))`, `zeros(x.shape)` or `zeros_like(x)`."""
    rows = flattened(buffer.given)[0]
    is_same_shape = (buffer.api or "").endswith("_like") or getattr(rows, "attribute", None) == "shape"
    return is_same_shape or counted_array(rows) is not None


def may_overrun_with_more_batches(slicing: Slicing) -> bool:
    """Whether further iterations may overrun a schedule, or an array with one entry for each."""
    receivers = (
        option for call in slicing.events(Call) if call.receiver for option in options(call.receiver)
    )
    if any(isinstance(receiver, Call) and receiver.api == _ENDING_SCHEDULE for receiver in receivers):
        return True
    keys = (write.key for write in slicing.events(Write) if write.key and not isinstance(write.key, Slice))
    return any(is_loop_variable(number, slicing.loop) for number in arithmetic(keys))


def never_ends(slicing: Slicing) -> bool:
    """Whether the loop is an endless stream, which has no last batch for its consumers to count on."""
    loop = slicing.loop
    is_open = slicing.starts_over or loop.test is None or truth(slicing.program, loop.test) is True
    return loop.kind == "while" and is_open and not slicing.exits


def consumers_take_every_batch(program: Program, loop: Loop) -> bool:
    """Whether all code that gets the generator around `loop` takes each batch, however many come."""
    generators = generators_running(program, loop)

    def hands_on(value: Value) -> bool:
        if not isinstance(value, Call):
            return is_alias(value)
        if value.api == "builtins.zip":
            return all(is_same_generator(argument, generators) for argument in value.arguments)
        is_copy = keeps_entries(value) and len(value.arguments) <= 1
        return is_copy or value.api in ("builtins.enumerate", "itertools.cycle")

    def is_harmless(use: Node) -> bool:
        if not isinstance(use, Call):
            return not isinstance(use, (Item, Operation))
        if Python.LENGTH in use.roles:
            return is_only_a_divisor(program, use)
        return hands_on(use) or use.function is not None or not use.roles.isdisjoint(_TAKE_ONE_OR_ALL)

    way = ANYTHING.only_through(hands_on)
    streams = reached_by(program, generators, way)
    uses = uses_of(program, generators, way)
    return all(map(is_harmless, (*streams, *uses))) and _shortened(program).isdisjoint(streams)


def are_entries_counted_elsewhere(program: Program, loop: Loop) -> bool:
    """Whether batches are fetched by position or with `next`, which fails if they become fewer."""
    is_endless = any(outer.kind == "while" for outer in loop.loops if outer.frame is loop.frame)
    draws = [] if is_endless else uses_of(program, generators_running(program, loop), SAME_ENTRIES)
    return any(Data.NEXT_ITEM in draw.roles and draw.loops for draw in draws) or any(
        number(program, entry.key) not in (0, -1)
        and not any(counted_array(part) is entry.base for part in key_numbers(entry.key))
        for entry in picked_entries(program, loop)
    )


def needs_last_entry(program: Program, loop: Loop) -> bool:
    """Whether what `loop` collects reaches any code that is not known to take a shorter list."""
    lists = lists_filled_by(program, loop)
    readers = readers_of_lists(program, [results for results in lists if not is_list_of_rows(results)])
    return (
        not _shortened(program).isdisjoint({*lists, *readers.holders})
        or readers.is_unpacked
        or not all(map(readers.takes_any_length, readers.uses))
    )


@remembered
def _shortened(program: Program) -> set[Value]:
    """The lists that lose entries, as in `results[:-1]` and `results.pop()`."""
    lists = [item.base for item in program.events(Item) if _may_drop_entries(program, item.key)]
    lists += [removal.owner for removal in program.events(Removal) if not removal.empties]
    return {option for shortened in lists for option in options(shortened)}


def _may_drop_entries(program: Program, key: Value) -> bool:
    """`[-k:]` is the one slice that has an entry whenever the list has."""
    if not isinstance(key, Slice):
        return False
    is_from_end = is_operation(key.start, "neg") or (number(program, key.start) or 0) < 0
    return bool(key.stop or (key.start and not is_from_end))


def batch_counters(program: Program, loop: Loop) -> list[Write]:
    """Each `n += 1` and each index of `enumerate`, in `loop` or in a loop that takes its batches."""
    if loop.kind == "callers":
        return []
    loops = [
        loop,
        *loops_over(program, [*lists_filled_by(program, loop), *generators_running(program, loop)]),
    ]

    def counts(write: Write) -> bool:
        match write.value:
            case Operation(symbol="+", operands=[Carried(), Constant(value=1)]):
                return True
        return isinstance(write.value, Position) and write.value.loop in loops

    return [write for counted in loops for write in program.events(Write, counted) if counts(write)]


def has_effect_outside(program: Program, loop: Loop) -> bool:
    """Whether `loop` hands on its batches, or sets anything that code outside it reads."""
    if loop.kind in ("callers", "comprehension") or generators_running(program, loop):
        return True

    def is_read_outside(write: Write) -> bool:
        if write.owner is not None and loop not in write.owner.loops:
            return True
        if write.frame is not loop.frame:
            return False
        file, name, block = variables_in(program, write.context.path), program.node(write), program.node(loop)
        return not (file.is_read_only_in(name, block) and block in file.tree.parents(name))

    return any(map(is_read_outside, program.events(Write, loop)))

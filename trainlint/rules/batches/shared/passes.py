"""Code in a loop that depends on the width of its batches, on their rows or on how many they are."""

from typing import TypeVar

from trainlint.facts import Program
from trainlint.facts.api_names import words
from trainlint.facts.flow.dataflow import is_pass_value, is_text
from trainlint.facts.objects.aliases import flattened, unpacked
from trainlint.facts.program import grouped, remembered
from trainlint.facts.source_code import mentioned_names
from trainlint.frameworks.roles import Data, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Constant,
    Container,
    Item,
    Slice,
    Tuple,
    Value,
)
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol

_FIXED_BATCH_KEYWORDS = frozenset({"batch_input_shape", "batch_shape", "stateful"})
_BATCH_SIZE_KEYWORD = "batch_size"
_ENDING_SCHEDULE = "torch.optim.lr_scheduler.OneCycleLR"  # raises if it is stepped past its last step
# While they train, these refuse a batch that has one value for each channel.
_NEED_SEVERAL_ROWS = words("""batch_norm BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d
    LazyBatchNorm2d SyncBatchNorm""")
_READY_MADE_NETWORKS = ("timm.create_model", "torchvision.models.")  # most of them hold such layers

N = TypeVar("N", bound=Node)

_ONLY_COUNT = frozenset({Python.NUMERIC, Python.COUNTS, Python.SAME_ITEMS, Training.FITS, Training.PREDICT})


def events_of(program: Program, sort: type[N], loop: Loop) -> list[N]:
    return program.events(sort, loop.entry if loop.sort == "callers" else loop)


def in_written_order(shape: list[Value]) -> list[Value]:
    """The extents of a shape, which may be given one by one or as a group. `flattened` starts at the end."""
    return flattened(shape)[::-1]


def is_width_in_a_shape(program: Program, sizes: list[Value], width: int, loop: Loop) -> bool:
    if any(as_symbol(each) in _given_to_calls(program) for each in sizes):
        return True
    if not _FIXED_BATCH_KEYWORDS.isdisjoint(mentioned_names(program)):
        return True
    numbers = [each for call in events_of(program, Call, loop) for each in _shape(call)]
    return any(isinstance(each, Constant) and each.value == width for each in (*numbers, *_extents(program)))


@remembered
def _extents(program: Program) -> list[Value]:
    """What may be the number of rows of a placeholder, an input layer or a state, wherever that is made."""
    found: list[Value] = []
    for call in filter(_shape, program.events(Call)):
        shapes = [each for each in call.given if isinstance(each, (Tuple, Container))]
        found += [first for each in shapes for first in in_written_order([each])[:1]]
        found += in_written_order(call.arguments)[:-1] if Data.SHAPED in call.roles else ()
        found += [each for name, each in call.keywords.items() if name == _BATCH_SIZE_KEYWORD]
    return found


@remembered
def may_refuse_one_row(program: Program) -> bool:
    return not _NEED_SEVERAL_ROWS.isdisjoint(mentioned_names(program)) or any(
        (call.api or "").startswith(_READY_MADE_NETWORKS) for call in program.events(Call)
    )


def fills_a_fitted_buffer(program: Program, loop: Loop, keeps_rows: bool, keeps_passes: bool) -> bool:
    """Whether it fills an array that was made for the rows or the passes that it has now."""
    for write in events_of(program, Write, loop):
        if write.sort != "item" or write.owner is None or write.key is None:
            continue
        key = unpacked(write.key)[0]
        for made in options(write.owner):
            if not isinstance(made, Call) or loop in made.loops or not _shape(made):
                continue
            if not isinstance(key, Slice):
                counts = any(isinstance(each, Carried) and each.loop is loop for each in arithmetic([key]))
                if counts and not keeps_passes:
                    return True
            elif not keeps_rows and not _has_room_for_all(made):
                return True
    return False


def _has_room_for_all(buffer: Call) -> bool:
    """Whether it has one row for each row of some array, as with `zeros(len(x))` and `zeros_like(x)`."""
    first = in_written_order(buffer.given)[0]
    is_copy = (buffer.api or "").endswith("_like") or getattr(first, "attribute", None) == "shape"
    return is_copy or counted_array(first) is not None


def picks_rows_by_a_counter(program: Program, loop: Loop, sizes: list[Value]) -> bool:
    """Whether a call or a key without a slice combines any counter with the size, as `range(k, k + size)`."""
    wanted = set(map(as_symbol, sizes))
    groups = [
        call.given
        for call in events_of(program, Call, loop)
        if not (call.function or is_text(call) or Python.NUMERIC in call.roles)
    ]
    groups += [[each.key] for each in events_of(program, Item, loop)]
    for given in groups:
        numbers = arithmetic(given, lambda each: is_pass_value(each, loop))
        counts = any(isinstance(each, Carried) and _is_counter(each, loop) for each in numbers)
        if counts and not wanted.isdisjoint(map(as_symbol, numbers)):
            return True
    return False


def _is_counter(value: Carried, loop: Loop) -> bool:
    return value.loop is loop and isinstance(value.initial, Constant) and type(value.initial.value) is int


def has_room_for_few_passes(program: Program, loop: Loop) -> bool:
    """Whether further passes may overrun a schedule, or an array with one entry for each."""
    receivers = (call.receiver for call in events_of(program, Call, loop) if call.receiver)
    if any(getattr(each, "api", None) == _ENDING_SCHEDULE for one in receivers for each in options(one)):
        return True
    keys = (
        each.key for each in events_of(program, Write, loop) if each.key and not isinstance(each.key, Slice)
    )
    return any(is_pass_value(each, loop) for key in keys for each in arithmetic([key]))


@remembered
def _given_to_calls(program: Program) -> dict[Value, list[Call]]:
    return grouped((as_symbol(each), call) for call in program.events(Call) for each in _shape(call))


def _shape(call: Call) -> list[Value]:
    """The numbers that it may take for the extent of an array."""
    if call.function or is_text(call) or not call.roles.isdisjoint(_ONLY_COUNT):
        return []
    return flattened(each for each in call.given if not isinstance(each, Container) or each.is_exact)

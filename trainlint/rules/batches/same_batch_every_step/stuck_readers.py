"""A reader of the project that each step asks for a batch, and that has nothing which moves on."""

from collections.abc import Iterator

from trainlint.api import Cause, Doubt, Program, Report, route, step
from trainlint.api.code import syntax
from trainlint.api.flow import ANYTHING, Way, is_loop_variable, sources_of, uses_of
from trainlint.api.objects import Maker, maker_of, unknown_calls_given
from trainlint.api.order import called_context, frames_around, guards, is_counting_loop, self_of
from trainlint.api.roles import Chance, Data, Draws, Host
from trainlint.api.trace import (
    Attribute,
    Call,
    Carried,
    Frame,
    Guard,
    Instance,
    Item,
    Loop,
    Removal,
    Slice,
    Unknown,
    Value,
    Write,
)
from trainlint.api.training import updates
from trainlint.rules.batches.same_batch_every_step.drawn_once import draws_batch, is_named_as_trial

_MOVING_ROLES = {Data.NEXT_ITEM, Data.SHUFFLES_IN_PLACE, Host.READS_CLOCK}


def stuck_readers(program: Program, reported: list[Value]) -> Iterator[Report | Doubt]:
    told = {frame.call for draw in reported for frame in frames_around(draw)}
    for draw in program.in_loops(Call):
        if (
            draw.function
            and draw not in told
            and _may_be_reader(program, draw)
            and not is_named_as_trial(draw)
        ):
            frame = called_context(program, draw)
            is_in_steps = updates(program, draw.loops[-1]) and all(map(is_counting_loop, draw.loops))
            if isinstance(frame, Frame) and is_in_steps and (found := _judge(program, draw, frame)):
                yield found


def _may_be_reader(program: Program, call: Call) -> bool:
    """Whether `call` draws a batch, or is a method that gets no argument and cuts `rows[at : at + size]`."""
    if draws_batch(program, call):
        return True
    frame = called_context(program, call)
    if not (isinstance(frame, Frame) and frame.function.owner and len(call.given) == 1):
        return False
    keys = (cut.key for cut in program.events(Item, frame) if cut.frame is frame)
    return any(
        isinstance(key, Slice) and isinstance(stop := key.syntax.stop, syntax.Operator) and stop.symbol == "+"
        for key in keys
        if isinstance(key.syntax, syntax.Slice)
    )


def _judge(program: Program, draw: Call, frame: Frame) -> Report | Doubt | None:
    run = draw.loops[0]
    tests = [guard.test for guard in program.events(Guard, frame)]
    parts = sources_of(program, [draw.result or draw, *tests], ANYTHING.inside(run))
    cut = next((part for part in parts if _cuts_at_position(part, frame)), None)
    if cut is None or any(_may_move(program, part, draw) for part in parts):
        return None
    users = set(uses_of(program, [cut], ANYTHING))
    update = next((update for update in updates(program, draw.loops[-1]) if update in users), None)
    if update is None or _has_effect(program, frame, run):
        return None
    # A turn to the next shard, `if position > end: shard += 1`, never comes while the position stands still.
    cells = {part.key for part in parts if isinstance(part, Carried) and part.loop in draw.loops}
    moves = [write for write in program.events(Write, run) if write.target in cells]
    turns = {write: list(guards(write, frame)) for write in moves if write.is_inside(frame)}
    # The same code, run for another batch or reader, is judged by its run here.
    sites = {write.site for write in turns}
    moves = [write for write in moves if write in turns or write.site not in sites]
    moves = [
        write for write in moves if _reads_own_target(program, write, [write.value], ANYTHING.inside(run))
    ]
    if not all(map(turns.get, moves)):
        return None
    message = (
        f"`{program.text(draw)}` gives the same batch on every step, so the rest of the data is never used"
    )
    in_this_call = ANYTHING.inside(frame).stopping_at(lambda value: isinstance(value, Carried))
    for write in moves:
        if _reads_own_target(program, write, [guard.test for guard in turns[write]], in_this_call):
            by_operators = in_this_call.stopping_at(lambda value: isinstance(value, Call))
            is_counter = _reads_own_target(program, write, [write.value], by_operators)
            return None if is_counter else Doubt(draw, Cause("branch", turns[write][0]), message)
    witness = [
        *route(draw.loops[-1], draw, "each pass of this loop is a step"),
        step(cut, "nothing here changes from one call to the next"),
        step(update, "the batch is trained on here"),
    ]
    return Report(draw, message, "Move the reader's position on after each batch.", witness)


def _reads_own_target(program: Program, write: Write, values: list[Value], way: Way) -> bool:
    return any(
        isinstance(part, Carried) and part.key == write.target for part in sources_of(program, values, way)
    )


def _cuts_at_position(value: Value, frame: Frame) -> bool:
    """Whether `value` is like `rows[start:stop]`, and not like `rows[:size]` or `rows[1:]`."""
    if not (isinstance(value, Item) and isinstance(value.key, Slice) and value.is_inside(frame)):
        return False
    start = getattr(value.key.syntax, "start", None)
    return bool(start and value.key.stop) and not isinstance(start, syntax.Constant)


def _may_move(program: Program, value: Value, draw: Call) -> bool:
    run = draw.loops[0]
    if isinstance(value, Carried):
        return value.cells.are_items
    if any(is_loop_variable(value, loop) for loop in draw.loops):
        return True
    if run not in value.loops:
        return False
    if not isinstance(value, Call):
        is_unread = isinstance(value, Attribute) and isinstance(value.base, Instance)
        return is_unread or isinstance(value, Unknown)
    if (value.receiver and maker_of(value) is Maker.METHOD) or Data.RANDOM in value.roles:
        # A file or a generator that lasts has a position of its own.
        owner = value.receiver
        is_new = owner is not None and run in owner.loops and isinstance(owner, (Call, Item))
        return not is_new
    is_unseeded = Chance.NEW_GENERATOR in value.roles and not value.given
    is_drawn = not value.roles.isdisjoint({*_MOVING_ROLES, *Draws})
    return is_unseeded or is_drawn or maker_of(value) in Maker.UNFAMILIAR | Maker.STANDARD_LIBRARY


def _has_effect(program: Program, frame: Frame, run: Loop) -> bool:
    """Whether the data may be changed in place, or the reader by unknown code."""
    readers = [self_of(each) for each in (frame, *program.events(Frame, frame))]
    return bool(
        program.events(Removal, frame)
        or program.calls(*_MOVING_ROLES, inside=frame)
        or program.calls(Data.SHUFFLES_IN_PLACE, inside=run)
        or any(write.kind == "item" for write in program.events(Write, frame))
        or any(unknown_calls_given(program, reader, run) for reader in readers if reader)
    )

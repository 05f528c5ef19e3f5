"""NNX objects and JAX keys that belong outside a traced function, and are changed or read inside it."""

from collections.abc import Iterator

from trainlint.api import Program
from trainlint.api.flow import ANYTHING, CONTENTS, PART_OF, options, sources_of, users_of, varies_with
from trainlint.api.graphs import drops_changes_in_place, returned_from
from trainlint.api.hoisting import outer_variables
from trainlint.api.objects import held_by, objects
from trainlint.api.order import events_before, is_earlier, repeating_loops, sets_outer_variable
from trainlint.api.roles import Key, State, Traced
from trainlint.api.trace import Attribute, Call, Carried, Frame, Item, Scope, Value, Write


def lost_updates(program: Program, trace: Scope) -> Iterator[Call]:
    """The calls like `optimizer.update(...)` on an older object that `trace` does not hand back."""
    updates = [call for call in program.calls(State.IN_PLACE, inside=trace) if call.receiver]
    if not updates or not drops_changes_in_place(program, trace):
        return
    returned = returned_from(program, trace)
    results = sources_of(program, returned, ANYTHING.inside(trace))
    extractions = (call for call in results if isinstance(call, Call) and State.EXTRACTS in call.roles)
    handed_back = _all_held(program, [*returned, *(given for call in extractions for given in call.given)])
    for update in updates:
        wholes = sources_of(program, objects(update.receiver or update), PART_OF)
        is_older = all(isinstance(whole, (Attribute, Item)) or is_earlier(whole, trace) for whole in wholes)
        if is_older and handed_back.isdisjoint(wholes):
            yield update


def _all_held(program: Program, values: list[Value]) -> set[Value]:
    return {held for value in sources_of(program, values, CONTENTS) for held in held_by(value)}


def renews_outer_key(write: Write, trace: Scope) -> bool:
    """Whether `write` is like `self.key, subkey = split(self.key)`, on a key from outside `trace`."""
    maker = write.value.base if isinstance(write.value, Item) else write.value
    if not (isinstance(maker, Call) and maker.roles & {Key.SPLITS, Key.FOLDS_IN} and write.previous):
        return False
    if write.owner:
        is_outer = Traced.CARRIES_OBJECTS not in trace.roles and is_earlier(write.owner, trace)
    else:
        is_outer = sets_outer_variable(write) and _is_defined_outside(write, trace)
    return is_outer and write.kind != "append" and maker.subject in (write.previous, *options(write.previous))


def _is_defined_outside(write: Write, trace: Scope) -> bool:
    """A `nonlocal` of a function that is itself traced is made anew for the trace."""
    return write.frame is not None and not write.frame.function.is_inside(trace)


def reads_of_outer_keys(program: Program, trace: Scope) -> Iterator[Call]:
    """The uses of a key that the calling loop renews, but that is a free variable and not an argument."""
    uses = program.calls(Key.DRAWS, Key.SPLITS, Key.FOLDS_IN, inside=trace)
    call = next(events_before(program, trace))
    if not (uses and isinstance(call, Call)) or Traced.ITERATES in trace.roles:
        return
    loops = [loop for loop in repeating_loops(program, trace) if not trace.value.is_inside(loop)]
    passed = {*sources_of(program, call.given, CONTENTS), *_all_held(program, call.given)}
    for use in uses:
        key = use.argument("key")
        if key is None or use.frame is None or key in passed or key.is_inside(trace):
            continue
        is_renewed = any(varies_with(program, key, loop).always for loop in loops)
        if (
            is_renewed
            and not any(option.is_inside(trace) for option in options(key))
            and _is_free(program, key, use.frame)
        ):
            yield use


def _is_free(program: Program, key: Value, frame: Frame) -> bool:
    """Whether `key` is, or was as the iteration began, the value of a variable around `frame`."""
    outer = outer_variables(frame)
    if isinstance(key, Carried):
        return key.cells in outer
    return any(isinstance(use, Write) and use.cells in outer for use in users_of(program, key))

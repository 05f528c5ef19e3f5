"""Find the slices that move with a loop, and group those that take the same rows."""

from collections.abc import Sequence

from trainlint.api import Program, remembered
from trainlint.api.flow import varies_with
from trainlint.api.order import exits_from, guards, iterated, those_between
from trainlint.api.roles import Is
from trainlint.api.trace import Carried, Element, Exit, Guard, Item, Loop, Operation, Position
from trainlint.rules.batches.shared.slicing.batching import SAMPLE_SIZE, Batching, counts_batches
from trainlint.rules.batches.shared.slicing.cuts import Cut, cut_of, limits_of, symbolic_slices
from trainlint.rules.batches.shared.slicing.purposes import Use, use_of
from trainlint.rules.batches.shared.slicing.simulation import Slicing
from trainlint.rules.batches.shared.slicing.symbols import SymbolFinder, arithmetic, index_range


@remembered
def batchings(program: Program) -> list[Batching]:
    """The groups of slices that are used as batches, or that a loop counts as batches."""
    groups: dict[object, Batching] = {}
    for item in (*program.events(Item), *symbolic_slices(program)):
        cut = cut_of(item)
        if cut is None or program.is_a(item.base, Is.METADATA) or not (loop := _moving_loop(item, cut)):
            continue
        slicing = _slicing(program, item, loop, cut)
        run = slicing.simulate(SAMPLE_SIZE)
        if run is None or len(slicing.symbols.sizes) > 1:
            continue
        if isinstance(item.key, Operation) and not counts_batches(slicing, run):
            continue  # most sums of two indices have nothing to do with batches
        key = (loop, tuple(run.batches))
        if key in groups:
            groups[key].slices.append(item)
            continue
        compiled_call = symbolic_slices(program).get(item)
        use = Use("evaluation", compiled_call) if compiled_call else use_of(program, item, loop)
        if use is None and counts_batches(slicing, run):
            use = Use("unknown", item)
        if use:
            if loop in use.at.loops and (used_under := guards(use.at, loop)):
                slicing = _slicing(program, item, loop, cut, used_under)
            groups[key] = Batching(program, [item], slicing, use)
    return list(groups.values())


def batching_of(program: Program, item: Item) -> Batching | None:
    """The batches of `item` alone. Those of a group are only known to agree at first."""
    group, cut = _groups_by_slice(program).get(item), cut_of(item)
    if group is None or cut is None:
        return None
    return Batching(program, [item], _slicing(program, item, group.loop, cut), group.use)


@remembered
def _groups_by_slice(program: Program) -> dict[Item, Batching]:
    return {item: batching for batching in batchings(program) for item in batching.slices}


def _moving_loop(item: Item, cut: Cut) -> Loop | None:
    """The innermost loop that the bounds count by. It may stand for the unknown calls of a method."""
    numbers = arithmetic(limits_of(cut.bounds))
    counting = {number.loop for number in numbers if isinstance(number, (Element, Position, Carried))}
    callers = (loop for loop in counting if loop.kind == "callers" and loop.entry is item.entry)
    return next((loop for loop in reversed(item.loops) if loop in counting), None) or next(callers, None)


def _slicing(program: Program, item: Item, loop: Loop, cut: Cut, used_under: Sequence[Guard] = ()) -> Slicing:
    stops = [
        stop
        for stop in _guards_of_raises_before(program, item)
        if varies_with(program, stop.test, loop).always
    ]
    if loop.kind == "callers":
        conditions, exits = guards(item), [[stop] for stop in stops]
    else:
        conditions = guards(item, loop)
        exits = [guards(way_out, loop) for way_out in exits_from(program, loop)]
    conditions += [*used_under, *(Guard(stop.test, not stop.holds, "exit") for stop in stops)]
    tests = (guard.test for way in (conditions, *exits) for guard in way)
    controls = [test for test in tests if varies_with(program, test, loop).always]
    controls += filter(None, (loop.test, loop.length, *(index_range(iterated(loop)) or ())))
    symbols = SymbolFinder(program, loop, item.base, cut, controls).symbols
    return Slicing(program, loop, cut.bounds, cut.axis, conditions, exits, symbols)


def _guards_of_raises_before(program: Program, item: Item) -> list[Guard]:
    """Each `if i >= n: raise StopIteration` that is written above `item` in its function."""
    exits = those_between(program.events(Exit, item.frame), None, item) if item.frame else []
    conditions = (guards(way_out, item.frame) for way_out in exits if way_out.keyword == "raise")
    return [around[0] for around in conditions if len(around) == 1]

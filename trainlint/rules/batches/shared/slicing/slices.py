"""Find the slices that move with a loop, and group those that take the same rows."""

from trainlint.facts.flow.dataflow import changes_with
from trainlint.facts.objects.aliases import iterated
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import exits_from
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Guard, Loop
from trainlint.interpreter.events import Exit
from trainlint.interpreter.values import Call, Carried, Element, Item, Position, Value
from trainlint.rules.batches.shared.slicing.batching import USUAL_SIZES, Batching, makes_one_pass_per_batch
from trainlint.rules.batches.shared.slicing.cuts import Cut, cut_of, limits_of, symbolic_slices
from trainlint.rules.batches.shared.slicing.purposes import Use, use_of
from trainlint.rules.batches.shared.slicing.simulation import FIRST_PASSES, Model, simulate
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, classify, index_range


@remembered
def batchings(program: Program) -> list[Batching]:
    groups: dict[object, Batching] = {}
    written: list[tuple[Item, Call | None]] = [(item, None) for item in program.events(Item)]
    for item, run in (*written, *symbolic_slices(program)):
        cut = cut_of(item)
        if cut is None or program.is_a(item.base, Is.METADATA):
            continue
        loop = _moving_loop(item, limits_of(cut.bounds))
        model = _model(program, item, loop, cut) if loop else None
        first = simulate(model, USUAL_SIZES[0], 10**6, FIRST_PASSES) if model else None
        if not (loop and model and first and len(model.symbols.sizes) <= 1):
            continue
        key = (loop, tuple(first.batches))
        if key in groups:
            groups[key].slices.append(item)
            continue
        use = Use("evaluation", run) if run else use_of(program, item, loop)
        if use is None and makes_one_pass_per_batch(model, first):
            use = Use("unknown", item)
        if use:
            if used_under := guards(use.at, loop) if loop in use.at.loops else []:
                model = _model(program, item, loop, cut, used_under)
            groups[key] = Batching(program, [item], model, use)
    return list(groups.values())


def _moving_loop(item: Item, limits: list[Value]) -> Loop | None:
    """The innermost loop that the bounds count by. It may be the unknown calls of a method."""
    counters = {each.loop for each in arithmetic(limits) if isinstance(each, (Element, Position, Carried))}
    around = next((loop for loop in reversed(item.loops) if loop in counters), None)
    return around or next(
        (loop for loop in counters if loop.sort == "callers" and loop.entry is item.entry), None
    )


def _model(
    program: Program, item: Item, loop: Loop, cut: Cut, used_under: list[Guard] | None = None
) -> Model:
    until = None if loop.sort == "callers" else loop
    conditions = [*guards(item, until), *(used_under or ())]
    exits = [guards(event, loop) for event in exits_from(program, loop)] if until else []
    for stop in _raises_before(program, item, loop):
        conditions.append(Guard(stop.test, not stop.holds, "exit"))
        exits += [] if until else [[stop]]
    others = [guard.test for way in (conditions, *exits) for guard in way if changes_with(guard.test, loop)]
    others += [each for each in (loop.test, loop.length, *(index_range(iterated(loop)) or ())) if each]
    symbols = classify(limits_of(cut.bounds), others, loop, item.base, cut.axis)
    return Model(loop, cut.bounds, conditions, exits, symbols, cut.axis)


def _raises_before(program: Program, item: Item, loop: Loop) -> list[Guard]:
    """The tests of the counter under which a pass raises, as `StopIteration`, before it takes the rows."""
    exits = program.events(Exit, item.frame) if item.frame else []
    raises = [each for each in exits if each.keyword == "raise" and each.index < item.index]
    ways = (guards(each, item.frame) for each in raises)
    return [way[0] for way in ways if len(way) == 1 and changes_with(way[0].test, loop)]

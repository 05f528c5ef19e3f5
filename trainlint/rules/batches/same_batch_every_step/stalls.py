"""Draws of a batch that give the same rows on every step."""

from dataclasses import dataclass
from itertools import product

from trainlint import syntax
from trainlint.facts.api_names import SAMPLER_PARAMETERS
from trainlint.facts.constants import number, truth
from trainlint.facts.flow.dataflow import (
    carries_numbers,
    changes_with,
    inputs,
    is_pass_value,
    is_same_each_pass,
    origins,
    reachable,
)
from trainlint.facts.flow.invariance import varies_with
from trainlint.facts.libraries import is_from_absent_module
from trainlint.facts.loops import innermost_loop, is_short, only_counts, range_bounds
from trainlint.facts.objects.aliases import iterated, may_be_same, member_of, unpacked
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.order.positions import inside_of
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program
from trainlint.facts.source_code import names_in
from trainlint.facts.training.updates import loop_that_trains
from trainlint.frameworks.roles import Data, Is, Parameter
from trainlint.interpreter.alternatives import are_equal, identity, is_none, options
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Removal, Write, Yield
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Function,
    Generator,
    Instance,
    Item,
    Operation,
    Slice,
    Tuple,
    Value,
)
from trainlint.rules.batches.shared.slicing.cuts import limits_of, slice_bounds
from trainlint.rules.batches.shared.slicing.purposes import use_of
from trainlint.rules.batches.shared.slicing.rows import counted_array, shuffles
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, divisors


@dataclass(frozen=True)
class Stall:
    draws: list[Value]
    loop: Loop
    use: Node


def stalled_draws(program: Program) -> list[Stall]:
    stalls: dict[Loop, Stall] = {}
    draws: list[Item | Call] = [*program.events(Item), *program.calls(Data.NEXT_ITEM)]
    for draw in sorted(draws, key=lambda each: each.index):
        bounds = slice_bounds(draw) if isinstance(draw, Item) else None
        loop = _step_loop(program, draw, bounds) if isinstance(draw, Call) or bounds else None
        if loop is None or is_short(program, loop) or not repeats_in(program, draw, loop):
            continue
        is_slice = isinstance(draw, Item) and _is_stalled_slice(program, draw, loop)
        if not (is_slice or (isinstance(draw, Call) and _starts_over(program, draw, loop))):
            continue
        use = next(filter(None, (use_of(program, each, loop) for each in _drawn(draw))), None)
        is_fed = use and use.purpose != "evaluation" and not _gets_other_data(program, use.at, loop)
        if is_fed or _should_cover_the_data(program, draw, loop):
            stalls.setdefault(loop, Stall([], loop, use.at if use else draw)).draws.append(draw)
    return list(stalls.values())


def _drawn(draw: Item | Call) -> list[Value]:
    """For a draw from one of the project's generators, the arrays that it yields."""
    result = draw.result if isinstance(draw, Call) else None
    found = options(result) if result else [draw]
    return [part for each in found for part in unpacked(each)]


def _step_loop(program: Program, draw: Value, bounds: Slice | None) -> Loop | None:
    loop = innermost_loop(draw)
    if loop is None or not only_counts(loop):
        return None
    is_counted = _counts_batches(bounds, loop) if bounds else _counts_items(draw, loop)
    return (
        loop if is_counted or loop_that_trains(program, draw) is loop or program.events(Yield, loop) else None
    )


def _should_cover_the_data(program: Program, draw: Item | Call, loop: Loop) -> bool:
    """Whether the loop's count shows that, whatever becomes of the batches."""
    if isinstance(draw, Call):
        return _counts_items(draw, loop)
    bounds = slice_bounds(draw)
    return bool(bounds and bounds.start and _counts_batches(bounds, loop)) and not _uses_index(program, loop)


def _counts_items(draw: Value, loop: Loop) -> bool:
    """Whether the loop runs to the length of the loader that is drawn from, or of its data set."""
    iterator = draw.subject if isinstance(draw, Call) else None
    source = iterator.subject if isinstance(iterator, Call) else None
    limits = [each for each in (*(range_bounds(iterated(loop)) or ()), loop.test) if each]
    measured = filter(None, map(counted_array, arithmetic(limits) if source else ()))
    return any(
        source and may_be_same(source, each.base if isinstance(each, Attribute) else each)
        for each in measured
    )


def _uses_index(program: Program, loop: Loop) -> bool:
    """Whether any slice in the loop does move."""
    return any(slice_bounds(item) and changes_with(item.key, loop) for item in program.events(Item, loop))


def _is_stalled_slice(program: Program, item: Item, loop: Loop) -> bool:
    bounds = slice_bounds(item)
    if bounds is None or bounds.stop is None or program.is_a(item.base, Is.METADATA):
        return False
    if not _stands_still(program, item.key, loop) or not _stays_as_it_is(program, item.base, loop):
        return False
    moves_further_out = not all(varies_with(program, item.key, outer).never for outer in loop.loops)
    if moves_further_out and not _counts_batches(bounds, loop):
        return False  # several steps on each batch
    if _moves_further_in(program, item, loop):
        return False  # it is only the first of the slices that each pass takes
    return _counts_batches(bounds, loop) or _is_meant_to_move(program, item)


def _moves_further_in(program: Program, item: Item, loop: Loop) -> bool:
    return any(
        other.loops[-1] is not loop and changes_with(other.key, other.loops[-1])
        for other in program.events(Item, loop)
        if slice_bounds(other) and may_be_same(other.base, item.base)
    )


def _stands_still(program: Program, key: Value, loop: Loop) -> bool:
    """A counter that is only ever set back to its first value does so too."""
    return all(
        _is_formula(each) or varies_with(program, each, loop).never or number(program, each) is not None
        for each in origins([key], _is_formula)
    )


def _is_formula(value: Value) -> bool:
    return isinstance(value, (Slice, Operation, Tuple))


def _is_meant_to_move(program: Program, item: Item) -> bool:
    """Whether rows are taken at `index * size`, or at `start : start + size` from a start of zero."""
    bounds = item.key.items[0] if isinstance(item.key, Tuple) else item.key
    if not (isinstance(bounds, Slice) and bounds.start):
        return False
    if isinstance(getattr(bounds.syntax, "start", None), syntax.Constant):
        return False  # a fixed subset
    start = list(origins([bounds.start], _is_formula))
    is_scaled = isinstance(bounds.start.syntax, syntax.Operator) and bounds.start.syntax.symbol == "*"
    is_position = is_scaled or any(number(program, each) == 0 for each in start)
    has_width = any(
        isinstance(each.syntax, syntax.Operator) and each.syntax.symbol in ("+", "*")
        for each in origins([bounds], _is_formula)
    )
    return has_width and is_position and not any(map(counted_array, start))


def _counts_batches(bounds: Slice, loop: Loop) -> bool:
    """Whether the loop is counted in the slice's own width."""
    limits = [each for each in (*(range_bounds(iterated(loop)) or ()), loop.length) if each]
    used = limits_of(bounds)
    pairs = [
        *product([*divisors(limits), *limits[2:3]], arithmetic(used)),
        *product(limits[-1:], divisors(used)),  # the size is the data's length over the count
    ]
    return any(are_equal(identity(one), identity(other)) for one, other in pairs)


def _stays_as_it_is(program: Program, data: Value, loop: Loop) -> bool:
    if not (is_same_each_pass(data, loop) and varies_with(program, data, loop).never):
        return False
    changes = [write.owner for write in program.events(Write, loop) if write.sort != "attribute"]
    changes += [each.owner for each in program.events(Removal, loop)]
    events: list[Node] = [*shuffles(program, data), *escapes(program, data)]
    is_changed = any(each and may_be_same(each, data) for each in changes)
    return not is_changed and not any(loop in each.loops for each in events)


def _starts_over(program: Program, draw: Call, loop: Loop) -> bool:
    """Whether it takes the first item of a new iterator over a source whose order is fixed."""
    for iterator in options(draw.subject) if draw.subject else ():
        if isinstance(iterator, Generator):
            maker = iterator.call
            is_fixed = all(
                varies_with(program, each, loop).never for each in maker.given
            ) and _is_plain_generator(program, iterator)
        elif isinstance(iterator, Call) and Data.FRESH_ITERATOR in iterator.roles and iterator.subject:
            maker = iterator
            is_fixed = is_same_each_pass(iterator.subject, loop) and _has_fixed_order(
                program, iterator.subject
            )
        else:
            return False
        if not (is_fixed and loop in maker.loops and repeats_in(program, maker, loop)):
            return False
    return True


def _is_plain_generator(program: Program, generator: Generator) -> bool:
    """Whether nothing random, unknown or kept from earlier runs has a part in what it yields."""
    frame = inside_of(program, generator.call)
    draws = {Data.RANDOM, Data.SHUFFLES_IN_PLACE, Data.NEXT_ITEM}
    is_random = any(call.is_opaque or call.roles & draws for call in program.events(Call, frame))
    return not is_random and not any(write.sort == "attribute" for write in program.events(Write, frame))


def _has_fixed_order(program: Program, source: Value) -> bool:
    for each in options(source):
        if isinstance(each, Call) and Data.MAKES_LOADER in each.roles:
            shuffle = each.argument("shuffle")
            samplers = [each.argument(name) for name in SAMPLER_PARAMETERS]
            if (
                each.spread
                or _is_not_cut_up(each)
                or not all(map(is_none, samplers))
                or (shuffle and truth(program, shuffle) is not False)
            ):
                return False
        elif program.is_a(each, Is.DATASET):
            stages = list(origins([each], lambda stage: program.is_a(stage, Is.DATASET)))
            if any(Data.SHUFFLED in stage.roles or getattr(stage, "is_opaque", False) for stage in stages):
                return False
        else:
            return False
    return True


def _is_not_cut_up(loader: Call) -> bool:
    """Whether its one batch is the whole data set, or the data set may make up its items as it goes."""
    size, dataset = loader.argument(Parameter.BATCH_SIZE), loader.argument(Parameter.ROWS)
    stages = reachable(options(dataset), _stages_before) if dataset else []
    return any(map(_may_pick_its_rows, stages)) or bool(size and counted_array(size))


def _stages_before(dataset: Value) -> list[Value]:
    return options(dataset.receiver) if isinstance(dataset, Call) and dataset.receiver else []


def _may_pick_its_rows(dataset: Value) -> bool:
    if isinstance(dataset, Call):
        return is_from_absent_module(dataset)
    if not isinstance(dataset, Instance):
        return False
    fetch = member_of(dataset.of, "__getitem__")
    ignores_index = isinstance(fetch, Function) and names_in(fetch.definition).isdisjoint(
        each.name for each in fetch.definition.parameters[-1:]
    )
    return ignores_index or bool(member_of(dataset.of, "__iter__"))


def _gets_other_data(program: Program, use: Node, loop: Loop) -> bool:
    """Whether the step also takes data that does move, so that the fixed rows are only a part of it."""

    def is_behind(value: Value) -> bool:
        return loop in value.loops and carries_numbers(program, value) and not is_pass_value(value, loop)

    totals = [write.owner for write in program.events(Write, loop) if write.is_augmented and write.key]
    return any(
        isinstance(each, Item)
        and loop in each.loops
        and is_same_each_pass(each.base, loop)
        and not any(total and may_be_same(total, each.base) for total in totals)
        and not _stands_still(program, each.key, loop)
        for each in origins(inputs(use), is_behind)
    )

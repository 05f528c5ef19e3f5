"""The batches of one loop: their simulated rows, and the signs that tell them from windows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import (
    carries_numbers,
    changes_with,
    direct_uses,
    is_pass_value,
    origins,
    uses,
)
from trainlint.facts.objects.aliases import iterated, objects, unpacked
from trainlint.facts.order.agreement import are_exclusive
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.reports import route, step
from trainlint.findings import Step
from trainlint.frameworks.roles import Data, Python, Training
from trainlint.interpreter.alternatives import options, stands_for
from trainlint.interpreter.contexts import Guard, Loop, Node
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Position,
    Slice,
    Value,
)
from trainlint.rules.batches.shared.slicing.cuts import cut_of, limits_of, sliced, symbolic_slices
from trainlint.rules.batches.shared.slicing.purposes import Use, enters_later_loop
from trainlint.rules.batches.shared.slicing.rows import counted_array, row_count, share_rows, shuffles
from trainlint.rules.batches.shared.slicing.simulation import FIRST_PASSES, Model, Run, simulate
from trainlint.rules.batches.shared.slicing.symbols import (
    arithmetic,
    as_symbol,
    divisors,
    has_no_counter,
    index_range,
)

_SIZE_ATTRIBUTES = frozenset({"size", "empty"})

USUAL_SIZES = (32, 48)
MANY_ROWS = 10**6 + 3  # a prime, so that no batch size divides it
_BATCHES_PER_PASS = 20
MOST_PASSES = 5000
_COMPARISONS = ("==", "!=", "<", "<=", ">", ">=", "%")
_LENGTH_TESTS = ("and", "or", "not", *_COMPARISONS)
_USED = {
    "training": "each batch feeds an update",
    "evaluation": "each batch is run through a model",
    "handing on": "each batch is handed on",
}


@dataclass
class Batching:
    """Slices of one loop that have the same bounds, such as those of features and of labels."""

    program: Program
    slices: list[Item]
    model: Model
    use: Use

    @property
    def first(self) -> Item:
        return self.slices[0]

    @property
    def loop(self) -> Loop:
        return self.model.loop

    @cached_property
    def sizes(self) -> list[int | None]:
        """Batch sizes to try: the program's default first, or only none where the size is a constant."""
        symbols = self.model.symbols.sizes
        if not symbols:
            return [None]
        default = number(self.program, next(iter(symbols)), or_default=True)
        return [default, default + 16] if isinstance(default, int) and default > 1 else list(USUAL_SIZES)

    @cached_property
    def starts(self) -> list[Run]:
        """The first batches of a large array, for each of `sizes`; nothing if they cannot be worked out."""
        found = [simulate(self.model, size, MANY_ROWS, FIRST_PASSES) for size in self.sizes]
        usable = [run for run in found if run and len(run.batches) >= 2]
        other = simulate(self.model, self.sizes[0], 2 * 10**6, FIRST_PASSES)
        is_split_in_parts = not other or not usable or other.batches[:2] != usable[0].batches[:2]
        return usable if len(usable) == len(found) and not is_split_in_parts else []

    @cached_property
    def epochs(self) -> list[Run]:
        """Whole passes over the real data, or over one size that the batch size divides and one not."""
        if not self.starts or self.model.symbols.counts_a_share:
            return []
        start, stop = self.starts[0].batches[0]
        width = max(stop - start, 1)
        known = row_count(self.program, self.first.base) if self.model.axis == 0 else None
        if known and self.sizes == [None]:
            lengths = [known]
        elif self.model.symbols.rows:
            lengths = [width * _BATCHES_PER_PASS, width * _BATCHES_PER_PASS + width // 2]
        else:
            return []
        found = [simulate(self.model, self.sizes[0], length, MOST_PASSES) for length in lengths]
        usable = [run for run in found if run and run.is_whole and run.is_certain]
        return usable if len(usable) == len(found) else []

    @cached_property
    def is_counted(self) -> bool:
        return bool(self.starts) and makes_one_pass_per_batch(self.model, self.starts[0])

    @cached_property
    def is_shuffled(self) -> bool:
        return any(any(shuffles(self.program, each.base)) for each in self.slices)

    @cached_property
    def has_window_target(self) -> bool:
        """Whether the loop also reads another part of the data by its index, as the target of a window."""
        if self.is_counted and self.model.axis == 0 and self.starts[0].batches[1][0] == 1:
            return False
        own = {each.syntax for each in self.slices}
        mine = self.starts[0].batches if self.starts else None
        for item in self.program.events(Item, self.loop):
            if item.syntax in own or stands_for(item) or not _moves_with(item.key, self.loop):
                continue
            if are_exclusive(self.program, item, self.first):
                continue  # the last batch, taken in another way
            cut = cut_of(item)
            if cut is None:
                return True
            other = simulate(replace(self.model, bounds=cut.bounds), self.sizes[0], MANY_ROWS, FIRST_PASSES)
            if other is None or other.batches != mine:
                return True
        return False

    @cached_property
    def leaves_room_for_a_window(self) -> bool:
        """Whether the loop stops one width before the end, as in `range(len(x) - width)`."""
        bounds = index_range(iterated(self.loop))
        start, stop = self.starts[0].batches[0]
        return any(
            as_symbol(each.operands[1]) in self.model.symbols.sizes
            or number(self.program, each.operands[1]) == stop - start
            for each in arithmetic([bounds[1]] if bounds else [])
            if isinstance(each, Operation) and each.symbol == "-"
        )

    @cached_property
    def counts_every_row(self) -> bool:
        """Whether the loop runs to the length of the data, where a window would not fit."""
        bounds = index_range(iterated(self.loop))
        array = counted_array(bounds[1]) if bounds else None
        return array is not None and any(share_rows(array, each.base) for each in self.slices)

    @cached_property
    def is_summed_up(self) -> bool:
        """Whether the rows are gone through or reduced on the spot, as the rewards of a few steps are."""
        return all(
            isinstance(item.key, Element) or any(map(_reduces_rows, direct_uses(self.program, item)))
            for item in self.slices
        )

    @cached_property
    def is_part_of_larger_batch(self) -> bool:
        """Whether an outer loop moves the bounds too."""
        return any(
            isinstance(each, (Element, Position)) and each.loop in self.loop.loops
            for each in arithmetic(limits_of(self.model.bounds))
        )

    @cached_property
    def takes_turns(self) -> bool:
        """Whether it is used on some passes only, as under `if step % 2`."""
        tested = arithmetic([guard.test for guard in self.model.guards])
        return any(
            isinstance(each, Operation) and each.symbol == "%" and changes_with(each, self.loop)
            for each in tested
        )

    @cached_property
    def is_checked(self) -> bool:
        """Whether anything tests the length of a batch, and so may deal with an empty one."""
        batches = {
            *self.slices,
            *(each for item in self.slices for each in _same_batch(self.program, item, self.loop)),
        }
        tested = _last_length_tests(self.program)
        return any(tested.get(each, -1) > self.first.index for each in batches)

    def slices_outside(self) -> Iterator[Item]:
        """Of the same data, as when the first or the last rows get a step of their own."""
        for data in objects(self.first.base):
            found = _slices_by_array(self.program).get((self.first.context.path, data), [])
            yield from (item for item in reversed(found) if self.loop not in item.loops)

    def witness(self, run: Run) -> list[Step]:
        assumed = f", with a batch size of {run.size}" if run.size else ""
        loop = None if self.loop.sort == "callers" else self.loop
        steps = route(loop, self.first, "this loop counts the batches")
        steps.append(step(self.first, f"this takes the rows{assumed}"))
        if self.use.at is not self.first:
            steps.append(step(self.use.at, _USED[self.use.purpose]))
        return steps


@remembered
def _slices_by_array(program: Program) -> dict[tuple[str, Value], list[Item]]:
    items = (*program.events(Item), *(item for item, _ in symbolic_slices(program)))
    return grouped(
        ((item.context.path, each), item) for item in items if sliced(item) for each in objects(item.base)
    )


def _same_batch(program: Program, batch: Item, loop: Loop) -> Iterator[Node]:
    """All that is made from it and still has its rows."""

    def keeps_rows(node: Node) -> bool:
        is_computed = (
            isinstance(node, Call)
            and (node.is_opaque or node.row.returns)
            and Data.ROW_WISE not in node.roles
        )
        is_other = isinstance(node, Attribute) or enters_later_loop(node, batch, loop)
        return not is_computed and not is_other and carries_numbers(program, node)

    return filter(keeps_rows, uses(program, batch, keeps_rows))


@remembered
def _last_length_tests(program: Program) -> dict[Node, int]:
    """For each array or list, the position of the last condition that reads its length."""
    found: dict[Node, int] = {}
    for guard in program.events(Guard):
        tested = origins([guard.test], _compares_lengths)
        found.update(dict.fromkeys(filter(None, map(_sized_by, tested)), guard.index))
    return found


def _compares_lengths(value: Value) -> bool:
    return isinstance(value, Operation) and value.symbol in _LENGTH_TESTS


def _sized_by(tested: Value) -> Value | None:
    """The array or list whose length a test reads: `x` in `len(x)`, in `x.size` and in `if x:`."""
    if array := counted_array(tested):
        return array
    if isinstance(tested, Attribute) and tested.attribute in _SIZE_ATTRIBUTES:
        return tested.base
    return tested if any(isinstance(each, (Item, Container)) for each in options(tested)) else None


def _reduces_rows(use: Node) -> bool:
    if not isinstance(use, Call):
        return isinstance(use, Element)
    keeps_rows = {Data.ROW_WISE, Python.SAME_OBJECT, Python.LENGTH, Training.FORWARD}
    return use.keeps_nothing and use.roles.isdisjoint(keeps_rows) and len(use.given) <= 1


def makes_one_pass_per_batch(model: Model, run: Run) -> bool:
    """Whether the loop makes one pass for each slice of this width, which shows them to be batches."""
    if not run.batches:
        return False
    start, stop = run.batches[0]
    sizes, counts = model.symbols.sizes, _counts(model)
    return any(
        as_symbol(each) in sizes or (isinstance(each, Constant) and each.value == stop - start > 1)
        for each in divisors(counts)
    ) or not set(map(as_symbol, counts)).isdisjoint(map(as_symbol, divisors(list(sizes))))


def _counts(model: Model) -> list[Value]:
    """What the index counts up to: the loop's length, or else what it is compared with or wrapped at."""
    loop = model.loop
    if loop.length:
        return [loop.length]
    if bounds := index_range(iterated(loop)):
        return [] if bounds[2] else [bounds[1]]
    tests = [each for each in (loop.test, *(guard.test for way in model.exits for guard in way)) if each]
    return [
        each.operands[1]
        for each in arithmetic([*limits_of(model.bounds), *tests])
        if isinstance(each, Operation)
        and each.symbol in _COMPARISONS
        and isinstance(each.operands[1], (Operation, Call))
        and changes_with(each.operands[0], loop)
        and has_no_counter(each.operands[1])
    ]


def _moves_with(key: Value, loop: Loop) -> bool:
    return any(is_pass_value(each, loop) for each in key_numbers(key))


def key_numbers(key: Value) -> list[Value]:
    """All the numbers that a subscript's indices and bounds are worked out from."""
    return arithmetic(
        [each for part in unpacked(key) for each in (limits_of(part) if isinstance(part, Slice) else [part])]
    )

"""What becomes of the batches and of their results after the loop has handed them on."""

import ast

from trainlint import syntax
from trainlint.facts import Program
from trainlint.facts.api_names import words
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import is_pass_value, is_stand_in, is_text, origins, uses
from trainlint.facts.flow.row_ways import ROW_BY_ROW
from trainlint.facts.frames import running_function
from trainlint.facts.libraries import last_name
from trainlint.facts.loops import range_bounds
from trainlint.facts.objects.aliases import contents_of, flattened, iterated
from trainlint.facts.program import grouped, remembered
from trainlint.frameworks.roles import Data, Pipeline, Python, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Frame, Loop, Node
from trainlint.interpreter.events import Removal, Write
from trainlint.interpreter.values import (
    Call,
    Carried,
    Choice,
    Constant,
    Container,
    Element,
    Generator,
    Item,
    Operation,
    Position,
    Slice,
    Tuple,
    Unknown,
    Value,
)
from trainlint.rules.batches.shared.slicing.batching import key_numbers
from trainlint.rules.batches.shared.slicing.rows import counted_array, same_rows
from trainlint.rules.batches.shared.variables import variables_in

RESHAPING = frozenset({"reshape", "view"})
# They take a list with any number of entries, and their result does not show how many.
_TAKE_ANY_COUNT = words("""accuracy_score all any append argmax argmin average binary_cross_entropy
    binary_cross_entropy_with_logits clear cross_entropy dump dumps extend fmean format gradient hist
    info item l1_loss max mean median min mse_loss nanmean nll_loss norm plot reduce_mean reduce_sum repr
    save savetxt savez semilogy smooth_l1_loss std str sum test_on_batch train_on_batch var writerow""")
_PAIRING = frozenset({"plot", "semilogy"})  # their arguments must be equally long
_TABLES = frozenset({"DataFrame", "Series"})  # their columns must be equally long

_KEEP_ENTRIES = frozenset(
    {Data.ROW_WISE, Python.SAME_ITEMS, Python.SAME_OBJECT, Python.COPIES, Pipeline.STACKS}
)
_TAKE_ONE_OR_ALL = frozenset({Data.NEXT_ITEM, Data.SHUFFLES_IN_PLACE, Training.FITS})


def are_results_stacked(program: Program, loop: Loop) -> bool:
    """Whether one array is made with an entry for each batch, so that all must be equally wide."""
    return any(
        not use.roles.isdisjoint({Data.ROW_WISE, Pipeline.STACKS}) and Pipeline.JOINS not in use.roles
        for collection in _collections(program, loop)
        if collection not in lists_of_rows(program)
        for use in uses(program, collection, is_stand_in)
    )


def partners_of_results(program: Program, loop: Loop, keeps_all_rows: bool) -> list[Value]:
    """The other data that what the loop collects meets. Its length and order were made to match."""

    def keeps_entries(node: Node) -> bool:
        if Pipeline.JOINS in node.roles and keeps_all_rows:
            return False
        return _gives_same_entries(node)

    everything = _collections(program, loop)
    collections = [each for each in everything if not (keeps_all_rows and each in lists_of_rows(program))]
    reached = {use for each in collections for use in uses(program, each, keeps_entries)}
    collected = {*everything, *filter(keeps_entries, reached)}
    return [
        each
        for use in reached
        if isinstance(use, (Call, Operation)) and not keeps_entries(use) and not _is_shown(use)
        if not (isinstance(use, Call) and use.receiver in everything)
        for each in _arrays(use)
        if collected.isdisjoint(same_rows(each))
    ]


def is_collected_elsewhere(partner: Value) -> bool:
    return any(isinstance(each, Container) for each in origins([partner], _gives_same_entries))


def are_entries_counted_elsewhere(program: Program, loop: Loop) -> bool:
    """Whether they are fetched by position or with `next`, which fails if they become fewer."""
    is_endless = any(each.sort == "while" for each in loop.loops if each.frame is loop.frame)
    streams = [] if is_endless else _generators(program).get(running_function(loop), [])
    drawn = (use for each in streams for use in uses(program, each, _gives_same_entries))
    return any(Data.NEXT_ITEM in use.roles and use.loops for use in drawn) or any(
        number(program, item.key) not in (0, -1)
        and not any(counted_array(each) is item.base for each in key_numbers(item.key))
        for item in _picked_entries(program, loop)
    )


def needs_last_entry(program: Program, loop: Loop) -> bool:
    """Whether the results reach anything but readers that are known to take any number of them."""
    collections = _collections(program, loop)
    per_pass = [each for each in collections if each not in lists_of_rows(program)]
    reached, counted, lists = _spread(program, per_pass)
    return (
        not _shortened(program).isdisjoint({*collections, *counted})
        or not _unpacked(program).isdisjoint(lists)
        or not all(_takes_any_count(program, use, lists) for use in reached)
    )


def is_taken_whole(program: Program, loop: Loop) -> bool:
    """Whether all that takes the batches of its generator is known to take each one, however many come."""

    def hands_on(node: Node) -> bool:
        if not isinstance(node, Call):
            return is_stand_in(node)
        if node.api == "builtins.zip":
            return all(isinstance(each, Generator) and _is_run_of(each, streams) for each in node.arguments)
        is_plain = _gives_same_entries(node) and len(node.arguments) <= 1
        return is_plain or node.api in ("builtins.enumerate", "itertools.cycle")

    def is_harmless(use: Node) -> bool:
        if isinstance(use, Call) and Python.LENGTH in use.roles:
            return _is_only_a_divisor(program, use)
        if isinstance(use, Call):
            is_followed = use.function is not None
            return hands_on(use) or is_followed or not use.roles.isdisjoint(_TAKE_ONE_OR_ALL)
        return not isinstance(use, (Item, Operation))

    streams = _generators(program).get(running_function(loop), [])
    reached = {use for each in streams for use in uses(program, each, hands_on)}
    copies = {each for each in reached if hands_on(each)}
    return all(map(is_harmless, reached)) and _shortened(program).isdisjoint(copies)


def keeps_batches(program: Program, batch: Value, loop: Loop) -> bool:
    """Whether the loop gathers the batch itself in a list."""
    return any(each.sort == "append" and each.value is batch for each in program.events(Write, loop))


def _is_run_of(generator: Generator, streams: list[Generator]) -> bool:
    return any(generator.call.function is each.call.function for each in streams)


def takes_more_entries(program: Program, loop: Loop) -> bool:
    """Whether the lists that grow with its passes reach only readers that are known to take longer ones."""
    reached, _, lists = _spread(program, _collections(program, loop))

    def grows_alike(value: Value) -> bool:
        """It is a single number or text, or its length follows from the passes that have run."""
        if value in lists or isinstance(value, Constant) or is_text(value):
            return True
        sources = origins([value], lambda each: each not in lists)
        return any(each in lists or is_pass_value(each, loop) for each in sources)

    def takes_more(use: Node) -> bool:
        match use:
            case Write(sort="item", owner=Value() as table):
                return use.value not in lists or (isinstance(table, Container) and table.collection == "dict")
            case Operation() if not is_text(use):
                return all(map(grows_alike, use.operands))
            case Call() if last_name(use) in RESHAPING:
                return False
            case Call(method="index", arguments=[sought]):
                return sought in reached
            case Call() if Python.LENGTH in use.roles or use.api == "builtins.enumerate":
                return True
            case Call() if last_name(use) in _PAIRING and not all(map(grows_alike, use.arguments)):
                return False
        return _takes_any_count(program, use, lists)

    return _unpacked(program).isdisjoint(lists) and all(map(takes_more, reached))


def _spread(program: Program, collections: list[Value]) -> tuple[set[Node], set[Node], set[Node]]:
    """Their readers, all that shows their length, and the part of that which has this length itself."""
    reached = {use for each in collections for use in uses(program, each, _shows_count)}
    counted = {*collections, *filter(_shows_count, reached)}
    lists = {each for each in counted if each in collections or not isinstance(each, (Container, Tuple))}
    return reached, counted, lists


def leaves_anything(program: Program, loop: Loop) -> bool:
    """Whether it hands on its batches, or sets anything that code outside it reads."""
    if loop.sort in ("callers", "comprehension") or running_function(loop) in _generators(program):
        return True
    for write in program.events(Write, loop):
        if write.owner is not None and loop not in write.owner.loops:
            return True
        if write.frame is not loop.frame:
            continue
        file = variables_in(program, write.place.path)
        name = file.at.get(write.place.span)
        if not isinstance(name, ast.Name):
            return True
        loops = (each for each in file.around(name) if isinstance(each, (ast.For, ast.While)))
        code = next((each for each in loops if each.lineno <= loop.place.span[0]), None)
        if code is None or any(code not in file.around(read) for read in file.reads_after(name)):
            return True
    return False


def _shows_count(node: Node) -> bool:
    """Whether it has an entry for each batch, or holds something that has."""
    if isinstance(node, Call):
        keeps_entries = _gives_same_entries(node) or last_name(node) in ROW_BY_ROW | RESHAPING
        return keeps_entries and Pipeline.JOINS not in node.roles and last_name(node) not in _TAKE_ANY_COUNT
    return (isinstance(node, (Container, Tuple, Operation)) and not is_text(node)) or is_stand_in(node)


def _takes_any_count(program: Program, use: Node, lists: set[Node]) -> bool:
    if not isinstance(use, Call) or is_text(use):
        return True
    if last_name(use) in _TABLES:
        given = [each for each in use.given if not isinstance(each, Constant)]
        return all(
            each in lists or (isinstance(each, Container) and lists.issuperset(contents_of(each)))
            for each in given
        )
    if Python.LENGTH in use.roles:
        return _is_only_a_divisor(program, use)
    if Pipeline.JOINS in use.roles:  # as one of several parts, it may have to be as long as the others
        return not lists.isdisjoint(each for given in use.given for each in (given, *options(given)))
    return not _has_fixed_shape(program, use) and (_shows_count(use) or last_name(use) in _TAKE_ANY_COUNT)


@remembered
def _unpacked(program: Program) -> set[Value]:
    """All that an assignment such as `*full, last = results` takes apart."""
    subscripts = set(program.events(Item))
    parts = (each for each in program.trace.derived_by_class.get(Item, ()) if each not in subscripts)
    return {each for part in parts if isinstance(part.key, Constant) for each in options(part.base)}


def _is_only_a_divisor(program: Program, length: Call) -> bool:
    """As in `total / len(losses)`. It may also be shown."""
    return all(
        is_stand_in(use)
        or not isinstance(use, (Call, Operation, Item, Slice))
        or is_text(use)
        or getattr(use, "api", None) == "builtins.print"
        or (isinstance(use, Operation) and use.symbol == "/")
        for use in uses(program, length, is_stand_in)
    )


def _has_fixed_shape(program: Program, node: Node) -> bool:
    if not (isinstance(node, Call) and last_name(node) in RESHAPING):
        return False
    return all(number(program, each) != -1 for each in flattened(node.given))


@remembered
def _shortened(program: Program) -> set[Value]:
    cut = [each.base for each in program.events(Item) if _may_drop_entries(program, each.key)]
    cut += [each.owner for each in program.events(Removal) if not each.empties]
    return {each for one in cut for each in options(one)}


def _may_drop_entries(program: Program, key: Value) -> bool:
    """`[-k:]` is the one part that has an entry whenever the list has."""
    if not isinstance(key, Slice):
        return False
    is_recent = getattr(key.start, "symbol", None) == "neg" or (number(program, key.start) or 0) < 0
    return bool(key.stop or (key.start and not is_recent))


def tallies(program: Program, loop: Loop) -> list[Write]:
    """The variables that count the batches, in the loop itself or in one that takes them from it."""

    def counts(write: Write) -> bool:
        match write.value:
            case Operation(symbol="+", operands=[Carried(), Constant(value=1)]):
                return True
        return isinstance(write.value, Position) and write.value.loop in loops

    loops = [] if loop.sort == "callers" else [loop, *_consumers(program, loop)]
    return [write for each in loops for write in program.events(Write, each) if counts(write)]


def _picked_entries(program: Program, loop: Loop) -> list[Item]:
    return [item for each in _collections(program, loop) for item in _items_by_base(program).get(each, ())]


@remembered
def _items_by_base(program: Program) -> dict[Value, list[Item]]:
    items = (each for each in program.events(Item) if not isinstance(each.key, Slice))
    return grouped((base, item) for item in items for base in options(item.base))


@remembered
def lists_of_rows(program: Program) -> set[Value]:
    """The lists that gain the rows of each batch, and not the batch as one entry."""
    made = program.trace.derived_by_class.get(Container, [])
    return {each for each in made if each.loose and all(map(_is_any_row, each.loose))}


def _is_any_row(entry: Value) -> bool:
    return isinstance(entry, Item) and isinstance(entry.key, Unknown)


def _is_shown(node: Call | Operation) -> bool:
    return node.api == "builtins.print" if isinstance(node, Call) else is_text(node)


def _arrays(node: Call | Operation) -> list[Value]:
    given = node.arguments if isinstance(node, Call) else node.operands
    return [each for each in given if not isinstance(each, Constant)]


def is_matched_later(program: Program, loop: Loop) -> bool:
    """Whether its batches are handed on, and then matched by position with those of other code."""
    streams = _generators(program).get(running_function(loop), [])
    own = {*_collections(program, loop), *streams}

    def is_own(value: Value) -> bool:
        is_same_code = isinstance(value, Generator) and _is_run_of(value, streams)
        return is_same_code or value in own or bool(range_bounds(value))

    def takes_other_data(consumer: Loop) -> bool:
        return any(
            not is_own(item.base) and any(_counts_passes(each, consumer) for each in key_numbers(item.key))
            for item in program.events(Item, consumer)
        )

    reached = [use for each in own for use in uses(program, each, _gives_same_entries)]
    if any(
        isinstance(use, Call) and use.api == "builtins.zip" and not all(map(is_own, use.arguments))
        for use in reached
    ):
        return True
    picked = [item.loops[-1] for item in _picked_entries(program, loop) if item.loops]
    return any(takes_other_data(each) for each in {*_consumers(program, loop), *picked} - {loop})


def _gives_same_entries(node: Node) -> bool:
    return isinstance(node, (Choice, Carried)) or not node.roles.isdisjoint(_KEEP_ENTRIES)


def _counts_passes(value: Value, loop: Loop) -> bool:
    is_index = not isinstance(value, Element) or bool(range_bounds(value.source))
    return is_index and is_pass_value(value, loop)


def _collections(program: Program, loop: Loop) -> list[Value]:
    """The lists that gain an entry for each batch, in the loop itself or in one that it yields to."""
    if loop.sort == "callers":
        return []
    if loop.sort == "comprehension":
        return _containers(program).get((running_function(loop), loop.syntax), [])
    streams = _generators(program).get(running_function(loop), [])
    found = [
        write.owner
        for each in (loop, *(taker for stream in streams for taker in _loops_over(program).get(stream, ())))
        for write in program.events(Write, each)
        if write.sort == "append" and write.owner and each not in write.owner.loops
    ]
    return list(dict.fromkeys(found))


def _consumers(program: Program, loop: Loop) -> list[Loop]:
    sources = [*_collections(program, loop), *_generators(program).get(running_function(loop), ())]
    return [each for source in sources for each in _loops_over(program).get(source, ())]


@remembered
def _loops_over(program: Program) -> dict[Value, list[Loop]]:
    sources = ((iterated(loop), loop) for loop in program.events(Loop))
    return grouped((each, loop) for source, loop in sources if source for each in options(source))


@remembered
def _generators(program: Program) -> dict[Node, list[Generator]]:
    """For the frame of each generator function, what its call gives."""
    results = ((frame, frame.call.result) for frame in program.events(Frame))
    return grouped((frame, result) for frame, result in results if isinstance(result, Generator))


@remembered
def _containers(program: Program) -> dict[tuple[Node, syntax.Syntax], list[Value]]:
    made = program.trace.derived_by_class.get(Container, [])
    return grouped(((running_function(each), each.syntax), each) for each in made)

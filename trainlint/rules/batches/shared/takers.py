"""What takes each batch, and whether it can take one of another width."""

from trainlint.facts import Program
from trainlint.facts.api_names import REDUCING
from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import (
    carries_numbers,
    direct_uses,
    formula_parts,
    is_stand_in,
    is_text,
    uses,
)
from trainlint.facts.flow.row_ways import ROW_BY_ROW
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.libraries import last_name
from trainlint.facts.objects.aliases import unpacked
from trainlint.facts.program import remembered
from trainlint.facts.training.updates import may_train
from trainlint.frameworks.roles import Data, Pipeline, Python, Tracing, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import (
    Call,
    Carried,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Slice,
    Value,
)
from trainlint.rules.batches.shared.passes import in_written_order
from trainlint.rules.batches.shared.results import RESHAPING, lists_of_rows
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.symbols import arithmetic

_AXIS_KEYWORDS = frozenset({"axis", "dim", "reduction"})
_SQUEEZE = "squeeze"  # without an axis, it also drops that of a single row
_TRANSPOSED = "T"
PRODUCTS = frozenset({"dot", "matmul", "mm"})

_ITERATING = ("builtins.enumerate", "builtins.zip")
_ENDS = frozenset({Training.UPDATE, Training.BACKWARD, Training.RUN_COMPILED, Tracing.DIFFERENTIATES})
_TAKE_A_LIST = frozenset({Pipeline.JOINS, Python.LENGTH, Python.SAME_ITEMS, Training.FITS})
_TAKE_A_BATCH = _TAKE_A_LIST | {Training.FORWARD, Training.PREDICT, Pipeline.COMPARES, Python.SAME_OBJECT}


def take_any_width(program: Program, batches: list[Item]) -> bool:
    """Whether all that gets a batch, or an array with its rows, is known to work with a single row."""

    def has_the_rows(node: Node) -> bool:
        is_one_row = isinstance(node, Element) and not is_stand_in(node)
        return not is_one_row and carries_numbers(program, node) and not _is_end(program, node)

    reached = {use for batch in batches for use in uses(program, batch, has_the_rows)}
    holders = {*batches, *filter(has_the_rows, reached)}
    lists = {each for each in holders if isinstance(each, Container) and each.loose}
    lists -= lists_of_rows(program)
    if any(_meets_next_batch(program, each) for each in holders if isinstance(each, Carried)):
        return False

    def is_harmless(use: Node) -> bool:
        if isinstance(use, Item) and not is_stand_in(use):
            picks_rows = use.base in batches or (use in _subscripts(program) and use.base in holders)
            return not picks_rows or _is_in_any_batch(use)
        if isinstance(use, Value) and counted_array(use):
            return not any(getattr(each, "symbol", None) == "-" for each in uses(program, use, is_stand_in))
        if not isinstance(use, Call) or _runs_traced_code(use):
            return True
        if use.api in _ITERATING or not use.roles.isdisjoint({Data.FRESH_ITERATOR, Data.NEXT_ITEM}):
            return True
        is_given_list = any(not lists.isdisjoint(options(each)) for each in use.given)
        if _is_end(program, use):
            return not (is_given_list and last_name(use) in REDUCING)  # it would stack the batches
        return bool(use.roles & _TAKE_A_LIST) if is_given_list else _takes_any_width(program, use)

    return all(map(is_harmless, reached))


def _runs_traced_code(call: Call) -> bool:
    """Whether it runs a compiled function whose body is followed. Settings might fix the shapes."""
    wrapper = call.callee
    is_plain = isinstance(wrapper, Call) and Tracing.TRACES in wrapper.roles and len(wrapper.given) == 1
    return is_plain and call.result is not None


def _meets_next_batch(program: Program, kept: Carried) -> bool:
    """Whether a later pass works with it, as with a recurrent state or a sum for each row."""
    later = (each for each in direct_uses(program, kept) if kept.loop in each.loops)
    return any(isinstance(each, (Call, Operation)) and not is_text(each) for each in later)


def _is_end(program: Program, node: Node) -> bool:
    """Whether it takes any number of rows, and its result does not show how many."""
    if is_text(node) or _sums_over_rows(node):
        return True
    if not isinstance(node, Call):
        return False
    if not node.roles.isdisjoint(_ENDS) or node in _training_runs(program):
        return True
    has_axis = not _AXIS_KEYWORDS.isdisjoint(node.keywords) or any(
        isinstance(each, Constant) for each in node.arguments
    )
    return not has_axis and (last_name(node) in REDUCING or Pipeline.COMPARES in node.roles)


def _sums_over_rows(node: Node) -> bool:
    """As in `batch.T @ errors`."""
    if isinstance(node, Operation) and node.symbol == "@":
        return any(last_name(each) == _TRANSPOSED for each in formula_parts(node.operands[:1]))
    first = node.subject if isinstance(node, Call) and last_name(node) in PRODUCTS else None
    return first is not None and last_name(first) == _TRANSPOSED


def _takes_any_width(program: Program, call: Call) -> bool:
    name = last_name(call)
    if name == _SQUEEZE:
        return any(number(program, each) for each in call.given)
    if name in RESHAPING:
        rows = next(iter(in_written_order(call.given if call.receiver else call.given[1:])), None)
        return rows is not None and (number(program, rows) == -1 or counted_array(rows) is not None)
    is_known = name in ROW_BY_ROW or name in REDUCING or not call.roles.isdisjoint(_TAKE_A_BATCH)
    return is_known or call in model_runs(program) or not carries_numbers(program, call)


def _is_in_any_batch(item: Item) -> bool:
    """Whether the rows that it picks are there however short the batch is."""
    key = unpacked(item.key)[0]
    if isinstance(key, Constant):
        return not isinstance(key.value, int) or key.value in (0, -1)
    if isinstance(key, Slice):
        return key.start is None and key.step is None
    return any(counted_array(each) is item.base for each in arithmetic([key]))


@remembered
def _subscripts(program: Program) -> set[Item]:
    return set(program.events(Item))


@remembered
def _training_runs(program: Program) -> set[Node]:
    return {each for each in runs(program) if each.is_discarded or may_train(program, each)}


@remembered
def model_runs(program: Program) -> set[Node]:
    steps = (each for each in program.calls(Training.UPDATE) if each.given)
    return {*program.calls(Training.FORWARD, Training.PREDICT), *steps, *runs(program)}

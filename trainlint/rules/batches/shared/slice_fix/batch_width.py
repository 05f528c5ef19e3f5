"""Code that relies on the width of a batch, and would fail on a shorter or a wider one."""

from trainlint.api import Program, remembered
from trainlint.api.code import mentioned_names
from trainlint.api.data import RESHAPING, lists_filled_by
from trainlint.api.flow import (
    NUMBERS,
    ROW_BY_ROW,
    carries_numbers,
    direct_uses,
    formats_or_prints,
    formula_parts,
    is_alias,
    is_operation,
    number,
    options,
    reached_by,
    uses_of,
)
from trainlint.api.graphs import graph_runs
from trainlint.api.libraries import REDUCING, last_name, words
from trainlint.api.objects import flattened, unpacked
from trainlint.api.roles import Data, Pipeline, Python, Tracing, Training
from trainlint.api.trace import (
    Call,
    Carried,
    Constant,
    Container,
    Element,
    Item,
    Loop,
    Node,
    Operation,
    Slice,
    Tuple,
    Unknown,
    Value,
)
from trainlint.api.training import may_train
from trainlint.rules.batches.shared.slicing.purposes import model_runs
from trainlint.rules.batches.shared.slicing.rows import counted_array
from trainlint.rules.batches.shared.slicing.simulation import Slicing
from trainlint.rules.batches.shared.slicing.symbols import arithmetic, as_symbol

MATRIX_PRODUCTS = words("dot matmul mm")
_AXIS_KEYWORDS = words("axis dim reduction")
_FIXED_BATCH_KEYWORDS = words("batch_input_shape batch_shape stateful")  # of Keras layers
# While they train, these refuse a batch that has one value for each channel.
_NEED_SEVERAL_ROWS = words("""batch_norm BatchNorm1d BatchNorm2d BatchNorm3d LazyBatchNorm1d
    LazyBatchNorm2d SyncBatchNorm""")
_READY_MADE_NETWORKS = ("timm.create_model", "torchvision.models.")  # most of them hold such layers

_ITERATING = words("enumerate zip", "builtins")
_TRAIN = frozenset({Training.UPDATE, Training.BACKWARD, Training.RUN_COMPILED, Tracing.DIFFERENTIATES})
_TAKE_A_LIST = frozenset({Pipeline.JOINS, Python.LENGTH, Python.SAME_ITEMS, Training.FITS})
_TAKE_A_BATCH = _TAKE_A_LIST | {Training.FORWARD, Training.PREDICT, Pipeline.COMPARES, Python.SAME_OBJECT}
_TAKE_NO_SHAPE = {Python.NUMERIC, Python.COUNTS, Python.SAME_ITEMS, Training.FITS, Training.PREDICT}


def users_take_any_width(program: Program, batches: list[Item]) -> bool:
    """Whether all code that gets one of `batches`, or an array with its rows, works with a single row."""

    def has_lost_the_rows(value: Value) -> bool:
        is_one_row = isinstance(value, Element) and not is_alias(value)
        return is_one_row or _hides_width(program, value)

    way = NUMBERS.stopping_at(has_lost_the_rows)
    with_rows = set(reached_by(program, batches, way))
    lists = {value for value in with_rows if isinstance(value, Container) and value.loose}
    lists_of_batches = {collected for collected in lists if not is_list_of_rows(collected)}
    if any(_meets_next_batch(program, kept) for kept in with_rows if isinstance(kept, Carried)):
        return False

    def is_harmless(use: Node) -> bool:
        if isinstance(use, Item):
            picks_rows = use.base in batches or (use.base in with_rows and use in _subscripts(program))
            return not picks_rows or _is_in_any_batch(use)
        if not isinstance(use, Call) or _runs_traced_code(use):
            return True
        if counted_array(use):  # `len(batch) - 1` may become zero
            return not any(is_operation(reader, "-") for reader in direct_uses(program, use))
        if use.api in _ITERATING or not use.roles.isdisjoint({Data.FRESH_ITERATOR, Data.NEXT_ITEM}):
            return True
        gets_list = any(not lists_of_batches.isdisjoint(options(given)) for given in use.given)
        if _hides_width(program, use):
            return not (gets_list and last_name(use) in REDUCING)  # it would stack the batches first
        return bool(use.roles & _TAKE_A_LIST) if gets_list else _takes_any_width(program, use)

    return all(map(is_harmless, uses_of(program, batches, way)))


def is_list_of_rows(value: Value) -> bool:
    """Whether `value` gains the rows of each batch, as by `extend`, and not the batch as one entry."""
    entries = value.loose if isinstance(value, Container) else []
    return bool(entries) and all(isinstance(row, Item) and isinstance(row.key, Unknown) for row in entries)


def _runs_traced_code(call: Call) -> bool:
    """Whether `call` runs a compiled function whose body is followed. Settings might fix the shapes."""
    wrapper = call.callee
    is_plain = isinstance(wrapper, Call) and Tracing.TRACES in wrapper.roles and len(wrapper.given) == 1
    return is_plain and call.result is not None


def _meets_next_batch(program: Program, kept: Carried) -> bool:
    """Whether a later iteration computes with `kept`, as with a recurrent state or a sum for each row."""
    later = (use for use in direct_uses(program, kept) if kept.loop in use.loops)
    return any(isinstance(use, (Call, Operation)) and not formats_or_prints(use) for use in later)


def _hides_width(program: Program, value: Value) -> bool:
    """Whether `value` is computed from any number of rows, and does not show how many."""
    if formats_or_prints(value):
        return True
    if is_operation(value, "@"):  # as in `batch.T @ errors`
        return any(last_name(part) == "T" for part in formula_parts(value.operands[:1]))
    if not isinstance(value, Call):
        return False
    if last_name(value) in MATRIX_PRODUCTS and value.subject and last_name(value.subject) == "T":
        return True
    if not value.roles.isdisjoint(_TRAIN) or value in _training_runs(program):
        return True
    has_axis = not _AXIS_KEYWORDS.isdisjoint(value.keywords) or any(
        isinstance(argument, Constant) for argument in value.arguments
    )
    return not has_axis and (last_name(value) in REDUCING or Pipeline.COMPARES in value.roles)


def _takes_any_width(program: Program, call: Call) -> bool:
    name = last_name(call)
    if name == "squeeze":  # without an axis, it also drops that of a single row
        return any(number(program, axis) for axis in call.given)
    if name in RESHAPING:
        rows = next(iter(flattened(call.given if call.receiver else call.given[1:])), None)
        return rows is not None and (number(program, rows) == -1 or counted_array(rows) is not None)
    is_known = name in ROW_BY_ROW or name in REDUCING or not call.roles.isdisjoint(_TAKE_A_BATCH)
    return is_known or call in model_runs(program) or not carries_numbers(program, call)


def _is_in_any_batch(item: Item) -> bool:
    """Whether the rows that `item` picks are there however short the batch is."""
    key = unpacked(item.key)[0]
    if isinstance(key, Constant):
        return not isinstance(key.value, int) or key.value in (0, -1)
    if isinstance(key, Slice):
        return key.start is None and key.step is None
    return any(counted_array(number) is item.base for number in arithmetic([key]))


@remembered
def may_refuse_one_row(program: Program) -> bool:
    """Whether the program may use batch normalization."""
    return not _NEED_SEVERAL_ROWS.isdisjoint(mentioned_names(program)) or any(
        (call.api or "").startswith(_READY_MADE_NETWORKS) for call in program.events(Call)
    )


def are_results_stacked(program: Program, loop: Loop) -> bool:
    """Whether one array is made with an entry for each batch, so that all must be equally wide."""
    return any(
        not use.roles.isdisjoint({Data.ROW_WISE, Pipeline.STACKS}) and Pipeline.JOINS not in use.roles
        for results in lists_filled_by(program, loop)
        if not is_list_of_rows(results)
        for use in direct_uses(program, results)
    )


def is_width_in_a_shape(slicing: Slicing, sizes: list[Value], width: int) -> bool:
    """Whether one of `sizes` or the literal `width` may fix a shape, as in `zeros((batch_size, 8))`."""
    program = slicing.program
    if not _FIXED_BATCH_KEYWORDS.isdisjoint(mentioned_names(program)):
        return True
    in_loop = [extent for call in slicing.events(Call) for extent in possible_extents(call)]
    return not _all_possible_extents(program).isdisjoint(map(as_symbol, sizes)) or any(
        isinstance(extent, Constant) and extent.value == width
        for extent in (*in_loop, *_row_extents(program))
    )


def possible_extents(call: Call) -> list[Value]:
    """The arguments that `call` may take for the extent of an array."""
    if call.function or formats_or_prints(call) or not call.roles.isdisjoint(_TAKE_NO_SHAPE):
        return []
    return flattened(given for given in call.given if not isinstance(given, Container) or given.is_exact)


@remembered
def _all_possible_extents(program: Program) -> set[Value]:
    return {as_symbol(extent) for call in program.events(Call) for extent in possible_extents(call)}


@remembered
def _row_extents(program: Program) -> list[Value]:
    """What may be the number of rows of a placeholder, an input layer or a state, wherever that is made."""
    found: list[Value] = []
    for call in filter(possible_extents, program.events(Call)):
        shapes = [given for given in call.given if isinstance(given, (Tuple, Container))]
        found += [rows for shape in shapes for rows in flattened([shape])[:1]]
        found += flattened(call.arguments)[:-1] if Data.SHAPED in call.roles else ()
        found += filter(None, [call.keywords.get("batch_size")])
    return found


@remembered
def _subscripts(program: Program) -> set[Item]:
    """The items that are written as `x[k]`, and do not come from unpacking."""
    return set(program.events(Item))


@remembered
def _training_runs(program: Program) -> set[Node]:
    return {run for run in graph_runs(program) if run.is_discarded or may_train(program, run)}

"""How the rows of one array get into another."""

from trainlint.facts.flow.dataflow import inputs
from trainlint.facts.flow.ways import CONTENTS, through_calls
from trainlint.facts.libraries import last_name
from trainlint.facts.library_names import words
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Data, Is, Parameter, Pipeline, Python
from trainlint.interpreter.values import (
    Attribute,
    Call,
    Constant,
    Container,
    Element,
    Item,
    Operation,
    Slice,
    Tuple,
    Value,
)

_ELEMENT_WISE = frozenset({"+", "-", "*", "/", "**", "neg"})
ROW_VIEWS = frozenset({"iloc", "values", "data"})  # attributes with the same rows
# Functions and methods that take any number of rows, under the names that the array libraries share.
ROW_BY_ROW = words("""abs add append argmax array as_tensor asarray astype avg_pool2d bool cast cat
    clamp clip clone concat concatenate contiguous convert_to_tensor copy cpu cuda detach dot double
    dropout eq equal exp expand_dims extend flatten float FloatTensor from_numpy gelu half hstack int
    leaky_relu linear list log log_softmax long LongTensor matmul max_pool2d maximum minimum multiply
    numpy one_hot ones_like outer permute pow randn_like ravel relu round sigmoid sign softmax sqrt
    square subtract tanh Tensor tensor to to_categorical tolist transpose tuple unsqueeze vstack where
    zeros_like""")
# These turn the rows into columns or keep only their number.
_LOSES_ROWS = frozenset({"ones_like", "outer", "permute", "randn_like", "transpose", "zeros_like"})
_KEEPS_ROWS = (ROW_BY_ROW - _LOSES_ROWS) | words("DataFrame fillna get_dummies to_numpy toarray todense")


def _all_rows(program: Program, value: Value) -> list[Value]:
    match value:
        case Attribute() if value.attribute in ROW_VIEWS:
            return [value.base]
        case Item(base=Call(spread=False) as call, key=Constant(value=int(number))) if shuffles_several(call):
            return call.arguments[number:][:1]
        case Item() if _picks_only_columns(value.key):
            return [value.base]
        case Operation(operands=[rows, Constant()] | [Constant(), rows]) if value.symbol in _ELEMENT_WISE:
            return [rows]
        case Call(receiver=Value() as dataset) if program.is_a(dataset, Is.DATASET):
            return [dataset] if Data.SHUFFLED in value.roles else []
        case Call() if Data.SHUFFLED in value.roles:
            return value.arguments[-1:]  # in JAX a random key comes first
        case Call() if Data.TRANSFORMS in value.roles and (table := value.argument(Parameter.ROWS)):
            return [table]
        case Call(subject=Value() as subject) if last_name(value) in _KEEPS_ROWS or drops_columns(value):
            return [subject]
    return []


def shuffles_several(call: Call) -> bool:
    """Whether `call` is like `x, y = shuffle(x, y)`."""
    return Pipeline.SHUFFLES_TOGETHER in call.roles and len(call.arguments) > 1


def first_extent(array: Value) -> Value | None:
    """The number of rows that `array` is made with: `n`, for `zeros((n, 3))` and `uniform(0, 1, n)`."""
    if not (isinstance(array, Call) and Data.SHAPED in array.roles):
        return None
    shape = array.argument("size", "shape") if array.row.signature else next(iter(array.arguments), None)
    if isinstance(shape, Container):
        return shape.by_key.get(0) if shape.is_exact else None
    return next(iter(shape.items), None) if isinstance(shape, Tuple) else shape


def drops_columns(call: Call) -> bool:
    """Whether `call` is like `table.drop(columns="age")` or `table.drop("age", axis=1)`."""
    axis = call.keywords.get("axis")
    is_across = "columns" in call.keywords or (isinstance(axis, Constant) and axis.value in (1, "columns"))
    return call.method == "drop" and is_across and "index" not in call.keywords


def _picks_only_columns(key: Value) -> bool:
    """As in `table[:, 1:]`, `table["age"]` and `table[["age", "height"]]`."""
    match key:
        case Tuple(items=[Slice() as rows, *_]):
            return not inputs(rows)
        case Container():
            return bool(key.contents) and all(map(_is_column_name, key.contents))
    return _is_column_name(key)


def _is_column_name(key: Value) -> bool:
    return isinstance(key, Constant) and isinstance(key.value, str)


def _some_rows(program: Program, value: Value) -> list[Value]:
    match value:
        case Item(base=Call(spread=False) as call, key=Constant(value=int(number))):
            if Pipeline.SPLITS_AT_RANDOM in call.roles and Pipeline.WRAPS not in call.roles:
                return call.arguments[number // 2 :][:1]  # two parts for each array
            return [] if shuffles_several(call) else [call]
        case Item(base=whole) | Element(source=whole):
            return [whole]
        case Operation() if value.symbol in _ELEMENT_WISE:
            return value.operands
        case Call() if Pipeline.PAIRS in value.roles:
            return value.arguments
        case Call(receiver=Value() as dataset) if program.is_a(dataset, Is.DATASET):
            return [dataset] if program.is_a(value, Is.DATASET) or Pipeline.SPLITS in value.roles else []
    return []


ALL_ROWS = CONTENTS.also(_all_rows).also(through_calls(Python.COPIES, Data.ROW_WISE, Pipeline.VIEWS_ROWS))
ROWS = ALL_ROWS.also(_some_rows).also(
    through_calls(Data.MAKES_LOADER, Data.NEXT_ITEM, Pipeline.SOURCE, Pipeline.STACKS, Pipeline.WRAPS)
)

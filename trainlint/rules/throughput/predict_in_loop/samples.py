"""Inputs that hold a single sample."""

from trainlint.facts.constants import number
from trainlint.facts.flow.dataflow import changes_with, formula_parts, is_same_each_pass
from trainlint.facts.loops import passes
from trainlint.facts.order.guards import guards
from trainlint.facts.order.repetition import repeating_loops
from trainlint.facts.program import Program
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Data, Parameter, Python, Samples, Training
from trainlint.interpreter.alternatives import are_equal, is_none, options
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.values import Api, Call, Constant, Container, Item, Operation, Slice, Tuple, Value
from trainlint.rules.throughput.predict_in_loop.dense_arrays import NEW_AXIS

_DEEPEST = 8
_FEW_SAMPLES = 10


def sample_loop(program: Program, prediction: Call) -> Loop | None:
    """The loop that has one model predict sample after sample."""
    batch, model = prediction.argument(Parameter.ROWS), prediction.receiver
    if not (prediction.loops and batch and model):
        return None
    inputs = batch.contents if isinstance(batch, Container) and batch.is_exact else [batch]
    if not any(_is_one_sample(program, each) for each in inputs):
        return None
    for loop in repeating_loops(program, prediction):
        if not is_same_each_pass(model, loop) or _is_occasional(prediction, loop):
            return None
        if program.calls(Python.ASKS_USER, inside=loop):
            return None
        count = passes(program, loop)
        if count is None or count > _FEW_SAMPLES:
            # Beside training, a sample that stays the same is a preview of each epoch.
            is_preview = bool(updates(program, loop)) and (
                not changes_with(batch, loop) or _is_epoch(program, loop)
            )
            return None if is_preview else loop
    return None


def _is_occasional(call: Call, loop: Loop) -> bool:
    tests = [guard.test for guard in guards(call, loop)]
    made_from = formula_parts(tests)
    return any(isinstance(each, Operation) and each.symbol == "%" for each in made_from)


def _is_epoch(program: Program, loop: Loop) -> bool:
    """Whether each pass fits a whole data set that was there before."""
    return loop.sort == "epoch" or any(
        (data := fit.argument(Parameter.ROWS)) and is_same_each_pass(data, loop)
        for fit in program.calls(Training.FITS, inside=loop)
    )


def _is_one_sample(program: Program, batch: Value, depth: int = 0) -> bool:
    """Whether it is certainly an array of one row."""
    ways = [each for each in options(batch) if not is_none(each)]
    return bool(ways) and depth < _DEEPEST and all(_has_one_row(program, each, depth + 1) for each in ways)


def _has_one_row(program: Program, batch: Value, depth: int) -> bool:
    match batch:
        case Item(key=Tuple(items=[first, *_]) | first):
            is_whole = isinstance(first, Slice) and not (first.start or first.stop)
            return _picks_one_row(program, first) or (is_whole and _is_one_sample(program, batch.base, depth))
        case Operation(symbol="/" | "*" | "-" | "+", operands=[array, Constant()]):
            return _is_one_sample(program, array, depth)
        case Call() if Samples.ADDS_AXIS in batch.roles:
            return number(program, batch.argument("axis")) == 0
        case Call() if Samples.RESHAPES in batch.roles or Data.SHAPED in batch.roles:
            return _first_size(program, batch.argument("shape", "newshape")) == 1
        case Call(subject=Value() as subject) if not batch.roles.isdisjoint(
            (Data.ROW_WISE, Samples.PER_SAMPLE)
        ):
            if isinstance(subject, Container):
                return subject.is_exact and len(subject.contents) == 1
            return _is_one_sample(program, subject, depth)
    return False


def _picks_one_row(program: Program, key: Value) -> bool:
    match key:
        case Constant(value=None):
            return True
        case Api() if key.qualified in NEW_AXIS:
            return True
        case Slice(start=Value() as start, stop=Operation(symbol="+", operands=[first, width]), step=None):
            return are_equal(start, first) and number(program, width) == 1
    return False


def _first_size(program: Program, shape: Value | None) -> float | None:
    match shape:
        case Tuple(items=[first, *_]) | Operation(symbol="+", operands=[Tuple(items=[first, *_]), _]):
            return number(program, first)
        case Container() if shape.collection == "list":
            return number(program, shape.entries.values.get(0))
    return number(program, shape)

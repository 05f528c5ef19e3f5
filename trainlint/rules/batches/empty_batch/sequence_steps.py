"""Compare the steps that `fit` is told to take with the length of its `Sequence`."""

from collections.abc import Iterator

from trainlint.api import Program, Report, step
from trainlint.api.code import syntax
from trainlint.api.flow import number
from trainlint.api.networks import construction_of
from trainlint.api.roles import Parameter, Training
from trainlint.api.trace import Instance, Loop, Unknown, Value
from trainlint.rules.batches.shared.slicing.batching import SAMPLE_BATCHES, SAMPLE_SIZE
from trainlint.rules.batches.shared.slicing.rows import counted_array, row_count
from trainlint.rules.batches.shared.slicing.simulation import evaluate
from trainlint.rules.batches.shared.slicing.symbols import (
    Symbols,
    arithmetic,
    as_symbol,
    divisors,
    operands_of,
)

_COUNTS = ((Parameter.ROWS, "steps_per_epoch"), ("validation_data", "validation_steps"))


def surplus_steps(program: Program) -> Iterator[Report]:
    # The old `fit_generator` went round a `Sequence` as often as it was told to.
    for fit in (call for call in program.calls(Training.FITS) if call.method == "fit"):
        for data, keyword in _COUNTS:
            sequence, steps = fit.argument(data), fit.argument(keyword)
            if isinstance(sequence, Instance) and steps and (surplus := _surplus(program, sequence, steps)):
                yield Report(
                    fit,
                    f"`{keyword}` goes past the end of the data, so Keras runs out of batches: {surplus}",
                    f"Leave `{keyword}` out, so that Keras takes the length of the sequence.",
                    [step(steps, "this counts the steps"), step(fit, "they are taken here")],
                )


def _surplus(program: Program, sequence: Instance, steps: Value) -> str | None:
    """An example of more `steps` than batches, if both are worked out from one array and one batch size."""
    indexing, construction = _indexing(program, sequence), construction_of(program, sequence)
    if indexing is None or construction is None:
        return None
    home, length = indexing
    names = (parameter.name for parameter in construction.function.definition.parameters)
    arguments = dict(zip(names, construction.call.arguments, strict=False)) | construction.call.keywords

    def actual(value: Value) -> Value:
        """The argument that `sequence` got, for a parameter of an object that was made up."""
        function = value.entry.function
        is_made_up = isinstance(value, Unknown) and function and function.key == construction.function.key
        code = value.syntax
        return arguments.get(code.name, value) if is_made_up and isinstance(code, syntax.Parameter) else value

    symbols, arrays, sizes = Symbols(), set(), set()
    for unknown in (part for part in arithmetic([length, steps]) if operands_of(part) is None):
        if array := counted_array(unknown):
            symbols.rows.add(as_symbol(unknown))
            arrays.add(as_symbol(actual(array)))
        else:
            symbols.sizes.add(as_symbol(unknown))
            sizes.add(as_symbol(actual(unknown)))
    if len(arrays) != 1 or len(sizes) > 1 or not divisors([length]):
        return None
    size = int(number(program, actual(divisors([length])[0]), or_default=True) or SAMPLE_SIZE)
    if sizes and sizes != {as_symbol(actual(divisors([length])[0]))}:
        return None
    known_rows = row_count(program, arrays.pop())
    for rows in [known_rows] if known_rows else [size * SAMPLE_BATCHES, size * SAMPLE_BATCHES + size // 2]:
        wanted, held = (
            evaluate(program, steps, symbols, size, rows),
            evaluate(home, length, symbols, size, rows),
        )
        if wanted and held and wanted > held:
            return f"with {rows} rows and a batch size of {size}, it is {wanted} and there are {held}"
    return None


def _indexing(program: Program, sequence: Instance) -> tuple[Program, Value] | None:
    """What `__len__` gives for `sequence` or for a made-up object of its class, and the file of that."""
    if sequence.of.kind is None:
        return None
    path = sequence.of.context.path
    home = program if path == program.path else program.follow(path)
    for loop in home.events(Loop):
        indexed = loop.entry.result
        if not (loop.length and isinstance(indexed, Instance) and indexed.of.site == sequence.of.site):
            continue
        if indexed is sequence or indexed.is_assumed:
            return home, loop.length
    return None

"""Whether the batches of a loader stay in sight, so that nothing can match them up by their position."""

from trainlint.facts.api_names import COMPUTING_PACKAGES, RECORDING_NAMES, SAVING_NAMES
from trainlint.facts.flow.dataflow import formula_parts, is_text
from trainlint.facts.flow.searches import reached_by, sources_of
from trainlint.facts.flow.ways import ANYTHING, NUMBERS
from trainlint.facts.libraries import is_standard_library, last_name, package_of
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Pipeline, Training
from trainlint.interpreter.values import Call, Position, Value
from trainlint.rules.batches.sampler_epoch_not_set.samplers import Replay
from trainlint.rules.batches.shared.logs import FILE_WORDS

# Given no axis, these functions and methods make one number of any number of rows.
REDUCTIONS = frozenset({"item", "sum", "mean", "average", "median", "std", "norm", "max", "min"})
METRIC_MODULES = ("sklearn.metrics.", "torchmetrics.")

_KNOWN_ROLES = frozenset({Training.FORWARD, Training.BACKWARD, Training.UPDATE})


def keeps_batches_in_sight(program: Program, replay: Replay, losses: list[Value]) -> bool:
    """Whether each call that feeds the loss, or gets rows or a batch's number, is of a harmless kind."""
    epochs = replay.epochs
    feeding = set(sources_of(program, losses, ANYTHING.since(epochs)))
    row_by_row = NUMBERS.stopping_at(lambda value: value in losses or _reduces(value))
    with_rows = set(reached_by(program, [replay.loader], row_by_row))

    def have_rows(values: list[Value]) -> bool:
        return not with_rows.isdisjoint(values)

    def is_harmless(call: Call) -> bool:
        own = [call.receiver] if call.receiver else []
        if call.function or _computes(call) or (have_rows(own) and not _may_use_a_file(call)):
            return True
        if call in feeding:
            return is_text(call)
        if have_rows([*own, *call.given]):
            return _reports(call) and not _may_use_a_file(call)
        if any(
            isinstance(each, Position) and each.loop is replay.batches for each in formula_parts(call.given)
        ):
            return _reports(call) or last_name(call) in SAVING_NAMES or is_standard_library(call)
        return True

    return all(map(is_harmless, program.events(Call, epochs)))


def _reduces(value: Value) -> bool:
    """Whether it makes one number of many rows. `item` only converts, and may be given a single row."""
    if Pipeline.COMPARES in value.roles:
        return True
    return isinstance(value, Call) and (
        (value.api or "").startswith(METRIC_MODULES)
        or (last_name(value) in REDUCTIONS - {"item"} and all(each is value.subject for each in value.given))
    )


def _computes(call: Call) -> bool:
    """An object that is called directly is taken for a model, a loss or a transform."""
    if _may_use_a_file(call):
        return False
    return (
        call.keeps_nothing
        or not call.roles.isdisjoint(_KNOWN_ROLES)
        or package_of(call) in COMPUTING_PACKAGES
        or (call.api or "").startswith(METRIC_MODULES)
        or (call.api is None and call.method in (None, "__call__"))
    )


def _reports(call: Call) -> bool:
    return is_text(call) or last_name(call) in RECORDING_NAMES


def _may_use_a_file(call: Call) -> bool:
    name = last_name(call).lower()
    return (
        "file" in call.keywords
        or Pipeline.READS_FILES in call.roles
        or any(word in name for word in FILE_WORDS)
    )

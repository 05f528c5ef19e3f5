"""What losses expect, and what they are given."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.constants import constant, truth
from trainlint.facts.flow.dataflow import uses
from trainlint.facts.objects.aliases import applications, calls_on, objects, row_of
from trainlint.facts.objects.escapes import escapes
from trainlint.facts.program import Program, grouped, remembered
from trainlint.facts.versions.eras import keras_keeps_logits
from trainlint.frameworks.roles import Loss, Output, Parameter, Role, Training
from trainlint.interpreter.alternatives import options
from trainlint.interpreter.values import Call, Carried, Constant, Value
from trainlint.rules.training.double_softmax.outputs import Ending, endings_of_model, endings_of_scores
from trainlint.syntax import Syntax

_OLD_REDUCTION_KEYWORD = "reduce"
_NO_REDUCTION = "none"
# The functions that a Keras model finds from the name of a loss.
_LOSSES_BY_NAME = {
    name: f"keras.losses.{name}"
    for name in ("binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy")
}

_EXPECTATIONS = (Loss.TAKES_LOGITS, Loss.TAKES_PROBABILITIES, Loss.TAKES_LOG_PROBABILITIES)

_MOST_RUNS = 8


@dataclass(frozen=True)
class Scoring:
    """A loss gets a model's output."""

    use: Call
    expects: Role
    roles: frozenset[Role]  # of the loss
    endings: list[Ending]  # one for each way that the output may come about


def scorings(program: Program) -> Iterator[Scoring]:
    """Those in which both what the loss expects and what it gets are known."""
    for loss in program.calls(*_EXPECTATIONS):
        expects = _expectation(program, loss)
        if expects is None or _only_picks(program, loss, expects):
            continue
        for use in _uses_of_loss(program, loss):
            scores = use.argument(Parameter.SCORES, "logits") or next(iter(use.arguments), None)
            if scores and (endings := endings_of_scores(program, scores)):
                yield Scoring(use, expects, loss.roles, endings)
    for pairing in program.calls(Loss.PAIRS_WITH_MODEL):
        yield from _paired(program, pairing)


def _uses_of_loss(program: Program, loss: Call) -> list[Call]:
    if Loss.IS_OBJECT not in loss.roles:
        return [loss]
    return [
        call for call in applications(program, loss) if call.receiver and len(objects(call.receiver)) == 1
    ]


def _expectation(program: Program, loss: Call) -> Role | None:
    flag = loss.argument("from_logits")
    if flag is not None:
        is_set = truth(program, flag)
        return None if is_set is None else Loss.TAKES_LOGITS if is_set else Loss.TAKES_PROBABILITIES
    if loss.spread and "from_logits" in loss.row.signature:
        return None
    return next(each for each in _EXPECTATIONS if each in loss.roles)


def _only_picks(program: Program, loss: Call, expects: Role) -> bool:
    """Without a reduction, the negative log-likelihood is a way to pick each row's score."""
    reduction = constant(program, loss.keywords.get("reduction"))
    is_unreduced = _OLD_REDUCTION_KEYWORD in loss.keywords or (
        reduction is not None and reduction.value == _NO_REDUCTION
    )
    return expects is Loss.TAKES_LOG_PROBABILITIES and is_unreduced


def _paired(program: Program, pairing: Call) -> Iterator[Scoring]:
    model = pairing.argument(Parameter.MODEL)
    loss = pairing.argument(Parameter.LOSS_FUNCTION)
    if model is None or loss is None or (pairing.receiver and not _may_be_fitted(program, model)):
        return
    [only, *others] = options(loss)
    if isinstance(only, Constant):
        roles = program.catalogue.function(_LOSSES_BY_NAME.get(str(only.value), "")).roles
    else:
        roles = row_of(only).roles or only.roles
    if others or roles.isdisjoint(_EXPECTATIONS):
        return
    expects = _expectation(program, only) if isinstance(only, Call) else Loss.TAKES_PROBABILITIES
    if expects and (endings := endings_of_model(program, model, pairing)):
        yield Scoring(pairing, expects, roles, endings)


def _may_be_fitted(program: Program, model: Value) -> bool:
    """Old Keras had models compiled only to predict, with any loss."""
    roles = {role for call in calls_on(program, model) for role in call.roles}
    only_predicts = Training.PREDICT in roles or Training.FORWARD in roles
    return Training.UPDATE in roles or (not only_predicts and bool(escapes(program, model)))


def may_be_recovered(scoring: Scoring, ending: Ending) -> bool:
    """Whether the loss may find the logits behind an activation, as Keras does with its own."""
    return Loss.RECOVERS_LOGITS in scoring.roles and Output.KEEPS_LOGITS in ending.call.roles


def is_always_recovered(program: Program, scoring: Scoring, ending: Ending) -> bool:
    return may_be_recovered(scoring, ending) and keras_keeps_logits(program)


def only_measures(program: Program, scoring: Scoring) -> bool:
    """Whether this use of a loss trains nothing, although another run of the same code does."""
    runs = _calls_by_code(program).get(scoring.use.syntax, [])[:_MOST_RUNS]
    return not _reaches_update(program, scoring.use) and any(_reaches_update(program, each) for each in runs)


@remembered
def _calls_by_code(program: Program) -> dict[Syntax, list[Call]]:
    return grouped((call.syntax, call) for call in program.events(Call))


def _reaches_update(program: Program, loss: Call) -> bool:
    wanted = {Training.BACKWARD, Training.UPDATE}
    used = uses(program, loss, lambda node: not isinstance(node, Carried))
    return any(not each.roles.isdisjoint(wanted) for each in used)

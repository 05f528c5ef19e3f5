"""What it does: Finds softmax or sigmoid output that is given to a loss which expects logits, and raw
scores that are given to one which expects probabilities.

Why it is bad: A loss for logits applies the softmax itself. Applied twice, it keeps the loss from ever
nearing zero and shrinks the gradients, so training is slow or stalls. A loss for probabilities clips raw
scores, rejects them, or can be lowered without end.

Example:
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(4, 3), torch.nn.Softmax(dim=1))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for inputs, labels in batches:
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Use instead:
    import torch

    model = torch.nn.Sequential(torch.nn.Linear(4, 3))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.1)
    for inputs, labels in batches:
        loss = torch.nn.functional.cross_entropy(model(inputs), labels)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()

Limits: With `from_logits=True` after one of its own activations, Keras finds the logits itself from
TensorFlow 2.4 on. That is not reported if the project declares such a version, unless the program sets
`KERAS_BACKEND` to another back end.
The Dice and Tversky losses of MONAI expect logits only with `sigmoid`, `softmax` or `other_act`.
"""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.api import Program, Report, rule, step
from trainlint.api import grouped as grouped
from trainlint.api import remembered as remembered
from trainlint.api.code import Syntax as Syntax
from trainlint.api.code import events_of_same_code
from trainlint.api.flow import ANYTHING, constant, options, truth, uses_of
from trainlint.api.libraries import environment_settings, row_of
from trainlint.api.objects import applications, calls_on, is_shared, objects
from trainlint.api.roles import Loss, Output, Parameter, Role, Training
from trainlint.api.trace import Call, Carried, Constant, Value
from trainlint.api.versions import declares_tensorflow
from trainlint.rules.training.double_softmax.outputs import LastStep, last_steps_of, last_steps_of_model

_EXPECTATIONS = (Loss.TAKES_LOGITS, Loss.TAKES_PROBABILITIES, Loss.TAKES_LOG_PROBABILITIES)
# The losses that Keras also finds by name, as in `model.compile(loss="binary_crossentropy")`.
_NAMED_LOSSES = ("binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy")
_RECOVERING_VERSIONS = ">=2.4"  # of TensorFlow: its losses find the logits behind its own activations
_MOST_RUNS = 8  # of one call of a loss that are searched, which keeps the cost linear

_WITHIN_AN_ITERATION = ANYTHING.stopping_at(lambda value: isinstance(value, Carried))


@dataclass(frozen=True)
class _LossUse:
    """A call that gives a model's output to a loss: `criterion(model(x), y)` or `model.compile(loss=...)`."""

    call: Call
    expects: Role
    loss_roles: frozenset[Role]
    last_steps: list[LastStep]  # one for each branch that the output may come from


@rule(
    "TL506",
    "double-softmax",
    frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"),
    needs=("model",),
)
def check(program: Program) -> Iterator[Report]:
    for use in (*_called_losses(program), *_compiled_losses(program)):
        if not use.last_steps or _only_measures(program, use.call):
            continue
        outputs = {last.output for last in use.last_steps}
        if outputs == {Output.LINEAR} and use.expects is not Loss.TAKES_LOGITS:
            yield _gets_raw_scores(program, use)
        elif Output.LINEAR not in outputs and use.expects is not Loss.TAKES_PROBABILITIES:
            for last in use.last_steps:
                if not (
                    _may_recover_logits(program, use, last)
                    and declares_tensorflow(program, _RECOVERING_VERSIONS)
                ):
                    yield _gets_probabilities(program, use, last)


def _called_losses(program: Program) -> Iterator[_LossUse]:
    for loss in program.calls(*_EXPECTATIONS):
        expects = _expectation(program, loss)
        # Without a reduction, `nll_loss` is a way to pick one score from each row.
        if expects is None or (expects is Loss.TAKES_LOG_PROBABILITIES and _is_unreduced(program, loss)):
            continue
        calls = [loss]
        if Loss.IS_OBJECT in loss.roles:
            calls = [call for call in applications(program, loss) if len(objects(call.receiver or call)) == 1]
        for call in calls:
            if scores := call.argument(Parameter.SCORES, "logits") or next(iter(call.arguments), None):
                yield _LossUse(call, expects, loss.roles, last_steps_of(program, scores))


def _compiled_losses(program: Program) -> Iterator[_LossUse]:
    for call in program.calls(Loss.PAIRS_WITH_MODEL):
        model, given = call.argument(Parameter.MODEL), call.argument(Parameter.LOSS_FUNCTION)
        if model is None or given is None or (call.receiver and not _may_be_fitted(program, model)):
            continue
        [loss, *alternatives] = options(given)
        if isinstance(loss, Constant) and loss.value in _NAMED_LOSSES:
            roles = program.catalogue.function(f"keras.losses.{loss.value}").roles
        else:
            roles = row_of(loss).roles or loss.roles
        if alternatives or roles.isdisjoint(_EXPECTATIONS):
            continue
        if expects := _expectation(program, loss) if isinstance(loss, Call) else Loss.TAKES_PROBABILITIES:
            yield _LossUse(call, expects, roles, last_steps_of_model(program, model, call))


def _expectation(program: Program, loss: Call) -> Role | None:
    """The one of `_EXPECTATIONS` that holds for `loss`, or None if a switch for that is unknown."""
    if switches := loss.row.parameters.get(Parameter.LOGITS_SWITCH):
        settings = {truth(program, given) for given in map(loss.argument, switches) if given}
        if True in settings:
            return Loss.TAKES_LOGITS
        if None in settings or loss.spread:
            return None
    if flag := loss.argument("from_logits"):
        is_set = truth(program, flag)
        return None if is_set is None else Loss.TAKES_LOGITS if is_set else Loss.TAKES_PROBABILITIES
    if loss.spread and "from_logits" in loss.row.signature:
        return None
    return next(role for role in _EXPECTATIONS if role in loss.roles)


def _is_unreduced(program: Program, loss: Call) -> bool:
    """`reduce=False` is the old spelling of `reduction="none"`."""
    reduction = constant(program, loss.keywords.get("reduction"))
    return "reduce" in loss.keywords or (reduction is not None and reduction.value == "none")


def _may_be_fitted(program: Program, model: Value) -> bool:
    """Old Keras could predict only with a compiled model, so authors compiled with any loss."""
    roles = {role for call in calls_on(program, model) for role in call.roles}
    predicts = Training.PREDICT in roles or Training.FORWARD in roles
    return Training.UPDATE in roles or (not predicts and is_shared(program, model).possibly)


def _may_recover_logits(program: Program, use: _LossUse, last: LastStep) -> bool:
    is_marked = Loss.RECOVERS_LOGITS in use.loss_roles and Output.KEEPS_LOGITS in last.call.roles
    return is_marked and not _sets_other_backend(program)


@remembered
def _sets_other_backend(program: Program) -> bool:
    """Whether the program runs Keras on JAX or PyTorch. Only TensorFlow's losses look for the logits."""
    settings = (setting for setting in environment_settings(program) if setting.name == "KERAS_BACKEND")
    backends = [constant(program, setting.value) for setting in settings]
    return bool(backends) and all(backend and backend.value != "tensorflow" for backend in backends)


def _only_measures(program: Program, loss: Call) -> bool:
    """Whether this run of `loss` trains nothing, as in validation, while another run of its code does."""
    runs = events_of_same_code(program, loss)[:_MOST_RUNS]
    return not _reaches_update(program, [loss]) and _reaches_update(program, runs)


def _reaches_update(program: Program, losses: list[Call]) -> bool:
    uses = uses_of(program, losses, _WITHIN_AN_ITERATION)
    return any(use.roles & {Training.BACKWARD, Training.UPDATE} for use in uses)


def _gets_raw_scores(program: Program, use: _LossUse) -> Report:
    if use.expects is Loss.TAKES_LOG_PROBABILITIES:
        wanted, advice = "log-probabilities", "Apply `log_softmax` first, or use the cross-entropy loss."
    else:
        wanted = "probabilities"
        advice = "Use the form of the loss that takes logits, or end the model with a softmax or sigmoid."
    return Report(
        use.call,
        f"The loss in `{program.label(use.call)}` expects {wanted} but gets raw scores, "
        "so it does not measure the model's errors",
        advice,
        [
            step(use.last_steps[0].call, "this layer has no activation"),
            step(use.call, "the loss gets its output"),
        ],
    )


def _gets_probabilities(program: Program, use: _LossUse, last: LastStep) -> Report:
    activation = last.output.name.lower()
    if use.expects is Loss.TAKES_LOG_PROBABILITIES:
        wanted, outcome = "log-probabilities", "so confident mistakes get almost no gradient"
        advice = "Use `log_softmax` here."
    else:
        wanted, outcome = "logits", "so the scores are squashed twice and the gradients fade"
        advice = f"Give the loss the scores before the {activation}, and apply that only to predict."
    if _may_recover_logits(program, use, last):
        outcome = "so Keras either warns and ignores `from_logits`, or squashes the scores twice"
    return Report(
        use.call,
        f"This {activation} feeds a loss that expects {wanted}, {outcome}",
        advice,
        [step(use.call, f"this loss expects {wanted}"), step(last.call, "but gets these probabilities")],
        place=last.call.place,
    )

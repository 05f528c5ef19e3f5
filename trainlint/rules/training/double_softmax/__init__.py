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
TensorFlow 2.4 on. That is not reported if the project declares such a version.
"""

from collections.abc import Iterator

from trainlint.facts import Program, Report, step
from trainlint.frameworks.roles import Loss, Output
from trainlint.registry import rule
from trainlint.rules.training.double_softmax.outputs import Ending
from trainlint.rules.training.double_softmax.scoring import (
    Scoring,
    is_always_recovered,
    may_be_recovered,
    only_measures,
    scorings,
)


@rule("TL506", "double-softmax", frameworks=("TensorFlow", "Keras", "PyTorch", "JAX", "MindSpore"))
def check(program: Program) -> Iterator[Report]:
    for scoring in scorings(program):
        if only_measures(program, scoring):
            continue
        forms = {each.form for each in scoring.endings}
        if forms == {Output.LINEAR} and scoring.expects is not Loss.TAKES_LOGITS:
            yield _raw_scores(program, scoring)
        elif Output.LINEAR not in forms and scoring.expects is not Loss.TAKES_PROBABILITIES:
            for ending in scoring.endings:
                if not is_always_recovered(program, scoring, ending):
                    yield _probabilities(scoring, ending)


def _raw_scores(program: Program, scoring: Scoring) -> Report:
    takes_logs = scoring.expects is Loss.TAKES_LOG_PROBABILITIES
    wanted = "log-probabilities" if takes_logs else "probabilities"
    return Report(
        scoring.use,
        f"The loss in `{program.label(scoring.use)}` expects {wanted} but gets raw scores, "
        "so it does not measure the model's errors",
        "Apply `log_softmax` first, or use the cross-entropy loss."
        if takes_logs
        else "Use the form of the loss that takes logits, or end the model with a softmax or sigmoid.",
        [
            step(scoring.endings[0].call, "this layer has no activation"),
            step(scoring.use, "the loss gets its output"),
        ],
    )


def _probabilities(scoring: Scoring, ending: Ending) -> Report:
    name = ending.form.name.lower()
    if scoring.expects is Loss.TAKES_LOG_PROBABILITIES:
        wanted, outcome = "log-probabilities", "so confident mistakes get almost no gradient"
        advice = "Use `log_softmax` here."
    else:
        wanted, outcome = "logits", "so the scores are squashed twice and the gradients fade"
        advice = f"Give the loss the scores before the {name}, and apply that only to predict."
    if may_be_recovered(scoring, ending):
        outcome = "so Keras either warns and ignores `from_logits`, or squashes the scores twice"
    return Report(
        scoring.use,
        f"This {name} feeds a loss that expects {wanted}, {outcome}",
        advice,
        [step(scoring.use, f"this loss expects {wanted}"), step(ending.call, "but gets these probabilities")],
        place=ending.call.place,
    )

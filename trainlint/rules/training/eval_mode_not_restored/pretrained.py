"""Models that `from_pretrained` gives in evaluation mode, and that are trained without a switch."""

import re
from collections.abc import Iterator

from trainlint.api import Program, Report, route, step
from trainlint.api.autograd import freezes_weights
from trainlint.api.flow import constant, number
from trainlint.api.networks import call_from_outside
from trainlint.api.objects import (
    happens_in_unknown_code,
    held_by,
    is_method_shared,
    is_returned_to_unknown_caller,
    is_stored_in_unknown_object,
    may_be_same,
)
from trainlint.api.order import is_earlier
from trainlint.api.roles import Mode
from trainlint.api.trace import Call, Write
from trainlint.api.training import TrainingLoop, training_loops
from trainlint.rules.training.eval_mode_not_restored.runs import training_runs
from trainlint.rules.training.eval_mode_not_restored.setters import may_start_training, mode_setters

# The families whose published settings have dropout. Llama, Mistral and most diffusion models have none.
_WITH_DROPOUT = re.compile(
    r"bert|bart|electra|gpt-?2|dialogpt|\bopt-|\.OPT|t5|xlm|xlnet|longformer|mpnet|marian|pegasus|wav2vec|wavlm|detr"
    r"|biogpt|big_?bird|blenderbot|layoutlm|m2m_?100|xglm",
    re.IGNORECASE,
)
_WITHOUT_DROPOUT = re.compile(
    r"albert|modernv?bert|eurobert|nomic|ultrav?bert|t5gemma|(lw|rt)[-_]?detr", re.IGNORECASE
)


def never_switched(program: Program) -> Iterator[Report]:
    for model in program.calls(Mode.STARTS_IN_EVALUATION):
        if not _has_dropout(program, model) or _is_dropout_removed(program, model):
            continue
        for loop in training_loops(program):
            if (run := _first_training_run(program, model, loop)) and not _may_be_switched(
                program, model, run
            ):
                yield Report(
                    model,
                    f"`{program.label(model)}` gives a model in evaluation mode, and it is trained that way, "
                    "with its dropout off",
                    "Call `train()` on the model before training it.",
                    [
                        step(model, "the model starts in evaluation mode"),
                        *route(loop.step_loop, call_from_outside(run)),
                        step(call_from_outside(run), "and nothing switches it before it is trained here"),
                    ],
                )
                break


def _has_dropout(program: Program, model: Call) -> bool:
    """Going by the class, or by the name of the checkpoint that is given or is the default."""
    checkpoint = constant(program, next(iter(model.given), None), or_default=True)
    name = f"{model.api or ''} {checkpoint.value if checkpoint else ''}"
    is_overridden = any("drop" in keyword or keyword == "config" for keyword in model.keywords)
    return bool(_WITH_DROPOUT.search(name)) and not (_WITHOUT_DROPOUT.search(name) or is_overridden)


def _is_dropout_removed(program: Program, model: Call) -> bool:
    """By a library's helper, or by `layer.p = 0`, as preference training does on purpose."""
    removals = program.calls(Mode.REMOVES_DROPOUT)
    return any(call.subject and may_be_same(call.subject, model) for call in removals) or any(
        write.kind == "attribute" and write.target == "p" and number(program, write.value) == 0
        for write in program.events(Write)
    )


def _first_training_run(program: Program, model: Call, loop: TrainingLoop) -> Call | None:
    """A call by which `loop` trains the weights of `model` itself, and not only a head on top of it."""
    if loop.step_loop is None or loop.driver.style == "hooks" or not loop.optimizes(model):
        return None
    runs = training_runs(program, model, loop.at.entry)
    return next((run for run in runs if loop.step_loop in run.loops), None)


def _may_be_switched(program: Program, model: Call, run: Call) -> bool:
    """Whether any code may set the mode of `model`, or freezes weights. An early `eval()` shows intent."""
    holders = [call.receiver for call in program.calls(Mode.EVALUATION) if is_earlier(call, run)]
    return (
        any(may_start_training(setter, model) for setter in mode_setters(program))
        or any(holder and model in held_by(holder) for holder in holders)
        or freezes_weights(program)
        or (model.entry is not run.entry and is_returned_to_unknown_caller(program, model).possibly)
        or is_stored_in_unknown_object(program, model).possibly
        or is_method_shared(program, model, Mode.SETS).possibly
        or happens_in_unknown_code(program, Mode.SETS, on=model).possibly
    )

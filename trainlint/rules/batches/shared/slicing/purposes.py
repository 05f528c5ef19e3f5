"""What a loop does with each batch: train on it, evaluate it or hand it on."""

from dataclasses import dataclass
from typing import Literal

from trainlint.api import Program, remembered
from trainlint.api.flow import NUMBERS, reached_by, uses_of
from trainlint.api.graphs import graph_runs
from trainlint.api.objects import Maker, maker_of
from trainlint.api.order import first_of, in_order, is_in_generator, made_after
from trainlint.api.roles import Is, Training
from trainlint.api.trace import Call, Carried, Container, Loop, Node, Value, Yield
from trainlint.api.training import calls_gradient_function, updates


@dataclass(frozen=True)
class Use:
    purpose: Literal["training", "evaluation", "handing on", "unknown"]
    at: Node


def use_of(program: Program, batch: Value, loop: Loop) -> Use | None:
    """The most telling thing that is done with each `batch` alone. Collecting them in a list is no use."""

    def is_in_loop(node: Node) -> bool:
        return loop.kind == "callers" or loop in node.loops

    def is_collection(value: Value) -> bool:
        return isinstance(value, Container) and not is_in_loop(value)

    def may_run_model(use: Node) -> bool:
        """Unknown code that takes tensors is most likely a model."""
        if not (isinstance(use, Call) and maker_of(use) in Maker.UNKNOWN_CODE and is_in_loop(use)):
            return False
        return any(program.is_a(argument, Is.TENSOR) for argument in use.given)

    one_batch = NUMBERS.stopping_at(
        lambda value: is_collection(value) or enters_later_loop(value, batch, loop)
    )
    uses = in_order(uses_of(program, [batch], one_batch))
    if fed := [use for use in uses if use in all_updates(program)]:
        return Use("training", min(fed, key=calls_gradient_function))  # best is where the weights change
    if run := first_of(model_runs(program).intersection(uses)):
        return Use("evaluation", run)
    if yielded := next((use for use in uses if isinstance(use, Yield)), None):
        return Use("handing on", yielded)
    if loop.kind == "callers" and batch.entry.result in (*uses, *reached_by(program, [batch], one_batch)):
        return Use("handing on", batch)
    run = next(filter(may_run_model, uses), None)
    return Use("evaluation", run) if run else None


def enters_later_loop(value: Value, batch: Value, loop: Loop) -> bool:
    """Whether `value` is what a loop after `loop` starts from, such as weights, and so no longer a batch."""
    is_later = isinstance(value, Carried) and loop.kind != "callers" and made_after(value.loop, loop)
    return is_later and not is_in_generator(batch)


@remembered
def model_runs(program: Program) -> set[Node]:
    """The calls that feed data to a model."""
    steps = (step for step in program.calls(Training.UPDATE) if step.given)
    return {*program.calls(Training.FORWARD, Training.PREDICT), *steps, *graph_runs(program)}


@remembered
def all_updates(program: Program) -> set[Node]:
    return set(updates(program))

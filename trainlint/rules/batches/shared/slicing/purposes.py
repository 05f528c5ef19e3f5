"""What a loop does with each batch: train on it, evaluate it or hand it on."""

from dataclasses import dataclass
from typing import Literal

from trainlint.facts.flow.dataflow import carries_numbers, uses
from trainlint.facts.frames import is_in_generator
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import updates
from trainlint.frameworks.roles import Is, Training
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.events import Yield
from trainlint.interpreter.values import Call, Carried, Container, Value

Purpose = Literal["training", "evaluation", "handing on", "unknown"]


@dataclass(frozen=True)
class Use:
    purpose: Purpose
    at: Node


def use_of(program: Program, batch: Value, loop: Loop) -> Use | None:
    """The most telling thing that is done with each batch on its own. Collecting them is none."""

    def is_still_one_batch(node: Node) -> bool:
        is_collected = isinstance(node, Container) and loop not in node.loops and loop.sort != "callers"
        return (
            not is_collected and not enters_later_loop(node, batch, loop) and carries_numbers(program, node)
        )

    reached = set(uses(program, batch, is_still_one_batch))
    in_order = sorted(reached, key=lambda each: each.index)
    all_updates, model_runs = _model_work(program)
    trains = [each for each in in_order if each in all_updates]
    evaluates = [each for each in in_order if each in model_runs]
    given_as_tensors = [
        call
        for call in in_order
        if isinstance(call, Call) and (loop.sort == "callers" or loop in call.loops)
        if call.is_opaque and any(program.is_a(each, Is.TENSOR) for each in call.given)
    ]
    handed: list[Node] = [each for each in in_order if isinstance(each, Yield)]
    if loop.sort == "callers" and (batch.entry.result is batch or batch.entry.result in reached):
        handed.append(batch)
    purposes: tuple[tuple[Purpose, list[Node] | list[Call]], ...] = (
        ("training", trains),
        ("evaluation", evaluates),
        ("handing on", handed),
        ("evaluation", given_as_tensors),
    )
    return next((Use(purpose, found[0]) for purpose, found in purposes if found), None)


def enters_later_loop(node: Node, batch: Value, loop: Loop) -> bool:
    """Whether it is what a later loop starts from, such as the weights. That is no batch any more."""
    is_later = isinstance(node, Carried) and loop.end is not None and node.loop.index >= loop.end
    return is_later and not is_in_generator(batch)


@remembered
def _model_work(program: Program) -> tuple[set[Node], set[Node]]:
    """The updates, and the runs of a model."""
    return set(updates(program)), {*program.calls(Training.FORWARD, Training.PREDICT), *runs(program)}

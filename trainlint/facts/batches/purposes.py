"""What a loop does with each batch: train on it, evaluate it or hand it on."""

from dataclasses import dataclass
from typing import Literal

from trainlint.facts.dataflow import carries_numbers, uses
from trainlint.facts.graph_mode.graphs import runs
from trainlint.facts.loops import updates
from trainlint.facts.program import Program
from trainlint.frameworks.roles.core import Is, Training
from trainlint.link.contexts import Loop, Node
from trainlint.link.events import Yield
from trainlint.link.values import Call, Container, Value

Purpose = Literal["training", "evaluation", "handing on", "unknown"]


@dataclass(frozen=True)
class Use:
    purpose: Purpose
    at: Node


def use_of(program: Program, batch: Value, loop: Loop) -> Use | None:
    """The most telling thing that is done with each batch on its own. Collecting them is none."""

    def is_still_one_batch(node: Node) -> bool:
        is_collected = isinstance(node, Container) and loop not in node.loops and loop.sort != "callers"
        return not is_collected and carries_numbers(program, node)

    reached = set(uses(program, batch, is_still_one_batch))
    trains = [each for each in updates(program) if each in reached]
    model_runs = (*program.calls(Training.FORWARD, Training.PREDICT), *runs(program))
    evaluates = [each for each in model_runs if each in reached]
    given_as_tensors = [
        call
        for call in program.events(Call, None if loop.sort == "callers" else loop)
        if call in reached and call.is_opaque and any(program.is_a(each, Is.TENSOR) for each in call.given)
    ]
    handed: list[Node] = [each for each in program.events(Yield) if each in reached]
    if loop.sort == "callers" and (batch.entry.result is batch or batch.entry.result in reached):
        handed.append(batch)
    purposes: tuple[tuple[Purpose, list[Node] | list[Call]], ...] = (
        ("training", trains),
        ("evaluation", evaluates),
        ("handing on", handed),
        ("evaluation", given_as_tensors),
    )
    return next((Use(purpose, found[0]) for purpose, found in purposes if found), None)

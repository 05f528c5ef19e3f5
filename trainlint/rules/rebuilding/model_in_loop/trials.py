"""Loops that build a whole model on each pass, into one graph that keeps them all."""

from collections.abc import Iterator
from dataclasses import dataclass

from trainlint.facts.flow.dataflow import direct_uses, origins
from trainlint.facts.graph_mode.graphs import fetched_by, runs
from trainlint.facts.graph_mode.repeated_runs import repeated_run, starts_new_graph
from trainlint.facts.libraries import is_standard_library
from trainlint.facts.loops import is_short
from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.parts import held_by
from trainlint.facts.order.repetition import repeating_loops, repeats_in
from trainlint.facts.program import Program
from trainlint.facts.versions.eras import keras_builds_graphs
from trainlint.frameworks.roles import Graph, Training
from trainlint.interpreter.contexts import Loop
from trainlint.interpreter.events import Write
from trainlint.interpreter.values import Call, Container, Instance, Value


@dataclass(frozen=True)
class Trial:
    model: Value  # or its first weights, where no object stands for it
    loop: Loop
    run: Call


def piling_trials(program: Program) -> Iterator[Trial]:
    """One for each loop that makes a model, runs it and drops it, while the graph stays."""
    candidates = [run for run in program.calls(Graph.RUNS_IF_GRAPH_MODE) + runs(program) if run.loops]
    if not candidates or not keras_builds_graphs(program):
        return
    judged: set[Loop] = set()
    for run in dict.fromkeys(candidates):
        model = _model_run_by(run)
        loop = model and next((each for each in repeating_loops(program, model) if each in run.loops), None)
        if model and loop and loop not in judged and repeats_in(program, run, loop):
            judged.add(loop)
            if _piles_up(program, model, loop):
                yield Trial(model, loop, run)


def _model_run_by(run: Call) -> Value | None:
    if not run.roles.isdisjoint({Training.UPDATE, Training.PREDICT}) and run.receiver:
        models = objects(run.receiver)
        is_made = all(isinstance(each, Instance) or (isinstance(each, Call) and each.api) for each in models)
        return min(models, key=lambda each: each.index) if models and is_made else None
    outermost = run.loops[0]
    made_from = origins(fetched_by(run), lambda each: outermost in each.loops)
    weights = [each for each in made_from if Training.MAKES_WEIGHTS in each.roles]
    is_new = all(Graph.LOOKS_UP not in each.roles for each in weights)
    return min(weights, key=lambda each: each.index) if weights and is_new else None


def _piles_up(program: Program, model: Value, loop: Loop) -> bool:
    if is_short(program, loop) or any(starts_new_graph(program, each) for each in loop.open_loops):
        return False
    if not program.calls(Training.MAKES_WEIGHTS, inside=loop) or repeated_run(program, loop):
        return False
    if isinstance(model, Call) and any(each in loop.carried for each in model.given):
        return False  # each pass stacks a layer on the one model
    return not any(map(_may_clear, program.events(Call, loop))) and not _is_collected(program, model, loop)


def _may_clear(call: Call) -> bool:
    """A helper that is out of sight, takes nothing and gives nothing may be there to clear the graph."""
    return (
        call.is_opaque
        and call.is_discarded
        and not (call.given or call.receiver or is_standard_library(call))
    )


def _is_collected(program: Program, model: Value, loop: Loop) -> bool:
    """The members of an ensemble have to stay in the graph."""
    if loop.sort == "comprehension":
        return any(isinstance(each, Container) for each in direct_uses(program, model))
    stores = (write for write in program.events(Write, loop) if write.sort in ("append", "item"))
    return any(
        write.owner and loop not in write.owner.loops and model in held_by(write.value) for write in stores
    )


def optimizers_made_in(program: Program, trial: Trial) -> list[Call]:
    """The optimizers and compilations that belong to each pass's own model."""
    own = program.calls(Training.MAKES_OPTIMIZER, Training.USES_OPTIMIZER, inside=trial.loop)
    return [call for call in own if call.loops[-1] is trial.loop]

"""Clear the graph before each trial builds its model."""

from trainlint.extract import syntax
from trainlint.facts.graph_mode.trials import Trial
from trainlint.facts.objects import objects
from trainlint.facts.program import Program
from trainlint.findings import Place
from trainlint.frameworks.roles.core import Graph, Is, Training
from trainlint.frameworks.versions.eras import TENSORFLOW, first_version_module, keras_package
from trainlint.link.events import Write
from trainlint.link.values import Api, Instance
from trainlint.remedies import Remedy
from trainlint.remedies.general import InsertStatement

_IN_THE_GRAPH = (
    Graph.ADDS_NODES,
    Graph.ENTERS_GRAPH,
    Graph.OPENS_SESSION,
    Training.MAKES_OPTIMIZER,
    Training.MAKES_WEIGHTS,
)


def _clearing_function(program: Program, trial: Trial) -> str | None:
    """The function that clears this model's graph, in the package that the model comes from."""
    model = trial.model
    makers = model.of.foreign_bases if isinstance(model, Instance) else [getattr(model, "callee", model)]
    written = next((each.written for each in makers if isinstance(each, Api)), "")
    if package := keras_package(written):
        return f"{package}.backend.clear_session"
    if program.is_a(model, Is.MODEL) or not written.startswith(f"{TENSORFLOW}."):
        return None
    return f"{first_version_module(written)}.reset_default_graph"


def clear_graph(program: Program, trial: Trial) -> Remedy | None:
    loop, function = trial.loop, _clearing_function(program, trial)
    if not (function and isinstance(loop.syntax, syntax.Repeat)) or not loop.entry.caller_is_known:
        return None
    # Whatever was built before the loop, or is kept from an earlier pass, would be left in the old graph.
    if any(call.index < loop.index for call in program.calls(*_IN_THE_GRAPH)) or len(loop.open_loops) > 1:
        return None
    if any(_keeps(write, trial) for write in program.events(Write, loop)):
        return None
    return InsertStatement(
        place=Place(loop.path, loop.syntax.body[0].span),
        template=f"{{{function}}}()",
        safe=False,
        message="Clear the graph at the start of each pass",
    )


def _keeps(write: Write, trial: Trial) -> bool:
    """Whether it sets the model aside on some passes only, as for the best one so far."""
    is_conditional = write.context.straight_from is not trial.model.context.straight_from
    return is_conditional and trial.model in objects(write.value)

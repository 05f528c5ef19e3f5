"""Tell a loop that keeps running one graph from a loop of trials, or one that visits each variable once."""

from trainlint.facts.flow.invariance import is_loop_variable, stays_same_object, varies_with
from trainlint.facts.flow.searches import sources_of
from trainlint.facts.flow.ways import ANYTHING
from trainlint.facts.graph_mode.graphs import (
    RUN_ROLES,
    adds_nodes,
    differentiates,
    fetched_by,
    graph_runs,
    is_symbolic,
)
from trainlint.facts.loops import has_few_iterations, iterates_over_items
from trainlint.facts.order.repetition import repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import may_train
from trainlint.frameworks.roles import Graph, Training, Weights
from trainlint.interpreter.contexts import Loop, Scope
from trainlint.interpreter.values import Call, Element, Item, Operation, Value

BUILT_FROM = ANYTHING.stopping_at(lambda value: not value.roles.isdisjoint(RUN_ROLES))  # a run gives numbers


@remembered
def repeated_run(program: Program, loop: Loop) -> Call | None:
    """A run which shows that `loop` keeps using one graph and one model."""
    if has_few_iterations(program, loop) or starts_new_graph(program, loop):
        return None
    repeated = [run for run in graph_runs(program, loop) if repeats_in(program, run, loop)]
    if not repeated or _only_assembles_loss(program, loop):
        return None
    may_hold_trials = iterates_over_items(loop) or program.calls(Weights.INITIALIZES_ALL, inside=loop)
    if may_hold_trials and not any(_is_step_of(program, run, loop) for run in repeated):
        return None
    if any(repeats_in(program, call, loop) for call in program.calls(Training.MAKES_WEIGHTS, inside=loop)):
        # Each iteration builds its own model, unless it runs an older one or takes only one step.
        older = (run for run in repeated if _fetches_older_tensor(program, run, loop))
        return next(older, None) or _single_step(repeated, loop)
    return next((run for run in repeated if not _visits_another_variable(program, run, loop)), None)


def starts_new_graph(program: Program, loop: Loop) -> bool:
    """Whether each iteration of `loop` makes, clears or enters a graph of its own."""
    if program.calls(Graph.NEW_GRAPH, Graph.CLEARS_GRAPH, inside=loop):
        return True
    entered = program.calls(Graph.ENTERS_GRAPH, inside=loop)
    return any(call.receiver and not stays_same_object(call.receiver, loop).always for call in entered)


def _only_assembles_loss(program: Program, loop: Loop) -> bool:
    """Whether `loop` only reads values to put together a loss, which is differentiated outside it."""
    return (
        loop in _loops_that_build_losses(program)
        and not any(map(differentiates, program.calls(Graph.TRAIN_OP, inside=loop)))
        and not any(may_train(program, run) for run in graph_runs(program, loop))
    )


@remembered
def _loops_that_build_losses(program: Program) -> set[Loop]:
    parts = sources_of(program, filter(differentiates, program.calls(Graph.TRAIN_OP)), BUILT_FROM)
    return {loop for part in parts if part.loops and adds_nodes(program, part) for loop in part.loops}


def _single_step(repeated: list[Call], loop: Loop) -> Call | None:
    """The run of a train op, if no loop inside `loop` runs anything: one step trains no new model."""
    if any(run.loops[-1] is not loop for run in repeated):
        return None
    return next((run for run in repeated for op in fetched_by(run) if Training.UPDATE in op.roles), None)


def _is_step_of(program: Program, run: Call, loop: Loop) -> bool:
    """Whether with `run` it is `loop` itself, and not a loop inside it, that runs a model on data."""
    if any(inner.kind != "comprehension" for inner in run.loops[len(loop.open_loops) :]):
        return False
    takes_data = any(varies_with(program, argument, loop).always for argument in run.given)
    return takes_data or may_train(program, run) or _fetches_older_tensor(program, run, loop)


def _fetches_older_tensor(program: Program, run: Call, loop: Loop) -> bool:
    return any(is_symbolic(program, op) and stays_same_object(op, loop).always for op in fetched_by(run))


def _visits_another_variable(program: Program, run: Call, loop: Loop) -> bool:
    """Whether `run` treats another variable in each iteration, as when weights are loaded or printed."""
    if _only_reads_picked_tensor(program, run, loop):
        return True
    if _fetches_older_tensor(program, run, loop):
        return False
    parts = sources_of(program, fetched_by(run), ANYTHING.inside(loop))
    return any(loop in part.loops and _picks_variable(program, part, loop) for part in parts)


def _only_reads_picked_tensor(program: Program, run: Call, loop: Loop) -> bool:
    """Whether `run` is like `session.run(tensors[name])`. Being fetched shows the item to be a tensor."""
    fetches = run.argument("fetches")
    if not fetches or not iterates_over_items(loop):
        return False
    if isinstance(fetches, Operation) and not is_symbolic(program, fetches):
        return any(is_loop_variable(operand, loop) for operand in fetches.operands)
    is_plain_read = len(run.given) == 1 and not may_train(program, run)
    return is_plain_read and isinstance(fetches, Item) and _is_picked_by(program, fetches, loop)


def _picks_variable(program: Program, value: Value, loop: Loop) -> bool:
    """Whether `value` takes, looks up or assigns to another tensor in each iteration."""
    if not isinstance(value, Call):
        return is_symbolic(program, value) and _is_picked_by(program, value, loop)
    picking = [value.subject] if Graph.ASSIGNS in value.roles and value.subject else []
    if Graph.LOOKS_UP in value.roles:  # by its name, or by the name scopes around it
        picking += [
            *value.given[:1],
            *(scope.value for scope in value.chain(loop) if isinstance(scope, Scope)),
        ]
    return any(varies_with(program, part, loop).always for part in picking)


def _is_picked_by(program: Program, tensor: Value, loop: Loop) -> bool:
    """Whether `loop` takes `tensor` from a collection of tensors."""
    if isinstance(tensor, Item) and not adds_nodes(program, tensor):
        return varies_with(program, tensor.key, loop).always or is_loop_variable(tensor.base, loop)
    return isinstance(tensor, Element) and tensor.loop is loop

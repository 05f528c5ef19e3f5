"""Nodes that are added to a graph while a loop keeps running that graph."""

from dataclasses import dataclass

from trainlint.facts.flow.dataflow import changes_with, is_pass_value, is_same_each_pass, origins
from trainlint.facts.graph_mode.graphs import (
    RUN_ROLES,
    adds_nodes,
    differentiates,
    fetched_by,
    is_also_eager,
    is_graph_mode,
    is_symbolic,
    runs,
)
from trainlint.facts.loops import goes_over_things, is_short
from trainlint.facts.order.repetition import repeating_loops, repeats_in
from trainlint.facts.program import Program, remembered
from trainlint.facts.training.updates import may_train
from trainlint.frameworks.roles import Graph, Training, Weights
from trainlint.interpreter.contexts import Loop, Scope
from trainlint.interpreter.values import Call, Element, Item, Operation, Value


@dataclass(frozen=True)
class Growth:
    op: Value
    loop: Loop  # the innermost one that repeats it
    run: Call  # a run of the graph in that loop


@remembered
def graph_growth(program: Program) -> list[Growth]:
    if not is_graph_mode(program):
        return []
    found = []
    repeated = (*program.in_loops(Call), *program.in_loops(Operation), *program.in_loops(Item))
    for event in sorted(repeated, key=lambda each: each.index) if runs(program) else ():
        if adds_nodes(program, event):
            for loop in repeating_loops(program, event):
                run = repeated_run(program, loop)
                # Beside a graph, a program may also compute eagerly.
                if run and (not is_also_eager(program) or event in _run_in(program, loop)):
                    found.append(Growth(event, loop, run))
                    break
    return found


@remembered
def repeated_run(program: Program, loop: Loop) -> Call | None:
    """A run which shows that the loop keeps using one graph and one model."""
    if is_short(program, loop) or starts_new_graph(program, loop):
        return None
    repeated = [run for run in runs(program, loop) if repeats_in(program, run, loop)]
    if not repeated or _builds_a_loss(program, loop):
        return None
    is_series = goes_over_things(loop) or program.calls(Weights.INITIALIZES_ALL, inside=loop)
    if is_series and not any(_is_step_of(program, run, loop) for run in repeated):
        return None  # its passes are whole trials
    if any(repeats_in(program, call, loop) for call in program.calls(Training.MAKES_WEIGHTS, inside=loop)):
        # It builds a model each time, unless it runs one that was there before or takes only one step.
        older = (run for run in repeated if _fetches_older(program, run, loop))
        return next(older, None) or _single_step(repeated, loop)
    return next((run for run in repeated if not _goes_over_variables(program, run, loop)), None)


def _builds_a_loss(program: Program, loop: Loop) -> bool:
    """Whether it only reads values to put together a loss, which is differentiated after it."""
    if _last_differentiations(program).get(loop, -1) <= loop.index:
        return False
    is_inside = any(map(differentiates, program.calls(Graph.TRAIN_OP, inside=loop)))
    return not is_inside and not any(may_train(program, run) for run in runs(program, loop))


@remembered
def _last_differentiations(program: Program) -> dict[Loop, int]:
    """For each loop that builds part of a loss, the position of the last call that differentiates that."""
    found: dict[Loop, int] = {}
    seen: set[Value] = set()
    for call in filter(differentiates, reversed(program.calls(Graph.TRAIN_OP))):
        behind = set(origins([call], lambda each: each not in seen and each.roles.isdisjoint(RUN_ROLES)))
        for value in behind - seen:
            for loop in value.loops if value.loops and adds_nodes(program, value) else ():
                found.setdefault(loop, call.index)
        seen.update(behind)
    return found


def _single_step(repeated: list[Call], loop: Loop) -> Call | None:
    """The run of a train op, if no loop inside this one runs anything: one step trains no new model."""
    if any(run.loops[-1] is not loop for run in repeated):
        return None
    steps = (run for run in repeated for each in fetched_by(run) if Training.UPDATE in each.roles)
    return next(steps, None)


def _is_step_of(program: Program, run: Call, loop: Loop) -> bool:
    """Whether this loop, and not one inside it, runs a model on data."""
    if any(each.sort != "comprehension" for each in run.loops[len(loop.open_loops) :]):
        return False
    takes_data = any(changes_with(each, loop) for each in run.given)
    return takes_data or may_train(program, run) or _fetches_older(program, run, loop)


def starts_new_graph(program: Program, loop: Loop) -> bool:
    if program.calls(Graph.NEW_GRAPH, Graph.CLEARS_GRAPH, inside=loop):
        return True
    entered = program.calls(Graph.ENTERS_GRAPH, inside=loop)
    return any(call.receiver and not is_same_each_pass(call.receiver, loop) for call in entered)


def _fetches_older(program: Program, run: Call, loop: Loop) -> bool:
    return any(is_symbolic(program, each) and is_same_each_pass(each, loop) for each in fetched_by(run))


def _goes_over_variables(program: Program, run: Call, loop: Loop) -> bool:
    """Whether each pass treats another variable, as when weights are loaded, copied or printed once."""
    if _reads_another_tensor(program, run, loop):
        return True
    if _fetches_older(program, run, loop):
        return False
    for value in origins(fetched_by(run), lambda each: loop in each.loops):
        if not isinstance(value, (Call, Element, Item)) or loop not in value.loops:
            continue
        if isinstance(value, Call):
            target = value.subject if Graph.ASSIGNS in value.roles else None
            if _looks_up_another(value, loop) or (target and changes_with(target, loop)):
                return True
        elif is_symbolic(program, value) and _is_picked_by(program, value, loop):
            return True
    return False


def _reads_another_tensor(program: Program, run: Call, loop: Loop) -> bool:
    """Whether it only reads what the loop picks, which being fetched shows to be a tensor."""
    fetches = run.argument("fetches")
    if not fetches or not goes_over_things(loop):
        return False
    if isinstance(fetches, Operation) and not is_symbolic(program, fetches):
        return any(is_pass_value(each, loop) for each in fetches.operands)
    is_plain_read = len(run.given) == 1 and not may_train(program, run)
    return is_plain_read and isinstance(fetches, Item) and _is_picked_by(program, fetches, loop)


def _looks_up_another(call: Call, loop: Loop) -> bool:
    """Whether it finds a tensor by a name, or in a name scope, that changes from pass to pass."""
    names = [*call.given[:1], *(each.value for each in call.chain(loop) if isinstance(each, Scope))]
    return Graph.LOOKS_UP in call.roles and any(changes_with(each, loop) for each in names)


def _is_picked_by(program: Program, tensor: Element | Item, loop: Loop) -> bool:
    """Whether the loop takes it from a collection of tensors."""
    if isinstance(tensor, Element):
        return tensor.loop is loop
    return not adds_nodes(program, tensor) and (
        changes_with(tensor.key, loop) or is_pass_value(tensor.base, loop)
    )


@remembered
def _run_in(program: Program, loop: Loop) -> set[Value]:
    fetched = [each for run in runs(program, loop) for each in fetched_by(run)]
    return set(origins(fetched, lambda each: loop in each.loops))

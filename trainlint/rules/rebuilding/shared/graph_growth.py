"""Find the ops that a loop adds to a graph which it keeps running, and group them by their cause."""

from dataclasses import dataclass

from trainlint.api import Program, grouped, remembered
from trainlint.api.flow import ANYTHING, Way, inputs, sources_of
from trainlint.api.graphs import (
    BUILT_FROM,
    adds_nodes,
    fetched_by,
    graph_runs,
    is_also_eager,
    is_graph_mode,
    repeated_run,
)
from trainlint.api.order import frames_between, in_order, repeating_loops, site_in
from trainlint.api.roles import Graph
from trainlint.api.trace import Call, Container, Item, Loop, Operation, Value


@dataclass(frozen=True)
class Growth:
    """Ops with one cause, and so one finding: they feed each other, or one statement or call builds them."""

    loop: Loop  # the innermost one that repeats them and runs the graph
    ops: list[Value]  # in order


@remembered
def graph_growth(program: Program) -> list[Growth]:
    if not (is_graph_mode(program) and graph_runs(program)):
        return []
    repeated: list[Value] = [*program.in_loops(Call), *program.in_loops(Operation), *program.in_loops(Item)]
    ops = (event for event in in_order(repeated) if adds_nodes(program, event))
    by_loop = grouped((loop, op) for op in ops if (loop := _loop_that_runs(program, op)))
    return [Growth(loop, group) for loop, own in by_loop.items() for group in _by_cause(program, own, loop)]


def end_of_first_chain(program: Program, growth: Growth) -> Value:
    """The first op that no other is built from: `tf.sqrt` in `tf.sqrt(tf.reduce_mean(x))`."""
    operands = (operand for op in growth.ops for operand in inputs(op))
    feeding = set(sources_of(program, operands, _built_in(growth.loop)))
    return next((op for op in growth.ops if op not in feeding), growth.ops[-1])


def _loop_that_runs(program: Program, op: Value) -> Loop | None:
    for loop in repeating_loops(program, op):
        # Beside a graph, a program may also compute eagerly.
        if repeated_run(program, loop) and (not is_also_eager(program) or op in _run_in(program, loop)):
            return loop
    return None


@remembered
def _run_in(program: Program, loop: Loop) -> set[Value]:
    fetches = (fetch for run in graph_runs(program, loop) for fetch in fetched_by(run))
    return set(sources_of(program, fetches, ANYTHING.inside(loop)))


def _by_cause(program: Program, ops: list[Value], loop: Loop) -> list[list[Value]]:
    """Join each op with its statement and with the ops that feed it, by union-find."""
    leader: dict[object, object] = {}

    def find(member: object) -> object:
        while leader.setdefault(member, member) is not member:
            leader[member] = leader[leader[member]]
            member = leader[member]
        return member

    is_op = set(ops).__contains__
    to_next_ops = _built_in(loop).stopping_at(is_op)
    training = {site_in(loop, op).statement for op in ops if Graph.TRAIN_OP in op.roles}
    running = {frame for run in graph_runs(program, loop) for frame in frames_between(loop, run)}
    for op in ops:
        statement = site_in(loop, op).statement
        if statement not in training:  # a function that also runs the graph may hold several causes
            builders = (frame.call for frame in frames_between(loop, op) if frame not in running)
            statement = next(builders, op).statement
        for other in (statement, *filter(is_op, sources_of(program, inputs(op), to_next_ops))):
            leader[find(other)] = find(op)
    return list(grouped((find(op), op) for op in ops).values())


def _built_in(loop: Loop) -> Way:
    """An older list is looked into, since `loop` may fill it."""
    return BUILT_FROM.stopping_at(lambda value: loop not in value.loops and not isinstance(value, Container))

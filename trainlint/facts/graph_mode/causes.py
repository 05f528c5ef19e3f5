"""Group the ops that a loop adds to its graph by their cause, so that each cause gets one finding."""

from trainlint.facts.flow.dataflow import inputs, origins
from trainlint.facts.frames import frames_between, site_in
from trainlint.facts.graph_mode.graphs import RUN_ROLES, runs
from trainlint.facts.graph_mode.growth import Growth, graph_growth
from trainlint.facts.program import Program, remembered
from trainlint.frameworks.roles import Graph
from trainlint.interpreter.contexts import Frame, Loop
from trainlint.interpreter.values import Container, Value
from trainlint.syntax import Syntax


def explained_with(program: Program, growth: Growth) -> list[Value]:
    """The ops with the same cause: they feed each other, or one statement or call builds them."""
    return _causes(program, growth.loop)[growth.op]


@remembered
def _causes(program: Program, loop: Loop) -> dict[Value, list[Value]]:
    ops = [each.op for each in graph_growth(program) if each.loop is loop]
    leader: dict[object, object] = {}

    def find(member: object) -> object:
        while leader.setdefault(member, member) is not member:
            leader[member] = leader[leader[member]]
            member = leader[member]
        return member

    is_op = set(ops).__contains__
    training = {site_in(loop, op).statement for op in ops if Graph.TRAIN_OP in op.roles}
    for op in ops:
        feeding = origins(inputs(op), lambda each: _is_built_in(each, loop) and not is_op(each))
        site = site_in(loop, op).statement
        for other in (
            site if site in training else _building_statement(program, op, loop),
            *filter(is_op, feeding),
        ):
            leader[find(other)] = find(op)
    groups: dict[object, list[Value]] = {}
    for op in ops:
        groups.setdefault(find(op), []).append(op)
    return {op: group for group in groups.values() for op in group}


def _building_statement(program: Program, op: Value, loop: Loop) -> Syntax:
    """That of the outermost call on the way to it that runs no graph, or else its own."""
    running = _frames_that_run(program, loop)
    calls = (frame.call for frame in frames_between(loop, op) if frame not in running)
    return next(calls, op).statement


@remembered
def _frames_that_run(program: Program, loop: Loop) -> set[Frame]:
    return {frame for run in runs(program, loop) for frame in frames_between(loop, run)}


def _is_built_in(value: Value, loop: Loop) -> bool:
    return (loop in value.loops or isinstance(value, Container)) and value.roles.isdisjoint(RUN_ROLES)


def last_of_first_chain(ops: list[Value], loop: Loop) -> Value:
    """The first of these ops that none of the others is built from."""
    feeding = set(origins([each for op in ops for each in inputs(op)], lambda each: _is_built_in(each, loop)))
    return next((op for op in ops if op not in feeding), ops[-1])

"""Where a program counts on getting a new op each time, as for several random draws in one run."""

from collections.abc import Sequence

from trainlint.api import Program, Span
from trainlint.api.code import syntax
from trainlint.api.flow import direct_uses, varies_with
from trainlint.api.graphs import adds_nodes, graph_runs
from trainlint.api.objects import objects, objects_in
from trainlint.api.order import is_earlier
from trainlint.api.roles import Reuse
from trainlint.api.trace import Call, Container, Loop, Operation, Tuple, Unrolled, Value, Write


def is_distinct(op: Value) -> bool:
    """Whether a run of two ops like `op` differs from a run that fetches `op` twice."""
    return not op.roles.isdisjoint({Reuse.HAS_STATE, Reuse.ACTS_ONCE_PER_RUN})


def is_collected(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether the distinct ops of one iteration are kept for a later one, or in an older list or dict."""
    ops = {op for op in moved if adds_nodes(program, op)}
    if not any(map(is_distinct, ops)):
        return False
    kept = [
        write.value
        for write in program.events(Write, loop)
        if write.owner
        and (write.kind == "append" or (write.key and varies_with(program, write.key, loop).always))
        and any(is_earlier(owner, loop) for owner in objects(write.owner))
    ]
    kept += [
        carried.following
        for carried in loop.carried
        if carried.following
        and any(
            isinstance(user, (Call, Container, Tuple, Operation)) and user.is_inside(loop)
            for user in direct_uses(program, carried)
        )
    ]
    return not ops.isdisjoint(objects_in(kept))


def building_loops(program: Program, units: Sequence[Value], outer: Loop) -> frozenset[Span]:
    """The loops between `outer` and `units` that run nothing: each iteration builds one part of one run."""
    around = {block for unit in units for block in unit.chain(outer) if isinstance(block, (Loop, Unrolled))}
    return frozenset(
        loop.syntax.span
        for loop in around
        if isinstance(loop.syntax, syntax.Repeat) and not graph_runs(program, loop)
    )

"""Ops such as savers and initializers, which take in whatever the graph holds when they are built."""

from collections.abc import Sequence

from trainlint.facts.program import Program
from trainlint.frameworks.roles.checkpoints import Weights
from trainlint.frameworks.roles.core import Graph, Training
from trainlint.frameworks.roles.reuse import Reuse
from trainlint.link.contexts import Loop
from trainlint.link.values import Call, Value
from trainlint.repairs.reuse.builders import is_inert, makes_slots


def outgrows_collection(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` takes in all variables or summaries, while the loop goes on making more."""
    if any(Weights.INITIALIZES_ALL in each.roles for each in moved) and calls_unknown(program, loop):
        return True
    return _misses_any(program, moved, program.events(Call, loop))


def is_outgrown_later(program: Program, moved: Sequence[Value], first: Value) -> bool:
    """Whether the graph gains such things after `first`, the earliest run of code that is to be cached."""
    return _misses_any(program, moved, _later_in_same_graph(program, first.index))


def is_gathered_later(program: Program, moved: Sequence[Value], loop: Loop) -> bool:
    """Whether `moved` adds summaries or losses, which a call in `loop` or after it gathers."""
    gathering = program.calls(Reuse.MERGES_SUMMARIES, Reuse.SUMS_LOSSES)
    adds = any(Reuse.ADDS_TO_COLLECTION in each.roles for each in moved)
    return adds and any(call.index > loop.index for call in gathering)


def _misses_any(program: Program, moved: Sequence[Value], calls: Sequence[Call]) -> bool:
    roles = {role for each in moved for role in each.roles}
    own = {each.syntax for each in moved}
    others = (call for call in calls if call.syntax not in own)
    if Reuse.READS_COLLECTION in roles:
        adding = {Training.MAKES_WEIGHTS, Reuse.ADDS_TO_COLLECTION}
        return any(makes_slots(program, call) or not call.roles.isdisjoint(adding) for call in others)
    return Reuse.LISTS_VARIABLES in roles and any(Training.MAKES_WEIGHTS in call.roles for call in others)


def _later_in_same_graph(program: Program, position: int) -> list[Call]:
    entry = program.trace.events[position].entry
    ends = (
        call.index for call in program.calls(Graph.NEW_GRAPH, Graph.CLEARS_GRAPH) if call.index > position
    )
    end = next(ends, len(program.trace.events))
    return [call for call in program.events(Call, entry) if position < call.index < end]


def calls_unknown(program: Program, loop: Loop) -> bool:
    """Whether the loop runs code out of sight, which may add variables or summaries."""
    return any(call.is_opaque and not is_inert(program, call, loop) for call in program.events(Call, loop))

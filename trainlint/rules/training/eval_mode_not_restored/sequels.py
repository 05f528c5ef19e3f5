"""What runs between one event and the next of some others, going round a loop where it must."""

from dataclasses import dataclass

from trainlint.facts.flow.dataflow import formula_parts
from trainlint.facts.order.guards import are_exclusive, guards, repeating_loops
from trainlint.facts.program import Program
from trainlint.frameworks.roles import Python
from trainlint.interpreter.contexts import Loop, Node
from trainlint.interpreter.values import Call, Operation


@dataclass(frozen=True)
class Way:
    events: list[Node]  # on any branch
    end: Call
    loop: Loop | None  # the one in whose next pass it ends


def way_to_next(program: Program, start: Node, ends: list[Call]) -> Way | None:
    """The way to the first of `ends` that can run after `start`."""
    events = program.trace.events
    later = [each for each in ends if each.index > start.index and not are_exclusive(each, start)]
    for loop in repeating_loops(program, start):
        inside = [each for each in ends if loop in each.loops]
        if later and loop in later[0].loops:
            break
        if inside and not _is_on_last_pass(start, loop):
            return Way(events[start.index : loop.end] + events[loop.index : inside[0].index], inside[0], loop)
    return Way(events[start.index : later[0].index], later[0], None) if later else None


def _is_on_last_pass(node: Node, loop: Loop) -> bool:
    """Whether it waits for a count to reach a multiple of a length, as at the end of an epoch."""
    parts = formula_parts(each.test for each in guards(node, loop))
    return any(
        isinstance(each, Operation) and each.symbol == "%" and Python.LENGTH in each.operands[-1].roles
        for each in parts
    )

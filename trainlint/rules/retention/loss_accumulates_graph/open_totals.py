"""Totals of tensors where the code leaves open how long they last, or whether gradients are on."""

from collections.abc import Iterator

from trainlint.api import Cause, Program
from trainlint.api.flow import GRADIENT, records_gradients, sources_of, varies_with
from trainlint.api.objects import objects
from trainlint.api.order import guards, in_order, repeating_loops
from trainlint.api.roles import Autograd
from trainlint.api.trace import Exit, Item, Value, Write
from trainlint.rules.retention.shared.stores import added_terms, is_loop_of_steps, may_be_back_propagated


def totals_of_returned_tensors(program: Program) -> Iterator[Write]:
    """`self.total += loss` in a method whose caller is not seen, and that returns `loss` with its graph."""
    for leaving in program.events(Exit):
        entry, result = leaving.entry, leaving.value
        if entry.caller_is_known or leaving.keyword != "return" or not result:
            continue
        frame = leaving.frame
        if frame is None or frame.function is not entry.function or not frame.function.owner:
            continue
        for write in program.events(Write, frame):
            if (
                write.kind == "attribute"
                and write.is_augmented
                and not write.loops
                and result in added_terms(program, write)
                and records_gradients(program, write) is None
                and any(
                    Autograd.KEEPS_GRAPH in part.roles for part in sources_of(program, [result], GRADIENT)
                )
            ):
                yield write


def occasional_renewal(program: Program, write: Write, source: Value) -> Cause | None:
    """The test under which the table of totals that `write` adds to is made anew, in only some steps."""
    table = write.owner
    while isinstance(table, Item):
        table = table.base
    if table is None:
        return None
    for loop in repeating_loops(program, write):
        if not is_loop_of_steps(program, loop, source) or may_be_back_propagated(program, write, loop):
            continue
        tables = in_order(made for made in objects(table) if loop in made.loops)
        for guard in (guard for made in tables for guard in guards(made, loop)):
            if not write.is_inside(guard) and varies_with(program, guard.test, loop).possibly:
                return Cause("branch", guard)
    return None

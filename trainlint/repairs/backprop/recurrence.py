"""Where and how to detach recurrent state."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.backprop.recurrence import graph_of_pass, is_pair
from trainlint.facts.objects import unpacked
from trainlint.frameworks.roles.core import Training
from trainlint.link.contexts import Node
from trainlint.link.events import Write
from trainlint.link.values import Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import Combined, InsertStatement

_MESSAGE = "Detach the state for the next step"
_TEMPLATES = {False: "{0} = {0}.detach()", True: "{0} = tuple(part.detach() for part in {0})"}


def detach_state(program: Program, writes: list[Write], backward: Call) -> Remedy | None:
    """Detach what these writes store, at a point where this step's loss no longer needs its graph."""
    inserted = []
    for write in writes:
        form, anchor = is_pair(program, write.value), _anchor(program, write, backward)
        if form is None or anchor is None or not isinstance(write.syntax, (syntax.Name, syntax.Attribute)):
            return None
        inserted.append(
            InsertStatement(
                place=anchor.statement_place,
                template=_TEMPLATES[form],
                parts=(write.place,),
                after=True,
                safe=False,
                message=_MESSAGE,
            )
        )
    return Combined(remedies=tuple(inserted), safe=False, message=_MESSAGE)


def _anchor(program: Program, write: Write, backward: Call) -> Node | None:
    last = program.calls(Training.BACKWARD, inside=backward.loops[-1])[-1]
    if write.frame is last.frame and last.context.straight_from is backward.loops[-1]:
        if write.index > last.index:
            return write
        return last if isinstance(last.statement, syntax.Evaluate) else None
    if last is not backward or write.loops != backward.loops:
        return None
    stored = unpacked(write.value)
    return write if graph_of_pass(program, backward).isdisjoint(stored) else None

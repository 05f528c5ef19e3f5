"""Copy or save the weights where the score improves."""

from trainlint.extract import syntax
from trainlint.facts import Program
from trainlint.facts.dataflow import origins
from trainlint.facts.experiments.best_weights import LiveReference
from trainlint.facts.experiments.improvement import record_write
from trainlint.facts.experiments.late_saves import LateSave
from trainlint.facts.frames import frames_between, share_a_function
from trainlint.facts.invariance import is_invariant
from trainlint.frameworks.roles.checkpoints import Weights
from trainlint.link.events import Write
from trainlint.link.values import Call
from trainlint.remedies import Remedy
from trainlint.remedies.general import Combined, MoveStatement, ReplaceText


def copy_weights(reference: LiveReference) -> Remedy | None:
    """Copy each view where it is taken, if that is on the branch of the improvement."""
    write = reference.write
    if not all(
        Weights.COPYABLE_VIEW in view.roles and view.context.straight_from is write.context.straight_from
        for view in reference.views
    ):
        return None
    message = "Keep a deep copy of the weights"
    copies = [
        ReplaceText(safe=True, message=message, place=view.place, template="{copy.deepcopy}({0})")
        for view in reference.views
    ]
    return Combined(safe=True, message=message, remedies=tuple(copies))


def save_on_improvement(program: Program, late: LateSave) -> Remedy | None:
    record = record_write(program, late.contest)
    if record is None or not late.save.is_inside(late.contest.loop):
        return None
    way = [*(frame.call for frame in frames_between(None, late.save)), late.save]
    site = next((each for each in way if share_a_function(record, each)), None)
    if site is None:
        return None
    is_whole = isinstance(site.statement, syntax.Evaluate) and site.statement.value is site.syntax
    if not (is_whole and site.index > record.index):
        return None
    if not all(is_invariant(program, each, late.contest.loop) for each in site.given):
        return None
    needed = set(origins([site.callee, *site.given]))
    for event in program.between(record, site):
        is_set_up = isinstance(event, Write) and event.value in needed
        is_neighbour = event.context is site.context and event.statement is not site.statement
        if is_set_up or (is_neighbour and isinstance(event, Call) and event.api != "builtins.print"):
            return None
    return MoveStatement(
        safe=False,
        message="Save on each improvement instead",
        place=site.statement_place,
        after=record.statement_place,
    )

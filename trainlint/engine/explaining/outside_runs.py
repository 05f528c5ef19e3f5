"""The checks of code that no trace shows as part of a training run."""

from collections.abc import Iterator

from trainlint.engine.explaining.obstacles import obstacle_for
from trainlint.engine.explaining.undecided import Open
from trainlint.engine.reach import entry_key
from trainlint.engine.verdicts import Verdicts, is_test
from trainlint.facts.answers import Cause
from trainlint.facts.training.updates import updates
from trainlint.findings import Undecided
from trainlint.interpreter.contexts import Node
from trainlint.interpreter.values import Call
from trainlint.registry import Rule


def subjects_outside_runs(verdicts: Verdicts) -> Iterator[tuple[Rule, Call]]:
    """Each rule's first subject in each function that has no caller, does not train, and got no verdict."""
    program = verdicts.program
    if any(update.entry.kind == "script" for update in updates(program)):
        return  # the run is in sight, and does without these functions
    for rule in verdicts.answered:
        if not (calls := program.calls(*rule.subjects) if rule.subjects else ()):
            continue
        judged = [report.at for report in verdicts.reports(rule)]
        judged += [doubt.at for doubt in verdicts.doubts(rule)]
        done = {(node.entry, node.context.path) for node in judged if isinstance(node, Node)}
        for call in calls:
            entry = call.entry
            if entry.kind == "function" and (entry, call.context.path) not in done:
                done.add((entry, call.context.path))
                if not is_test(program.trace, entry) and not updates(program, entry):
                    yield rule, call


def undecided_outside_runs(verdicts: Verdicts) -> Iterator[Open]:
    for rule, call in subjects_outside_runs(verdicts):
        obstacle = obstacle_for(verdicts.program, Cause("unknown caller", call.entry))
        yield Undecided(rule.code, call.place, (obstacle,), stands_for_file=True), entry_key(call.entry)

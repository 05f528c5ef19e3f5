"""List the checks of one program that gave neither a finding nor an all-clear."""

from collections.abc import Iterator, Mapping, Sequence

from trainlint.engine.explaining.loops import frameworks_of, place_of, why_unknown
from trainlint.engine.explaining.obstacles import obstacle_for
from trainlint.engine.explaining.what_if import Ask, WhatIf
from trainlint.engine.reach import entry_key
from trainlint.engine.results import FunctionKey
from trainlint.facts.answers import Cause
from trainlint.facts.program import Program
from trainlint.facts.training.loop import TrainingLoop
from trainlint.findings import Undecided
from trainlint.interpreter.contexts import Node
from trainlint.registry import Doubt, Report, Rule

Listed = Iterator[tuple[Undecided, FunctionKey | None]]  # each with its entry


def doubted(program: Program, rule: Rule, doubts: Sequence[Doubt]) -> Listed:
    """The checks that `rule` itself says are open."""
    for doubt in doubts:
        obstacle = obstacle_for(program, doubt.cause)
        yield Undecided(rule.code, doubt.at.place, (obstacle,), doubt.suspicion), entry_key(doubt.at.entry)


def lacking_parts(program: Program, loops: Sequence[TrainingLoop], rules: Sequence[Rule]) -> Listed:
    """The checks of each of `loops` that need a part of it which is unknown."""
    for loop in loops:
        frameworks = set(frameworks_of(loop))
        for rule in rules:
            causes = (why_unknown(loop, need) for need in rule.needs if frameworks & {*rule.frameworks})
            if cause := next(filter(None, causes), None):
                check = Undecided(rule.code, place_of(loop), (obstacle_for(program, cause),))
                yield check, entry_key(loop.at.entry)


def silenced_by_unknown_code(
    program: Program, reported: Mapping[Rule, Sequence[Report]], ask: Ask, *, explains: bool
) -> Listed:
    """The further findings that harmless unknown code would give. With `explains`, the calls are named."""
    what_if = WhatIf(program, ask)
    listed = {(rule.code, report.shown_at) for rule, reports in reported.items() for report in reports}
    for rule, report in what_if.reports(list(reported)):
        if (rule.code, report.shown_at) not in listed:
            listed.add((rule.code, report.shown_at))
            calls = what_if.calls_behind(rule, report) if explains else []
            obstacles = tuple(obstacle_for(program, Cause("unknown code", call)) for call in calls)
            entry = entry_key(report.at.entry) if isinstance(report.at, Node) else None
            yield Undecided(rule.code, report.shown_at, obstacles, report.message), entry

"""Find the faults that show only under a shipped configuration.

The trace without any configuration has been checked already, and it alone decides fixes. Each trace here
takes one configuration as it stands, so a model is never paired with the loss of another file.
"""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from trainlint.engine.configured.agenda import Agenda, Variant
from trainlint.engine.configured.gaps import Gap
from trainlint.engine.configured.judged import Judged
from trainlint.engine.configured.loads import alternative_loads, keys_read, loads_in
from trainlint.engine.configured.selections import (
    Selection,
    branch_selections,
    building_branches,
    choosing_steps,
    line_of,
    main_parts,
    selections,
)
from trainlint.engine.configured.shipped import Finder
from trainlint.engine.programs import program_of
from trainlint.engine.verdicts import Verdicts
from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.findings import Place, Step
from trainlint.interpreter.configuration import Configuration, Route, route_of
from trainlint.interpreter.contexts import Frame
from trainlint.registry import Report, Rule
from trainlint.sources.configurations.settings import Setting

# These bound the cost for one file, however many configurations there are.
_MAX_LOADS = 8
_MAX_TRACES = 12
_MAX_EVENTS = 30_000  # in all its traces together
# Swapping datasets and the like seldom changes a verdict, so only a small program is followed again for it.
_MAX_EVENTS_FOR_SIDE_PARTS = 4_000


class ConfiguredCheck:
    """Follows a file again under its configurations. `own` are the verdicts on its own trace."""

    def __init__(self, workspace: Workspace, own: Verdicts) -> None:
        self.gaps: list[Gap] = []  # complete once `traces` has ended
        self.files: set[str] = set()  # the configuration files that the script may read; likewise
        self._workspace = workspace
        self._own = own
        self._program = own.program
        self._reported: set[tuple[str, Place, tuple[Step, ...]]] = set()

    def traces(self) -> Iterator[tuple[Verdicts, list[tuple[Rule, Report]]]]:
        """The verdicts on each trace, and the findings that it adds. A trace lasts until the next one."""
        workspace, program = self._workspace, self._program
        variants = self._variants()
        if not variants:
            return
        defaults = {route: one.shipped for one in variants if one.shipped.is_default for route in one.routes}
        first = next((one for one in variants if one.shipped.is_default), None)
        pending = [one for one in variants if one is first or not one.shipped.is_default]
        branches = building_branches(program)
        agenda = Agenda(workspace, program, pending, {key for key, _ in branches})
        judged = Judged(program)
        traces = events = 0
        while variant := first or agenda.next():
            is_aside = agenda.changes_only_side_parts(variant)
            if traces == _MAX_TRACES or events > (_MAX_EVENTS_FOR_SIDE_PARTS if is_aside else _MAX_EVENTS):
                self.gaps.append(Gap(variant.load, "limit", variant.shipped.path, True, is_aside))
                return
            picked = defaults | dict.fromkeys(variant.routes, variant.shipped)
            loaded = {route: one.setting for route, one in picked.items()}
            configured = self._followed(Configuration(loaded))
            chosen = selections(configured, dict.fromkeys(loaded.values()), program.trace.imported, branches)
            agenda.done(variant, chosen, main_parts(configured, chosen))
            first, traces, events = None, traces + 1, events + len(configured.trace.events)
            if judged.add(configured, chosen):
                verdicts = self._own.on(configured)
                yield verdicts, list(self._findings(verdicts, variant, loaded, chosen))
            configured.trace.dismantle()

    def _findings(
        self, verdicts: Verdicts, variant: Variant, loaded: Mapping[Route, Setting], chosen: list[Selection]
    ) -> Iterator[tuple[Rule, Report]]:
        own = self._own
        known = {(rule, report.shown_at) for rule in own.answered for report in own.reports(rule)}
        new = [
            (rule, report, steps)
            for rule, report in verdicts.all_reports()
            if (rule, report.shown_at) not in known
            if (rule.code, report.shown_at, steps := choosing_steps(verdicts.program, chosen, report))
            not in self._reported
        ]
        if not new:
            return
        again = self._with_flags_open(loaded, chosen)
        if picks := branch_selections(again.program, dict.fromkeys(loaded.values())):
            again.program.trace.dismantle()
            again = self._with_flags_open(loaded, chosen + picks)
        for rule, report, steps in new:
            if any(other.shown_at == report.shown_at for other in again.reports(rule)):
                self._reported.add((rule.code, report.shown_at, steps))
                witness = (*_start(self._program, variant, steps), *steps, *report.witness)
                yield rule, replace(report, fix=None, witness=witness)
        again.program.trace.dismantle()

    def _with_flags_open(self, loaded: Mapping[Route, Setting], chosen: list[Selection]) -> Verdicts:
        """A user can flip any flag, so code that only a flag's value skips is not missing."""
        configuration = Configuration(loaded, frozenset(one.setting for one in chosen))
        return self._own.on(self._followed(configuration))

    def _followed(self, configuration: Configuration) -> Program:
        own = self._program
        return program_of(self._workspace, own.path, configuration=configuration, others=own.follow)

    def _variants(self) -> list[Variant]:
        program = self._program
        loads = list({route_of(call): call for call in loads_in(program)}.values())
        if not loads:
            return []
        keys = keys_read(program, loads)
        # Files that are read for their data have few keys, so they are the ones to be left out.
        wanted = sorted(loads, key=lambda load: (bool(load.arguments), -len(keys[load])))[:_MAX_LOADS]
        others = alternative_loads(program, wanted)
        variants = []
        for load in wanted:
            finder = Finder(self._workspace, program, load)
            found = finder.shipped(keys[load])
            variants += [Variant(load, frozenset(map(route_of, {load, *others[load]})), one) for one in found]
            self.files |= finder.files
            self.gaps += finder.gaps(found, keys[load])
        served = {route for one in variants for route in one.routes}
        self.gaps = [gap for gap in self.gaps if gap.has_others or route_of(gap.load) not in served]
        return variants


def _start(program: Program, variant: Variant, steps: tuple[Step, ...]) -> list[Step]:
    """Where the checked file loads `variant`, and the file to pick, unless `steps` make that plain."""
    load, path = variant.load, variant.shipped.path
    own = (node for node in (load, *load.chain()) if node.context.path == program.path)
    calls = (node for node in own if node is load or isinstance(node, Frame))
    start = [Step(node.place, "the configuration is read here") for node in calls][:1]
    if (steps and variant.shipped.is_default) or any(step.place.path == path for step in steps):
        return start
    return [*start, Step(line_of(program, path, 1), "with this configuration")]

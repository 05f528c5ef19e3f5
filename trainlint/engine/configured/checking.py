"""Find the faults that show only under a shipped configuration.

The trace without any configuration has been checked already, and it alone decides fixes. Each trace here
takes one configuration as it stands, so a model is never paired with the loss of another file.
"""

from collections.abc import Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cache, reduce

from trainlint.engine.configured.gaps import Gap
from trainlint.engine.configured.loads import alternative_loads, keys_read, loads_in
from trainlint.engine.configured.selections import (
    Selection,
    building_branches,
    choosing_steps,
    line_of,
    selections,
)
from trainlint.engine.configured.shipped import Finder, Shipped
from trainlint.engine.programs import program_of
from trainlint.engine.verdicts import Verdicts
from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.findings import Place, Step
from trainlint.interpreter.configuration import Configuration, Route, route_of
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.values import Call
from trainlint.registry import Report, Rule
from trainlint.sources.configurations.settings import Setting

# These bound the cost for one file, however many configurations there are.
_MAX_LOADS = 8
_MAX_TRACES = 12
_MAX_EVENTS = 30_000  # in all its traces together
_WEIGHT_OF_PART = 0.2  # a new trainer at the top counts for more than a few new parts inside it
_SELECTING_KEYS = ("_target_", "class_path")  # others are learnt from the traces

_Name = tuple[tuple[str, ...], str]  # a string that chooses code, and the keys that lead to it


@dataclass(frozen=True, eq=False)
class _Variant:
    """The configuration `shipped` for the call `load`, and the defaults for all others."""

    load: Call
    routes: frozenset[Route]  # of `load`, and of the calls that other branches make in its place
    shipped: Shipped


class ConfiguredCheck:
    """Follows a file again under its configurations. `own` are the verdicts on its own trace."""

    def __init__(self, workspace: Workspace, own: Verdicts) -> None:
        self.gaps: list[Gap] = []  # complete once `traces` has ended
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
        agenda = _Agenda(workspace, program, pending, {key for key, _ in branches})
        traces = events = 0
        while variant := first or agenda.next():
            if traces == _MAX_TRACES or events > _MAX_EVENTS:
                self.gaps.append(Gap(variant.load, "limit", variant.shipped.path, has_others=True))
                return
            picked = defaults | dict.fromkeys(variant.routes, variant.shipped)
            loaded = {route: one.setting for route, one in picked.items()}
            configured = program_of(workspace, program.path, configuration=Configuration(loaded))
            chosen = selections(configured, dict.fromkeys(loaded.values()), program.trace.imported, branches)
            agenda.done(variant, {one.key for one in chosen})
            first, traces, events = None, traces + 1, events + len(configured.trace.events)
            verdicts = self._own.on(configured)
            yield verdicts, list(self._findings(verdicts, variant, loaded, chosen))
            configured.trace.dismantle()

    def _findings(
        self, verdicts: Verdicts, variant: _Variant, loaded: Mapping[Route, Setting], chosen: list[Selection]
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
        # A user can flip any flag, so code that only a flag's value skips is not missing.
        flags_open = Configuration(loaded, frozenset(one.setting for one in chosen))
        again = own.on(program_of(self._workspace, self._program.path, configuration=flags_open))
        for rule, report, steps in new:
            if any(other.shown_at == report.shown_at for other in again.reports(rule)):
                self._reported.add((rule.code, report.shown_at, steps))
                witness = (*_start(self._program, variant, steps), *steps, *report.witness)
                yield rule, replace(report, fix=None, witness=witness)
        again.program.trace.dismantle()

    def _variants(self) -> list[_Variant]:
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
            variants += [
                _Variant(load, frozenset(map(route_of, {load, *others[load]})), one) for one in found
            ]
            self.gaps += finder.gaps(found, keys[load])
        served = {route for one in variants for route in one.routes}
        self.gaps = [gap for gap in self.gaps if gap.has_others or route_of(gap.load) not in served]
        return variants


def _start(program: Program, variant: _Variant, steps: tuple[Step, ...]) -> list[Step]:
    """Where the checked file loads `variant`, and the file to pick, unless `steps` make that plain."""
    load, path = variant.load, variant.shipped.path
    own = (node for node in (load, *load.chain()) if node.context.path == program.path)
    calls = (node for node in own if node is load or isinstance(node, Frame))
    start = [Step(node.place, "the configuration is read here") for node in calls][:1]
    if (steps and variant.shipped.is_default) or any(step.place.path == path for step in steps):
        return start
    return [*start, Step(line_of(program, path, 1), "with this configuration")]


class _Agenda:
    """Hands out only the variants that choose other code than those before them, the most novel first."""

    def __init__(
        self, workspace: Workspace, program: Program, variants: list[_Variant], keys: Set[str]
    ) -> None:
        self._workspace = workspace
        self._path = program.path
        self._texts = {
            one: [(keys, setting.text) for keys, setting in one.shipped.setting.texts()] for one in variants
        }
        self._keys = {*_SELECTING_KEYS, *keys}
        self._done: list[_Variant] = []
        self._matters = cache(self._may_matter)

    def done(self, variant: _Variant, selecting_keys: Set[str]) -> None:
        self._done.append(variant)
        self._keys |= selecting_keys

    def next(self) -> _Variant | None:
        followed = {(one.routes, self._names(one)) for one in self._done}
        seen = {name for _, names in followed for name in names}
        novelty = {
            one: sum(_WEIGHT_OF_PART ** len(keys) for keys, _ in names - seen)
            for one in self._texts
            if (one.routes, names := self._names(one)) not in followed
        }
        return max(novelty, key=novelty.__getitem__, default=None)

    def _names(self, variant: _Variant) -> frozenset[_Name]:
        return frozenset(
            (keys, text)
            for keys, text in self._texts[variant]
            if keys[-1] in self._keys and self._matters(text)
        )

    def _may_matter(self, name: str) -> bool:
        """False for a library's name that is neither an object that rules know nor has a role: a logger."""
        package, *members = name.split(".")
        if not members or self._workspace.find_package(package, self._path, False) is not None:
            return True
        catalogue = self._workspace.catalogue
        row = catalogue.function(reduce(catalogue.canonical, members, catalogue.canonical("", package)))
        return bool(row.roles or row.returns)

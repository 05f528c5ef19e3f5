"""Find the faults that show only under a shipped configuration.

The trace without any configuration has been checked already, and it alone decides fixes. Each trace here
takes one configuration as it stands, so a model is never paired with the loss of another file.
"""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from functools import cache, reduce

from trainlint.engine.configured.loads import alternative_loads, keys_read, loads_in
from trainlint.engine.configured.selections import building_branches, choosing_steps, line_of, selections
from trainlint.engine.configured.shipped import Finder, Shipped
from trainlint.engine.programs import program_of
from trainlint.engine.workspace import Workspace
from trainlint.facts.program import Program
from trainlint.findings import Place, Step
from trainlint.interpreter.configuration import Configuration, Route, route_of
from trainlint.interpreter.contexts import Frame
from trainlint.interpreter.values import Call
from trainlint.registry import Report, Rule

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


def configured_reports(
    workspace: Workspace,
    program: Program,
    ask: Callable[[Program], list[tuple[Rule, Report]]],
    known: Set[tuple[str, Place]],
) -> Iterator[tuple[Rule, Report]]:
    """The reports that `ask` gives under some configuration of `program`, besides those `known`."""
    variants = _variants(workspace, program)
    if not variants:
        return
    defaults = {route: one.shipped for one in variants if one.shipped.is_default for route in one.routes}
    first = next((one for one in variants if one.shipped.is_default), None)
    pending = [one for one in variants if one is first or not one.shipped.is_default]
    branches = building_branches(program)
    agenda = _Agenda(workspace, program, pending, {key for key, _ in branches})
    reported: set[tuple[str, Place, tuple[Step, ...]]] = set()
    events = 0
    for _ in range(_MAX_TRACES):
        variant, first = first or agenda.next(), None
        if variant is None or events > _MAX_EVENTS:
            return
        picked = defaults | dict.fromkeys(variant.routes, variant.shipped)
        loaded = {route: one.setting for route, one in picked.items()}
        configured = program_of(workspace, program.path, configuration=Configuration(loaded))
        chosen = selections(configured, dict.fromkeys(loaded.values()), program.trace.imported, branches)
        agenda.done(variant, {one.key for one in chosen})
        events += len(configured.trace.events)
        new = [
            (rule, report, steps)
            for rule, report in ask(configured)
            if (rule.code, report.shown_at) not in known
            if (rule.code, report.shown_at, steps := choosing_steps(configured, chosen, report))
            not in reported
        ]
        if new:
            # A user can flip any flag, so code that only a flag's value skips is not missing.
            flags_open = Configuration(loaded, frozenset(one.setting for one in chosen))
            again = program_of(workspace, program.path, configuration=flags_open)
            confirmed = {(rule.code, report.shown_at) for rule, report in ask(again)}
            again.trace.dismantle()
            for rule, report, steps in new:
                if (rule.code, report.shown_at) in confirmed:
                    reported.add((rule.code, report.shown_at, steps))
                    witness = (*_start(program, variant, steps), *steps, *report.witness)
                    yield rule, replace(report, fix=None, witness=witness)
        configured.trace.dismantle()


def _variants(workspace: Workspace, program: Program) -> list[_Variant]:
    loads: Mapping[Route, Call] = {route_of(call): call for call in loads_in(program)}
    if not loads or not workspace.configurations():
        return []
    keys = keys_read(program, list(loads.values()))
    # Files that are read for their data have few keys, so they are the ones to be left out.
    wanted = sorted(loads.values(), key=lambda load: (bool(load.arguments), -len(keys[load])))[:_MAX_LOADS]
    others = alternative_loads(program, wanted)
    return [
        _Variant(load, frozenset(map(route_of, {load, *others[load]})), one)
        for load in wanted
        for one in Finder(workspace, program, load).shipped(keys[load])
    ]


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

"""Find the checks that unknown code keeps silent, by asking the rules again as if it were harmless."""

from collections.abc import Callable, Iterator, Sequence

from trainlint.facts.objects.aliases import objects
from trainlint.facts.objects.makers import Maker, maker_of
from trainlint.facts.objects.parts import held_by
from trainlint.facts.program import Program, grouped
from trainlint.frameworks.roles import Is
from trainlint.interpreter.contexts import Scope
from trainlint.interpreter.harmless import assumed_harmless, dotted_name
from trainlint.interpreter.values import Call, Value
from trainlint.registry import Report, Rule

Ask = Callable[[Rule, Program], list[Report]]
_Group = tuple[Call, ...]  # the calls of one name, which a setting can only treat alike

_STATEFUL = (Is.MODEL, Is.OPTIMIZER, Is.SESSION, Is.LOADER)
# Each trial runs one rule again, so a large program gets fewer. Twenty single out one call of 1,000.
_EVENTS_TRIED = 400_000
_FEWEST_TRIALS = 20


class _OutOfTrialsError(Exception):
    pass


class WhatIf:
    """The findings that `program` would have if its unknown calls only read their arguments."""

    def __init__(self, program: Program, ask: Ask) -> None:
        self._program = program
        self._ask = ask
        self._trials: dict[tuple[str, frozenset[_Group]], list[Report]] = {}
        self._most_trials = max(_FEWEST_TRIALS, _EVENTS_TRIED // max(1, len(program.trace.events)))
        self._culprits: list[list[_Group]] = []
        named = grouped((dotted_name(call) or call.site, call) for call in suspects(program))
        self._groups = [tuple(calls) for calls in named.values()]

    def reports(self, rules: Sequence[Rule]) -> Iterator[tuple[Rule, Report]]:
        """What `rules` report when all the calls are harmless."""
        if not self._groups:
            return
        with assumed_harmless(self._program.trace, (call for group in self._groups for call in group)):
            hopeful = self._program.afresh()
            found = [(rule, report) for rule in rules for report in self._ask(rule, hopeful)]
        yield from found

    def calls_behind(self, rule: Rule, report: Report) -> list[Call]:
        """One call for each of the fewest names that have to be harmless for `rule` to give `report`.

        The list is empty if the search was cut short.
        """

        def suffices(groups: list[_Group]) -> bool:
            return any(other.shown_at == report.shown_at for other in self._trial(rule, frozenset(groups)))

        def needed(taken: list[_Group], open_: list[_Group], has_grown: bool) -> list[_Group]:
            if has_grown and suffices(taken):
                return []
            if len(open_) == 1:
                return open_
            likely, unlikely = open_[: len(open_) // 2], open_[len(open_) // 2 :]
            of_unlikely = needed(taken + likely, unlikely, True)
            return needed(taken + of_unlikely, likely, bool(of_unlikely)) + of_unlikely

        def distance(call: Call) -> tuple[int, int]:
            at = report.at
            loops, index = getattr(at, "loops", ()), getattr(at, "index", 0)
            return -len({*loops} & {*call.loops}), abs(call.index - index)

        nearest_first = sorted(self._groups, key=lambda group: min(map(distance, group)))
        try:
            # One call often silences several checks.
            suspected = next(filter(suffices, self._culprits), nearest_first)
            culprits = needed([], suspected, False)
        except _OutOfTrialsError:
            return []
        if culprits not in self._culprits:
            self._culprits.append(culprits)
        return [min(group, key=distance) for group in culprits]

    def _trial(self, rule: Rule, groups: frozenset[_Group]) -> list[Report]:
        if (rule.code, groups) not in self._trials:
            if len(self._trials) >= self._most_trials:
                raise _OutOfTrialsError
            with assumed_harmless(self._program.trace, (call for group in groups for call in group)):
                self._trials[rule.code, groups] = self._ask(rule, self._program.afresh())
        return self._trials[rule.code, groups]


def suspects(program: Program) -> Iterator[Call]:
    """The unknown calls that may be made for their effect.

    The others compute data. Taking those to be harmless would take their results to be known, too.
    """
    managers = {found for scope in program.events(Scope) for found in objects(scope.value)}
    is_stateful: dict[Value, bool] = {}

    def gets_state(call: Call) -> bool:
        for given in call.given:
            if given not in is_stateful:
                is_stateful[given] = any(program.is_a(held, *_STATEFUL) for held in held_by(given))
        return any(is_stateful[given] for given in call.given)

    return (
        call
        for call in program.events(Call)
        if call.is_opaque and not call.guessed_roles
        if call.is_discarded
        or call in managers
        or (maker_of(call) is not Maker.CALLABLE and gets_state(call))
    )
